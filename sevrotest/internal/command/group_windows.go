package command

import "os/exec"

// isolate has nothing to do where evals refuse to start.
func isolate(*exec.Cmd) (interrupt func()) { return func() {} }
