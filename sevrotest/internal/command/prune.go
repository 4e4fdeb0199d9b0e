package command

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
)

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "prune", Short: "Remove old runs, or only their bulky parts", Args: cobra.NoArgs}
	older := cmd.Flags().String("older-than", "", "only runs older than this, such as 30d or 12h")
	keep := cmd.Flags().Uint("keep", 0, "leave this many of the newest live runs, and as many scripted ones")
	bulky := cmd.Flags().Bool("bulky", false, "remove only what a report does not need; such a run cannot be replayed")
	dry := cmd.Flags().Bool("dry-run", false, "say what would be removed")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *older == "" && !cmd.Flags().Changed("keep") && !*bulky {
			return usage(errors.New("say what to prune: --older-than, --keep or --bulky"))
		}
		age, ageErr := parseAge(cmp.Or(*older, "0s"))
		results, err := resultsFolder()
		if err = cmp.Or(usage(ageErr), err); err != nil {
			return err
		}
		newer, action := map[bool]uint{}, map[bool]string{false: "removed", true: "would remove"}[*dry]
		if *bulky {
			action += " the bulky parts of"
		}
		var picked bool
		for _, run := range evidence.Runs(results) {
			if newer[run.Live]++; newer[run.Live] <= *keep || time.Since(run.Started) < age || *bulky && run.Pruned {
				continue
			}
			picked = true
			did := action
			if !run.Idle(func() { err = prune(run, *bulky, *dry) }) {
				did = "left, since it is going on:"
			}
			if err != nil {
				return err
			}
			fmt.Println(did, text.Printable(run.Name))
		}
		if !picked {
			fmt.Println("nothing to prune in", text.Printable(results))
		}
		return nil
	}
	return cmd
}

func parseAge(s string) (time.Duration, error) {
	age, err := time.ParseDuration(s)
	if days, dayErr := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); strings.HasSuffix(s, "d") {
		age, err = time.Duration(days)*24*time.Hour, dayErr
	}
	if err != nil || age < 0 {
		return 0, fmt.Errorf("bad age %q: want one such as 30d or 12h", s)
	}
	return age, nil
}

func prune(run evidence.Run, bulky, dry bool) error {
	switch {
	case dry:
		return nil
	case !bulky:
		return run.Remove(".")
	}
	run.Pruned = true
	if err := cmp.Or(run.Save(), run.Remove(evidence.Objects)); err != nil {
		return err
	}
	root := os.DirFS(run.Dir)
	return fs.WalkDir(root, ".", func(dir string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() || !engine.IsTrialFolder(d.Name()) {
			return err
		}
		entries, err := fs.ReadDir(root, dir)
		for _, e := range entries {
			if engine.Bulky(strings.TrimSuffix(e.Name(), ".part")) {
				err = cmp.Or(err, run.Remove(path.Join(dir, e.Name())))
			}
		}
		return cmp.Or(err, fs.SkipDir)
	})
}
