package graders

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Changed passes if the agent changed a file that matches any of the globs, or,
// with none, any file. A glob that matches a folder matches all below it.
func Changed(globs ...string) engine.Check { return changed(globs, false) }

// ChangedOnly passes if the agent changed such a file, and no others.
func ChangedOnly(globs ...string) engine.Check { return changed(globs, true) }

func changed(globs []string, only bool) engine.Check {
	var err error
	for _, glob := range globs {
		if clean := path.Clean(glob); !doublestar.ValidatePattern(glob) || path.IsAbs(clean) || strings.HasPrefix(clean, "..") {
			err = fmt.Errorf("bad glob %q: want a pattern relative to the workspace, such as src/**/*.go", glob)
		}
	}
	args := globs
	if only {
		if args = append([]string{"-only"}, globs...); len(globs) == 0 {
			err = errors.New("-only needs a glob")
		}
	}
	return check("changed", args, err, func(e *engine.Evidence) engine.Result {
		var hits, others []string
		for _, name := range e.Changed() {
			if len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool { return covers(path.Clean(glob), name) }) {
				hits = append(hits, name)
			} else {
				others = append(others, name)
			}
		}
		switch {
		case len(hits)+len(others) == 0:
			return Outcome(false, "the agent changed nothing")
		case len(hits) == 0:
			return Outcome(false, "the agent changed only %s", text.List(others, ", "))
		case only && len(others) > 0:
			return Outcome(false, "the agent also changed %s", text.List(others, ", "))
		}
		return Outcome(true, "the agent changed %s", text.List(hits, ", "))
	})
}

func covers(glob, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if name == glob || doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return glob == "."
}

// HeadChanged passes if HEAD is another commit than after set-up.
func HeadChanged() engine.Check { return head("changed", true) }

// HeadUnchanged passes if HEAD is the same commit as after set-up.
func HeadUnchanged() engine.Check { return head("unchanged", false) }

func head(name string, moved bool) engine.Check {
	return check("head", []string{name}, nil, func(e *engine.Evidence) engine.Result {
		found, left := e.Head()
		if found == left {
			return Outcome(!moved, "HEAD is still %.12s", found)
		}
		return Outcome(moved, "HEAD moved from %.12s to %.12s", found, left)
	})
}

// HeadBaseAncestor passes if the commit after set-up is HEAD or an ancestor of it.
func HeadBaseAncestor() engine.Check {
	return check("head", []string{"base-ancestor"}, nil, func(e *engine.Evidence) engine.Result {
		found, left := e.Head()
		if e.Descends() {
			return Outcome(true, "%.12s is in the history of %.12s", found, left)
		}
		return Outcome(false, "%.12s is not in the history of %.12s", found, left)
	})
}
