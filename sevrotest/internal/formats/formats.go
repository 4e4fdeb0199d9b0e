// Package formats has what the readers of other tools' evals share. Each reader
// is a package below it that turns files into entries.
package formats

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sevro-go/sevro/engine"
)

// An Entry is one case, which need not be the same for every agent.
type Entry struct {
	Name string
	// For returns nil, and no error, for an agent that does not have the case.
	For func(engine.Agent) (*engine.Case, error)
}

// Fixed returns the entry of a case that is the same for every agent, or that is broken.
func Fixed(c *engine.Case, broken error) Entry {
	return Entry{c.Name, func(engine.Agent) (*engine.Case, error) { return c, broken }}
}

// Capable is the profile for which a case is prepared when no agent is to take it.
func Capable() engine.Profile {
	return engine.Profile{Records: engine.HostSources(), Invokes: true, Plugins: true}
}

// foreign names the folders that hold none of a project's own skills or evals.
var foreign = []string{".git", ".sevro", "node_modules", "vendor", ".venv"}

// Walk visits root and all below it, apart from foreign folders and what cannot be read.
func Walk(root string, visit func(name string)) {
	_ = filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case d.IsDir() && slices.Contains(foreign, d.Name()):
			return fs.SkipDir
		default:
			visit(name)
		}
		return nil //nolint:nilerr // what cannot be read holds no skill or eval
	})
}

// Glob returns what a pattern matches, in order, and in a foreign folder only if it names that. A path that exists matches itself.
func Glob(pattern string) ([]string, error) {
	if _, err := os.Stat(pattern); err == nil {
		return []string{filepath.Clean(pattern)}, nil
	}
	var options []doublestar.GlobOption
	if strings.Contains(pattern, "**") { // or a loop of links would have no end
		options = append(options, doublestar.WithNoFollow())
	}
	matches, err := doublestar.FilepathGlob(pattern, options...)
	matches = slices.DeleteFunc(matches, func(match string) bool {
		return slices.ContainsFunc(strings.Split(filepath.ToSlash(match), "/"), func(part string) bool {
			return slices.Contains(foreign, part) && !strings.Contains(pattern, part)
		})
	})
	if err == nil && len(matches) == 0 {
		err = errors.New("nothing matches")
	}
	if slices.Sort(matches); err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	return matches, nil
}

// Names gives each case of one call a name of its own.
type Names map[string]int

var unfit = regexp.MustCompile(`[^\pL\pN\pM_.-]+`)

// New joins the parts, which -run can then select without escapes.
func (n Names) New(parts ...string) string {
	var kept []string
	for _, part := range parts {
		runes := []rune(strings.Trim(unfit.ReplaceAllString(part, "-"), "-."))
		if len(runes) > 0 {
			kept = append(kept, string(runes[:min(len(runes), 60)]))
		}
	}
	name := strings.Join(kept, "/")
	if name == "" {
		name = "case"
	}
	key := strings.ToLower(name)
	if n[key]++; n[key] > 1 {
		return fmt.Sprint(name, "~", n[key])
	}
	return name
}

// Stem returns a file's name without its folder and its extension.
func Stem(file string) string { return strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)) }

// A Check is one named check, of lines that may depend on those before them.
type Check struct {
	Name, At string
	Lines    []engine.Check
}

// Run stops at the first line that does not pass.
func (c Check) Run(t *engine.Trial) {
	g := t.Group(c.Name)
	for _, line := range c.Lines {
		line.At = c.At
		g.Add(line)
	}
}

// Validate reports what is wrong with a line in this world.
func (c Check) Validate(spec *engine.Spec) error {
	for _, line := range c.Lines {
		if line.Validate == nil {
			continue
		}
		if err := line.Validate(spec); err != nil {
			return fmt.Errorf("%s: %s: %w", c.At, c.Name, err)
		}
	}
	return nil
}

// Judged reports whether a line asks the judge.
func (c Check) Judged() bool {
	return slices.ContainsFunc(c.Lines, func(line engine.Check) bool { return line.Grader == "judge" })
}

var notInstalled = regexp.MustCompile(`(?m): ([^\s/:]+): (command )?not found$`)

// Shell runs a check's line. A program that is not installed is the machine's fault, not the agent's.
func Shell(e *engine.Evidence, flagsAndLine ...string) engine.Output {
	out := e.Exec("", append([]string{"/bin/sh"}, flagsAndLine...)...)
	if m := notInstalled.FindStringSubmatch(out.Stderr); m != nil && out.ExitCode == engine.NotFound {
		e.Fault(fmt.Errorf("%s is not installed", m[1]))
	}
	return out
}
