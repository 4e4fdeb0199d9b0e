package exposure

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
)

const (
	keySize     = 8  // fragments this long are found through the index
	telling     = 20 // a fragment this long is unlikely to occur by chance
	maxFragment = 80 // so that the start of a long line that was cut still shows
)

// placeholder matches what Claude Code replaces in a skill that it loads.
var placeholder = regexp.MustCompile("(?s:```!.*?```)|!`[^`]*`|\\\\?\\$(\\{[^}\n]*\\}|\\w+(\\[\\d+\\])?)")

func collapse(s string) string { return strings.Join(strings.Fields(strings.ToValidUTF8(s, " ")), " ") }

func fragments(body string, template bool) (all []string) {
	if template {
		body = placeholder.ReplaceAllString(body, "\n")
	}
	for line := range strings.Lines(body) {
		line = collapse(line)
		for len(line) > maxFragment+telling {
			all, line = append(all, line[:maxFragment]), line[maxFragment:]
		}
		if line != "" {
			all = append(all, line)
		}
	}
	return all
}

// An index finds any number of fragments in one pass over a text.
type index struct {
	fragments []string
	ids       map[string]int
	lengths   map[string][]int // of the fragments that start with a key
}

func newIndex() *index { return &index{ids: map[string]int{}, lengths: map[string][]int{}} }

// addAll returns the fragments of a body, each once, and their size.
func (x *index) addAll(body string, template bool) (ids []int, size int) {
	for _, f := range fragments(body, template) {
		ids, size = append(ids, x.add(f)), size+len(f)
	}
	slices.Sort(ids)
	return slices.Compact(ids), size
}

func (x *index) add(fragment string) int {
	id, ok := x.ids[fragment]
	if ok {
		return id
	}
	x.ids[fragment], x.fragments = len(x.fragments), append(x.fragments, fragment)
	if len(fragment) >= keySize {
		if key := fragment[:keySize]; !slices.Contains(x.lengths[key], len(fragment)) {
			x.lengths[key] = append(x.lengths[key], len(fragment))
		}
	}
	return len(x.fragments) - 1
}

// A haystack is one text, in each form that it may have had before it was escaped.
type haystack struct {
	index *index
	forms []string
	found map[int]bool
}

// unescape undoes one level of JSON escaping. The text cannot be parsed, since
// hosts cut it anywhere.
var unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t", `\r`, "\r")

func (x *index) search(s string) *haystack {
	h := &haystack{index: x, found: map[int]bool{}}
	for range 4 {
		form := collapse(s)
		h.forms = append(h.forms, form)
		for i := 0; i+keySize <= len(form); i++ {
			for _, n := range x.lengths[form[i:i+keySize]] {
				if id, ok := x.ids[form[i:min(i+n, len(form))]]; ok {
					h.found[id] = true
				}
			}
		}
		before := len(s)
		if s = unescape.Replace(s); len(s) == before {
			break
		}
	}
	return h
}

func (h *haystack) has(id int) bool {
	f := h.index.fragments[id]
	return h.found[id] || len(f) < keySize && slices.ContainsFunc(h.forms, func(form string) bool { return strings.Contains(form, f) })
}

func (h *haystack) hasAll(ids []int) bool {
	return !slices.ContainsFunc(ids, func(id int) bool { return !h.has(id) })
}

// among returns those of ids that were found and have at least the given size,
// which is keySize or more.
func (h *haystack) among(ids []int, size int) (found []int) {
	if len(h.found) == 0 {
		return nil
	}
	for _, id := range ids {
		if h.found[id] && len(h.index.fragments[id]) >= size {
			found = append(found, id)
		}
	}
	return found
}

// names reports whether the text carries the document's label, or its path as
// grep and head print it.
func (h *haystack) names(d Doc) bool {
	return slices.ContainsFunc(h.forms, func(form string) bool {
		return text.Mentions(form, d.Label) || text.Mentions(form, d.Path+":") || text.Mentions(form, d.Path+" <==")
	})
}
