package skillevals

import (
	"errors"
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

const (
	maxInputs = 256 << 20
	maxDepth  = 32
)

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
	found, err := e.find(source.Required().Text())
	if err != nil {
		v.Problem("the input %q: %v", text.Head(source.Str, 100), err)
		return nil
	}
	in := input{name: outward.ReplaceAllString(path.Clean(strings.ReplaceAll(name.Str, `\`, "/")), ""), files: fixture.Files{}}
	if err = e.load(in.files, found, "."); !name.Given() || in.name == "" {
		in.name = filepath.Base(found)
	}
	if _, file := in.files["."]; whole && !file {
		in.name = "."
	}
	v.Try(err)
	return []input{in}
}

// outward matches the start of a path that leads out of its folder.
var outward = regexp.MustCompile(`^(\.\.(/|$)|/)+`)

// owner returns the folder whose files the eval file may name freely.
func (e *eval) owner() string {
	if dir := ancestors(e.path)[0]; !sandbox.Within(e.mount.Origin, dir) {
		return dir
	}
	return e.mount.Origin
}

// find returns the real path of an input. It may be written from where the skill once was, or is installed.
func (e *eval) find(name string) (string, error) {
	name = strings.ReplaceAll(name, `\`, "/")
	dirs := ancestors(e.path)
	var places []string
	for _, base := range slices.Concat([]string{e.mount.Origin}, dirs, []string{filepath.Join(dirs[0], "files"), filepath.Join(dirs[0], "fixtures")}) {
		places = append(places, filepath.Join(base, name))
	}
	if _, own, ok := strings.Cut(name, "/evals/"); ok {
		places = append(places, filepath.Join(dirs[0], own))
	}
	for _, place := range places {
		if _, err := os.Stat(place); err == nil && name != "" {
			return e.borrow(place)
		}
	}
	return "", errors.New("it is not in the skill, beside this file or above it")
}

func (e *eval) borrow(name string) (string, error) {
	file, err := engine.Borrow(e.owner(), name)
	if err != nil {
		if own, notOwn := engine.Borrow(e.mount.Origin, name); notOwn == nil {
			file, err = own, nil
		}
	}
	e.Borrowed = append(e.Borrowed, file)
	return file, err
}

// promptFile returns the text of the file that v names.
func (e *eval) promptFile(v formats.Value) string {
	file, err := e.find(v.Text())
	var data []byte
	if err == nil {
		data, err = os.ReadFile(file)
	}
	if err != nil {
		v.Problem("the prompt's file %q: %v", v.Str, err)
	}
	return text.Decode(data)
}

var answersFolder = regexp.MustCompile(`^(evals?|iteration-\d+)$`)

// load adds a file, or a folder without its evals and the hidden files that it may not borrow.
func (e *eval) load(files fixture.Files, file, as string) error {
	info, err := os.Stat(file)
	own, _ := os.Stat(e.path) // it has been read
	switch {
	case err != nil || os.SameFile(info, own):
		return err
	case strings.Count(as, "/") > maxDepth:
		return fmt.Errorf("%s is nested too deeply: is there a loop of links?", file)
	case !info.IsDir():
		return e.loadFile(files, file, as, info)
	}
	entries, err := os.ReadDir(file)
	for _, entry := range entries {
		part, refused := e.borrow(filepath.Join(file, entry.Name()))
		switch {
		case refused != nil && strings.HasPrefix(entry.Name(), "."), answersFolder.MatchString(entry.Name()) && entry.IsDir() && (entry.Name()[0] == 'i' || isSkill(file)):
		case refused != nil:
			return refused
		case err == nil:
			err = e.load(files, part, path.Join(as, entry.Name()))
		}
	}
	return err
}

func (e *eval) loadFile(files fixture.Files, file, as string, info fs.FileInfo) error {
	if e.size += info.Size(); e.size > maxInputs || !info.Mode().IsRegular() {
		return fmt.Errorf("%s: inputs must be regular files, of up to %d MiB in all", file, maxInputs>>20)
	}
	data, err := os.ReadFile(file)
	if as == "." || !engine.HoldsEvals(as, string(data)) { // one that is listed by itself is the author's choice
		files[as] = string(data)
	}
	if file == filepath.Join(e.mount.Origin, skillFile) {
		e.Spec.Mounts[0].Keep = true
		e.Notes = append(e.Notes, e.value.At()+": the skill's instructions are among the inputs, so the case has no baseline")
	}
	return err
}

// place puts the inputs where the prompt says that they are, or else where they
// are listed, and returns the prompt with the paths that it did not name.
func (e *eval) place(inputs []input, prompt string) string {
	named := mentions(prompt)
	from, to := relocation(inputs, named)
	files := fixture.Files{}
	var unnamed []string
	for _, in := range inputs {
		name := path.Clean(in.name)
		if rest, ok := strings.CutPrefix(name, from); ok {
			name = to + rest
		}
		for file, content := range in.files {
			at := path.Join(name, file)
			if other, taken := files[at]; taken && other != content {
				e.value.Problem("two inputs would lie at %s", at)
			}
			files[at] = content
		}
		if name != "." && !slices.Contains(named, name) {
			unnamed = append(unnamed, name)
		}
	}
	if e.Spec.Fixture.Files = files; len(unnamed) > 0 {
		prompt += "\n\nInput files: " + strings.Join(unnamed, ", ")
	}
	return prompt
}

var (
	pathLike  = regexp.MustCompile(`[\w~./-]*\w`)
	elsewhere = regexp.MustCompile(`^(~|[\w-]+\.[\w.-]+/)`) // in the home, or on a host
)

func mentions(prompt string) []string {
	paths := pathLike.FindAllString(prompt, -1)
	for i := range paths {
		paths[i] = path.Clean(paths[i])
	}
	return paths
}

// relocation returns the folders by which the first input that the prompt names
// is listed and named, so that its neighbours move with it.
func relocation(inputs []input, named []string) (from, to string) {
	asListed := func(in input) bool { // or its folder is named
		return slices.ContainsFunc(named, func(name string) bool {
			return name == path.Clean(in.name) || strings.Contains(name, "/") && strings.HasPrefix(in.name, name+"/")
		})
	}
	if slices.ContainsFunc(inputs, asListed) {
		return "", ""
	}
	for _, in := range inputs {
		for _, name := range named {
			if _, file := in.files["."]; !file || path.Base(name) != path.Base(in.name) || fixture.CheckName(name) != nil || elsewhere.MatchString(name) {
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
