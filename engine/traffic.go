package engine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
)

// traffic is what a stage remembers of its model requests.
type traffic struct {
	keys   map[string]bool
	texts  map[[sha256.Size]byte]bool
	listed map[string]string // the description of each skill that the host listed
	agents map[string]bool

	// Of the present turn.
	requests  int
	mainAsked bool
	active    []string
	results   []string
	fault     string // of the latest attempt of the main agent
}

// A delivery is one line of context.jsonl: a text, the first time that it reached a model.
type delivery struct {
	Turn  int    `json:"turn"`
	Agent string `json:"agent,omitempty"`
	gateway.Text
}

var listEntry = regexp.MustCompile(`(?m)^- (\S+?)(?::[ \t]+(.*))?:?$`)

func (s *Stage) deliver(agent string, t gateway.Text) {
	if s.turn == nil {
		return
	}
	if invoked := t.Skill != "" && t.Skill == s.turn.Skill; invoked && (t.Via == gateway.Invocation || !s.traffic.mainAsked) {
		// A skill that runs in a subagent of its own is there before the main agent could have chosen it.
		t.Via, s.turn.Dispatched = gateway.Invocation, true
	}
	if t.Via == gateway.Listing {
		s.list(t.Text)
	}
	evidence.AppendLine(s.folder, s.prefix+contextFile, delivery{s.number, agent, t})
}

func (s *Stage) list(listing string) {
	for _, m := range listEntry.FindAllStringSubmatch(listing, -1) {
		s.traffic.listed[strings.Clone(m[1])] = cmp.Or(strings.Join(strings.Fields(m[2]), " "), s.traffic.listed[m[1]])
	}
}

// spend counts tokens for the turn, and for the run's budget under the name that the agent asked for.
func (s *Stage) spend(asked, served string, t Tokens) {
	s.turn.Usage.count(served, t)
	if ledger := s.shell.site.runner.Ledger; ledger != nil {
		if err := ledger.add(ledgerEntry{Trial: s.folder.Dir, Model: asked, Tokens: t}); err != nil {
			s.abort(because(CauseMachine, fmt.Errorf("writing evidence: %w", err)))
		}
	}
}

// A witness is a stage as its gateway sees it.
type witness struct{ *Stage }

func (w witness) Seen(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.traffic.keys[key]
}

func (w witness) Admit(r gateway.Request) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ledger := w.shell.site.runner.Ledger; ledger != nil && r.Class != gateway.Free && w.Script == nil {
		if err = ledger.admit(r.Model); err != nil {
			w.abort(err)
		}
	}
	return err
}

func (w witness) Delivered(r gateway.Request, undecoded error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Class == gateway.Free {
		return
	}
	t := &w.traffic
	if t.requests++; undecoded != nil {
		for _, source := range []Source{ContextSource, SubagentsSource} {
			w.gap(source, "a model request could not be read: "+undecoded.Error())
		}
	}
	if r.Class == gateway.Side {
		return
	}
	var scope string
	if r.Class == gateway.Subagent && r.Agent == "" {
		r.Agent = fmt.Sprint("unnamed-", w.number)
		scope = r.Agent
	}
	if r.Class == gateway.Subagent && !slices.Contains(t.active, r.Agent) {
		if t.active = append(t.active, r.Agent); !t.agents[r.Agent] {
			t.agents[r.Agent] = true
			w.emit(Event{Type: SubagentEvent, Agent: r.Agent, Model: r.Model, Effort: r.Effort})
		}
	}
	for _, text := range r.Texts {
		if sum := sha256.Sum256([]byte(scope + text.Key + "\x00" + text.Text)); !t.texts[sum] {
			text.Key = strings.Clone(text.Key) // or it would hold on to its whole request
			t.keys[text.Key], t.texts[sum] = true, true
			if w.deliver(r.Agent, text); text.Via == gateway.Result {
				t.results = append(t.results, text.Key)
			}
		}
	}
	t.mainAsked = t.mainAsked || r.Class == gateway.Main
}

func (w witness) Attempted(a gateway.Attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	evidence.AppendLine(w.folder, w.prefix+requestsFile, struct {
		Turn int `json:"turn"`
		gateway.Attempt
	}{w.number, a})
	model := cmp.Or(a.Served, a.Model)
	if a.Tokens != (Tokens{}) {
		w.spend(cmp.Or(a.Model, model), model, a.Tokens)
	}
	if a.Uncounted {
		w.gap(UsageSource, "a reply ended before it gave its token counts")
	}
	if a.Class != gateway.Main {
		return
	}
	if w.traffic.fault = a.Fault; a.Status/100 != 2 {
		return
	}
	if served := (Served{model, a.Effort}); !slices.Contains(w.turn.Served, served) {
		w.turn.Served = append(w.turn.Served, served)
	}
	if a.Model != "" && family(model) != family(a.Model) {
		w.abort(&gateway.Failure{Message: fmt.Sprintf("the service was asked for the model %q and answered with %q; if the first is an alias, name the second", a.Model, a.Served)})
	}
}

func (w witness) Failed(f *gateway.Failure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.abort(f)
}
