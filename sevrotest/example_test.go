package sevrotest_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest"
)

// t stands for the argument of a test function. The folder examples has whole tests.
var t *testing.T

func ExampleScripts() {
	sevrotest.Scripts(t, "testdata")
}

func ExampleRun() {
	sevrotest.Run(t, sevrotest.Case{
		Files:  map[string]string{"greeting.txt": "Helo\n"},
		Trials: 5, Threshold: 0.8,
		Reference: "run echo Hello >greeting.txt\nsay It was misspelt.",
	}, func(t *sevrotest.Trial) {
		t.Agent("Mend greeting.txt.")
		assert.Equal(t, "Hello\n", t.ReadFile("greeting.txt"))
		t.Check(graders.ChangedOnly("greeting.txt"))
	})
}

func ExampleCommand() {
	sevrotest.Scripts(t, "testdata", sevrotest.Command("one-line", func(ts *testscript.TestScript, neg bool, args []string) {
		if n := strings.Count(ts.ReadFile(args[0]), "\n"); (n == 1) == neg {
			ts.Fatalf("%s has %d lines", args[0], n)
		}
	}))
}

func ExamplePolicy() {
	sevrotest.Scripts(t, "testdata", sevrotest.Policy("one slip is allowed", func(r engine.Record) bool {
		var failed int
		for _, c := range r.Checks {
			if c.Status == engine.Failed {
				failed++
			}
		}
		return failed <= 1
	}))
}

func ExampleSkillEvals() {
	sevrotest.SkillEvals(t, "../skills/*")
}

func ExampleExtension() {
	sevrotest.Extension(t, sevrotest.ExtensionConfig{Command: []string{"node", "extension.mjs"}, Sources: []string{"lib/**/*.mjs"}})
}
