package command

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
	"github.com/sevro-go/sevro/sevrotest/internal/render"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

func showCommand() *cobra.Command {
	return &cobra.Command{Use: "show TRIAL", Short: "Show one trial: its evidence folder, or the end of its path in the latest run", Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
		kept, err := findTrial(filepath.Clean(strings.TrimSuffix(args[0], engine.RecordFile)))
		if err != nil {
			return usage(err)
		}
		if err := render.Trial(os.Stdout, kept, isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == ""); err != nil {
			return err
		}
		if err := errors.Join(verifyRecord(kept.Dir), kept.Verify()); err != nil {
			return unsound(strings.Split(err.Error(), "\n"))
		}
		return nil
	}}
}

// verifyRecord holds a trial's record to the digest in its arm's outcome, if the arm has ended.
func verifyRecord(dir string) error {
	arm, name := filepath.Dir(dir), filepath.Base(dir)+"/"+engine.RecordFile
	outcome, _ := evidence.ReadJSON[engine.Outcome](filepath.Join(arm, engine.OutcomeFile)) // a trial that was copied out has none
	if sum, sealed := outcome.Records[name]; sealed {
		return engine.Digests{name: sum}.Verify(arm)
	}
	return nil
}

func findTrial(name string) (*engine.Kept, error) {
	p, _ := project.Open() // a folder is shown whatever the settings; findRun reports what is wrong with them
	for _, dir := range []string{name, filepath.Join(p.Root, name), filepath.Join(p.Results(), name)} {
		abs, _ := filepath.Abs(dir)                                         // without a working directory, nothing is found
		run, _ := evidence.Find("", project.Above(abs, "run.json"), anyRun) // a trial that was copied out has none
		if kept, err := engine.ReadTrial(run, abs); kept != nil || err != nil {
			return kept, err
		}
	}
	run, err := findRun(evidence.Latest)
	if err != nil {
		return nil, err
	}
	r := report.Of(run, ".", false)
	var found []*report.Trial
	var paths []string
	for _, a := range r.Cases {
		for _, t := range a.Trials {
			if strings.HasSuffix("/"+t.Evidence, "/"+name) || strings.HasSuffix("/"+t.Evidence, "/"+evidence.Path(name)) {
				found, paths = append(found, t), append(paths, t.Evidence)
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the run %s has no trial %s: name one as CASE/ARM/trial-1, or by its evidence folder", run.Name, name)
	} else if len(found) > 1 {
		return nil, fmt.Errorf("%s could be any of these:\n%s", name, text.List(paths, "\n"))
	}
	return r.Open(found[0])
}
