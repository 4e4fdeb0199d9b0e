package skillevals

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

const maxInputs = 256 << 20

// An input is a file or a folder that a case lists.
type input struct {
	name  string        // as it is listed; "." for a fixture, whose files are the workspace's
	files fixture.Files // by path from name
}

func (e *eval) readInputs(o *formats.Object) (inputs []input) {
	for _, key := range []string{"files", "input_files", "context_files", "fixtures", "fixture", "fixture_root", "fixture_dir", "fixture_path"} {
		field := o.Take(key)
		whole := strings.HasPrefix(key, "fixture")
		switch {
		case field.Empty():
		case field.IsObject() && !whole && !field.Get("path").Exists():
			for _, file := range field.Fields().Rest {
				inputs = append(inputs, input{file.Key, fixture.Files{".": file.Text()}})
			}
		default:
			for _, v := range field.Each() {
				inputs = append(inputs, e.readInput(v, whole)...)
			}
		}
	}
	return inputs
}

func (e *eval) readInput(v formats.Value, whole bool) []input {
	name, source := v, v
	if v.IsObject() {
		o := v.Fields()
		if name = o.Take("path", "name", "filename", "dest", "target"); o.Get("content").Exists() {
			return []input{{name.Required().Text(), fixture.Files{".": o.Take("content").Text()}}}
		}
		if source = o.Take("source", "src"); !source.Given() {
			source = name
		}
		if o.Take("status"); len(o.Rest) == 0 && !source.Given() { // it only says that there is none yet
			return nil
		}
		if source.Type != gjson.String || whole && !name.Given() {
			v.Problem("%q is not understood: want a path, or a path and its content", v.Key)
			return nil
		}
	}
	found := e.find(source.Required().Text())
	if found == "" {
		v.Problem("the input %q is not in the skill, beside this file or at the repository's root", text.Head(source.Str, 100))
		return nil
	}
	in, err := e.load(found)
	if in.name = strings.ReplaceAll(name.Str, `\`, "/"); !name.Given() || !filepath.IsLocal(in.name) {
		in.name = filepath.Base(found)
	}
	if _, file := in.files["."]; whole && !file {
		in.name = "."
	}
	v.Try(err)
	return []input{in}
}

// find returns the real path of an input, which must lie in the file's own
// repository. It may be written from where the skill once was, or is installed.
func (e *eval) find(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	dirs := ancestors(e.path)
	root, _ := filepath.EvalSymlinks(dirs[len(dirs)-1]) // the file has been read
	var places []string
	for _, base := range slices.Concat([]string{e.mount.Origin}, dirs, []string{filepath.Join(dirs[0], "files"), filepath.Join(dirs[0], "fixtures")}) {
		places = append(places, filepath.Join(base, name))
	}
	if _, own, ok := strings.Cut(name, "/evals/"); ok {
		places = append(places, filepath.Join(dirs[0], own))
	}
	for _, place := range places {
		if found, err := filepath.EvalSymlinks(place); err == nil && name != "" && sandbox.Within(root, found) {
			return found
		}
	}
	return ""
}

// promptFile returns the text of the file that v names.
func (e *eval) promptFile(v formats.Value) string {
	data, err := os.ReadFile(e.find(v.Text()))
	if err != nil {
		v.Problem("the prompt's file %q is not in the skill or beside this file", v.Str)
	}
	return text.Decode(data)
}

// load leaves the evals out of a folder. A file that is listed by itself is the author's choice, unless it is this one.
func (e *eval) load(found string) (input, error) {
	in, size := input{files: fixture.Files{}}, int64(0)
	own, _ := os.Stat(e.path) // it has been read
	err := filepath.WalkDir(found, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() && d.Name() == ".git" {
			return cmp.Or(err, fs.SkipDir)
		}
		info, err := d.Info()
		if err != nil || !info.Mode().IsRegular() || os.SameFile(info, own) {
			return err
		}
		if size += info.Size(); size > maxInputs {
			return fmt.Errorf("%s is larger than %d MiB", found, maxInputs>>20)
		}
		data, err := os.ReadFile(file)
		if rel, _ := filepath.Rel(found, file); file == found || !engine.HoldsEvals(rel, string(data)) {
			in.files[filepath.ToSlash(rel)] = string(data)
		}
		return err
	})
	return in, err
}

// place puts the inputs where the prompt says that they are, or else where they
// are listed, and returns the prompt with the paths that it did not name.
func (e *eval) place(inputs []input, prompt string) string {
	from, to := relocation(inputs, prompt)
	files := fixture.Files{}
	var unnamed []string
	for _, in := range inputs {
		name := path.Clean(in.name)
		if rest, ok := strings.CutPrefix(name, from); ok {
			name = to + rest
		}
		for file, content := range in.files {
			files[path.Join(name, file)] = content
		}
		if name != "." && !slices.Contains(mentions(prompt), name) {
			unnamed = append(unnamed, name)
		}
	}
	if e.Spec.Fixture.Files = files; len(unnamed) > 0 {
		prompt += "\n\nInput files: " + strings.Join(unnamed, ", ")
	}
	return prompt
}

var pathLike = regexp.MustCompile(`[\w~./-]*\w`)

func mentions(prompt string) []string {
	paths := pathLike.FindAllString(prompt, -1)
	for i := range paths {
		paths[i] = path.Clean(paths[i])
	}
	return paths
}

// relocation returns the folders by which the first input that the prompt names
// is listed and named, so that its neighbours move with it.
func relocation(inputs []input, prompt string) (from, to string) {
	named := mentions(prompt)
	if slices.ContainsFunc(inputs, func(in input) bool { return slices.Contains(named, path.Clean(in.name)) }) {
		return "", ""
	}
	for _, in := range inputs {
		for _, name := range named {
			if _, file := in.files["."]; !file || path.Base(name) != path.Base(in.name) || fixture.CheckName(name) != nil || name[0] == '~' {
				continue
			}
			for from, to = path.Clean(in.name), name; from != "." && path.Base(from) == path.Base(to); {
				from, to = path.Dir(from), path.Dir(to)
			}
			return strings.TrimPrefix(from+"/", "./"), strings.TrimPrefix(to+"/", "./")
		}
	}
	return "", ""
}
