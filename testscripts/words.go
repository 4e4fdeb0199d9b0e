package testscripts

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
)

// unquoted returns the parts of a command that testscript expands, up to any comment.
func unquoted(command string) (parts []string, cutsWord bool) {
	for i, part := range strings.Split(command, "'") {
		if i%2 == 1 {
			continue
		}
		before, after, comment := strings.Cut(part, "#")
		if parts = append(parts, before); comment {
			return parts, !strings.HasSuffix(before, " ") && !strings.HasSuffix(before, "\t") || after != "" && after[0] != ' '
		}
	}
	return parts, false
}

func variables(command string) (names []string) {
	parts, _ := unquoted(command)
	for _, part := range parts {
		os.Expand(part, func(name string) string {
			names = append(names, strings.TrimSuffix(name, "@R"))
			return ""
		})
	}
	return names
}

// checkWords finds what testscript would silently drop from a line, or keep against the author's intent.
func checkWords(l *line, known []string) error {
	parts, cutsWord := unquoted(l.command)
	if cutsWord {
		return errors.New("this # starts a comment and cuts the line short: put the text in single quotes, or a space on both sides of the #")
	}
	for _, name := range variables(l.command) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("$%s is not set here%s; put text with a $ in single quotes", name, text.Suggest(name, slices.DeleteFunc(slices.Clone(known), func(k string) bool { return len(k) < 3 })))
		}
	}
	for _, part := range parts {
		if i := strings.IndexAny(part, "‘’“”\u00a0"); i >= 0 {
			return fmt.Errorf("%+q is not a plain quote or space: use ' and the space bar", []rune(part[i:])[0])
		}
		if strings.Contains(part, ` "`) {
			return errors.New(`double quotes do not group words, and stay in the text: use single quotes`)
		}
	}
	return nil
}

func checkHome(l *line, c *call) error {
	inScript := c.name == "exec" && slices.ContainsFunc(c.raw, func(arg string) bool { return arg == "-c" || arg == "-ec" }) && (strings.Contains(l.command, "$HOME") || strings.Contains(l.command, "${HOME}")) && !strings.Contains(l.command, "AGENT_HOME")
	if inScript || slices.Contains(variables(l.command), "HOME") {
		return errors.New("checks have their own $HOME; the agent's is $AGENT_HOME")
	}
	return nil
}
