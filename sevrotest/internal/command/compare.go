package command

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

func compareCommand() *cobra.Command {
	return &cobra.Command{Use: "compare A B", Short: "Compare two runs or arms, each RUN, ARM or RUN/ARM; exit 1 if B passes less often", Args: cobra.ExactArgs(2), RunE: func(_ *cobra.Command, args []string) error {
		as, err := findArms(args[0])
		if err != nil {
			return err
		}
		bs, err := findArms(args[1])
		if err != nil {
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
		return nil, unsound(r.Problems)
	}
	arms := slices.DeleteFunc(r.Arms, func(t report.Total) bool { return t.Scripted || arm != "" && t.Name != arm })
	if len(arms) == 0 {
		return nil, usage(fmt.Errorf("%s names neither a live run nor a live arm of the run %s", name, run.Name))
	}
	return arms, nil
}
