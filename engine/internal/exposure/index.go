package exposure

import (
	"regexp"
	"slices"
	"strings"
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

func (x *index) search(text string) *haystack {
	h := &haystack{index: x, found: map[int]bool{}}
	for range 4 {
		form := collapse(text)
		h.forms = append(h.forms, form)
		for i := 0; i+keySize <= len(form); i++ {
			for _, n := range x.lengths[form[i:i+keySize]] {
				if id, ok := x.ids[form[i:min(i+n, len(form))]]; ok {
					h.found[id] = true
				}
			}
		}
		before := len(text)
		if text = unescape.Replace(text); len(text) == before {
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
		return mentions(form, d.Label) || mentions(form, d.Path+":") || mentions(form, d.Path+" <==")
	})
}

// mentions reports whether name occurs in s, and not as part of a longer name.
func mentions(s, name string) bool {
	for from := 0; name != ""; {
		i := strings.Index(s[from:], name)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(name)
		if (start == 0 || !inName(s[start-1])) && (end == len(s) || !inName(s[end]) || !inName(s[end-1])) {
			return true
		}
		from = start + 1
	}
	return false
}

func inName(c byte) bool {
	return c == '-' || c == '_' || c == '.' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}
