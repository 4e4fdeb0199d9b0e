package testscripts

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// A linter follows the commands of a scenario in order.
type linter struct {
	*scenario
	turned    bool
	unused    *line // a setup line that no turn has followed
	paragraph *line // where the present check begins
	wasted    *line // the line before, if it is in a check and only changes the workspace
	agentVars []string
	checkVars []string
	earlier   string // the lines and prompts that could have made a file
	dir       string // where the present check has gone, if it has left the workspace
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
	if c.served {
		k.Service = service
	}
	if err == nil && check.Validate != nil && k.Replace[check.Grader] == nil {
		err = check.Validate(&k.Spec)
	}
	k.undone(l, c)
	return cmp.Or(checkWords(l, vars), k.place(l, c), err, k.paths(l, c), k.skillFile(c))
}

// undone refuses a change of the workspace that stands right before a turn, and lacks its setup prefix.
func (k *linter) undone(l *line, c *call) {
	if c.cmd.kind == turn && k.wasted != nil {
		k.loader.fail(k.wasted.at.errorf("what a check writes is undone before the next turn: for the agent to see this, put setup before it"))
	}
	writes := slices.ContainsFunc(c.targets(), func(name string) bool { return !path.IsAbs(name) && k.dir == "" || strings.HasPrefix(name, "/WORK/") })
	commits := c.name == "exec" && !c.neg && len(c.raw) > 1 && c.raw[0] == "git" && c.raw[1] == "commit"
	if k.wasted = nil; !l.inSetup && (writes || commits) {
		k.wasted = l
	}
}

// skillFile refuses to look in the workspace for a file that only a mount has.
// It lets a name such as README.md pass, which a set-up script may well have made.
func (k *linter) skillFile(c *call) error {
	name := c.arg(0)
	if _, given := k.Spec.Fixture.Files[name]; c.name != "read" || given || k.Spec.Fixture.Repo != "" || path.Dir(name) == "." || text.Mentions(k.earlier, name) {
		return nil
	}
	for _, m := range k.Spec.Mounts {
		if _, ok := m.Files[name]; ok {
			return fmt.Errorf("%s is a file of %s, and is not in the workspace: write $SKILLS/%[2]s/%[1]s", name, m.Name)
		}
	}
	return nil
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
		k.turned, k.unused, k.paragraph, k.dir = true, nil, nil, ""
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

// paths finds files that cannot be there, and folders that a line cannot be in or write to.
func (k *linter) paths(l *line, c *call) (err error) {
	targets := c.targets()
	for _, arg := range c.raw {
		_, private := k.Spec.Private[arg]
		_, given := k.Spec.Fixture.Files[arg]
		name, inCase := engine.PrivateName(arg, caseMark)
		readOnly := inCase || strings.HasPrefix(arg, "/AGENT_HOME/") || strings.HasPrefix(arg, "/SKILLS/")
		holds := func(file string) bool {
			return strings.HasPrefix(file, path.Clean(name)+"/") || path.Clean(name) == "."
		}
		switch written := slices.Contains(targets, arg); {
		case written && readOnly && !l.inSetup:
			err = errors.New("$CASE, $AGENT_HOME and $SKILLS are read-only in a check")
		case inCase && !written && !slices.ContainsFunc(k.Spec.Private.Names(), holds) && !strings.Contains(k.earlier, arg):
			_, missing := c.private(name)
			err = cmp.Or(err, missing)
		case c.name == "exec" && private && !given && !text.Mentions(k.earlier, arg) && !strings.Contains(k.files["reference"].content, "write "+arg+" "):
			err = fmt.Errorf("%s is a private file, and is not in the workspace: write $CASE/%[1]s", arg)
		}
	}
	if k.earlier += " " + c.prompt.Text; targets != nil || l.inSetup && c.name == "exec" {
		k.earlier += " " + strings.Join(c.raw, " ")
	}
	return cmp.Or(err, k.follow(l, c))
}

// follow refuses a check that seems to count on the cd of the check before it.
func (k *linter) follow(l *line, c *call) (err error) {
	if l.check != "" {
		if k.dir != "" && c.name != "cd" && l.at.file == k.file {
			err = errors.New("the cd in the check above ends with that check: repeat it here, or end that one with cd $WORK")
		}
		k.dir = ""
	}
	if c.name == "cd" && !l.inSetup && len(c.raw) == 1 {
		if k.dir = path.Join(cmp.Or(k.dir, "/WORK"), c.raw[0]); path.IsAbs(c.raw[0]) {
			k.dir = path.Clean(c.raw[0])
		}
		if k.dir == "/WORK" {
			k.dir = ""
		}
	}
	return err
}

// targets returns the paths that a file command changes.
func (c *call) targets() []string {
	switch c.name {
	case "cp", "chmod":
		return c.raw[max(len(c.raw)-1, 0):]
	case "mv", "rm", "mkdir", "unquote":
		return c.raw
	case "symlink":
		return c.raw[:min(len(c.raw), 1)]
	}
	return nil
}
