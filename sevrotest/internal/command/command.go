// Package command is the sevro command. It holds no grading or verdict logic.
package command

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sevro-go/sevro/engine/text"
)

// An exit is an exit code. As an error, its cause has been shown already.
type exit int

const (
	exitFailed   exit = 1
	exitFault    exit = 2 // of execution
	exitGrading  exit = 3
	exitEvidence exit = 4 // it is missing
	exitUsage    exit = 64
	exitInternal exit = 70
	exitSignal   exit = 128 // plus its number
)

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// A misuse is an error in what the user asked for.
type misuse struct{ error }

func usage(err error) error {
	if err == nil {
		return nil
	}
	return misuse{err}
}

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	if len(args) == 1 && args[0] == asTestArg {
		runAsTest()
	}
	root := &cobra.Command{Use: "sevro", Short: "Start evals of coding agents, and read their results", SilenceErrors: true, SilenceUsage: true}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.AddCommand(demoCommand(), initCommand(), doctorCommand(), lintCommand(), runCommand(), reportCommand(), showCommand(), compareCommand(), pruneCommand())
	understood := false
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	root.SetArgs(args)
	err := root.Execute()
	if code, shown := errors.AsType[exit](err); shown || err == nil {
		return int(code)
	}
	fmt.Fprintln(os.Stderr, "sevro:", text.Printable(strings.TrimSpace(err.Error())))
	if _, misused := errors.AsType[misuse](err); misused || !understood {
		return int(exitUsage)
	}
	return int(exitInternal)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }
