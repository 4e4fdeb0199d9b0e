package jsoncases

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

func readFixture(v formats.Value, spec *engine.Spec, sources *Sources) {
	o, f := v.Fields(), &spec.Fixture
	defer o.Done()
	kind, ref := o.Take("kind"), o.Take("sourceRef")
	switch form := kind.Text(); {
	case form == "repository" || form == "" && ref.Given():
		f.Repo = sources.repository(ref.Required())
	case ref.Given():
		ref.Problem("a fixture of the kind %q has no sourceRef", form)
	case form == "generated":
		for _, item := range o.Take("commits").Required().List() {
			commit := item.Fields()
			f.Commits = append(f.Commits, fixture.Commit{Message: commit.Take("message").Required().Text(), Files: readFiles(commit.Take("files"))})
			commit.Done()
		}
	case form == "inline" || form == "":
		f.Files = readFiles(o.Take("files"))
		return
	default:
		kind.Problem("unknown kind of fixture %q: want inline, repository or generated", form)
	}
	f.Working, f.Hooks, spec.Stubs = readFiles(o.Take("files")), readFiles(o.Take("hooks")), readFiles(o.Take("bin"))
	staged := o.Take("staged")
	for _, name := range staged.Texts() {
		if _, ok := f.Working[name]; !ok {
			staged.Problem("%q is staged, but is not among the files", name)
		}
		f.Staged = append(f.Staged, name)
	}
	if o.Take("commitFiles").Flag() && len(f.Working) > 0 {
		f.Commits, f.Working, f.Staged = append(f.Commits, fixture.Commit{Message: "Add the case's files", Files: f.Working}), nil, nil
	}
}

func readFiles(v formats.Value) fixture.Files {
	files := fixture.Files{}
	for _, file := range v.Fields().Rest {
		if err := CheckPath(file.Key); err != nil {
			file.Try(err)
			continue
		}
		files[file.Key] = file.Text()
	}
	return files
}

// CheckPath refuses a path that leaves the workspace, or enters the repository's own folder.
func CheckPath(name string) error {
	if fixture.EntersGit(name) {
		return fmt.Errorf("bad file name %q: it lies in .git", name)
	}
	return fixture.CheckName(name)
}

// sourcesFile maps each sourceRef to a file:/// URL, or to a path from its own folder.
const sourcesFile = "sources.json"

// Sources is the source map that applies in a folder.
type Sources struct{ from, file string }

// NearestSources finds the map in dir or above it, up to the module's root.
func NearestSources(dir string) *Sources {
	s := &Sources{from: dir}
	for ; ; dir = filepath.Join(dir, "..") {
		if _, err := os.Stat(filepath.Join(dir, sourcesFile)); err == nil {
			s.file = filepath.Join(dir, sourcesFile)
			return s
		}
		abs, err := filepath.Abs(dir)
		if _, inside := os.Stat(filepath.Join(dir, "go.mod")); inside == nil || err != nil || abs == filepath.Dir(abs) {
			return s
		}
	}
}

// Path returns what a sourceRef names, or "" after adding a problem.
func (s *Sources) Path(ref formats.Value) string {
	if s.file == "" {
		ref.Problem("the sourceRef %q needs a %s, in %s or above it", ref.Text(), sourcesFile, s.from)
		return ""
	}
	root, err := formats.Read(s.file)
	var known []string
	if err == nil {
		for _, source := range root.Fields().Rest {
			if known = append(known, source.Key); source.Key == ref.Text() {
				path, err := s.locate(source.Required().Text())
				ref.Try(cmp.Or(root.Err(), err))
				return path
			}
		}
	}
	ref.Try(cmp.Or(err, fmt.Errorf("%s has no %q%s", s.file, ref.Str, text.Suggest(ref.Str, known))))
	return ""
}

func (s *Sources) locate(written string) (string, error) {
	if !strings.Contains(written, "://") {
		if filepath.IsAbs(written) {
			return written, nil
		}
		return filepath.Join(filepath.Dir(s.file), written), nil
	}
	u, err := url.Parse(written)
	if err != nil || u.Scheme != "file" || u.Host != "" {
		return "", fmt.Errorf("%s: %q is not a file:/// URL", s.file, written)
	}
	return filepath.FromSlash(u.Path), nil
}

func (s *Sources) repository(ref formats.Value) string {
	path := s.Path(ref)
	if path == "" {
		return ""
	}
	path, err := engine.FindRepo(".", path, s.from)
	ref.Try(err)
	return path
}
