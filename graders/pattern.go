package graders

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/sevro-go/sevro/engine"
)

// A pattern returns where its first n matches are, or with a negative n all of them.
type pattern func(s string, n int) ([][]int, error)

var javaScript = regexp.MustCompile(`^\(\?js(?::(\w*))?\)`)

// matchLimit ends a JavaScript pattern, which can backtrack without end.
const matchLimit = 5 * time.Second

func compile(source string) (pattern, error) {
	if m := javaScript.FindStringSubmatch(source); m != nil {
		return compileJavaScript(source[len(m[0]):], m[1])
	}
	if _, err := regexp.Compile(source); err != nil {
		return nil, err
	}
	re, err := regexp.Compile("(?m)" + source)
	return func(s string, n int) ([][]int, error) { return re.FindAllStringIndex(s, n), nil }, err
}

var javaScriptFlags = map[rune]regexp2.RegexOptions{'i': regexp2.IgnoreCase, 'm': regexp2.Multiline, 's': regexp2.Singleline, 'u': regexp2.Unicode, 'g': 0, 'd': 0, 'y': 0}

func compileJavaScript(source, flags string) (pattern, error) {
	options := regexp2.ECMAScript
	for _, flag := range flags {
		option, ok := javaScriptFlags[flag]
		if options |= option; !ok {
			return nil, fmt.Errorf("unknown flag %q of a JavaScript pattern: want some of dgimsuy", flag)
		}
	}
	re, err := regexp2.Compile(source, options, regexp2.OptionMaxBacktrackingStackSize(1<<24))
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = matchLimit
	return func(s string, n int) ([][]int, error) {
		found, err := re.FindAllStringIndex(s, n)
		if err != nil { // its text would hold the whole input
			return nil, fmt.Errorf("the pattern %s backtracks too much: it has %v and a bounded stack", source, matchLimit)
		}
		if strings.Contains(flags, "y") && len(found) > 0 && found[0][0] > 0 {
			return nil, nil
		}
		return found, nil
	}, nil
}

// find ends the check as an error if the pattern gives up.
func (p pattern) find(e *engine.Evidence, s string, n int) [][]int {
	found, err := p(s, n)
	e.Fault(err)
	return found
}

func (p pattern) matches(e *engine.Evidence, s string) bool { return len(p.find(e, s, 1)) > 0 }
