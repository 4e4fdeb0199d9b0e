package extension

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
)

type observation struct {
	ID           string          `json:"id"`
	Source       string          `json:"source"`
	Completeness string          `json:"completeness"`
	Data         json.RawMessage `json:"data"`
}

const complete = "complete"

func completeness(whole bool) string {
	if whole {
		return complete
	}
	return "partial"
}

func observed[D any](p *prepared, id string, whole bool, data D) observation {
	encoded, _ := json.Marshal(data) // plain data always encodes
	return observation{id, p.host.ID, completeness(whole), encoded}
}

func (p *prepared) observations(e *engine.Evidence) []observation {
	all := []observation{observed(p, jsoncases.FinalMessage, true, struct {
		Text string `json:"text"`
	}{e.Answer()})}
	if slices.Contains(p.Required, jsoncases.GitHead) {
		base, head := e.Head()
		all = append(all, observed(p, jsoncases.GitHead, true, struct {
			Base     string `json:"base"`
			Head     string `json:"head"`
			Descends bool   `json:"baseIsAncestor"`
		}{base, head, e.Descends()}))
	}
	all = append(append(all, p.skillObservations(e)...), p.nativeControls(e))
	own := map[engine.Source]json.RawMessage{}
	for _, turn := range e.Turns() {
		if turn.Skill != "" {
			all = append(all, observed(p, p.receipt, turn.Dispatched, struct {
				Skill    string `json:"primarySkill"`
				Accepted bool   `json:"accepted"`
			}{turn.Skill, turn.Dispatched}))
		}
		maps.Copy(own, turn.Observations)
	}
	for _, id := range text.Keys(own) {
		all = append(all, observed(p, string(id), e.Gap(id) == "", own[id]))
	}
	return all
}

type exposure struct {
	Skill  string          `json:"skill"`
	Status engine.Exposure `json:"status"`
}

type exposures struct {
	Method     string     `json:"method"`
	Collection string     `json:"collectionStatus"`
	Exposures  []exposure `json:"skillExposures"`
}

type activations struct {
	exposures
	Observed            []string `json:"observedSkills"` // in order
	Partial             []string `json:"partialSkills"`
	Ambiguous           []string `json:"ambiguousSkills"`
	Primary             *string  `json:"primarySkill"`
	PrimaryCompleteness string   `json:"primarySkillCompleteness"`
	Reasons             []string `json:"incompleteReasons"`
}

func (p *prepared) skillObservations(e *engine.Evidence) []observation {
	a := activations{exposures: exposures{Method: "model_traffic", Exposures: []exposure{}}, Observed: []string{}, Partial: []string{}, Ambiguous: []string{}, Reasons: []string{}}
	because := func(holds bool, reason string) {
		if holds {
			a.Reasons = append(a.Reasons, reason)
		}
	}
	because(e.Gap(engine.ContextSource) != "", "observer_failure")
	because(slices.ContainsFunc(e.Files(), p.isUnmountedSkill), "catalog_incomplete")
	a.Collection = completeness(len(a.Reasons) == 0)
	skills := slices.Clone(e.Skills())
	slices.SortStableFunc(skills, func(x, y engine.SkillEvidence) int { return cmp.Compare(arrival(x), arrival(y)) })
	lists := map[engine.Exposure]*[]string{engine.ExposureFull: &a.Observed, engine.ExposurePartial: &a.Partial, engine.ExposureAmbiguous: &a.Ambiguous}
	for _, skill := range skills {
		if a.Exposures = append(a.Exposures, exposure{skill.Name, skill.Exposure}); lists[skill.Exposure] != nil {
			*lists[skill.Exposure] = append(*lists[skill.Exposure], skill.Name)
		}
	}
	because(len(a.Partial) > 0, "partial_skill_bodies")
	because(len(a.Ambiguous) > 0, "ambiguous_skill_bodies")
	if a.PrimaryCompleteness = completeness(len(a.Reasons) == 0); len(a.Reasons) == 0 && len(a.Observed) > 0 {
		a.Primary = &a.Observed[0]
	}
	claims := struct {
		exposures
		Scope string `json:"scope"`
	}{a.exposures, "positive_exposure"}
	claims.Exposures = slices.DeleteFunc(slices.Clone(a.Exposures), func(x exposure) bool { return x.Status != engine.ExposureFull && x.Status != engine.ExposurePartial })
	return []observation{
		observed(p, jsoncases.Activations, len(a.Reasons) == 0, a),
		observed(p, jsoncases.ExposureClaims, len(claims.Exposures) > 0 || a.Collection == complete, claims),
	}
}

func arrival(skill engine.SkillEvidence) int {
	if len(skill.Sightings) == 0 {
		return math.MaxInt
	}
	return skill.Sightings[0].Order
}

// isUnmountedSkill finds a skill of the fixture, of which there is no evidence.
func (p *prepared) isUnmountedSkill(name string) bool { return isSkillIn(p.skillDir(), name) }

func (p *prepared) nativeControls(e *engine.Evidence) observation {
	type call struct {
		Ordinal   int    `json:"ordinal"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	}
	data := struct {
		Method    string `json:"method"`
		Calls     []call `json:"calls"`
		Agents    *int   `json:"acceptedAgentCount"`
		Submitted *int   `json:"submittedExecCalls"`
		Truncated bool   `json:"truncated"`
	}{Method: "native_control_calls", Calls: []call{}}
	var agents int
	for event := range e.Transcript() {
		switch event.Type {
		case engine.ToolEvent:
			data.Calls = append(data.Calls, call{len(data.Calls) + 1, p.agent.Route.Host, event.Tool})
		case engine.SubagentEvent:
			agents++
		}
	}
	if e.Gap(engine.SubagentsSource) == "" {
		data.Agents = &agents
	}
	return observed(p, jsoncases.NativeControls, e.Gap(engine.ToolsSource) == "", data)
}

type artifactRef struct {
	ID         string `json:"id"`
	Path       string `json:"path"`
	SHA256     string `json:"sha256"`
	Excluded   bool   `json:"gitExclude,omitempty"`
	Executable bool   `json:"executable,omitempty"`
}

// The artifacts that the engine adds.
const (
	transcriptArtifact = "sevro.transcript"
	changesArtifact    = "sevro.changes"
)

// exportArtifacts writes to dir the extension's own artifacts, the host's, the transcript and the agent's changes.
func (p *prepared) exportArtifacts(e *engine.Evidence, dir string) (refs []artifactRef) {
	export := func(ref artifactRef, content io.Reader) {
		file, sum := filepath.Join(dir, fmt.Sprint("artifact-", len(refs))), sha256.New()
		out, err := os.Create(file)
		if err == nil {
			_, err = io.Copy(io.MultiWriter(out, sum), content)
			err = cmp.Or(err, out.Close())
		}
		ref.Path, ref.SHA256 = fileURL(file), fmt.Sprintf("%x", sum.Sum(nil))
		refs = append(refs, ref)
		e.Fault(err)
	}
	for _, a := range p.artifacts {
		export(artifactRef{ID: a.id, Excluded: a.excluded, Executable: a.executable}, strings.NewReader(a.content))
	}
	ids := map[string]string{"transcript.jsonl": transcriptArtifact, "events.jsonl": "sevro." + p.agent.Route.Host + ".events"}
	for name, content := range e.Recorded() {
		export(artifactRef{ID: cmp.Or(ids[name], strings.TrimPrefix(name, "artifacts/"))}, content)
	}
	export(artifactRef{ID: changesArtifact}, strings.NewReader(e.Diff()))
	return refs
}
