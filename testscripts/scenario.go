package testscripts

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// A scenario is a case while it is being loaded.
type scenario struct {
	engine.Case
	loader *loader
	file   string
	files  map[string]file
	lines  []*line // without the settings

	mountedAt map[string]position
	keeps     []*line
	checks    []string // their names
}

// scenario adds the case of the last archive. The others are shared, outermost first.
func (l *loader) scenario(name, file string, archives []*archive) {
	s := &scenario{Case: engine.Case{Name: name, Replace: l.Replace, Coded: len(l.Replace)+len(l.Commands) > 0}, loader: l, file: file, mountedAt: map[string]position{}}
	before := len(l.errs)
	s.takeFiles(archives)
	s.lint(archives)
	s.takeAgents()
	if len(l.errs) == before {
		l.fail(position{file, 1}.wrap(s.Validate()))
	}
	lines, commands := s.lines, l.commands
	s.Body = func(t *engine.Trial) { play(t, &s.Spec, lines, commands) }
	l.cases = append(l.cases, &s.Case)
}

// takeFiles sorts the archives' files into the case.
func (s *scenario) takeFiles(archives []*archive) {
	s.files = map[string]file{}
	for _, a := range archives {
		maps.Copy(s.files, a.files)
	}
	spec := &s.Spec
	spec.Fixture.Files, spec.Home, spec.Stubs, spec.Private = fixture.Files{}, fixture.Files{}, fixture.Files{}, fixture.Files{}
	for _, name := range text.Keys(s.files) {
		f := s.files[name]
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, clash := s.files[dir]; clash {
				s.loader.fail(f.at.errorf("%s is a file, and cannot hold %s", dir, name))
			}
		}
		switch first, rest, _ := strings.Cut(name, "/"); first {
		case "workspace":
			spec.Fixture.Files[rest] = f.content
		case "home":
			spec.Home[rest] = f.content
		case "bin":
			spec.Stubs[rest] = f.content
			s.loader.fail(f.at.wrap(engine.CheckName("program", rest)))
		case "skills", "plugins", "wrong":
		default:
			if name != "reference" {
				spec.Private[name] = f.content
			}
		}
	}
}

// takeMounts mounts the skills and plugins that one archive has a file of.
func (s *scenario) takeMounts(a *archive) {
	done := map[string]bool{}
	for _, name := range text.Keys(a.files) {
		parts := strings.SplitN(name, "/", 3)
		if len(parts) < 3 || parts[0] != "skills" && parts[0] != "plugins" || done[parts[0]+parts[1]] {
			continue
		}
		done[parts[0]+parts[1]] = true
		files := fixture.Files{}
		for other, f := range s.files {
			if rest, ok := strings.CutPrefix(other, parts[0]+"/"+parts[1]+"/"); ok {
				files[rest] = f.content
			}
		}
		m, err := engine.NewMount(parts[1], files)
		m.Origin, m.Within = a.files[name].at.file, parts[0]+"/"+parts[1]
		if at := a.files[name].at; err != nil {
			s.loader.fail(at.errorf("%s/%s: %w", parts[0], parts[1], err))
		} else {
			s.loader.fail(at.wrap(s.mount(m, at)))
		}
	}
}

// mount takes the place of a shared file's mount of the same name.
func (s *scenario) mount(m engine.Mount, at position) error {
	if before, ok := s.mountedAt[m.Name]; ok && before.file == at.file {
		return fmt.Errorf("a mount called %s is already given at line %d", m.Name, before.line)
	}
	s.mountedAt[m.Name] = at
	s.Spec.Mounts = append(slices.DeleteFunc(s.Spec.Mounts, func(old engine.Mount) bool { return old.Name == m.Name }), m)
	return nil
}

func (s *scenario) takeAgents() {
	s.Wrong = map[string]steps.Script{}
	for _, name := range text.Keys(s.files) {
		f := s.files[name]
		short, wrong := strings.CutPrefix(name, "wrong/")
		if !wrong && name != "reference" {
			continue
		}
		script, err := steps.Parse(f.content, f.at.file, f.at.line+1, s.Spec.Private)
		s.loader.fail(err)
		s.loader.fail(s.Spec.CheckScript(script, wrong))
		if !wrong {
			s.Reference = &script
			continue
		}
		s.Wrong[short] = script
		s.loader.fail(f.at.wrap(engine.CheckName("wrong agent", short)))
		for _, fails := range script.Fails {
			if !slices.ContainsFunc(s.checks, func(name string) bool { return engine.SameName(name, fails.Text) }) {
				s.loader.fail(fmt.Errorf("%s: no check is called %q%s", fails.At, fails.Text, text.Suggest(fails.Text, s.checks)))
			}
		}
	}
}
