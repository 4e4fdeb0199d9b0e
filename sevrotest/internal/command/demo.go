package command

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/sevrotest"
	"github.com/sevro-go/sevro/sevrotest/internal/render"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// asTestArg makes this program the test binary of the folder that it is in, so
// that the demo needs neither a module nor a compiler.
const asTestArg = "as-test-binary"

func runAsTest() {
	os.Args = os.Args[:1]
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "TestEvals", F: func(t *testing.T) { sevrotest.Scripts(t, "testdata") }}}, nil, nil)
}

// runTemplate runs the skill template in a project of its own, with no setting but these.
func runTemplate(results string, settings ...string) (output string, err error) {
	temp, err := scratch.New()
	if err != nil {
		return "", err
	}
	defer temp.Remove()
	files, _ := template("skill") // it is one of ours
	files["go.mod"] = "module demo\n"
	self, err := os.Executable()
	if err = cmp.Or(err, files.Write(temp.Dir)); err != nil {
		return "", err
	}
	cmd := exec.Command(self, asTestArg)
	cmd.Dir = temp.Dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "SEVRO_") })
	cmd.Env = slices.Concat(cmd.Env, settings, []string{"SEVRO_RESULTS=" + cmp.Or(results, filepath.Join(temp.Dir, "results"))})
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Run a small eval, with no model, key or project", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print only the JSON report")
	cmd.RunE = func(*cobra.Command, []string) error {
		cache, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		results := filepath.Join(cache, "sevro", "demo")
		if output, err := runTemplate(results); err != nil {
			return fmt.Errorf("the demo did not pass; try sevro doctor: %w\n%s", err, output)
		}
		run, err := evidence.Find(results, evidence.Latest, anyRun)
		if err != nil {
			return err
		}
		r := report.Of(run, ".", true)
		if *asJSON {
			return render.JSON(os.Stdout, r)
		}
		fmt.Println("An eval of a commit-style skill, taken by scripted agents in place of a model:")
		for _, a := range r.Cases {
			fmt.Printf("  %-16s %s\n", a.Name, a.Why)
		}
		fmt.Printf("\nEvidence: %s\n\nLook at a trial:  sevro show %s\nWrite your own:   sevro init evals\n", run.Dir, filepath.Join(run.Dir, r.Cases[0].Trials[0].Evidence))
		return nil
	}
	return cmd
}
