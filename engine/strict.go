package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

var unknownField = regexp.MustCompile(`unknown field ("[^"]*")`)

// decodeStrictly reads one JSON object that has no unknown or repeated key. With
// an error it returns the line.
func decodeStrictly[T any](source string, v *T) (line int, err error) {
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(source), &raw); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line = lineAt(source, int(syntax.Offset)-1)
		}
		return line, err
	}
	if raw[0] != '{' {
		return 1, errors.New("want a JSON object")
	}
	if key := repeatedKey(gjson.ParseBytes(raw)); key != "" {
		return lineAt(source, strings.LastIndex(source, key)), fmt.Errorf("the key %s is given twice", key)
	}
	dec := json.NewDecoder(strings.NewReader(source))
	dec.DisallowUnknownFields()
	if err = dec.Decode(v); err == nil {
		return 0, nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return lineAt(source, int(wrong.Offset)), fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if m := unknownField.FindStringSubmatch(err.Error()); m != nil {
		return lineAt(source, strings.Index(source, m[1])), errors.New(m[0])
	}
	return 1, err
}

func repeatedKey(v gjson.Result) (repeated string) {
	if v.Type != gjson.JSON {
		return ""
	}
	seen := map[string]bool{}
	v.ForEach(func(key, value gjson.Result) bool {
		name := key.Str
		if v.Raw[0] == '{' && !strings.Contains(name, "_") { // encoding/json ignores case; variables do not
			name = strings.ToLower(name)
		}
		if v.Raw[0] == '{' && seen[name] {
			repeated = key.Raw
		} else {
			seen[name], repeated = true, repeatedKey(value)
		}
		return repeated == ""
	})
	return repeated
}

func lineAt(source string, offset int) int {
	return 1 + strings.Count(source[:min(max(offset, 0), len(source))], "\n")
}
