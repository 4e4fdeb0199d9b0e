package command

import (
	"fmt"
	"os"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
)

func anyRun(evidence.Run) bool { return true }

func resultsFolder() (string, error) {
	p, err := project.Open()
	return p.Results(), usage(err)
}

func findRun(name string) (evidence.Run, error) {
	results, err := resultsFolder()
	if err != nil {
		return evidence.Run{}, err
	}
	if name == evidence.Latest && len(evidence.Runs(results)) == 0 {
		return evidence.Run{}, usage(fmt.Errorf("there is no run in %s yet: start one with sevro run", results))
	}
	run, err := evidence.Find(results, name, anyRun)
	return run, usage(err)
}

// unsound names what is wrong with the evidence.
func unsound(problems []string) error {
	fmt.Fprintln(os.Stderr, text.Printable(text.List(problems, "\n")))
	return exitEvidence
}
