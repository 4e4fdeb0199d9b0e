package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"gotest.tools/gotestsum/testjson"

	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
	"github.com/sevro-go/sevro/sevrotest/internal/render"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run [flags] [packages] [-- go test flags]", Short: "Run evals through go test, and report on them"}
	asJSON := cmd.Flags().Bool("json", false, "print only the JSON report on stdout")
	for variable, help := range project.Settings {
		cmd.Flags().String(project.FlagName(variable), "", help)
	}
	for variable, help := range project.Switches {
		cmd.Flags().Bool(project.FlagName(variable), false, help)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if f.Name != "json" {
				err = cmp.Or(err, os.Setenv("SEVRO_"+strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_")), f.Value.String()))
			}
		})
		r := runner{out: os.Stdout, patterns: args, asJSON: *asJSON}
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			r.patterns, r.flags = args[:dash], args[dash:]
		}
		if *asJSON {
			r.out = os.Stderr
		}
		return cmp.Or(err, r.run())
	}
	return cmd
}

type runner struct {
	out             *os.File // for people
	patterns, flags []string
	packages        []string
	asJSON, replay  bool
	signal          exit
}

// run asks the tests which trials there are, and then has them run those.
func (r *runner) run() error {
	p, err := project.Open()
	if err != nil {
		return usage(err)
	}
	r.replay = strings.HasPrefix(p.Choices["SEVRO_HOST"].Value, "replay:")
	plan, err := r.count(p)
	if err != nil {
		return err
	}
	r.announce(p, plan)

	w := newWatcher(newProgress(r.out, plan.started))
	err = r.goTest(project.Watching, w)
	w.progress.stop()
	if trouble := w.trouble(false); trouble != "" {
		fmt.Fprintf(r.out, "\n%s\n", trouble)
	}
	if err == nil && w.folder != "" {
		err = r.report(w.folder, w.exit())
	}
	if code := cmp.Or(r.signal, w.exit()); err == nil && code != 0 {
		return code
	}
	return err
}

// count builds the tests and has them list their trials.
func (r *runner) count(p project.Project) (*watcher, error) {
	if isTerminal(r.out) {
		fmt.Fprint(r.out, "Building the evals…")
		defer fmt.Fprint(r.out, "\r\x1b[K")
	}
	if project.Above(p.Root, "go.mod") == "" && project.Above(p.Root, "go.work") == "" {
		return nil, usage(errors.New("there is no Go module here: sevro init evals makes one, with a first eval"))
	}
	if err := r.findPackages(); err != nil {
		return nil, usage(err)
	}
	temp, err := scratch.New()
	if err != nil {
		return nil, err
	}
	defer temp.Remove()
	plan := newWatcher(nil)
	if err := r.goTest(project.Counting+temp.Dir, plan); err != nil || r.signal != 0 {
		return nil, cmp.Or[error](err, r.signal)
	}
	if trouble := plan.trouble(plan.started > 0); trouble != "" || plan.started == 0 {
		return nil, usage(errors.New(cmp.Or(trouble, "no eval matched "+strings.Join(slices.Concat(r.patterns, r.flags), " "))))
	}
	return plan, nil
}

// findPackages leaves out packages without evals, whose tests would be run twice for nothing.
func (r *runner) findPackages() error {
	if len(r.patterns) == 0 {
		r.patterns = []string{"./..."}
	}
	tags := slices.DeleteFunc(slices.Clone(r.flags), func(f string) bool { return !strings.HasPrefix(f, "-tags=") })
	if i := slices.Index(r.flags, "-tags"); i >= 0 {
		tags = r.flags[i:min(i+2, len(r.flags))]
	}
	list := exec.Command("go", slices.Concat([]string{"list", "-test", "-f", `{{.ImportPath}} {{join .Deps " "}}`}, tags, r.patterns)...)
	var stderr strings.Builder
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		return errors.New(cmp.Or(stderr.String(), err.Error()))
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if pkg, isTest := strings.CutSuffix(fields[0], ".test"); isTest && slices.Contains(fields, module+"/sevrotest") {
			r.packages = append(r.packages, pkg)
		}
	}
	if len(r.packages) == 0 {
		return fmt.Errorf("no eval matched %s: go to a folder above your evals, or write a first one with sevro init evals", strings.Join(r.patterns, " "))
	}
	return nil
}

func (r *runner) goTest(driver string, w *watcher) error {
	cmd := exec.Command("go", slices.Concat([]string{"test", "-json", "-timeout", "0"}, r.packages, r.flags)...)
	cmd.Env = append(os.Environ(), project.Driver+"="+driver)
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	interrupt := isolate(cmd)
	if err := cmp.Or(errOut, errErr, cmd.Start()); err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		_, err := testjson.ScanTestOutput(testjson.ScanConfig{Stdout: stdout, Stderr: stderr, Handler: w, IgnoreNonJSONOutputLines: true})
		_, _ = io.Copy(io.Discard, stdout) // after an error, so that the tests can end
		w.failed = cmd.Wait() != nil
		done <- err
	}()
	for {
		select {
		case sig := <-signals:
			r.signal = cmp.Or(r.signal, exitSignal+exit(sig.(syscall.Signal)))
			interrupt()
		case err := <-done:
			return err
		}
	}
}

func (r *runner) announce(p project.Project, plan *watcher) {
	settings := map[string]string{"host": "scripted agents, at no cost", "jobs": plan.jobs, "results": p.Results()}
	if p.Choices["SEVRO_JUDGE"].Value+p.Choices["SEVRO_REVIEWER"].Value != "" {
		settings["host"] = "scripted agents"
	}
	for variable, choice := range p.Choices {
		settings[project.FlagName(variable)] = choice.Value
	}
	settings["sandbox"] = plan.sandbox
	width := len(slices.MaxFunc(text.Keys(settings), func(a, b string) int { return len(a) - len(b) }))
	for _, name := range text.Keys(settings) {
		fmt.Fprintf(r.out, "%-*s  %s\n", width, name, text.Printable(settings[name]))
	}
	fmt.Fprintf(r.out, "\n%s in %s\n", report.Plural(plan.started, "trial"), report.Plural(len(r.packages), "package"))
}

func (r *runner) report(folder string, code exit) error {
	run, err := findRun(folder)
	if err != nil {
		return err
	}
	summary := report.Of(run, ".", true)
	fmt.Fprintln(r.out)
	if err = render.Text(r.out, summary); err == nil && r.asJSON {
		err = render.JSON(os.Stdout, summary)
	}
	switch {
	case summary.Scripted() && code == 0 && r.signal == 0:
		fmt.Fprintln(r.out, "Try a real agent: sevro run --host claude:MODEL")
	case summary.Scripted() || !run.Live:
	case !r.replay && (r.signal != 0 || code == exitFault || code == exitGrading):
		fmt.Fprintf(r.out, "To continue, and pay for no finished trial twice, use the same flags and --resume %s\n", run.Name)
	default:
		fmt.Fprintln(r.out, "See every trial: sevro report -o report.html")
	}
	return err
}
