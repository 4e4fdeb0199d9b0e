package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/internal/tree"
)

// A snapshot is one line of state.jsonl: what changed up to the start or the end
// of a turn. The first is measured against the fixture, and an empty home.
type snapshot struct {
	Turn  int           `json:"turn"`
	Ended bool          `json:"ended"`
	Work  []tree.Change `json:"work,omitempty"`
	Home  []tree.Change `json:"home,omitempty"` // only at the end
}

// A history is the state that snapshots have come to.
type history struct{ work, home tree.Tree }

// beforeAnyRun dates the fixture of a replay. Restored files keep their times, and a
// tool such as make must find them newer than the fixture, as it did in the kept trial.
var beforeAnyRun = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// keepState stores what a replay needs of this moment.
func (t *Trial) keepState(turn int, ended bool) (err error) {
	if t.plan.Objects == "" {
		return nil
	}
	objects := tree.Objects{Dir: t.plan.Objects, Clean: t.c.runner.secrets.Redact, Durable: t.plan.Agent.Profile.Paid}
	s, now := snapshot{Turn: turn, Ended: ended}, history{t.work.now, t.stored.home}
	if ended {
		now.home, err = t.scanHome(t.stored.home)
	}
	if err == nil {
		s.Work, err = objects.Store(t.stored.work, now.work)
	}
	if err == nil {
		s.Home, err = objects.Store(t.stored.home, now.home)
	}
	if t.stored = now; err != nil {
		return fmt.Errorf("writing evidence: %w", err)
	}
	if len(s.Work)+len(s.Home) > 0 {
		evidence.AppendLine(t.folder, stateFile, s)
	}
	return nil
}

// scanHome copies aside the files that could not be read later where they lie.
func (t *Trial) scanHome(prev tree.Tree) (tree.Tree, error) {
	home := t.site.path(homeDir)
	if err := os.Chmod(home, 0o755); err != nil {
		return nil, err
	}
	return tree.Scan(home, prev, t.site.path(storeDir))
}

// restore makes the world what it was at the start or the end of a kept turn.
func (t *Trial) restore(turn int, ended bool) error {
	kept := t.plan.Replay
	objects := tree.Objects{Dir: filepath.Join(kept.Run.Dir, evidence.Objects)}
	var err error
	for s := range evidence.FileLines[snapshot](filepath.Join(kept.Dir, stateFile), &err) {
		if s.Turn == turn && s.Ended == ended {
			if t.replayed.work, err = objects.Apply(t.replayed.work, s.Work); err == nil {
				t.replayed.home, err = objects.Apply(t.replayed.home, s.Home)
			}
			break
		}
	}
	if err == nil {
		err = t.work.become(t.replayed.work)
	}
	if err != nil || !ended {
		return err
	}
	have, err := tree.Scan(t.site.path(homeDir), nil, "")
	if err == nil {
		_, err = t.replayed.home.Write(t.site.path(homeDir), have)
	}
	return err
}

// admitReplay reports why the next turn cannot be taken from the kept trial.
func (t *Trial) admitReplay(given string) error {
	kept, n := t.plan.Replay, t.Turns()
	switch {
	case n >= len(kept.Turns) && kept.Execution != ExecutionCompleted:
		return because(CauseLost, fmt.Errorf("the kept trial ended before turn %d: %s", n+1, kept.Reason))
	case n >= len(kept.Turns):
		return because(CauseLost, fmt.Errorf("the kept trial has no turn %d", n+1))
	case t.c.Opaque && kept.Turns[n].Given != given:
		return because(CauseChanged, fmt.Errorf("the task has changed since the trial was run: the prompt or the set-up of turn %d", n+1))
	}
	return nil
}

// openReplay copies what the kept trial's agent said and did, and is in no turn's own files.
func (t *Trial) openReplay() error {
	kept := t.plan.Replay
	if kept.Run.Pruned {
		return fmt.Errorf("the run %s was pruned of what a replay needs", kept.Run.Name)
	}
	if err := kept.Verify(); err != nil {
		return err
	}
	t.record.Notes = kept.Notes
	for name := range kept.Files {
		own := slices.Contains([]string{eventsFile, stderrFile, requestsFile, trafficFile}, name) || strings.HasPrefix(name, "artifacts/")
		if own || strings.HasPrefix(name, "reviewer/") && t.keptReview() != nil {
			f, err := os.Open(filepath.Join(kept.Dir, name))
			if err == nil {
				_, err = io.Copy(t.folder.Writer(name), f)
				f.Close()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// replayTurn stands in for the agent. It ends as the kept turn did.
func (t *Trial) replayTurn() (err error) {
	kept, s := t.plan.Replay, t.stage
	turn := kept.Turns[t.Turns()]
	s.number++
	for event := range kept.Transcript(&err) {
		if event.Turn == s.number {
			evidence.AppendLine(t.folder, transcriptFile, event)
		}
	}
	for d := range evidence.FileLines[delivery](filepath.Join(kept.Dir, contextFile), &err) {
		if d.Turn != s.number {
			continue
		}
		if evidence.AppendLine(t.folder, contextFile, d); d.Via == gateway.Listing {
			s.list(d.Text.Text)
		}
	}
	if turn.Usage.Complete {
		turn.Usage.CostUSD = cmp.Or(turn.Usage.CostUSD, cost(turn.Usage.Models, t.c.runner.Policy.Prices))
	}
	s.turns = append(s.turns, turn)
	if turn.Cause == CauseCancelled { // it is not this run that is being stopped
		turn.Cause = CauseLost
	}
	if turn.Cause != "" {
		return because(turn.Cause, errors.New(turn.Reason))
	}
	return because(CauseMachine, cmp.Or(err, t.restore(s.number, true)))
}

func (t *Trial) keptReview() *Review {
	kept, reviewer := t.plan.Replay, t.c.runner.Reviewer
	if kept == nil || kept.Review == nil || kept.Review.Opinion == nil || reviewer != nil && kept.Review.Route != reviewer.Route.String() {
		return nil
	}
	return kept.Review
}
