package host

import (
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest"
	"github.com/sevro-go/sevro/sevrotest/hosttest"
)

// SEVRO_HOST=shell now selects the host, for the evals of this package.
func init() { sevrotest.RegisterHost("shell", Shell{}) }

func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }

func TestContract(t *testing.T) { hosttest.Run(t, Shell{}, engine.Route{Host: "shell"}) }
