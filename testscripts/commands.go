package testscripts

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
)

// A kind says where a command may stand, and what it means for a check.
type kind int

const (
	turn      kind = iota
	ending         // before the first turn only
	measure        // after it only
	action         // can fail, but asserts nothing
	assertion      // in set-up too
	grader         // about what the agent did
)

// A command builds a check from a line. One table of them drives lint, trials
// and the reference page.
type command struct {
	kind    kind
	usage   string
	summary string
	build   func(*call) (engine.Check, error)
}

// shellCommands are the turn, and testscript's own commands.
func shellCommands() map[string]command {
	file := func(kind kind, least, most int, usage, summary string) command {
		return command{kind, usage, summary, func(c *call) (engine.Check, error) {
			if c.args = c.raw; len(c.raw) < least || most != many && len(c.raw) > most {
				return engine.Check{}, errUsage
			}
			return fileCheck(c), c.checkFileArgs()
		}}
	}
	return map[string]command{
		"agent":   {turn, "[-skill NAME] TEXT | [-skill NAME] -f FILE", "Play one turn. The answer becomes `stdout` and the file `$ANSWER`. `-skill` invokes a skill explicitly.", buildAgent},
		"skip":    {ending, "[MESSAGE]", "Skip the trial.", buildSkip},
		"stop":    {ending, "[MESSAGE]", "The same as `skip`.", buildSkip},
		"metric":  {measure, "NAME VALUE [UNIT]", "Record a number. VALUE may be `stdout`; what is not a number is recorded as null.", buildMetric},
		"exec":    {assertion, "PROGRAM [ARG...]", "The program exits with 0.", buildExec},
		"stdout":  {assertion, "[-count=N] REGEX", "The last command's output matches.", buildOutput},
		"stderr":  {assertion, "[-count=N] REGEX", "Its error output matches.", buildOutput},
		"stdin":   {action, "FILE", "Give the next `exec` this input.", buildStdin},
		"env":     {action, "NAME=VALUE...", "Set variables. Those set in set-up reach the agent and the checks.", buildEnv},
		"cd":      {action, "DIR", "Change directory, until the end of set-up or of this check.", buildCd},
		"cmp":     file(assertion, 2, 2, "FILE1 FILE2", "The files are the same. FILE1 may be `stdout` or `stderr`."),
		"cmpenv":  file(assertion, 2, 2, "FILE1 FILE2", "The same, with the variables in FILE2 expanded."),
		"grep":    file(assertion, 2, 3, "[-count=N] REGEX FILE", "The file matches."),
		"exists":  file(assertion, 1, many, "[-readonly] FILE...", "The files exist."),
		"cp":      file(action, 2, many, "SOURCE... DESTINATION", "Copy files, or `stdout` or `stderr`."),
		"mv":      file(action, 2, 2, "OLD NEW", "Rename."),
		"rm":      file(action, 1, many, "PATH...", "Remove files and folders."),
		"mkdir":   file(action, 1, many, "DIR...", "Make folders."),
		"chmod":   file(action, 2, 2, "OCTAL PATH", "Set permissions."),
		"symlink": file(action, 3, 3, "NAME -> TARGET", "Make a link."),
		"unquote": file(action, 1, many, "FILE...", "Take the `>` off the start of each line."),
	}
}

var (
	octal      = regexp.MustCompile(`^0?[0-7]{1,3}$`)
	countFlag  = regexp.MustCompile(`^-count=[1-9]\d{0,8}$`)
	background = regexp.MustCompile(`^&(\w+&)?$`)
	assignment = regexp.MustCompile(`^([A-Za-z_]\w*)=`)
)

// checkFileArgs finds what testscript would report only as a failed line.
func (c *call) checkFileArgs() error {
	args := c.args
	switch {
	case c.name == "grep":
		if len(args) == 3 && (!countFlag.MatchString(args[0]) || c.neg) {
			return errors.New("grep takes only -count=N, with N from 1 and no ! before it")
		}
		_, err := regexp.Compile(args[len(args)-2])
		return err
	case c.name == "chmod" && !octal.MatchString(args[0]), c.name == "symlink" && args[1] != "->":
		return errUsage
	case strings.HasPrefix(c.name, "cmp") && (args[0] == args[1] || args[1] == "stdout" || args[1] == "stderr"):
		return errors.New("the second file must be another file, and not stdout or stderr")
	case c.name == "exists" && args[0] == "-readonly" && len(args) > 1:
	case strings.HasPrefix(args[0], "-"):
		return fmt.Errorf("unknown flag %s; usage: %s %s", args[0], c.name, c.cmd.usage)
	}
	return nil
}

func done() engine.Result { return engine.Result{Status: engine.Passed} }

func buildAgent(c *call) (engine.Check, error) {
	skill, fromFile := c.flags.String("skill", "", ""), c.flags.Bool("f", false, "")
	if n := len(c.raw); n == 4 && c.raw[0] == "-f" && c.raw[2] == "-skill" {
		c.raw = append(c.raw[2:n:n], c.raw[:2]...)
	}
	if err := c.parse(1, many); err != nil {
		return engine.Check{}, err
	}
	if len(c.args) > 1 {
		return engine.Check{}, errors.New("agent takes one TEXT: put it in single quotes, or use -f FILE")
	}
	var err error
	if c.prompt = (engine.Prompt{Text: c.args[0], Skill: *skill}); *fromFile {
		c.prompt.Text, err = c.private(c.args[0])
	}
	if *skill != "" {
		_, missing := c.spec.Skill(*skill)
		err = cmp.Or(err, missing)
	} else if err == nil && strings.TrimSpace(c.prompt.Text) == "" {
		err = errors.New("the prompt is empty")
	}
	return engine.Check{}, err
}

func buildSkip(c *call) (engine.Check, error) { return engine.Check{}, c.parse(0, 1) }

func buildMetric(c *call) (engine.Check, error) {
	if err := c.parse(2, 3); err != nil {
		return engine.Check{}, err
	}
	value := c.args[1]
	if value == "stdout" && c.run != nil {
		value = c.run.stdout
	}
	var err error
	if c.value, err = strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil {
		return engine.Check{}, nil
	}
	if c.value = math.NaN(); c.args[1] != "stdout" && c.run == nil {
		return engine.Check{}, fmt.Errorf("%q is neither a number nor stdout", value)
	}
	return engine.Check{}, nil
}

func buildExec(c *call) (engine.Check, error) {
	if len(c.raw) == 0 {
		return engine.Check{}, errUsage
	}
	if background.MatchString(c.raw[len(c.raw)-1]) {
		return engine.Check{}, errors.New("scenarios have no background commands: start and stop a server within one script")
	}
	return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
		out := e.Exec(c.run.stdin, c.raw...)
		c.run.stdin, c.run.stdout, c.run.stderr = "", out.Stdout, out.Stderr
		return graders.Exited(out)
	}}, nil
}

func buildOutput(c *call) (engine.Check, error) {
	err := c.withCount().parse(1, 1)
	return graders.Matches(c.input(c.name), c.arg(0), c.count...), err
}

func buildStdin(c *call) (engine.Check, error) {
	return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
		c.run.stdin = c.input(c.args[0]).Read(e)
		return done()
	}}, c.parse(1, 1)
}

// fixed are the variables that a trial sets for itself.
var fixed = []string{"WORK", "CASE", "PROJECT", "AGENT_HOME", "SKILLS", "ANSWER", "CALLS", "TRANSCRIPT", "HOME", "TMPDIR"}

func buildEnv(c *call) (engine.Check, error) {
	err := c.parse(1, many)
	for _, arg := range c.args {
		if m := assignment.FindStringSubmatch(arg); m == nil {
			err = errUsage
		} else if slices.Contains(fixed, m[1]) {
			err = fmt.Errorf("the trial sets $%s; for one command, write exec env %s=... PROGRAM", m[1], m[1])
		}
	}
	return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
		for _, arg := range c.args {
			name, value, _ := strings.Cut(arg, "=")
			c.run.trial.Setenv(e.Shell(), name, value)
		}
		return done()
	}}, err
}

func buildCd(c *call) (engine.Check, error) {
	return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
		e.Chdir(c.args[0])
		return done()
	}}, c.parse(1, 1)
}
