package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
)

// A Mount is a skill or plugin, held in memory so that edits during a run do not reach it.
type Mount struct {
	Name       string
	Plugin     bool
	Keep       bool          `json:"-"` // it is fixture, not the thing under test
	Files      fixture.Files `json:"-"`
	Sum        string        // of Files
	Executable []string      `json:",omitempty"` // besides those that start with #!
	Skills     []Skill       `json:"-"`

	// Where a baseline finds an earlier version: a folder, or a folder within a scenario file.
	Origin, Within string `json:"-"`

	borrowed []string // the real paths of what it links to
	withheld []string
}

// A Skill is one SKILL.md of a mount.
type Skill struct {
	Name        string // its folder's, after "PLUGIN:" in a plugin
	Declared    string // the same, by its front matter
	Dir         string // within the mount
	Description string
	Body        string
	Conditional bool // a host lists it only once certain files are touched
	Manual      bool // only the user can invoke it
}

const (
	skillFile     = "SKILL.md"
	maxMountBytes = 256 << 20
	maxMountDepth = 32
)

var manifests = []string{".claude-plugin/plugin.json", ".codex-plugin/plugin.json"}

// LoadMounts reads the skill and plugin folders that match a glob, which may be relative to dir.
func LoadMounts(dir, glob string) ([]Mount, error) {
	matches := []string{glob}
	if !filepath.IsAbs(glob) {
		matches[0] = filepath.Join(dir, glob)
	}
	if _, err := os.Stat(matches[0]); err != nil {
		base, pattern := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(glob)))
		if !filepath.IsAbs(base) {
			base = filepath.Join(dir, base)
		}
		if matches, err = doublestar.Glob(os.DirFS(base), pattern); err != nil {
			return nil, fmt.Errorf("mount %s: %w", glob, err)
		}
		for i := range matches {
			matches[i] = filepath.Join(base, matches[i])
		}
	}
	var mounts []Mount
	for _, match := range matches {
		if info, err := os.Stat(match); err != nil || !info.IsDir() {
			continue
		}
		abs, err := filepath.Abs(match)
		r := mountReader{files: fixture.Files{}, owner: append(realPaths(abs), abs)[0]}
		if err = cmp.Or(err, r.read(".")); err != nil {
			return nil, fmt.Errorf("mount %s: %w", match, err)
		}
		m, err := NewMount(filepath.Base(abs), r.files)
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", match, err)
		}
		m.Origin, m.borrowed = abs, r.borrowed
		m.Executable = slices.DeleteFunc(r.executable, func(name string) bool { _, ok := m.Files[name]; return !ok })
		mounts = append(mounts, m)
	}
	if len(mounts) == 0 {
		return nil, fmt.Errorf("mount %s matches no folder", glob)
	}
	return mounts, nil
}

// A mountReader follows links, as hosts do, but only to what a skill may borrow.
type mountReader struct {
	owner      string
	borrowed   []string
	files      fixture.Files
	executable []string
	size       int64
}

func (r *mountReader) read(rel string) error {
	if strings.Count(rel, "/") > maxMountDepth {
		return fmt.Errorf("%s is nested too deeply: is there a loop of links?", rel)
	}
	entries, err := os.ReadDir(filepath.Join(r.owner, rel))
	for _, e := range entries {
		name := path.Join(rel, e.Name())
		if err = cmp.Or(err, r.entry(name)); err != nil {
			break
		}
	}
	return err
}

func (r *mountReader) entry(name string) error {
	if staysBehind(name) {
		return nil
	}
	file := filepath.Join(r.owner, name)
	target, err := Borrow(r.owner, file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if rel, _ := filepath.Rel(r.owner, target); target != file { // both are absolute
		if r.borrowed = append(r.borrowed, target); staysBehind(filepath.ToSlash(rel)) || strings.Contains(filepath.ToSlash(rel)+"/", "/evals/") {
			return nil
		}
	}
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return r.read(name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", name)
	}
	if r.size += info.Size(); r.size > maxMountBytes {
		return fmt.Errorf("it is larger than %d MiB", maxMountBytes>>20)
	}
	data, err := os.ReadFile(file)
	if r.files[name] = string(data); info.Mode()&0o100 != 0 {
		r.executable = append(r.executable, name)
	}
	return err
}

// NewMount makes a skill or a plugin of files.
func NewMount(name string, files fixture.Files) (Mount, error) {
	m := Mount{Name: name, Files: withoutAnswers(files)}
	for file, content := range m.Files {
		if path.Base(file) == skillFile || slices.Contains(manifests, file) {
			m.Files[file] = text.Decode([]byte(content))
		}
	}
	skills := "."
	for _, manifest := range manifests {
		if _, skill := m.Files[skillFile]; skill { // a skill that is published as a plugin of its own is still one skill
			delete(m.Files, manifest)
		}
		if content, ok := m.Files[manifest]; ok {
			var declared struct{ Name string }
			if err := json.Unmarshal([]byte(content), &declared); err != nil {
				return m, fmt.Errorf("%s: %w", manifest, err)
			}
			m.Plugin, m.Name, skills = true, cmp.Or(declared.Name, name), "skills/*"
		}
	}
	for _, file := range m.Files.Names() {
		if here, _ := path.Match(skills, path.Dir(file)); !here || !strings.EqualFold(path.Base(file), skillFile) {
			continue
		}
		if path.Base(file) != skillFile {
			return m, fmt.Errorf("%s must be spelt %s", file, skillFile)
		}
		m.Skills = append(m.Skills, m.skill(file))
	}
	if !m.Plugin && len(m.Skills) == 0 {
		return m, fmt.Errorf("it has neither %s nor %s", skillFile, manifests[0])
	}
	m.Sum = digest(m.Files)
	return m, CheckName("mount", m.Name)
}

func (m Mount) skill(file string) Skill {
	s := Skill{Name: m.Name, Dir: path.Dir(file), Body: m.Files[file]}
	var front struct {
		Name, Description string
		Paths             yaml.Node
		Manual            bool `yaml:"disable-model-invocation"`
	}
	if rest, ok := strings.CutPrefix(s.Body, "---"); ok {
		if head, body, ok := strings.Cut(rest, "\n---"); ok {
			_, s.Body, _ = strings.Cut(body, "\n")
			_ = yaml.Unmarshal([]byte(head), &front) // hosts differ in what they forgive, and say if a skill did not load
		}
	}
	s.Declared, s.Description, s.Conditional, s.Manual = cmp.Or(front.Name, m.Name), front.Description, !front.Paths.IsZero(), front.Manual
	if m.Plugin {
		s.Name, s.Declared = m.Name+":"+path.Base(s.Dir), m.Name+":"+cmp.Or(front.Name, path.Base(s.Dir))
	}
	return s
}

// Without returns the mount, and through a baseline its earlier versions, without some files.
func (m Mount) Without(names []string) Mount {
	if m.withheld = names; len(names) > 0 {
		m.Files = maps.Clone(m.Files)
		maps.DeleteFunc(m.Files, func(name, _ string) bool { return slices.Contains(names, name) })
		m.Sum = digest(m.Files)
	}
	return m
}

func (m Mount) write(dir string) error {
	err := m.Files.Write(dir)
	for _, name := range m.Executable {
		if _, ok := m.Files[name]; ok {
			err = cmp.Or(err, os.Chmod(filepath.Join(dir, name), 0o755))
		}
	}
	return err
}

// Skills returns every mounted skill.
func (s *Spec) Skills() (skills []Skill) {
	for _, m := range s.Mounts {
		skills = append(skills, m.Skills...)
	}
	return skills
}

// Skill finds a mounted skill. A plugin's may be named without the plugin, if that is unambiguous.
func (s *Spec) Skill(name string) (Skill, error) {
	var names []string
	var short []Skill
	for _, skill := range s.Skills() {
		if skill.Name == name {
			return skill, nil
		}
		if names = append(names, skill.Name); strings.HasSuffix(skill.Name, ":"+name) {
			short = append(short, skill)
		}
	}
	switch len(short) {
	case 0:
		return Skill{}, fmt.Errorf("no skill %q is mounted%s", name, text.Suggest(name, names))
	case 1:
		return short[0], nil
	}
	return Skill{}, fmt.Errorf("skill %q could be %s or %s", name, short[0].Name, short[1].Name)
}

// KeepMount marks a mount as fixture.
func (s *Spec) KeepMount(name string) error {
	var names []string
	for i, m := range s.Mounts {
		if names = append(names, m.Name); m.Name == name {
			s.Mounts[i].Keep = true
			return nil
		}
	}
	return fmt.Errorf("no mount is called %q%s", name, text.Suggest(name, names))
}
