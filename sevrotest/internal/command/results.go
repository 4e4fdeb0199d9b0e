package command

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
	"github.com/sevro-go/sevro/sevrotest/internal/render"
	"github.com/sevro-go/sevro/sevrotest/report"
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

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "report [RUN...]", Short: "Report on runs, by default the latest"}
	format := cmd.Flags().String("format", "", "text, markdown, json, junit or html; by default that of the output's name, or text")
	output := cmd.Flags().StringP("output", "o", "", "a file to write")
	cmd.RunE = func(_ *cobra.Command, names []string) (problems error) {
		*format = cmp.Or(*format, map[string]string{".md": "markdown", ".json": "json", ".xml": "junit", ".html": "html"}[filepath.Ext(*output)], "text")
		if render.Formats[*format] == nil || *format == "html" && len(names) > 1 {
			return usage(fmt.Errorf("want one of the formats %v, and for html one run", text.Keys(render.Formats)))
		}
		var reports []*report.Report
		for i := range max(len(names), 1) {
			run, err := findRun(append(names, evidence.Latest)[i])
			if err != nil {
				return err
			}
			if reports = append(reports, report.Of(run, ".", true)); len(reports[i].Problems) > 0 {
				problems = exitEvidence
			}
		}
		var out bytes.Buffer
		err := render.Formats[*format](&out, reports)
		if err == nil && *output != "" {
			err = usage(os.WriteFile(*output, out.Bytes(), 0o644))
		} else if err == nil {
			_, err = out.WriteTo(os.Stdout)
		}
		return cmp.Or(err, problems)
	}
	return cmd
}

func showCommand() *cobra.Command {
	return &cobra.Command{Use: "show TRIAL", Short: "Show one trial: its evidence folder, or the end of its path in the latest run", Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
		kept, err := findTrial(filepath.Clean(strings.TrimSuffix(args[0], engine.RecordFile)))
		if err != nil {
			return usage(err)
		}
		if err := render.Trial(os.Stdout, kept, isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == ""); err != nil {
			return err
		}
		if err := kept.Verify(); err != nil {
			fmt.Fprintln(os.Stderr, text.Printable(err.Error()))
			return exitEvidence
		}
		return nil
	}}
}

func findTrial(name string) (*engine.Kept, error) {
	p, err := project.Open()
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{name, filepath.Join(p.Root, name), filepath.Join(p.Results(), name)} {
		abs, _ := filepath.Abs(dir)                                         // Open has found the working directory
		run, _ := evidence.Find("", project.Above(abs, "run.json"), anyRun) // a trial that was copied out has none
		if kept, err := engine.ReadTrial(run, dir); kept != nil || err != nil {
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
	if len(found) != 1 {
		return nil, fmt.Errorf("%s of the run %s end in %s; want one, such as CASE/ARM/trial-1\n%s", report.Plural(len(found), "trial"), run.Name, name, text.List(paths, "\n"))
	}
	return r.Open(found[0])
}

func compareCommand() *cobra.Command {
	return &cobra.Command{Use: "compare A B", Short: "Compare two runs or arms, each RUN, ARM or RUN/ARM; exit 1 if B passes less often", Args: cobra.ExactArgs(2), RunE: func(_ *cobra.Command, args []string) error {
		as, errA := findArms(args[0])
		bs, errB := findArms(args[1])
		if err := cmp.Or(errA, errB); err != nil {
			return err
		}
		var compared int
		var worse error
		for _, a := range as {
			for _, b := range bs {
				if a.Name != b.Name && len(as)+len(bs) > 2 {
					continue
				}
				c := report.Compare(a, b)
				if c.A, c.B = label(args[0], a), label(args[1], b); c.Rate != nil && c.Rate.Finding == report.Worse {
					worse = exitFailed
				}
				compared += c.Cases
				fmt.Println(text.Printable(strings.Join(c.Lines(), "\n")))
			}
		}
		if compared == 0 {
			return usage(errors.New("the two have no arm and assessed case in common: name each as RUN/ARM"))
		}
		return worse
	}}
}

func label(given string, t report.Total) string {
	if strings.HasSuffix(given, t.Name) {
		return given
	}
	return given + "/" + t.Name
}

// findArms returns the live arms that a name stands for.
func findArms(name string) ([]report.Total, error) {
	var arm string
	run, err := findRun(name)
	if err != nil {
		dir, base := filepath.Split(name)
		var second error
		if run, second = findRun(cmp.Or(strings.TrimSuffix(dir, "/"), evidence.Latest)); second != nil {
			return nil, err
		}
		arm = base
	}
	r := report.Of(run, ".", true)
	if len(r.Problems) > 0 {
		fmt.Fprintln(os.Stderr, text.Printable(text.List(r.Problems, "\n")))
		return nil, exitEvidence
	}
	arms := slices.DeleteFunc(r.Arms, func(t report.Total) bool { return t.Scripted || arm != "" && t.Name != arm })
	if len(arms) == 0 {
		return nil, usage(fmt.Errorf("%s names neither a live run nor a live arm of the run %s", name, run.Name))
	}
	return arms, nil
}
