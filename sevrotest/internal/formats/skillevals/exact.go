package skillevals

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

// The types of assertion that need no judge, as Fold spells them.
var (
	searches = regexp.MustCompile(`^(output|response|text|string|content|file)?(must|should|does)?(not|no)?(contains?|includes?|match(es)?|regexp?|grep|pattern|substring)` +
		`(phrase|pattern|text|string|match|regex)?(any|all|none)?$`)
	exists    = regexp.MustCompile(`^(file|dir|directory)(not|doesnot)?exists?$|^filematchesglob$`)
	isPattern = regexp.MustCompile(`match|regex|grep|pattern`)
	negative  = regexp.MustCompile(`not|^no|none$|absen|negative|forbid|exclude|fail|anti|avoid`)
)

// exactLines takes the fields that it understands, and returns nothing for an assertion that it does not.
func exactLines(kind string, o *formats.Object) (lines []engine.Check) {
	if nested := o.Take("check"); nested.IsObject() {
		for _, field := range nested.Fields().Rest {
			kind := formats.Fold(field.Key)
			more := search(kind, output(), field, false)
			if lines = append(lines, more...); !searches.MatchString(kind) || more == nil {
				return nil
			}
		}
		return lines
	} else if nested.Given() {
		return nil
	}
	if kind == "commandsucceeds" {
		return []engine.Check{succeeds(o.Take("command").Required().Text())}
	}
	file := o.Take("path", "file", "file_path", "glob")
	if name := path.Clean(file.Str); path.IsAbs(name) || name[0] == '~' || strings.HasPrefix(name, "..") || !doublestar.ValidatePattern(name) {
		file.Problem("bad path %q: want one in the workspace, or a glob", file.Str)
	}
	in := output()
	if strings.HasPrefix(kind, "response") {
		in = graders.TheAnswer()
	}
	switch {
	case exists.MatchString(kind) && file.Type == gjson.String:
		return append(negated(kind, fileExists(file.Str)), search("pattern", filesAt(file.Str), o.Take("content_pattern"), true)...)
	case !searches.MatchString(kind) || file.Given() && file.Type != gjson.String || strings.HasPrefix(kind, "file") && !file.Given():
		return nil
	default:
		if file.Given() {
			in = filesAt(file.Str)
		}
		values := o.Take("phrase", "phrases", "pattern", "patterns", "regex", "value", "values", "substring")
		if strings.HasPrefix(values.Key, "pattern") || values.Key == "regex" {
			kind = "pattern" + kind
		}
		return search(kind, in, values, o.Take("case_sensitive").Flag())
	}
}

// search wants each of the values, or under "any" one of them, or under "not" none.
func search(kind string, in graders.Input, values formats.Value, caseSensitive bool) (lines []engine.Check) {
	var patterns []string
	for _, v := range values.Each() {
		switch {
		case v.Type != gjson.String || v.Str == "":
			return nil
		case isPattern.MatchString(kind):
			patterns = append(patterns, v.Str)
		case caseSensitive:
			patterns = append(patterns, regexp.QuoteMeta(v.Str))
		default:
			patterns = append(patterns, "(?i)"+regexp.QuoteMeta(v.Str))
		}
	}
	if strings.HasSuffix(kind, "any") && len(patterns) > 1 {
		patterns = []string{"(?:" + strings.Join(patterns, ")|(?:") + ")"}
	}
	for _, pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil { // it may look around, or refer back
			if rest, ok := strings.CutPrefix(pattern, "(?i)"); ok {
				pattern = "(?js:mi)" + rest
			} else {
				pattern = "(?js:m)" + pattern
			}
		}
		lines = append(lines, negated(kind, graders.Matches(in, pattern))...)
	}
	return lines
}

func negated(kind string, c engine.Check) []engine.Check {
	if negative.MatchString(strings.TrimPrefix(kind, "pattern")) {
		c = graders.Not(c)
	}
	return []engine.Check{c}
}

// matching returns the files and folders that a path or glob names. A bare name
// also matches what the agent wrote in any folder, since no prompt says where outputs go.
func matching(e *engine.Evidence, glob string) []string {
	glob = path.Clean(glob)
	wrote := written(e)
	return slices.DeleteFunc(e.Files(), func(name string) bool {
		name = strings.TrimSuffix(name, "/")
		_, own := slices.BinarySearch(wrote, name)
		return name != glob && !doublestar.MatchUnvalidated(glob, name) && (!own || !doublestar.MatchUnvalidated(glob, path.Base(name)))
	})
}

func fileExists(glob string) engine.Check {
	return graders.Custom("exists "+glob, func(e *engine.Evidence) engine.Result {
		if found := matching(e, glob); len(found) > 0 {
			return graders.Outcome(true, "there is %s", text.List(found, ", "))
		}
		return graders.Outcome(false, "there is no %s", glob)
	})
}

func filesAt(glob string) graders.Input {
	return graders.From(glob, func(e *engine.Evidence) string {
		var contents []string
		for _, name := range matching(e, glob) {
			if !strings.HasSuffix(name, "/") {
				contents = append(contents, e.ReadFile(name))
			}
		}
		if len(contents) == 0 {
			e.Omitted("there is no %s", glob)
		}
		return strings.Join(contents, "\n")
	})
}

func succeeds(line string) engine.Check {
	return graders.Custom(line, func(e *engine.Evidence) engine.Result { return graders.Exited(formats.Shell(e, "-c", line)) })
}
