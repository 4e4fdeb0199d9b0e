package engine

import (
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/evidence"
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
		docs = append(docs, exposure.Doc{Body: s.Body, Template: true, Public: s.Description, Folder: s.Name, Path: folder + "/" + skillFile, Label: "name: " + declared})
	}
	m, complete := e.match(docs), e.gap(ContextSource) == ""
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

// Exposure returns how much of a file reached the model, in any version that
// the agent found or left in a turn.
func (e *Evidence) Exposure(name string) Exposure {
	e.Examine(ContextSource)
	best := ExposureNone
	rank := []Exposure{ExposureNone, ExposureAmbiguous, ExposurePartial, ExposureFull}
	for _, version := range e.versions(name) {
		if strings.TrimSpace(version) == "" || strings.ContainsRune(version, 0) {
			continue
		}
		level, _ := e.match([]exposure.Doc{{Body: version, Path: path.Base(name)}}).Result(0)
		best = rank[max(slices.Index(rank, best), slices.Index(rank, level))]
	}
	e.Fault(e.trial.folder.Err())
	return best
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
