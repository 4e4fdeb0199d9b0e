package evals

import (
	"testing"

	"github.com/sevro-go/sevro/sevrotest"
)

func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }
