package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine/text"
)

const maxFile = 64 << 20

// A Value is a part of a JSON text that knows its line. Reading it as what it
// is not gives a zero value, and adds to its problems. Null counts as missing.
type Value struct {
	gjson.Result
	Key string // under which it stands, or its list does

	source   *source
	problems *[]error
}

type source struct {
	name     string
	newlines []int
}

// Read reads a JSON file, however it was saved.
func Read(file string) (Value, error) {
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return Value{}, fmt.Errorf("%s:1: want a file of up to %d MiB", file, maxFile>>20)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return Value{}, err
	}
	return Parse(file, text.Decode(data))
}

// Parse reads a JSON text, which problems are to call name.
func Parse(name, content string) (Value, error) {
	v := Value{source: &source{name: name}, problems: new([]error)}
	for i := range len(content) {
		if content[i] == '\n' {
			v.source.newlines = append(v.source.newlines, i)
		}
	}
	if err := json.Unmarshal([]byte(content), new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			v.Index = int(syntax.Offset) - 1
		}
		return v, fmt.Errorf("%s: not JSON: %w", v.At(), err)
	}
	v.Result = gjson.Parse(content)
	return v, nil
}

// At returns the file and line.
func (v Value) At() string {
	before, _ := slices.BinarySearch(v.source.newlines, v.Index)
	return fmt.Sprint(v.source.name, ":", before+1)
}

// Apart returns v with a list of problems of its own, which all its parts share.
func (v Value) Apart() Value {
	v.problems = new([]error)
	return v
}

// Problem adds one, at v's line.
func (v Value) Problem(format string, args ...any) {
	*v.problems = append(*v.problems, fmt.Errorf("%s: %s", v.At(), fmt.Sprintf(format, args...)))
}

// Try adds err, if there is one.
func (v Value) Try(err error) {
	if err != nil {
		v.Problem("%v", err)
	}
}

// Err returns the first problems so far.
func (v Value) Err() error { return errors.Join((*v.problems)[:min(len(*v.problems), 20)]...) }

// Given reports whether there is a value.
func (v Value) Given() bool { return v.Type != gjson.Null }

// Empty reports whether the value is missing, or a text, list or object with nothing in it.
func (v Value) Empty() bool {
	return !v.Given() || v.Type == gjson.String && strings.TrimSpace(v.Str) == "" || v.Type == gjson.JSON && strings.Trim(v.Raw, "[]{} \t\r\n") == ""
}

// Compact returns the JSON without its layout.
func (v Value) Compact() string { return gjson.Get(v.Raw, "@ugly").Raw }

func (v Value) is(ok bool, want string) bool {
	if !ok && v.Given() {
		v.Problem("%s is %s: want %s", v.name(), text.Head(v.Compact(), 60), want)
	}
	return ok
}

func (v Value) name() string {
	if v.Key == "" {
		return "the value"
	}
	return fmt.Sprintf("%q", v.Key)
}

// Required adds a problem if the value is missing, or a blank text.
func (v Value) Required() Value {
	if v.Type != gjson.JSON && v.Empty() {
		v.Problem("%s is missing or empty", v.name())
	}
	return v
}

// Text reads a string.
func (v Value) Text() string {
	v.is(v.Type == gjson.String, "a string")
	return v.Str
}

// Flag reads true or false.
func (v Value) Flag() bool { return v.is(v.IsBool(), "true or false") && v.Bool() }

// Whole reads a whole number from 0 to most.
func (v Value) Whole(most int) int {
	if v.is(v.Type == gjson.Number && v.Num >= 0 && v.Num <= float64(most) && v.Num == float64(int(v.Num)), fmt.Sprint("a whole number up to ", most)) {
		return int(v.Num)
	}
	return 0
}

// List reads an array.
func (v Value) List() []Value {
	if !v.is(v.IsArray(), "a list") {
		return nil
	}
	return v.parts()
}

// Each reads an array, or takes any other value as the only one.
func (v Value) Each() []Value {
	if v.IsArray() || !v.Given() {
		return v.List()
	}
	return []Value{v}
}

// Texts reads an array of strings.
func (v Value) Texts() (texts []string) {
	for _, item := range v.List() {
		texts = append(texts, item.Required().Text())
	}
	return texts
}

func (v Value) parts() (parts []Value) {
	v.ForEach(func(key, value gjson.Result) bool {
		part := v
		if part.Result = value; key.Type == gjson.String {
			part.Key = key.Str
		}
		parts = append(parts, part)
		return true
	})
	return parts
}

// An Object hands out each of its fields once, so that none can be overlooked.
type Object struct {
	Value
	Rest  []Value // the fields that have not been taken
	asked []string
}

// Fields reads an object.
func (v Value) Fields() *Object {
	o := &Object{Value: v}
	if v.is(v.IsObject(), "an object") {
		o.Rest = v.parts()
	}
	seen := map[string]bool{}
	for _, field := range o.Rest {
		if seen[field.Key] {
			field.Problem("the key %q is given twice", field.Key)
		}
		seen[field.Key] = true
	}
	return o
}

var separators = strings.NewReplacer("_", "", "-", "")

// Fold makes one word of the ways to spell a key, such as expected_output and expectedOutput.
func Fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// Take returns the field that has the first of the names, or else a missing value.
func (o *Object) Take(names ...string) Value {
	o.asked = append(o.asked, names...)
	for _, name := range names {
		folded := Fold(name)
		if i := slices.IndexFunc(o.Rest, func(field Value) bool { return Fold(field.Key) == folded }); i >= 0 {
			field := o.Rest[i]
			o.Rest = slices.Delete(o.Rest, i, i+1)
			return field
		}
	}
	missing := o.Value
	missing.Result, missing.Key = gjson.Result{Index: o.Index}, names[0]
	return missing
}

// Done adds a problem for each field that has not been taken.
func (o *Object) Done() {
	for _, field := range o.Rest {
		if field.Key != "$schema" {
			field.Problem("unknown field %q%s", field.Key, text.Suggest(field.Key, o.asked))
		}
	}
}
