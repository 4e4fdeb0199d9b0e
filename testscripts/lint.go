package testscripts

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine/text"
)

// caseMark is what $CASE expands to in lint.
const caseMark = "$CASE"

// lint applies the settings, and checks every other line without running it.
func (s *scenario) lint(archives []*archive) {
	var all []*line
	for _, a := range archives {
		for _, l := range a.lines {
			all = append(all, new(*l))
		}
	}
	s.split(all)
	for i, a := range archives {
		own := all[:len(a.lines)]
		all = all[len(own):]
		s.takeSettings(own, i < len(archives)-1)
		s.takeMounts(a)
	}
	for _, l := range s.keeps {
		for _, name := range l.words[1:] {
			s.loader.fail(l.at.wrap(s.Spec.KeepMount(name)))
		}
	}
	k := linter{scenario: s, agentVars: slices.Clone(s.loader.Env)}
	for _, l := range s.lines {
		s.loader.fail(l.at.wrap(k.line(l)))
	}
	k.finish()
}

// split has testscript split every line into words, and try its conditions.
func (s *scenario) split(lines []*line) {
	var script strings.Builder
	for i, l := range lines {
		fmt.Fprintf(&script, "at %d\nstep %s\n", i, l.command)
		for _, cond := range l.conditions {
			fmt.Fprintf(&script, "%s at %d\n", cond, i)
		}
	}
	var current *line
	err := runScript(s.loader.temp, script.String(), testscript.Params{
		ContinueOnError: true, // the only error is an open quote, which leaves a line without words
		Setup: func(env *testscript.Env) error {
			for _, name := range slices.Concat(fixed, s.loader.Env) {
				env.Setenv(name, "/"+name)
			}
			env.Setenv("CASE", caseMark)
			return nil
		},
		Condition: func(cond string) (bool, error) {
			if host, ok := strings.CutPrefix(cond, "host:"); !ok {
				s.loader.fail(current.at.errorf("unknown condition [%s]", cond))
			} else if !slices.Contains(s.loader.Hosts, host) {
				s.loader.fail(current.at.errorf("unknown host %q%s", host, text.Suggest(host, s.loader.Hosts)))
			}
			return true, nil
		},
		Cmds: map[string]commandFunc{
			"at": func(_ *testscript.TestScript, _ bool, args []string) {
				i, _ := strconv.Atoi(args[0]) // written above
				current = lines[i]
			},
			"step": func(ts *testscript.TestScript, _ bool, args []string) {
				current.words = append([]string{}, args...)
				if i := slices.Index(args, "env"); i == 0 || i == 1 && args[0] == "setup" {
					for _, arg := range args[i+1:] {
						name, value, _ := strings.Cut(arg, "=")
						ts.Setenv(name, value)
					}
				}
			},
		},
	})
	if err != nil && !slices.ContainsFunc(lines, func(l *line) bool { return l.words == nil }) {
		s.loader.fail(fmt.Errorf("%s: %w", s.file, err))
	}
}

// takeSettings applies the settings of one file, and keeps its other lines.
func (s *scenario) takeSettings(lines []*line, shared bool) {
	given := map[string]int{}
	late := false
	for _, l := range lines {
		if l.words == nil {
			s.loader.fail(l.at.errorf("a quote is left open; inside single quotes, write '' for one"))
			continue
		}
		name := strings.Join(l.words[:min(len(l.words), 1)], "")
		setting, ok := s.loader.settings[name]
		if !ok {
			_, known := s.loader.commands[name]
			if hint := text.Suggest(name, text.Keys(s.loader.settings)); !known && !late && hint != "" && text.Suggest(name, text.Keys(s.loader.commands)) == "" {
				s.loader.fail(l.at.errorf("unknown setting %q%s", name, hint))
			} else if shared && name == "agent" {
				s.loader.fail(l.at.errorf("%s gives settings, set-up and files; a turn belongs in a scenario", sharedFile))
			} else {
				s.lines, late = append(s.lines, l), true
			}
			continue
		}
		args, key := l.words[1:], name+strconv.FormatBool(slices.Contains(l.words, "-setup"))
		err := checkWords(l, nil)
		switch {
		case name == "mcp":
			err = checkWords(l, []string{"CASE"})
		case setting.single && given[key] > 0:
			err = fmt.Errorf("%s is already set at line %d", name, given[key])
		}
		switch given[key] = l.at.line; {
		case late:
			err = fmt.Errorf("%s is a setting, and settings come before all commands", name)
		case len(l.conditions) > 0:
			err = errors.New("a setting takes no condition")
		case len(args) < setting.least || setting.most != many && len(args) > setting.most:
			err = errUsage
		case err == nil:
			err = setting.apply(s, l, args)
		}
		if errors.Is(err, errUsage) {
			err = fmt.Errorf("usage: %s %s", name, setting.usage)
		}
		s.loader.fail(l.at.wrap(err))
	}
}

// A linter follows the commands of a scenario in order.
type linter struct {
	*scenario
	turned    bool
	unused    *line // a setup line that no turn has followed
	paragraph *line // where the present check begins
	agentVars []string
	checkVars []string
}

var (
	everywhere = []string{"WORK", "CASE", "HOME", "TMPDIR", "PATH", "LANG", "devnull", "exe", "/", ":", "$"}
	afterTurn  = []string{"AGENT_HOME", "SKILLS", "ANSWER", "CALLS", "TRANSCRIPT"}
)

func (k *linter) line(l *line) error {
	c, err := newCall(l.words, k.loader.commands)
	if err != nil {
		k.name(l)
		return err
	}
	c.spec, c.caseDir = &k.Spec, caseMark
	l.inSetup = !k.turned || c.setup
	vars := slices.Concat(everywhere, k.agentVars, []string{"PROJECT"})
	if !l.inSetup {
		vars = slices.Concat(everywhere, k.agentVars, k.checkVars, afterTurn)
	}
	check, err := c.build()
	if err == nil && check.Validate != nil && k.Replace[check.Grader] == nil {
		err = check.Validate(&k.Spec)
	}
	return cmp.Or(checkWords(l, vars), k.place(l, c), err, k.privateFiles(c))
}

// place checks where a command stands, and notes what it is part of.
func (k *linter) place(l *line, c *call) error {
	kind := c.cmd.kind
	if c.name == "env" {
		vars := &k.checkVars
		if l.inSetup {
			vars = &k.agentVars
		}
		for _, arg := range c.args {
			name, _, _ := strings.Cut(arg, "=")
			*vars = append(*vars, name)
		}
	}
	switch {
	case kind == turn:
		k.turned, k.unused, k.paragraph = true, nil, nil
		k.Prompts, k.Invokes = append(k.Prompts, fmt.Sprint(l.conditions, len(k.Setup), c.prompt)), k.Invokes || c.prompt.Skill != "" && len(l.conditions) == 0
	case kind == ending && k.turned:
		return fmt.Errorf("%s works only before the first turn: later it would hide a failure", c.name)
	case !k.turned && (kind == grader || kind == measure || c.watch):
		return fmt.Errorf("%s needs a turn before it", c.name)
	case l.inSetup:
		if k.Setup = append(k.Setup, l.text); k.turned {
			k.unused = l
		}
		if l.opens {
			k.paragraph = nil
		}
	default:
		k.name(l)
		k.Grading = append(k.Grading, fmt.Sprint(len(k.Prompts), " ", l.check), l.text)
		if c.name == "judge" && k.loader.NoJudge && k.Replace["judge"] == nil {
			return errors.New("judge needs a judge in a live run: set SEVRO_JUDGE")
		}
		return checkHome(l, c)
	}
	return nil
}

// name starts a check at l, if one starts there.
func (k *linter) name(l *line) {
	if l.opens || k.paragraph == nil {
		k.paragraph, l.check = l, cmp.Or(l.comment, l.text)
		k.checks = append(k.checks, l.check)
	}
}

func (k *linter) privateFiles(c *call) error {
	for _, arg := range c.raw {
		name, ok := strings.CutPrefix(arg, caseMark+"/")
		if !ok || strings.ContainsAny(name, " ;|&*?") { // a shell line, not a path
			continue
		}
		inside := func(file string) bool {
			return strings.HasPrefix(file, path.Clean(name)+"/") || path.Clean(name) == "."
		}
		if _, err := c.private(name); err != nil && !slices.ContainsFunc(k.Spec.Private.Names(), inside) {
			return err
		}
	}
	return nil
}

func (k *linter) finish() {
	if k.unused != nil {
		k.loader.fail(k.unused.at.errorf("no turn follows this setup line"))
	}
	if !k.turned && !slices.ContainsFunc(k.loader.errs, func(err error) bool { return strings.HasPrefix(err.Error(), k.file+":") }) {
		k.loader.fail(position{k.file, 1}.errorf("the scenario has no agent line"))
	}
	mentions := func(name string) bool {
		for _, f := range k.files {
			if strings.Contains(f.content, name) && !strings.Contains(f.content, "-- "+name) {
				return true
			}
		}
		return slices.ContainsFunc(k.lines, func(l *line) bool { return strings.Contains(l.text, name) })
	}
	for _, name := range k.Spec.Private.Names() {
		if at := k.files[name].at; at.file == k.file && strings.Contains(name, " ") && path.Ext(name) == "" && !mentions(name) {
			k.loader.fail(at.errorf("this line starts a file %q that nothing uses; if it belongs to the file above, put > before each line of that file and unquote it in set-up", name))
		}
	}
}
