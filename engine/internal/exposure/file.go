package exposure

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/text"
)

// rare is the size from which a fragment that no other file has is taken to come from this one.
const rare = 12

// A file is told from the other files of its workspace, not from other skills.
type file struct {
	name      string
	index     *index
	fragments []int
	size      int
	shared    map[int]bool
	twins     []string // files that hold all of it
}

// OfFile returns how much of a file any one agent was sent. It reads others,
// the contents of the workspace's other files by name, only if it has to.
func OfFile(name, body string, sent iter.Seq2[string, gateway.Text], others iter.Seq2[string, string]) Level {
	f := &file{name: name, index: newIndex()}
	f.fragments, f.size = f.index.addAll(body, false)
	if len(f.fragments) == 0 || strings.ContainsRune(body, 0) {
		return Unknown
	}
	whole := document{fragments: f.fragments, seen: map[string]map[int]bool{}}
	level := None
	for agent, t := range sent {
		hay := f.index.search(t.Text)
		if t.Via == gateway.Listing || len(hay.found) == 0 && !hay.hasAll(f.fragments) {
			continue
		}
		if f.shared == nil {
			f.compare(others)
		}
		switch owned, possible := f.source(t, hay); {
		case owned || level == Partial && t.Via == gateway.Result:
			if level = whole.credit(agent, hay); level == Full {
				return Full
			}
		case possible && level == None:
			level = Ambiguous
		}
	}
	return level
}

func (f *file) compare(others iter.Seq2[string, string]) {
	f.shared = map[int]bool{}
	for name, content := range others {
		hay := f.index.search(content)
		for id := range hay.found {
			f.shared[id] = true
		}
		if hay.hasAll(f.fragments) {
			f.twins = append(f.twins, name)
		}
	}
}

// source says whether a text came from the file, or could have.
func (f *file) source(t gateway.Text, hay *haystack) (owned, possible bool) {
	base := path.Base(f.name)
	named := text.Mentions(t.Cause, base) || hay.names(Doc{Path: base})
	own := func(size int) bool {
		return slices.ContainsFunc(hay.among(f.fragments, size), func(id int) bool { return !f.shared[id] })
	}
	all := hay.hasAll(f.fragments)
	if t.Via != gateway.Result { // a prompt may quote a line; only the whole counts
		return all && f.size >= telling && (own(telling) || named), false
	}
	if own(rare) || named && own(keySize) || !all {
		return own(rare) || named && own(keySize), false
	}
	// All of it came, but nothing in it is the file's alone, so the call has to say.
	twinNamed := func(within bool) bool {
		return slices.ContainsFunc(f.twins, func(twin string) bool {
			return text.Mentions(t.Cause, twin) && (!within || strings.HasSuffix(twin, "/"+f.name))
		})
	}
	namesake := slices.ContainsFunc(f.twins, func(twin string) bool { return path.Base(twin) == base })
	owned = text.Mentions(t.Cause, f.name) && !twinNamed(true) || named && !namesake
	return owned, !twinNamed(false) && (f.size >= keySize || strings.Contains(t.Cause, "*"))
}
