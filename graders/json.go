package graders

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// document returns the JSON that a text is, or holds in its one code fence, or
// in the one that is marked as JSON. If there is none, that decides the check.
func document(e *engine.Evidence, in Input) string {
	content := text.Decode([]byte(in.read(e)))
	doc := content
	if !json.Valid([]byte(doc)) {
		fences := text.Fences(content)
		if len(fences) > 1 {
			fences = slices.DeleteFunc(fences, func(f text.Fence) bool { return f.Language != "json" })
		}
		if len(fences) == 1 {
			doc = fences[0].Code
		}
		if err := json.Unmarshal([]byte(doc), new(json.RawMessage)); err != nil {
			e.Omitted("%s is not JSON, bare or in one code fence: %v%s", in.name, err, text.Quote(text.Head(content, 500)))
			return ""
		}
	}
	// Programs differ on which of two values counts.
	if _, err := text.UniqueKeys(doc, func(key string) string { return key }); err != nil {
		e.Omitted("%s is ambiguous JSON: %v", in.name, err)
		return ""
	}
	return doc
}

// The simple paths of jq and JSONPath.
var (
	jqPath  = regexp.MustCompile(`^(\.$|\$?\.\w|\$?\.?\[\d+\]|[\w.-]*\w\[\d+\])`)
	jqIndex = regexp.MustCompile(`\[(\d+)\]`)
)

func jsonCheck(in Input, path string, more []string, err error, holds func(*engine.Evidence, gjson.Result) bool) engine.Check {
	if path == "" {
		err = errors.New("the path is empty: @this is the whole document")
	} else if jqPath.MatchString(path) { // it would find nothing, and so always pass under "!"
		meant := strings.TrimLeft(jqIndex.ReplaceAllString(path, ".$1"), "$.")
		err = fmt.Errorf("%s is not a gjson path (did you mean %q?)", path, cmp.Or(meant, "@this"))
	}
	return check("json", append([]string{in.name, path}, more...), err, func(e *engine.Evidence) engine.Result {
		doc := document(e, in)
		found := gjson.Get(doc, path)
		if !found.Exists() {
			return Outcome(false, "%s has nothing at %s%s", in.name, path, text.Quote(text.Head(doc, 500)))
		}
		return Outcome(holds(e, found), "%s is %s", path, text.Head(found.Raw, 500))
	})
}

// JSON passes if a gjson path exists in a JSON text.
func JSON(in Input, path string) engine.Check {
	return jsonCheck(in, path, nil, nil, func(*engine.Evidence, gjson.Result) bool { return true })
}

// JSONEquals passes if the path has a value: JSON, or else a string.
func JSONEquals(in Input, path, value string) engine.Check {
	want := gjson.Result{Type: gjson.String, Str: value}
	if json.Valid([]byte(value)) {
		want = gjson.Parse(value)
	}
	return jsonCheck(in, path, []string{value}, nil, func(e *engine.Evidence, got gjson.Result) bool { return fits(e, got, want, true) })
}

// JSONMatches passes if the value at the path matches pattern. A string is matched without its quotes.
func JSONMatches(in Input, path, pattern string) engine.Check {
	re, err := compile(pattern)
	return jsonCheck(in, path, []string{"-match", pattern}, err, func(e *engine.Evidence, got gjson.Result) bool {
		if got.Type == gjson.String {
			return re.matches(e, got.Str)
		}
		return re.matches(e, strings.TrimSpace(got.Raw))
	})
}

// JSONContains passes if the value at the path, or a member of the array there,
// has all that part has, at every depth. In part, {"$regex": PATTERN} stands for a string that matches.
func JSONContains(in Input, path, part string) engine.Check {
	want, err := parsePart(part)
	return jsonCheck(in, path, []string{"-contains", part}, err, func(e *engine.Evidence, got gjson.Result) bool {
		return fits(e, got, want, false) || hasMember(e, got, want)
	})
}

// JSONMember is JSONContains for a member of an array alone.
func JSONMember(in Input, path, part string) engine.Check {
	want, err := parsePart(part)
	return jsonCheck(in, path, []string{"-contains", part}, err, func(e *engine.Evidence, got gjson.Result) bool { return hasMember(e, got, want) })
}

func parsePart(part string) (want gjson.Result, err error) {
	if !json.Valid([]byte(part)) {
		return want, fmt.Errorf("%s is not JSON", part)
	}
	for _, source := range gjson.Get(part, "@dig:"+regexKey).Array() {
		if _, problem := compile(source.Str); problem != nil {
			err = problem
		}
	}
	return gjson.Parse(part), err
}

const regexKey = `\$regex`

func hasMember(e *engine.Evidence, array, want gjson.Result) bool {
	return array.IsArray() && slices.ContainsFunc(array.Array(), func(member gjson.Result) bool { return fits(e, member, want, false) })
}

// fits reports whether got equals want or, if not exact, has want as a part.
func fits(e *engine.Evidence, got, want gjson.Result, exact bool) bool {
	switch source := want.Get(regexKey); {
	case !exact && want.IsObject() && source.Type == gjson.String && len(want.Map()) == 1:
		re, _ := compile(source.Str) // parsePart has tried it
		return got.Type == gjson.String && re.matches(e, got.Str)
	case got.Type != want.Type || got.IsArray() != want.IsArray():
		return false
	case want.IsArray() && exact:
		return slices.EqualFunc(got.Array(), want.Array(), func(g, w gjson.Result) bool { return fits(e, g, w, true) })
	case want.IsArray():
		return !slices.ContainsFunc(want.Array(), func(w gjson.Result) bool { return !hasMember(e, got, w) })
	case want.IsObject():
		have, wanted := got.Map(), want.Map()
		for key, w := range wanted {
			if g, ok := have[key]; !ok || !fits(e, g, w, exact) {
				return false
			}
		}
		return !exact || len(have) == len(wanted)
	case want.Type == gjson.Number: // as floats, large integers would be equal to their neighbours
		g, okG := new(big.Rat).SetString(strings.TrimSpace(got.Raw))
		w, okW := new(big.Rat).SetString(strings.TrimSpace(want.Raw))
		return okG && okW && g.Cmp(w) == 0
	}
	return got.Str == want.Str
}
