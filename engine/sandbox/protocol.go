package sandbox

import (
	"io"
	"time"
)

// A Cmd is a program to run in a box. Its paths are those inside the box.
type Cmd struct {
	Args   []string
	Env    []string
	Dir    string
	Stdin  io.Reader // nil is empty
	Stdout io.Writer // nil discards
	Stderr io.Writer
}

// A StartError says that a box works, but could not start a program or read a file.
type StartError struct {
	Path    string
	Problem string
}

func (e *StartError) Error() string { return e.Path + ": " + e.Problem }

// NotOnPath is the problem with a program that no folder on PATH holds.
const NotOnPath = "not found on PATH"

// maxFile is the size of the largest file that a check reads.
const maxFile = 64 << 20

// supervisorArg, as the first argument, makes this program a supervisor.
const supervisorArg = "sevro-supervisor"

// grace is how long an interrupted command has to end by itself.
const grace = 2 * time.Second

type operation int

const (
	opConfine operation = iota
	opRun               // comes with stdin, stdout and stderr
	opInterrupt
	opListen // is answered with a listening socket
	opRead
	opCall
)

type request struct {
	Op       operation
	Args     []string
	Env      []string
	Dir      string
	Data     []byte
	Landlock *landlockRules
}

type response struct {
	Exit    int
	Data    []byte
	Problem string // with the program or file asked for
	Fault   string // of the box
}

type landlockRules struct {
	Read, Write []string
	Append      []string // named pipes
}
