// Package skillevals reads the evals.json files and trigger sets that skills ship with.
package skillevals

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

const evalsFile = "evals.json"

// Load reads the eval files that a glob matches, and those of the skills that it matches.
func Load(glob string) (entries []formats.Entry, err error) {
	matches, err := formats.Glob(glob)
	var files []string
	for _, match := range matches {
		if info, err := os.Stat(match); err == nil && info.IsDir() {
			files = append(files, In(match)...)
		} else if strings.EqualFold(filepath.Ext(match), ".json") {
			files = append(files, match)
		}
	}
	slices.Sort(files)
	l := loader{names: formats.Names{}, skills: newSkills()}
	for _, file := range slices.Compact(files) {
		entries = append(entries, l.file(file)...)
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s: it matches no %s or trigger set, and no skill that has one", glob, evalsFile)
	}
	return entries, err
}

var triggerKey = regexp.MustCompile(`(?i)"should_?trigger"\s*:`)

// In returns the evals.json and trigger sets of a folder, and of the folder of evals in it.
func In(dir string) (files []string) {
	for _, folder := range []string{".", "evals", "eval"} {
		entries, _ := os.ReadDir(filepath.Join(dir, folder)) // most skills have none
		for _, e := range entries {
			if file := filepath.Join(dir, folder, e.Name()); !e.IsDir() && Is(file) {
				files = append(files, file)
			}
		}
	}
	return files
}

// Is reports whether a file is an evals.json or a trigger set, but not the results of one, which have the same keys and more.
func Is(file string) bool {
	name := strings.ToLower(filepath.Base(file))
	if name == evalsFile || filepath.Ext(name) != ".json" {
		return name == evalsFile
	}
	data, _ := os.ReadFile(file) // what cannot be read shows no sign of being one
	content := text.Decode(data)
	return triggerKey.MatchString(content) && !strings.Contains(content, `"trigger_rate"`)
}

type loader struct {
	names  formats.Names
	skills *skills
}

// A file is what the cases of one file share.
type file struct {
	path   string
	mount  engine.Mount
	skill  engine.Skill
	use    *regexp.Regexp // see usePattern
	skills *skills
	notes  []string
}

func (l *loader) file(path string) (entries []formats.Entry) {
	f := &file{path: path, skills: l.skills}
	root, err := formats.Read(path)
	var cases []formats.Value
	if err == nil {
		cases, err = f.read(root), root.Err()
	}
	stem := formats.Stem(path)
	if strings.EqualFold(filepath.Base(path), evalsFile) {
		stem = ""
	}
	if err != nil {
		return []formats.Entry{formats.Fixed(&engine.Case{Name: l.names.New(owner(path), formats.Stem(path))}, err)}
	}
	for i, v := range cases {
		e := f.readCase(v.Apart())
		e.Name = l.names.New(f.mount.Name, stem, cmp.Or(e.label, fmt.Sprint(i+1)))
		entries = append(entries, e.entry())
	}
	return entries
}

// owner names the folder that a file's skill is likeliest to be called after.
func owner(path string) string {
	dir, _ := filepath.Abs(filepath.Dir(path)) // without it there is only a poorer name
	if strings.HasPrefix(filepath.Base(dir), "eval") {
		dir = filepath.Dir(dir)
	}
	return filepath.Base(dir)
}

// read finds the skill, and returns the cases.
func (f *file) read(root formats.Value) (cases []formats.Value) {
	name := root
	if name.Str = ""; root.IsObject() && !isCase(root) {
		o := root.Fields()
		if name = o.Take("skill_name", "skill", "skill_id", "name"); name.IsObject() {
			name = name.Fields().Take("name")
		}
		cases = f.lists(o)
	} else if root.IsObject() || root.IsArray() {
		cases = root.Each()
		name.Str = cmp.Or(root.Get("skill_name").Str, root.Get("0.skill_name").Str, root.Get("0.expected_skill").Str)
	}
	if len(cases) == 0 {
		root.Problem(`it holds no case: want a list of them, bare or under "evals", each with a "prompt" or a "query"`)
		return nil
	}
	var err error
	f.mount, f.skill, err = f.skills.of(f.path, name.Str)
	f.use = usePattern(f.skill)
	name.Try(err)
	f.mount = f.mount.Without(f.quoting(root))
	return cases
}

var (
	aboutEvals = regexp.MustCompile(`(?i)eval|test|bench|result|grad(e|ing)`)
	longText   = regexp.MustCompile(`"([^"\\\n]{40,})"\s*[,\]}]`)
)

// quoting returns the skill's files that are this one, or that quote it and are named like one.
func (f *file) quoting(root formats.Value) (names []string) {
	own, _ := os.Stat(f.path) // it has been read
	texts := longText.FindAllStringSubmatch(root.Raw, -1)
	for _, name := range f.mount.Files.Names() {
		info, err := os.Stat(filepath.Join(f.mount.Origin, name))
		quotes := func(m []string) bool { return strings.Contains(f.mount.Files[name], m[1]) }
		if err == nil && os.SameFile(own, info) || aboutEvals.MatchString(name) && slices.ContainsFunc(texts, quotes) && !strings.Contains(f.skill.Body, name) {
			names = append(names, name)
		}
	}
	return names
}

func isCase(v formats.Value) bool {
	o := v.Apart().Fields()
	return o.Take(promptKeys...).Given() || o.Take("turns").IsArray() || o.Take(promptFileKey).Given()
}

func listsCases(v formats.Value) bool {
	return v.IsArray() && (slices.Contains([]string{"evals", "cases", "shouldtrigger", "shouldnottrigger"}, formats.Fold(v.Key)) || slices.ContainsFunc(v.List(), isCase))
}

// lists returns the cases of every list of them, whatever it is called.
func (f *file) lists(o *formats.Object) (cases []formats.Value) {
	for _, field := range o.Rest {
		switch {
		case listsCases(field):
			cases = append(cases, field.List()...)
		case field.IsObject() && slices.ContainsFunc(field.Apart().Fields().Rest, listsCases):
			cases = append(cases, f.lists(field.Fields())...)
		case !field.Empty() && slices.Contains([]string{"assertions", "expectations", "files"}, formats.Fold(field.Key)):
			field.Problem("%q stands outside the cases: put it in each that it is meant for", field.Key)
		default:
			f.notes = append(f.notes, unknown(field)...)
		}
	}
	return cases
}

var (
	// describes matches the fields that are for people, or for a report.
	describes = regexp.MustCompile(`^(\$?schema.*|.*version|.*ids?|(eval|case|test|skill)?(name|slug|title|label|type|kind|path)|desc(ription)?|summary|.*notes?|.*comments?|tags?|labels|` +
		`categor(y|ies)|class|group|difficulty|priority|severity|weight|reason(ing)?|rationale|purpose|why|trap|author|created.*|updated.*|metadata|meta|source|liveonly|skill|scenario)$`)
	// prepares matches those that give the agent something more than its prompt.
	prepares = regexp.MustCompile(`^(fixture|setup|prepare|prerun|precondition|preconditions|before|seed|env$|environment|system|runner|history|conversation|messages|mock|stub|workspace|cwd$|workdir|repo$|attachment|followup)`)
)

// unknown deals with a field that nothing has read. One that would change the
// task is a problem; of any other that may matter, it returns a note.
func unknown(field formats.Value) (notes []string) {
	switch key := formats.Fold(field.Key); {
	case field.Empty() || field.Raw == "false":
	case prepares.MatchString(key) && !strings.Contains(key, "assert"):
		field.Problem("%q would change the task, and is not understood: put it in the prompt or the files, or write the case as a scenario", field.Key)
	case !describes.MatchString(key):
		notes = append(notes, fmt.Sprintf("%s: %q is not understood, and has no effect", field.At(), field.Key))
	}
	return notes
}
