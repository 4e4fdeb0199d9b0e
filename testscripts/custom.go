package testscripts

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
)

type evidenceKey struct{}

// Evidence returns the evidence of the trial that a custom command runs in.
func Evidence(ts *testscript.TestScript) *engine.Evidence {
	return ts.Value(evidenceKey{}).(*engine.Evidence)
}

// customCommand runs Go code, which no sandbox confines. It therefore works on a
// plain copy of the workspace, and has no PATH.
func customCommand(run commandFunc) command {
	return command{kind: grader, build: func(c *call) (engine.Check, error) {
		c.negates = true
		return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
			dir := filepath.Join(c.run.trial.Scratch(), "export")
			defer os.RemoveAll(dir)
			in := invocation{Args: []string{"custom"}, Neg: c.neg, Env: e.Shell().Env(), Stdout: c.run.stdout, Stderr: c.run.stderr}
			var pairs []string
			for name, path := range e.Export(dir) {
				pairs, in.Env[name] = append(pairs, in.Env[name], path), path
			}
			in.Dir, in.Env["PATH"] = strings.NewReplacer(pairs...).Replace(e.Shell().Dir()), os.DevNull
			for _, arg := range c.raw {
				in.Args = append(in.Args, strings.NewReplacer(pairs...).Replace(arg))
			}
			stdout, stderr, err := runOne(c.run.trial.Scratch(), in, testscript.Params{
				Cmds:  map[string]commandFunc{"custom": run},
				Setup: func(env *testscript.Env) error { env.Values[evidenceKey{}] = e; return nil },
			})
			if failure, ok := errors.AsType[*scriptFailure](err); ok {
				return graders.Outcome(false, "%s", strings.ReplaceAll(failure.detail(), in.Env["WORK"], "$WORK"))
			}
			e.Fault(err)
			c.run.stdout, c.run.stderr = stdout, stderr
			return graders.Outcome(true, "as expected")
		}}, nil
	}}
}
