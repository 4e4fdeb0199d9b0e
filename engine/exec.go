package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
)

// An Output is what a command printed, and how it ended.
type Output struct {
	Stdout, Stderr string
	ExitCode       int
}

// Shell returns the shell that the check's commands run in.
func (e *Evidence) Shell() *Shell { return e.shell }

func (e *Evidence) box() *sandbox.Box {
	e.Examine(WorkspaceSource)
	box, err := e.trial.ready(e.shell)
	if err == nil && e.shell.needsProxy() {
		err = e.shell.connect(e.ctx, gateway.Options{})
	}
	if e.Fault(err); e.problem != nil {
		return nil
	}
	return box
}

// boxFailed handles an error of the sandbox, which later checks then get a new one of.
func (e *Evidence) boxFailed(err error) {
	if start, ok := errors.AsType[*sandbox.StartError](err); ok {
		e.Missing(start.Path, start.Problem)
	} else if err != nil {
		e.Fault(err)
		e.shell.stop()
	}
}

// Missing decides the check for a file that cannot be used. What the agent could
// have written is its omission; any other file is the author's or the machine's.
func (e *Evidence) Missing(name, problem string) {
	for _, dir := range []string{"WORK", "AGENT_HOME", "HOME", "TMPDIR"} {
		if root := e.shell.env[dir]; root != "" && sandbox.Within(root, e.shell.Abs(name)) {
			e.Omitted("%s: %s", e.shell.show(name), problem)
			return
		}
	}
	e.Fault(fmt.Errorf("%s: %s", e.shell.show(name), problem))
}

// show writes the trial's folders in s as the variables that name them.
func (sh *Shell) show(s string) string {
	pairs := []string{sh.env["WORK"] + "/", ""}
	for _, name := range []string{"ANSWER", "CALLS", "TRANSCRIPT", "WORK", "CASE", "SKILLS", "AGENT_HOME"} {
		if dir := sh.env[name]; dir != "" {
			pairs = append(pairs, dir, "$"+name)
		}
	}
	return strings.NewReplacer(pairs...).Replace(s)
}

// Exec runs a command in the sandbox, with the given input.
func (e *Evidence) Exec(stdin string, args ...string) Output {
	args = slices.Clone(args)
	for i := range args {
		args[i] = e.expand(args[i])
	}
	for _, script := range e.Spec().reads(args) {
		e.Uses(script)
	}
	if e.Uses(args...); e.shell == e.trial.setup {
		e.trial.given = append(e.trial.given, e.shell.show(strings.Join(args, " ")))
	}
	box := e.box()
	if e.findOwnFiles(args); box == nil || e.problem != nil {
		return Output{ExitCode: -1}
	}
	if g := e.shell.gateway; g != nil {
		defer g.Begin(e.ctx, nil).End()
	}
	var stdout, stderr Buffer
	exit, err := e.shell.run(e.ctx, Cmd{Args: args, Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	out := Output{stdout.String(), stderr.String(), exit}
	e.log(fmt.Sprintf("$ %s\n%s%s[exit %d]\n", shellquote.Join(args...), section("stdout", out.Stdout), section("stderr", out.Stderr), exit))
	start, unstarted := errors.AsType[*sandbox.StartError](err)
	switch {
	case errors.Is(err, errTooLong):
		e.Omitted("%s: %v", args[0], err)
	case unstarted && start.Problem == sandbox.NotOnPath:
		e.Fault(fmt.Errorf("%s is not installed: it is %s", args[0], start.Problem))
	default:
		e.boxFailed(err)
	}
	if err != nil {
		out.ExitCode = -1
	}
	return out
}

var leadingVariable = regexp.MustCompile(`\A\$\{?([A-Z_]+)\}?(/[^\s;|&]*)?\z`)

// expand lets a Go eval write a path as a scenario does, such as "$CASE/test.sh".
func (e *Evidence) expand(path string) string {
	if m := leadingVariable.FindStringSubmatch(path); m != nil && e.trial.c.Opaque && e.shell.env[m[1]] != "" {
		return e.shell.env[m[1]] + m[2]
	}
	return path
}

// PrivateName returns the file below the folder $CASE that an argument names.
// A shell line or a glob names none, and "FILE::TEST" names FILE.
func PrivateName(arg, caseDir string) (name string, ok bool) {
	name, ok = strings.CutPrefix(arg, caseDir+"/")
	name, _, _ = strings.Cut(name, ":")
	return name, ok && !strings.ContainsAny(name, " ;|&*?") && !strings.HasSuffix(name, "...")
}

func section(name, output string) string {
	if output == "" {
		return ""
	}
	return "[" + name + "]\n" + strings.TrimSuffix(output, "\n") + "\n"
}

// findOwnFiles keeps a check's missing script from looking like the agent's failure.
func (e *Evidence) findOwnFiles(args []string) {
	if len(args) == 0 {
		e.Fault(errors.New("no command to run"))
	}
	for _, arg := range args {
		name, ok := PrivateName(arg, e.shell.env["CASE"])
		if !ok || e.shell != e.trial.checks {
			continue
		}
		if _, err := os.Lstat(filepath.Join(e.trial.site.path(caseDir), name)); err != nil {
			e.Fault(fmt.Errorf("$CASE/%s does not exist", name))
		}
	}
}

// ReadFile returns a file as checks see it. The name may be relative to the working directory.
func (e *Evidence) ReadFile(name string) string {
	if name = e.expand(name); name == e.shell.env["ANSWER"] && name != "" {
		return e.Answer()
	}
	e.Uses(name)
	box := e.box()
	if box == nil {
		return ""
	}
	data, err := box.ReadFile(e.ctx, e.shell.Abs(name), e.shell.Fenced()...)
	e.boxFailed(err)
	return string(data)
}

// Uses notes that a check reads these files by its own means. $TRANSCRIPT and
// $CALLS are only as complete as what they were written from.
func (e *Evidence) Uses(names ...string) {
	for _, name := range names {
		for variable, source := range map[string]Source{"TRANSCRIPT": ToolsSource, "CALLS": CallsSource, "ANSWER": AnswerSource} {
			if file := e.shell.env[variable]; file != "" && (strings.Contains(name, file) || strings.Contains(name, "$"+variable) || variable != "ANSWER" && text.Mentions(name, variable)) {
				e.Examine(source)
			}
		}
	}
}

// Call runs the case's sandbox service. It returns nil if that failed.
func (e *Evidence) Call(request []byte) []byte {
	box := e.box()
	if box == nil {
		return nil
	}
	reply, err := box.Call(e.ctx, request)
	e.boxFailed(err)
	return reply
}

// Chdir changes the working directory of later commands.
func (e *Evidence) Chdir(dir string) {
	dir = e.expand(dir)
	if e.Exec("", "/bin/sh", "-c", `cd -- "$0"`, e.shell.Abs(dir)).ExitCode > 0 {
		e.Missing(dir, "no such folder")
	}
	if e.problem == nil {
		e.shell.dir = e.shell.Abs(dir)
	}
}

// Export writes to the new folder dir what code outside the sandbox can safely
// read: the plain files that the agent left, none of them executable, and the
// private files. It returns the paths by the variables that stand for them.
func (e *Evidence) Export(dir string) map[string]string {
	_, left := e.span()
	plain := tree.Tree{}
	for name, entry := range left.files {
		if entry.Mode.IsDir() {
			entry.Mode = fs.ModeDir | 0o755
		} else if entry.Mode.IsRegular() {
			entry.Mode = 0o644
		}
		if entry.Mode&^fs.ModeDir == entry.Mode.Perm() && !slices.Contains(strings.Split(name, "/"), ".git") {
			plain[name] = entry
		}
	}
	paths := map[string]string{"WORK": filepath.Join(dir, workDir), "CASE": filepath.Join(dir, caseDir), "ANSWER": filepath.Join(dir, "answer")}
	e.Fault(fixture.Files{"answer": e.Answer()}.Write(dir))
	e.Fault(copyTree(plain, paths["WORK"]))
	e.Fault(e.Spec().Private.Write(paths["CASE"]))
	return paths
}
