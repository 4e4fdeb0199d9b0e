package skillevals

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

const skillFile = "SKILL.md"

// skills finds the skill that a file is about, and reads each once.
type skills struct {
	below  map[string][]string // the folders of the skills below a folder
	mounts map[string]engine.Mount
}

func newSkills() *skills { return &skills{map[string][]string{}, map[string]engine.Mount{}} }

// ancestors returns the folders from a file's own up to the root of its
// repository. With none, it goes five up, but not as far as the home folder.
func ancestors(file string) (dirs []string) {
	dir, _ := filepath.Abs(filepath.Dir(file)) // the file has been read
	dir, _ = filepath.EvalSymlinks(dir)
	for root := engine.Repository(dir); ; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if up := filepath.Dir(dir); dir == root || root == "" && len(dirs) == 5 || up == filepath.Dir(up) || up == os.Getenv("HOME") {
			return dirs
		}
	}
}

// of returns the skill that holds a file or, if none does, the nearest that has its name.
func (s *skills) of(file, name string) (engine.Mount, engine.Skill, error) {
	dirs := ancestors(file)
	for _, dir := range dirs {
		if isSkill(dir) {
			return s.load(dir)
		}
	}
	if name == "" {
		sibling, _ := formats.Read(filepath.Join(filepath.Dir(file), evalsFile)) // one that cannot be read names nothing
		name = sibling.Get("skill_name").Str
	}
	names := []string{name}
	if name == "" {
		names[0] = formats.Stem(file)
		for _, dir := range dirs[:min(len(dirs), 2)] {
			names = append(names, strings.TrimSuffix(filepath.Base(dir), "-workspace"))
		}
	}
	for _, name := range names {
		dir, err := s.named(dirs, name)
		if err != nil {
			return engine.Mount{}, engine.Skill{}, err
		}
		if dir != "" {
			return s.load(dir)
		}
	}
	return engine.Mount{}, engine.Skill{}, fmt.Errorf(`the file lies in no skill, and no skill below %s has a name among %q: name it under "skill_name"`, dirs[len(dirs)-1], names)
}

// isSkill also takes a folder whose SKILL.md is misspelt, so that loading it can say so.
func isSkill(dir string) bool {
	entries, _ := os.ReadDir(dir) // what cannot be read is no skill
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), skillFile) })
}

func withoutPlugin(name string) string { return name[strings.LastIndexByte(name, ':')+1:] }

// named returns the folder of the nearest skill of a name, or "".
func (s *skills) named(dirs []string, name string) (string, error) {
	name = withoutPlugin(name)
	byFolder := func(dir string) bool { return strings.EqualFold(filepath.Base(dir), name) }
	declared := func(dir string) bool {
		_, skill, err := s.load(dir)
		return err == nil && skill.Declared == name
	}
	for _, is := range []func(string) bool{byFolder, declared} {
		for _, dir := range dirs {
			if _, ok := s.below[dir]; !ok {
				s.below[dir] = Below(dir)
			}
			if found := slices.DeleteFunc(slices.Clone(s.below[dir]), func(d string) bool { return !is(d) }); len(found) > 0 {
				return found[0], s.alike(name, found)
			}
		}
	}
	return "", nil
}

// alike refuses to choose among skills of one name that differ.
func (s *skills) alike(name string, dirs []string) error {
	first, _, err := s.load(dirs[0])
	for _, dir := range dirs[1:] {
		if other, _, _ := s.load(dir); err == nil && !maps.Equal(first.Files, other.Files) {
			return fmt.Errorf("the skill %q could be %s or %s", name, dirs[0], dir)
		}
	}
	return err
}

// Below returns the skills below a folder.
func Below(root string) (dirs []string) {
	formats.Walk(root, func(name string) {
		if strings.EqualFold(filepath.Base(name), skillFile) {
			dirs = append(dirs, filepath.Dir(name))
		}
	})
	return dirs
}

func (s *skills) load(dir string) (engine.Mount, engine.Skill, error) {
	m, ok := s.mounts[dir]
	if !ok {
		mounts, err := engine.LoadMounts(".", dir)
		if err != nil {
			return m, engine.Skill{}, err
		}
		m = mounts[0]
		s.mounts[dir] = m
	}
	if len(m.Skills) != 1 {
		return m, engine.Skill{}, fmt.Errorf("%s is a plugin with %d skills, not one skill", dir, len(m.Skills))
	}
	return m, m.Skills[0], nil
}
