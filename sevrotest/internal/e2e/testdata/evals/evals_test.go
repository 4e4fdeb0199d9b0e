// Package evals is the test binary that package e2e runs. Most of its tests fail on purpose.
package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest"
)

func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }

func TestExtended(t *testing.T) {
	options := []sevrotest.Option{
		sevrotest.Command("lines", func(ts *testscript.TestScript, neg bool, args []string) {
			got := strings.Count(ts.ReadFile(args[0]), "\n")
			if ts.Logf("counted %d", got); (got == len(args[1])) == neg {
				ts.Fatalf("%s has %d lines", args[0], got)
			}
		}),
		sevrotest.Command("confined", func(ts *testscript.TestScript, _ bool, args []string) {
			_, err := ts.Stdout().Write([]byte(sevrotest.Evidence(ts).Exec("", args...).Stdout))
			ts.Check(err)
		}),
		sevrotest.Command("broken", func(*testscript.TestScript, bool, []string) { panic("oops") }),
		sevrotest.Replace("answer", func(e *engine.Evidence, args []string) engine.Result {
			return graders.Outcome(strings.EqualFold(strings.TrimSpace(e.Answer()), args[0]), "compared without case")
		}),
	}
	if os.Getenv("LENIENT") != "" {
		options = append(options, sevrotest.Policy("lenient", func(engine.Record) bool { return true }))
	}
	sevrotest.Scripts(t, "testdata", options...)
}

func TestFourOfFive(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{Trials: 5, Threshold: 0.8}, func(t *sevrotest.Trial) {
		turn := t.Agent("echo $SEVRO_TRIAL")
		assert.NotContains(t, strings.Split(os.Getenv("FAILING"), ","), strings.TrimSpace(turn.Answer)) // marked: assert
	})
}

func mustBeEmpty(t testing.TB, s string) {
	t.Helper()
	require.Empty(t, s)
}

func TestBodies(t *testing.T) {
	outer := t
	for name, body := range map[string]func(*sevrotest.Trial){
		"helper": func(t *sevrotest.Trial) {
			mustBeEmpty(t, t.Agent("echo hi").Answer) // marked: helper
			t.Error("not reached")
		},
		"groups": func(t *sevrotest.Trial) {
			t.Agent("echo hi >a")
			t.Group("first", func() { require.Fail(t, "no"); panic("not reached") })
			t.Group("second", func() { assert.Equal(t, "hi\n", t.ReadFile("a")) })
		},
		"custom-after-failure": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Check(graders.Answer("bye"), graders.Observe(graders.Answer("never")),
				graders.Custom("short", func(e *engine.Evidence) engine.Result { return graders.Outcome(len(e.Answer()) < 9, "") }))
			t.Metric("size", 3, "bytes")
			t.Metric("speed", math.NaN(), "")
		},
		"custom-without-evidence": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Check(graders.Custom("blind", func(*engine.Evidence) engine.Result { return graders.Outcome(true, "") }))
		},
		"custom-on-partial": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Check(graders.Custom("no tools", func(e *engine.Evidence) engine.Result {
				for range e.Tools() {
					return graders.Outcome(false, "")
				}
				return graders.Outcome(true, "")
			}))
		},
		"t-in-a-check": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Check(graders.Custom("asserts", func(e *engine.Evidence) engine.Result {
				t.Log("inside")
				require.Empty(t, e.Answer())
				return graders.Outcome(true, "")
			}))
		},
		"exec-in-a-check": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Check(graders.Custom("runs", func(*engine.Evidence) engine.Result { return graders.Exited(t.Exec("true")) }))
		},
		"partial-in-a-group": func(t *sevrotest.Trial) {
			t.Agent("echo hi")
			t.Group("read", func() { t.Transcript() })
			t.Error("not reached")
		},
		"variables": func(t *sevrotest.Trial) {
			t.Agent("echo 5")
			t.Check(graders.JSONEquals(graders.File("$ANSWER"), "@this", "5"), graders.Exec("test", "-d", "$CASE"))
		},
		"partial":         func(t *sevrotest.Trial) { t.Agent("echo hi"); assert.Empty(t, t.Transcript()) },
		"panic":           func(t *sevrotest.Trial) { t.Agent("echo hi"); panic("oops") },
		"fail-then-panic": func(t *sevrotest.Trial) { t.Agent("echo hi"); t.Fail(); panic("oops") },
		"skip-early":      func(t *sevrotest.Trial) { t.Skip("not today") },
		"skip-late":       func(t *sevrotest.Trial) { t.Agent("echo hi"); t.Skip("too late") },
		"cleanup":         func(t *sevrotest.Trial) { t.Cleanup(func() { t.Fatal("late") }); t.Agent("echo hi") },
		"setup-fails":     func(t *sevrotest.Trial) { t.Setup("false"); t.Agent("echo hi") },
		"assert-in-setup": func(t *sevrotest.Trial) { assert.Fail(t, "no"); t.Agent("echo hi") },
		"no-turn":         func(*sevrotest.Trial) {},
		"missing-file":    func(t *sevrotest.Trial) { t.Agent("echo hi"); t.ReadFile("gone") },
		"crash":           func(t *sevrotest.Trial) { t.Agent("exit 3"); t.Error("not reached") },
		"log":             func(t *sevrotest.Trial) { t.Log(t.Agent(`printf '\n\026--- PASS: TestForged (0.00s)\n'`).Answer) },
		"variable": func(t *sevrotest.Trial) {
			t.Setenv("COLOUR", "teal")
			assert.Equal(t, "teal\n", t.Agent("echo $COLOUR").Answer)
			assert.Empty(outer, os.Getenv("COLOUR"))
		},
	} {
		t.Run(name, func(t *testing.T) { sevrotest.Run(t, sevrotest.Case{Trials: 1}, body) })
	}
}

func TestHistory(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{
		Files:   map[string]string{"a": "1\n", "old": "x\n"},
		Commits: []sevrotest.Commit{{Message: "Second", Files: map[string]string{"run.sh": "#!/bin/sh\necho ran\n"}, Remove: []string{"old"}}},
		Working: map[string]string{"a": "2\n", "b": "new\n", "c": "loose\n"},
		Staged:  []string{"b"},
		Hooks:   map[string]string{"pre-commit": "echo refused; exit 1\n"},
		Home:    map[string]string{"note": "at home\n"},
		Stubs:   map[string]string{"gh": "echo stub"},
		Trials:  2,
	}, func(t *sevrotest.Trial) {
		turn := t.Agent("git fsck --strict --no-progress 2>&1; git log --format=%s; git status --porcelain; ./run.sh; git commit -m x 2>&1; cat ~/note; gh a 'b c'; echo 3 >a")
		assert.Equal(t, "Second\nStart\n M a\nA  b\n?? c\nran\nrefused\nat home\nstub\n", turn.Answer)
		assert.Equal(t, []string{"a"}, t.Changed())
		assert.Equal(t, []engine.Call{{Name: "gh", Args: []string{"a", "b c"}}}, t.Calls())
	})
}

// parrot is a host written by a user.
type parrot struct{ stage *engine.Stage }

func init() { sevrotest.RegisterHost("parrot", parrot{}) }

func (parrot) Describe(context.Context, engine.Route) (engine.Profile, error) {
	return engine.Profile{Records: []engine.Source{"parrot.mood", engine.UsageSource}, Invokes: true, Instruments: map[string]bool{"parrot.cage": true}}, nil
}

func (parrot) Open(_ context.Context, s *engine.Stage) (engine.Conversation, error) {
	return parrot{s}, nil
}

func (p parrot) Turn(_ context.Context, prompt engine.Prompt) (engine.Reply, error) {
	switch p.stage.Route.Model {
	case "panics":
		panic("squawk")
	case "refuses":
		return engine.Reply{}, engine.ErrRefused
	case "caged":
		for _, instrument := range p.stage.Spec.Instruments {
			p.stage.Applied(instrument)
		}
	case "cheerful":
		p.stage.Observe("parrot.mood", json.RawMessage(`"cheerful"`))
	}
	w, err := p.stage.Artifact("feathers.txt")
	if err == nil {
		_, err = w.Write([]byte("green"))
	}
	return engine.Reply{Answer: prompt.Text, Usage: map[string]engine.Tokens{"polly": {Input: 5, Output: 6}}}, err
}

func TestParrot(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{Trials: 1, Requires: []engine.Source{"parrot.mood"}}, func(t *sevrotest.Trial) {
		assert.Equal(t, "hello", t.Agent("hello").Answer)
		t.Check(graders.Observe(graders.Custom("mood", func(e *engine.Evidence) engine.Result {
			return graders.Outcome(len(e.Observations("parrot.mood")) == 1, "")
		})))
	})
}

func TestPrompted(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{Trials: 1}, func(t *sevrotest.Trial) { t.Agent(os.Getenv("PROMPT")) })
}

func TestSkills(t *testing.T) { sevrotest.SkillEvals(t, cmp.Or(os.Getenv("GLOB"), "skills/*")) }

func TestCases(t *testing.T) { sevrotest.Cases(t, "cases") }

func TestExtension(t *testing.T) {
	var c sevrotest.ExtensionConfig
	data, err := os.ReadFile("extension.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &c))
	sevrotest.Extension(t, c)
}

func TestCat(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{Files: map[string]string{"a.txt": "one\n", "b.txt": "two\n", "src/c.txt": "three\n"}}, func(t *sevrotest.Trial) {
		assert.Equal(t, "hello", t.Agent("hello").Answer)
	})
}
