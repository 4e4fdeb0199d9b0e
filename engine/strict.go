package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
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
	if offset, err := text.UniqueKeys(source, foldKey); err != nil {
		return lineAt(source, offset), err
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

// foldKey follows encoding/json, which ignores case. The names of variables do not.
func foldKey(key string) string {
	if strings.Contains(key, "_") {
		return key
	}
	return strings.ToLower(key)
}

func lineAt(source string, offset int) int {
	return 1 + strings.Count(source[:min(max(offset, 0), len(source))], "\n")
}
