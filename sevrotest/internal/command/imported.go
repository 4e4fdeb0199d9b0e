package command

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/skillevals"
)

// An imported is a file or a glob in another tool's format.
type imported struct {
	glob string
	load func(glob string) ([]formats.Entry, error)
}

// lint prints the notes, which fail nothing, and returns the problems.
func (i imported) lint() error {
	entries, err := i.load(i.glob)
	errs, seen := []error{err}, map[string]bool{}
	for _, entry := range entries {
		c, err := entry.For(engine.Agent{Profile: formats.Capable()})
		errs = append(errs, err)
		for _, note := range c.Notes {
			if !seen[note] {
				seen[note] = true
				fmt.Println(text.Printable(note))
			}
		}
	}
	return errors.Join(errs...)
}

var caseKey = regexp.MustCompile(`"(requiredEvidence|grader)"\s*:`)

func holdsCases(file string) bool {
	data, _ := os.ReadFile(file) // what cannot be read shows no sign of one
	return caseKey.MatchString(text.Decode(data))
}

// importsBelow tells the formats by their content. It also reports whether there is a scenario.
func importsBelow(root string) (found []imported, scenarios bool) {
	formats.Walk(root, func(name string) {
		switch ext := strings.ToLower(filepath.Ext(name)); {
		case ext != ".json":
			scenarios = scenarios || ext == ".txtar"
		case skillevals.Is(name):
			found = append(found, imported{name, skillevals.Load})
		case holdsCases(name):
			found = append(found, imported{name, jsoncases.Load})
		case name == root:
			found = append(found, imported{name, skillevals.Load})
		}
	})
	return found, scenarios
}

// skillTests returns a Go test, for a package in dir, for each folder below root whose skills have evals.
func skillTests(root, dir string) (source string, skills []string) {
	var globs []string
	for _, skill := range skillevals.Below(root) {
		rel, err := filepath.Rel(dir, skill)
		if err != nil || len(skillevals.In(skill)) == 0 {
			continue
		}
		if skills = append(skills, filepath.Base(skill)); skill != root {
			rel = filepath.Join(filepath.Dir(rel), "*")
		}
		if rel = filepath.ToSlash(rel); !slices.Contains(globs, rel) {
			globs = append(globs, rel)
		}
	}
	for i, glob := range globs {
		name := "TestSkills"
		if i > 0 {
			name += fmt.Sprint(i + 1)
		}
		source += fmt.Sprintf("\nfunc %s(t *testing.T) { sevrotest.SkillEvals(t, %q) }\n", name, glob)
	}
	return source, skills
}
