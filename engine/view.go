package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
)

// Evidence is what one line of a check can examine: the conversation so far,
// or under "-turn" its latest turn.
//
// It notes each source that is read, so that a result which rests on a partial
// one is never taken at its word. Its methods return no errors: one that fails
// returns a zero value and decides the check, whatever the check returns.
type Evidence struct {
	trial    *Trial
	ctx      context.Context
	shell    *Shell
	log      func(string)
	from     int // the index of the first turn in view
	attempts bool
	examined []Source
	problem  *Result
}

func (t *Trial) newEvidence(sh *Shell) *Evidence { return &Evidence{trial: t, ctx: t.ctx, shell: sh} }

func builtIn(s Source) bool {
	return s == AnswerSource || s == WorkspaceSource || s == CallsSource || slices.Contains(HostSources(), s)
}

// Examine notes that the check rests on a source that it got by other means.
func (e *Evidence) Examine(s Source) { e.examined = appendNew(e.examined, s) }

// Gap says why a source is incomplete, or returns "".
func (e *Evidence) Gap(s Source) string {
	observed := builtIn(s)
	for _, turn := range e.Turns() {
		if gap := turn.Gaps[s]; gap != "" {
			return gap
		}
		observed = observed || turn.Observations[s] != nil
	}
	if !observed {
		return "the host did not supply it"
	}
	return ""
}

// Omitted fails the check, under "!" too, for something that the agent left out.
func (e *Evidence) Omitted(format string, args ...any) {
	if e.problem == nil {
		e.problem = &Result{Status: Failed, Firm: true, Detail: fmt.Sprintf(format, args...)}
	}
}

// Fault ends the check as an error of the author or the machine, unless err is nil.
func (e *Evidence) Fault(err error) {
	if errors.Is(err, errTooSlow) {
		e.Omitted("%v", err)
	} else if err != nil && e.problem == nil {
		e.problem = &Result{Status: Error, Detail: err.Error()}
	}
}

// Scripted reports whether the agent is the author's script, not a model.
func (e *Evidence) Scripted() bool { return e.trial.plan.Agent.Script != nil }

// Spec returns what the case gave the agent.
func (e *Evidence) Spec() *Spec { return &e.trial.c.Spec }

// Answer returns the latest answer.
func (e *Evidence) Answer() string {
	e.Examine(AnswerSource)
	return e.trial.stage.turns[e.trial.Turns()-1].Answer
}

// Duration returns how long the agent took.
func (e *Evidence) Duration() (d time.Duration) {
	e.Examine(AnswerSource)
	for _, turn := range e.Turns() {
		d += time.Duration(turn.DurationMS) * time.Millisecond
	}
	return d
}

// Usage returns the agent's usage.
func (e *Evidence) Usage() Usage {
	e.Examine(UsageSource)
	return totalUsage(e.Turns())
}

// Calls returns the agent's calls of stubs and spies, in order.
func (e *Evidence) Calls() (calls []Call) {
	e.Examine(CallsSource)
	for _, turn := range e.Turns() {
		calls = append(calls, turn.Calls...)
	}
	return calls
}

// Observations returns what the host observed under a name, for each turn in which it did.
func (e *Evidence) Observations(name Source) (values []json.RawMessage) {
	e.Examine(name)
	for _, turn := range e.Turns() {
		if value := turn.Observations[name]; value != nil {
			values = append(values, value)
		}
	}
	return values
}

// Turns returns the turns in view. A check that rests on one must Examine its source.
func (e *Evidence) Turns() []Turn { return e.trial.stage.turns[e.from:] }

// Recorded opens the transcript, the host's raw events and its artifacts, by their names in the evidence folder.
func (e *Evidence) Recorded() iter.Seq2[string, io.Reader] {
	return func(yield func(string, io.Reader) bool) {
		for _, name := range e.trial.folder.Names() {
			if name != transcriptFile && name != eventsFile && !strings.HasPrefix(name, "artifacts/") {
				continue
			}
			f, err := e.trial.folder.Open(name)
			if e.Fault(err); err != nil {
				return
			}
			more := yield(name, f)
			if f.Close(); !more {
				return
			}
		}
	}
}

// Tools returns the tool calls that the host carried out, for subagents too.
func (e *Evidence) Tools() iter.Seq[Event] {
	return e.events(ToolsSource, func(event Event) bool { return event.Type == ToolEvent && (!event.Blocked || e.attempts) })
}

// Subagents returns an event for each subagent that ran.
func (e *Evidence) Subagents() iter.Seq[Event] {
	return e.events(SubagentsSource, func(event Event) bool { return event.Type == SubagentEvent })
}

// Transcript returns every event.
func (e *Evidence) Transcript() iter.Seq[Event] {
	return e.events(ToolsSource, func(Event) bool { return true })
}

func (e *Evidence) events(source Source, wanted func(Event) bool) iter.Seq[Event] {
	e.Examine(source)
	return func(yield func(Event) bool) {
		for event := range evidence.Lines[Event](e.trial.folder, transcriptFile) {
			if event.Turn > e.from && wanted(event) && !yield(event) {
				return
			}
		}
		e.Fault(e.trial.folder.Err())
	}
}

// A Buffer collects an answer or other output, and refuses more than MaxAnswer bytes.
type Buffer struct{ buf strings.Builder }

var errTooLong = fmt.Errorf("more than %d MiB of output", MaxAnswer>>20)

func (b *Buffer) Write(p []byte) (int, error) {
	if b.buf.Len()+len(p) > MaxAnswer {
		return 0, errTooLong
	}
	return b.buf.Write(p)
}

func (b *Buffer) String() string { return b.buf.String() }
