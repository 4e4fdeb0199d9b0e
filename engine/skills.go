package engine

import (
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/internal/exposure"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/text"
)

// Skills returns what became of each mounted skill.
func (e *Evidence) Skills() []SkillEvidence {
	e.Examine(ContextSource)
	defer func() { e.Fault(e.trial.folder.Err()) }()
	return e.skills()
}

func (e *Evidence) skills() []SkillEvidence {
	t := e.trial
	skills := t.spec.Skills()
	if found, ok := t.skills[e.from]; ok || len(skills) == 0 {
		return found
	}
	var docs []exposure.Doc
	for _, s := range skills {
		folder := withoutPlugin(s.Name)
		declared := withoutPlugin(s.Declared)
		docs = append(docs, exposure.Doc{Body: s.Body, Public: s.Description, Folder: s.Name, Path: folder + "/" + skillFile, Label: "name: " + declared})
	}
	m, complete := e.match(docs), e.Gap(ContextSource) == ""
	var found []SkillEvidence
	for i, s := range skills {
		skill := SkillEvidence{Name: s.Name, Advertised: t.stage.Advertised(s), Complete: complete}
		if skill.Exposure, skill.Sightings = m.Result(i); !complete && skill.Exposure == ExposureNone {
			skill.Exposure = ExposureUnknown
		}
		if !complete && skill.Advertised == AdvertisedNot {
			skill.Advertised = AdvertisedUnknown
		}
		found = append(found, skill)
	}
	if t.skills == nil {
		t.skills = map[int][]SkillEvidence{}
	}
	t.skills[e.from] = found
	return found
}

func withoutPlugin(name string) string { return name[strings.IndexByte(name, ':')+1:] }

func (e *Evidence) match(docs []exposure.Doc) *exposure.Matcher {
	m := exposure.New(docs)
	for d := range evidence.Lines[delivery](e.trial.folder, contextFile) {
		if d.Turn > e.from {
			m.Add(d.Turn, d.Agent, d.Text)
		}
	}
	return m
}

// maxRival is the size of the largest file that another is told apart from.
const maxRival = 1 << 20

// Exposure returns how much of a file reached the model, in any version that the
// agent found or left in a turn. It is unknown for a file that holds no text.
func (e *Evidence) Exposure(name string) Exposure {
	e.Examine(ContextSource)
	name = e.shell.Abs(e.expand(name))
	rel := strings.TrimPrefix(name, e.trial.stage.Work+"/")
	sent := func(yield func(string, gateway.Text) bool) {
		for d := range evidence.Lines[delivery](e.trial.folder, contextFile) {
			if d.Turn > e.from && !yield(d.Agent, d.Text) {
				return
			}
		}
	}
	// Only what the agent found can be a rival: a copy that it made is still this file's text.
	others := func(yield func(string, string) bool) {
		for other, entry := range e.trial.work.base.files {
			if other != rel && !inGit(other) && entry.Sum != "" && entry.Size <= maxRival && (rel != name || !e.trial.work.mounted(other)) {
				data, err := entry.Read()
				if e.Fault(err); !yield(other, string(data)) {
					return
				}
			}
		}
	}
	rank := []Exposure{ExposureUnknown, ExposureNone, ExposureAmbiguous, ExposurePartial, ExposureFull}
	var best int
	for _, version := range e.versions(name) {
		best = max(best, slices.Index(rank, exposure.OfFile(rel, version, sent, others)))
	}
	e.Fault(e.trial.folder.Err())
	return rank[best]
}

func (e *Evidence) versions(name string) (versions []string) {
	if rel, ok := strings.CutPrefix(e.shell.Abs(name), e.trial.stage.Work+"/"); ok {
		for _, turn := range e.trial.work.turns[e.from:] {
			for _, entry := range []tree.Entry{turn.before.files[rel], turn.after.files[rel]} {
				if entry.Sum != "" && entry.Size <= MaxAnswer {
					data, err := entry.Read()
					e.Fault(err)
					versions = appendNew(versions, text.Decode(data))
				}
			}
		}
	}
	if len(versions) == 0 {
		versions = append(versions, text.Decode([]byte(e.ReadFile(name))))
	}
	return versions
}
