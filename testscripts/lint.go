package testscripts

import (
	"errors"
	"fmt"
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
	var closing []*line
	for i, a := range archives {
		own := all[:len(a.lines)]
		all = all[len(own):]
		closing = append(closing, s.takeSettings(own, i < len(archives)-1)...)
		s.takeMounts(a)
	}
	s.lines = append(s.lines, closing...)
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

// ownLines stands, in a shared file, for the lines of each scenario.
const ownLines = "agent ..."

// takeSettings applies the settings of one file, and keeps its other lines. It
// returns those that a shared file puts after the scenario's own.
func (s *scenario) takeSettings(lines []*line, shared bool) (closing []*line) {
	given := map[string]int{}
	late, kept := false, &s.lines
	for _, l := range lines {
		if l.words == nil {
			s.loader.fail(l.at.errorf("a quote is left open; inside single quotes, write '' for one, and put text of several lines in a file"))
			if !shared && strings.HasPrefix(l.command, "agent ") { // the checks below it still have their turn
				s.lines, late = append(s.lines, &line{at: l.at, words: []string{"agent", "unread"}}), true
			}
			continue
		}
		name := strings.Join(l.words[:min(len(l.words), 1)], "")
		setting, ok := s.loader.settings[name]
		if !ok {
			_, known := s.loader.commands[name]
			if hint := text.Suggest(name, text.Keys(s.loader.settings)); !known && !late && hint != "" && text.Suggest(name, text.Keys(s.loader.commands)) == "" {
				s.loader.fail(l.at.errorf("unknown setting %q%s", name, hint))
			} else if shared && name == "agent" {
				if strings.Join(slices.Concat(l.conditions, l.words), " ") != ownLines || kept == &closing {
					s.loader.fail(l.at.errorf("a turn belongs in a scenario; in %s, one line %q stands for the turns of each", sharedFile, ownLines))
				}
				late, kept = true, &closing
			} else {
				l.opens = l.opens || kept == &closing && closing == nil
				*kept, late = append(*kept, l), true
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
	return closing
}
