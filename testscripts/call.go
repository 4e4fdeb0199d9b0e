package testscripts

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

// A call is one line, split and expanded. Lint and a trial make the same calls;
// only a trial grades what they build.
type call struct {
	name  string
	raw   []string // all arguments
	args  []string // those left after the flags
	neg   bool
	setup bool
	watch bool // observe
	cmd   command

	// Set by build.
	flags    *flag.FlagSet
	latest   bool
	attempts bool
	count    []graders.Exactly
	served   bool // it needs the service, with which a sandbox is slower to start
	negates  bool // the command applies "!" itself
	prompt   engine.Prompt
	value    float64 // of a metric

	spec    *engine.Spec
	caseDir string // what $CASE expanded to
	run     *run   // nil in lint
}

var errUsage = errors.New("usage")

// newCall takes the prefixes off a line's words, and finds its command.
func newCall(words []string, table map[string]command) (*call, error) {
	c := new(call)
	for ; len(words) > 0; words = words[1:] {
		prefix := map[string]*bool{"!": &c.neg, "setup": &c.setup, "observe": &c.watch}[words[0]]
		if prefix == nil || *prefix {
			break
		}
		*prefix = true
	}
	if len(words) == 0 {
		return nil, errors.New("a command is missing")
	}
	var ok bool
	c.name, c.raw = words[0], words[1:]
	if c.cmd, ok = table[c.name]; !ok {
		return nil, unknownCommand(c.name, table)
	}
	switch kind := c.cmd.kind; {
	case c.neg && kind < assertion:
		return nil, fmt.Errorf("%s asserts nothing, so ! cannot come before it", c.name)
	case c.watch && (kind < assertion || c.setup):
		return nil, errors.New("observe takes a check")
	case c.setup && kind != action && kind != assertion:
		return nil, fmt.Errorf("%s cannot follow setup", c.name)
	}
	return c, nil
}

func unknownCommand(name string, table map[string]command) error {
	switch _, unspaced := table[strings.TrimPrefix(name, "!")]; {
	case unspaced:
		return fmt.Errorf("unknown command %q (did you mean %q?)", name, "! "+name[1:])
	case slices.Contains([]string{"wait", "kill", "ttyin", "ttyout"}, name):
		return fmt.Errorf("%s is not supported: scenarios have no background commands and no terminal", name)
	case strings.HasPrefix(name, "--"):
		return errors.New(`a file's marker is "-- NAME --", at the start of a line and with both spaces`)
	}
	return fmt.Errorf("unknown command %q%s", name, text.Suggest(name, append(text.Keys(table), "setup", "observe")))
}

// build returns the line as a check.
func (c *call) build() (engine.Check, error) {
	c.flags = flag.NewFlagSet(c.name, flag.ContinueOnError)
	c.flags.SetOutput(io.Discard)
	c.findPrivate()
	check, err := c.cmd.build(c)
	if errors.Is(err, errUsage) {
		err = fmt.Errorf("usage: %s %s", c.name, c.cmd.usage)
	}
	check.Args, check.Negated, check.Observed, check.Latest, check.Action = c.raw, c.neg && !c.negates, c.watch, c.latest, c.cmd.kind < assertion
	check.Attempts = c.attempts
	return check, err
}

const many = -1

// parse reads the flags, and wants from least to most arguments after them. An
// argument that is needed may start with a dash, as patterns often do.
func (c *call) parse(least, most int) error {
	split := max(len(c.raw)-least, 0)
	if err := c.flags.Parse(c.raw[:split]); err != nil {
		if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: "); unknown {
			var known []string
			c.flags.VisitAll(func(f *flag.Flag) { known = append(known, "-"+f.Name) })
			return fmt.Errorf("unknown flag %s%s; usage: %s %s", name, text.Suggest(name, known), c.name, c.cmd.usage)
		}
		return fmt.Errorf("%w; usage: %s %s", err, c.name, c.cmd.usage)
	}
	c.args = slices.Concat(c.flags.Args(), c.raw[split:])
	if len(c.args) < least || most != many && len(c.args) > most {
		return errUsage
	}
	for _, arg := range c.args {
		name, _, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(name, "-") && c.flags.Lookup(name[1:]) != nil && !slices.Contains(c.raw, "--") {
			return fmt.Errorf("%s must come before the arguments; usage: %s %s", name, c.name, c.cmd.usage)
		}
	}
	return nil
}

func (c *call) withAttempts() *call {
	c.flags.BoolVar(&c.attempts, "attempted", false, "")
	return c
}

func (c *call) withTurn() *call {
	c.flags.BoolVar(&c.latest, "turn", false, "")
	return c
}

func (c *call) withCount() *call {
	c.flags.Func("count", "", func(s string) error {
		n, err := strconv.Atoi(s)
		if c.count = []graders.Exactly{graders.Exactly(n)}; err != nil || n < 0 {
			return errors.New("want a whole number")
		}
		return nil
	})
	return c
}

// arg returns "" for an optional argument that is not there.
func (c *call) arg(i int) string {
	if i < len(c.args) {
		return c.args[i]
	}
	return ""
}

// input names a file, or the last command's output.
func (c *call) input(name string) graders.Input {
	switch {
	case c.run != nil && name == "stdout":
		return graders.Text(name, c.run.stdout)
	case c.run != nil && name == "stderr":
		return graders.Text(name, c.run.stderr)
	}
	return graders.File(name)
}

// private returns an archive file, named NAME or $CASE/NAME.
func (c *call) private(name string) (string, error) {
	return steps.Private(c.spec.Private, strings.TrimPrefix(name, c.caseDir+"/"))
}

// findPrivate lets the arguments that a command reads name a private file without $CASE.
func (c *call) findPrivate() {
	bare := func(i int) bool {
		_, private := c.spec.Private[c.raw[i]]
		_, given := c.spec.Fixture.Files[c.raw[i]]
		return private && !given
	}
	var inputs []int
	switch n := len(c.raw); {
	case c.name == "stdin" && n == 1:
		inputs = []int{0}
	case strings.HasPrefix(c.name, "cmp") && n == 2 && (bare(1) || strings.HasPrefix(c.raw[1], c.caseDir+"/")):
		inputs = []int{1}
	case strings.HasPrefix(c.name, "cmp") && n == 2, c.name == "cp":
		for i := range n - 1 {
			inputs = append(inputs, i)
		}
	}
	c.raw = slices.Clone(c.raw)
	for _, i := range inputs {
		if bare(i) {
			c.raw[i] = c.caseDir + "/" + c.raw[i]
		}
	}
}
