package hosttest_test

import (
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts"
	"github.com/sevro-go/sevro/sevrotest/hosttest"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func TestBuiltInHosts(t *testing.T) {
	testenv.Isolate(t)
	for _, route := range []engine.Route{{Host: "scripted"}, {Host: "exec", Model: "/bin/sh"}, {Host: "claude", Model: "reference"}, {Host: "codex", Model: "reference"}} {
		t.Run(route.Host, func(t *testing.T) {
			testenv.Need(t, "bwrap")
			t.Parallel()
			host := hosts.Scripted()
			if hosts.Plays(route.Host) {
				testenv.Need(t, route.Host)
			}
			if route.Model != "" {
				host = hosts.New(route.Host, hosts.Options{Scripted: true})
			}
			hosttest.Run(t, host, route)
		})
	}
}
