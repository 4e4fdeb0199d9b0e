package graders

import (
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

var fence = regexp.MustCompile("(?ms)^[ \t]*```+[ \t]*\\w*[ \t]*\n(.*?)^[ \t]*```+[ \t]*$")

// document returns the JSON that a text is, or holds in its one code fence.
// If there is none, that decides the check.
func document(e *engine.Evidence, in Input) string {
	content := text.Decode([]byte(in.read(e)))
	doc := content
	if fences := fence.FindAllStringSubmatch(content, 2); !json.Valid([]byte(doc)) && len(fences) == 1 {
		doc = fences[0][1]
	}
	if err := json.Unmarshal([]byte(doc), new(json.RawMessage)); err != nil {
		e.Omitted("%s is not JSON, bare or in one code fence: %v%s", in.name, err, text.Quote(text.Head(content, 500)))
		return ""
	}
	return doc
}

func jsonCheck(in Input, path string, more []string, err error, holds func(gjson.Result) bool) engine.Check {
	if path == "" {
		err = errors.New("the path is empty: @this is the whole document")
	}
	return check("json", append([]string{in.name, path}, more...), err, func(e *engine.Evidence) engine.Result {
		doc := document(e, in)
		found := gjson.Get(doc, path)
		if !found.Exists() {
			return Outcome(false, "%s has nothing at %s%s", in.name, path, text.Quote(text.Head(doc, 500)))
		}
		return Outcome(holds(found), "%s is %s", path, text.Head(found.Raw, 500))
	})
}

// JSON passes if a gjson path exists in a JSON text.
func JSON(in Input, path string) engine.Check {
	return jsonCheck(in, path, nil, nil, func(gjson.Result) bool { return true })
}

// JSONEquals passes if the path has a value: JSON, or else a string.
func JSONEquals(in Input, path, value string) engine.Check {
	want := gjson.Result{Type: gjson.String, Str: value}
	if json.Valid([]byte(value)) {
		want = gjson.Parse(value)
	}
	return jsonCheck(in, path, []string{value}, nil, func(got gjson.Result) bool { return fits(got, want, true) })
}

// JSONMatches passes if the value at the path matches pattern. A string is matched without its quotes.
func JSONMatches(in Input, path, pattern string) engine.Check {
	re, err := compile(pattern)
	return jsonCheck(in, path, []string{"-match", pattern}, err, func(got gjson.Result) bool {
		if got.Type == gjson.String {
			return re.MatchString(got.Str)
		}
		return re.MatchString(strings.TrimSpace(got.Raw))
	})
}

// JSONContains passes if the value at the path, or a member of the array there,
// has all that part has, at every depth.
func JSONContains(in Input, path, part string) engine.Check {
	var err error
	if !json.Valid([]byte(part)) {
		err = fmt.Errorf("%s is not JSON", part)
	}
	want := gjson.Parse(part)
	return jsonCheck(in, path, []string{"-contains", part}, err, func(got gjson.Result) bool {
		return fits(got, want, false) || got.IsArray() && hasMember(got, want)
	})
}

func hasMember(array, want gjson.Result) bool {
	return slices.ContainsFunc(array.Array(), func(member gjson.Result) bool { return fits(member, want, false) })
}

// fits reports whether got equals want or, if not exact, has want as a part.
func fits(got, want gjson.Result, exact bool) bool {
	switch {
	case got.Type != want.Type || got.IsArray() != want.IsArray():
		return false
	case want.IsArray() && exact:
		return slices.EqualFunc(got.Array(), want.Array(), func(g, w gjson.Result) bool { return fits(g, w, true) })
	case want.IsArray():
		return !slices.ContainsFunc(want.Array(), func(w gjson.Result) bool { return !hasMember(got, w) })
	case want.IsObject():
		have, wanted := got.Map(), want.Map()
		for key, w := range wanted {
			if g, ok := have[key]; !ok || !fits(g, w, exact) {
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
