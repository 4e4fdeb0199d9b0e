package graders

import (
	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Exec passes if a command, run in the sandbox, exits with 0.
func Exec(args ...string) engine.Check {
	return check("exec", args, nil, func(e *engine.Evidence) engine.Result { return Exited(e.Exec("", args...)) })
}

// Exited passes for exit code 0, and shows the end of the output.
func Exited(out engine.Output) engine.Result {
	r := Outcome(out.ExitCode == 0, "exit code %d", out.ExitCode)
	if out.Stdout != "" {
		r.Detail += "\nstdout:" + text.Quote(text.Tail(out.Stdout, 1000))
	}
	if out.Stderr != "" {
		r.Detail += "\nstderr:" + text.Quote(text.Tail(out.Stderr, 1000))
	}
	return r
}
