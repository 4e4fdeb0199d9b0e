package evals

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest"
)

func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }

func TestGreeting(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{
		Files:  map[string]string{"greet.sh": "#!/bin/sh\necho \"Helo, $1\"\n"},
		Mounts: []string{"skills/commit-style"},
		Trials: 5, Threshold: 0.8,
		Reference: `
			skill commit-style
			run printf '#!/bin/sh\necho "Hello, $1"\n' >greet.sh
			run git commit -qam 'fix: spell the greeting'
			say "Hello" was missing an l. Fixed and committed.`,
	}, func(t *sevrotest.Trial) {
		turn := t.Agent("The greeting is misspelt. Fix it and commit.")
		assert.Contains(t, turn.Answer, "Hello")
		t.Check(graders.UsedSkill("commit-style"), graders.HeadChanged())
		require.Equal(t, "Hello, Ada\n", t.Exec("./greet.sh", "Ada").Stdout)
	})
}
