// Package exposure tells how much of a document reached a model, from the texts
// that were sent to it.
//
// Hosts number, escape, page and cut what they send, so a document is looked
// for as short fragments, with white space collapsed. Finding a fragment does
// not show where it came from, since documents share text. A text therefore
// counts for a document only if something ties the two together: the host's
// word, the document's name, or fragments that no other document has.
package exposure

import (
	"maps"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/text"
)

// A Level says how much of a document reached a model.
type Level string

// The levels.
const (
	Full      Level = "full"
	Partial   Level = "partial"
	None      Level = "none"
	Ambiguous Level = "ambiguous" // its text arrived, but could be another document's
	Unknown   Level = "unknown"   // none was seen, and not all traffic was
)

// A Doc is a skill.
type Doc struct {
	Body   string
	Public string // text that the model gets anyway, such as a description
	Folder string // as gateway.Text.Skill names it
	Path   string // the end of its path, as a tool call would give it
	Label  string // a line that comes with it and names it
}

// A Sighting is a document's arrival at one agent.
type Sighting struct {
	Agent string      `json:"agent,omitempty"` // empty for the main agent
	Via   gateway.Via `json:"via"`
	Turn  int         `json:"turn"`
	Order int         `json:"order"` // among all texts, from 1
	Level Level       `json:"level"` // what that agent had, with this
}

// A Matcher follows a set of documents through a conversation.
type Matcher struct {
	index *index
	docs  []document
	order int
}

type document struct {
	Doc
	fragments []int
	own       map[int]bool            // fragments long and rare enough to tell it by
	size      int                     // of its fragments
	seen      map[string]map[int]bool // by agent
	sightings []Sighting
	doubts    map[int]bool // fragments that came with nothing to say whose they were
}

// New returns a matcher that has seen nothing.
func New(docs []Doc) *Matcher {
	m := &Matcher{index: newIndex()}
	users := map[int]int{}
	for _, doc := range docs {
		doc.Public = collapse(doc.Public)
		d := document{Doc: doc, own: map[int]bool{}, seen: map[string]map[int]bool{}, doubts: map[int]bool{}}
		d.fragments, d.size = m.index.addAll(doc.Body, true)
		for _, id := range d.fragments {
			users[id]++
		}
		m.docs = append(m.docs, d)
	}
	for _, d := range m.docs {
		for _, id := range d.fragments {
			if f := m.index.fragments[id]; users[id] == 1 && len(f) >= telling && !strings.Contains(d.Public, f) {
				d.own[id] = true
			}
		}
	}
	return m
}

// Add takes the next text that reached an agent.
func (m *Matcher) Add(turn int, agent string, t gateway.Text) {
	m.order++
	if t.Via == gateway.Listing || len(m.docs) == 0 {
		return
	}
	hay := m.index.search(t.Text)
	owned := false
	for i := range m.docs {
		if d := &m.docs[i]; d.owns(t, hay) {
			owned = true
			level := d.credit(agent, hay)
			d.sightings = append(d.sightings, Sighting{agent, t.Via, turn, m.order, level})
		}
	}
	if owned || t.Via != gateway.Result {
		return
	}
	for i := range m.docs {
		d := &m.docs[i]
		long := d.private(hay, telling)
		if len(long) == 0 {
			continue
		}
		// This may be one page of several: it can complete a document, but not begin one.
		if d.credit(agent, hay) == Full && len(d.sightings) > 0 && d.best() != Full {
			d.sightings = append(d.sightings, Sighting{agent, t.Via, turn, m.order, Full})
		}
		if len(long) >= 3 || hay.hasAll(d.fragments) || d.hinted(t) {
			for _, id := range long {
				d.doubts[id] = true
			}
		}
	}
}

func (d *document) owns(t gateway.Text, hay *haystack) bool {
	if t.Skill != "" {
		return t.Skill == d.Folder
	}
	own := 0
	for _, id := range hay.among(d.fragments, telling) {
		if d.own[id] {
			own++
		}
	}
	if t.Via != gateway.Result { // a prompt may quote a line; only the whole counts
		return (own > 0 || d.size >= telling && hay.names(d.Doc)) && hay.hasAll(d.fragments)
	}
	// Neither a listing nor a look at the description alone is a read.
	read := len(d.private(hay, keySize)) > 0 || len(d.fragments) > 0 && hay.hasAll(d.fragments)
	return read && (own >= 3 || own > 0 && (d.hinted(t) || hay.hasAll(d.fragments)) || text.Mentions(t.Cause, d.Path) || hay.names(d.Doc))
}

// private returns the fragments of some size that were found, but for those that the model gets anyway.
func (d *document) private(hay *haystack, size int) []int {
	return slices.DeleteFunc(hay.among(d.fragments, size), func(id int) bool { return strings.Contains(d.Public, hay.index.fragments[id]) })
}

// hinted reports whether the call named a file of the document's name, in any folder.
func (d *document) hinted(t gateway.Text) bool {
	return text.Mentions(t.Cause, d.Path[strings.LastIndexByte(d.Path, '/')+1:])
}

func (d *document) credit(agent string, hay *haystack) Level {
	if d.seen[agent] == nil {
		d.seen[agent] = map[int]bool{}
	}
	seen := d.seen[agent]
	for _, id := range d.fragments {
		if !seen[id] && hay.has(id) {
			seen[id] = true
		}
	}
	if len(seen) == len(d.fragments) {
		return Full
	}
	return Partial
}

func (d *document) best() Level {
	if slices.ContainsFunc(d.sightings, func(s Sighting) bool { return s.Level == Full }) {
		return Full
	}
	return Partial
}

// Result returns the most that any one agent got of the i-th document, and each arrival.
func (m *Matcher) Result(i int) (Level, []Sighting) {
	d := &m.docs[i]
	if len(d.sightings) > 0 {
		return d.best(), d.sightings
	}
	doubts := maps.Clone(d.doubts)
	for _, other := range m.docs {
		if len(other.sightings) > 0 { // a document known to be read explains its own text
			for _, id := range other.fragments {
				delete(doubts, id)
			}
		}
	}
	if len(doubts) > 0 {
		return Ambiguous, nil
	}
	return None, nil
}
