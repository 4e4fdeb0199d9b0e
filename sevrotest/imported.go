package sevrotest

import (
	"errors"
	"testing"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/extension"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/skillevals"
)

// SkillEvals runs the evals.json files and trigger sets that a glob matches, and
// those of the skill folders that it matches.
//
// These formats have no scripted agents: with no SEVRO_HOST, each case is
// validated, prepared and skipped. A file or case that cannot be read fails a
// subtest of its own, and the others run.
func SkillEvals(t *testing.T, glob string) {
	t.Helper()
	runImported(t, func(*suite, []engine.Agent) ([]formats.Entry, error) { return skillevals.Load(glob) })
}

// Cases runs Sevro's JSON cases, from the files and folders that a glob matches,
// in the way of [SkillEvals]. A sourceRef is looked up in the nearest sources.json.
func Cases(t *testing.T, glob string) {
	t.Helper()
	runImported(t, func(*suite, []engine.Agent) ([]formats.Entry, error) { return jsoncases.Load(glob) })
}

// An ExtensionConfig names a program that speaks Sevro's extension protocol v1.
// Paths are relative to the package's folder.
type ExtensionConfig struct {
	Command       []string      // no shell reads it
	Sources       []string      // globs of its code, besides the files in Command
	Configuration string        // a JSON object, sent with every call
	Timeout       time.Duration // of each call; 30 seconds if zero

	// The selectors of its cases.
	CaseIDs       []string
	Skill, Plugin string

	Enforced bool     // it may ask for instrumentation that changes how the agent works
	Replace  []string // built-in graders, such as "sevro.regex", whose checks are left to its own
	Policy   string   // one of its verdict policies, to decide each trial
}

// Extension runs the cases of an extension, in the way of [SkillEvals], and has
// it grade them. Like the test's own code, it runs outside the sandbox. If its
// program or sources change meanwhile, the run stops.
func Extension(t *testing.T, c ExtensionConfig) {
	t.Helper()
	runImported(t, func(s *suite, agents []engine.Agent) ([]formats.Entry, error) {
		if c.Policy != "" && s.baseline != "" {
			return nil, errors.New("an extension's policy may fail a trial just for lacking the skill, which would pass for a lift: leave out Policy or SEVRO_BASELINE")
		}
		return extension.Load(s.proc.ctx, extension.Config(c), s.project, agents)
	})
}

func runImported(t *testing.T, load func(*suite, []engine.Agent) ([]formats.Entry, error)) {
	s, _ := newSuite(t, nil)
	s.imported = true
	s.start()
	entries, err := load(s, s.agents)
	s.must(err)
	s.runAll(entries, s.runScenarios)
}
