package testscripts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// A commandFunc is a command as testscript calls it.
type commandFunc = func(ts *testscript.TestScript, neg bool, args []string)

// A scriptFailure is testscript's word that a line failed.
type scriptFailure struct {
	message string
	log     string // what the line logged before that
}

func (f *scriptFailure) Error() string { return f.message }

// runScript has testscript run a script that has no files. It leaves its own in
// dir, which must have a random name, and serve one script at a time.
func runScript(dir, script string, p testscript.Params) (err error) {
	p.Files, p.WorkdirRoot = []string{filepath.Join(dir, "s")}, dir
	if err := os.WriteFile(p.Files[0], []byte(script), 0o600); err != nil {
		return err
	}
	t := new(collector)
	defer func() {
		if r := recover(); r == t {
			err = t.failure(p.Files[0])
		} else if r != nil {
			panic(r)
		}
	}()
	testscript.RunT(t, p)
	return nil
}

// A collector is the least that testscript needs of a test. It ends a script by panicking with itself.
type collector struct{ log strings.Builder }

func (c *collector) Log(args ...any)                    { fmt.Fprintln(&c.log, args...) }
func (c *collector) Fatal(args ...any)                  { c.Log(args...); c.FailNow() }
func (c *collector) Skip(args ...any)                   { c.Fatal(args...) }
func (c *collector) FailNow()                           { panic(c) }
func (c *collector) Parallel()                          {}
func (c *collector) Verbose() bool                      { return false }
func (c *collector) Run(_ string, f func(testscript.T)) { f(c) }

func (c *collector) failure(file string) error {
	// The file's name is random, so no output in the log can pose as this line.
	m := regexp.MustCompile(`(?s)\n> ` + subject + `[^\n]*\n(.*)FAIL: ` + regexp.QuoteMeta(file) + `:\d+: (.*)`).FindStringSubmatch(c.log.String())
	if m == nil {
		return errors.New(strings.TrimSpace(c.log.String()))
	}
	return &scriptFailure{strings.TrimSpace(m[2]), strings.TrimSpace(m[1])}
}

// subject is an always-true condition that marks, in the log, the line that runOne runs.
const subject = `\[gc\] `

// An invocation is one command, and the state that testscript would have before it.
type invocation struct {
	Args           []string
	Neg            bool
	Dir            string
	Env            map[string]string
	Stdout, Stderr string
}

// runOne runs one command of testscript's own, or of p.Cmds, and returns the output after it.
func runOne(scratch string, in invocation, p testscript.Params) (stdout, stderr string, err error) {
	// Arguments go through variables, since no quoting can hold a newline.
	command := "[gc] "
	if in.Neg {
		command += "! "
	}
	command += in.Args[0]
	for i := range in.Args[1:] {
		command += fmt.Sprintf(" $SEVRO_%d", i+1)
	}
	if p.Cmds == nil {
		p.Cmds = map[string]commandFunc{}
	}
	p.Cmds["sevro-enter"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		for name, value := range in.Env {
			ts.Setenv(name, value)
		}
		for i, arg := range in.Args {
			ts.Setenv(fmt.Sprint("SEVRO_", i), arg)
		}
		_, _ = ts.Stdout().Write([]byte(in.Stdout)) // both are builders
		_, _ = ts.Stderr().Write([]byte(in.Stderr))
	}
	p.Cmds["sevro-leave"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		stdout, stderr = ts.ReadFile("stdout"), ts.ReadFile("stderr")
	}
	setup := p.Setup
	p.Setup = func(env *testscript.Env) error {
		if env.Cd = in.Dir; setup != nil {
			return setup(env)
		}
		return nil
	}
	dir, err := os.MkdirTemp(scratch, "script")
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(dir)
	err = runScript(dir, "#\nsevro-enter\n#\n"+command+"\nsevro-leave\n", p)
	return stdout, stderr, err
}
