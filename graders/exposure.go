package graders

import (
	"fmt"
	"slices"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
)

// A Use narrows or widens what counts as using a skill.
type Use string

// The options of UsedSkill.
const (
	Auto    Use = "-auto"    // by the agent's own choice
	First   Use = "-first"   // before any other mounted skill
	Partial Use = "-partial" // a part will do
)

// UsedSkill passes if the skill's instructions reached the model whole. If only
// a part did, it fails under Not too.
func UsedSkill(name string, options ...Use) engine.Check {
	var args []string
	for _, o := range options {
		args = append(args, string(o))
	}
	c := check("used-skill", append(args, name), nil, func(e *engine.Evidence) engine.Result {
		mounted, _ := e.Spec().Skill(name) // Validate has found it
		all := e.Skills()
		i := slices.IndexFunc(all, func(s engine.SkillEvidence) bool { return s.Name == mounted.Name })
		if i < 0 {
			return Outcome(false, "the skill is not mounted in this arm")
		}
		skill := all[i]
		r := reached("the skill", skill.Exposure, slices.Contains(options, Partial))
		if len(skill.Sightings) == 0 {
			r.Detail += fmt.Sprintf(" (advertised: %s)", skill.Advertised)
			return r
		}
		start := skill.Sightings[0]
		r.Detail += fmt.Sprintf(" (%s, turn %d)", start.Via, start.Turn)
		if slices.Contains(options, Auto) && (start.Via == gateway.Invocation || start.Via == gateway.Preloaded) {
			return Outcome(false, "the agent did not choose the skill: it was %s", start.Via)
		}
		for _, other := range all {
			if slices.Contains(options, First) && len(other.Sightings) > 0 && other.Sightings[0].Order < start.Order {
				return Outcome(false, "the skill %s came first", other.Name)
			}
		}
		r.Proven = r.Proven && !slices.Contains(options, Auto) && !slices.Contains(options, First)
		return r
	})
	c.OnSkill, c.Validate = true, func(s *engine.Spec) error {
		_, err := s.Skill(name)
		return err
	}
	return c
}

// Read passes if the whole of a file's text reached the model. If only a part
// did, it fails under Not too.
func Read(path string) engine.Check { return read(path, nil) }

// ReadPart passes if any part of a file's text reached the model.
func ReadPart(path string) engine.Check { return read(path, []string{string(Partial)}) }

func read(path string, flags []string) engine.Check {
	return check("read", append(flags, path), nil, func(e *engine.Evidence) engine.Result {
		level := e.Exposure(path)
		if level == engine.ExposureUnknown {
			return engine.Result{Status: engine.Unavailable, Detail: "the file is empty or binary, so there is no text to look for"}
		}
		return reached("the file", level, len(flags) > 0)
	})
}

func reached(what string, level engine.Exposure, partial bool) engine.Result {
	var r engine.Result
	switch level {
	case engine.ExposureFull:
		r = Outcome(true, "%s reached the model whole", what)
	case engine.ExposurePartial:
		r = Outcome(partial, "only a part of %s reached the model", what)
		r.Firm = true
	case engine.ExposureAmbiguous:
		r = engine.Result{Status: engine.Unavailable, Detail: "text of " + what + " reached the model, but it may have come from another file"}
	default:
		r = Outcome(false, "%s did not reach the model", what)
	}
	r.Proven = r.Status == engine.Passed
	return r
}
