package text

import (
	"regexp"
	"strings"
)

// A Fence is a block of code in Markdown.
type Fence struct {
	Language string // in lower case
	Code     string
	Whole    string // with its backticks
}

var fence = regexp.MustCompile("(?ms)```+[ \t]*(\\w*)(?:[ \t]*\r?\n(.*?)^[ \t]*|[ \t]+([^\n]*?))```+[ \t\r]*$")

// Fences returns those of a text, also one that stands on a single line.
func Fences(s string) (found []Fence) {
	for _, m := range fence.FindAllStringSubmatch(s, -1) {
		found = append(found, Fence{strings.ToLower(m[1]), m[2] + m[3], strings.TrimSpace(m[0])})
	}
	return found
}
