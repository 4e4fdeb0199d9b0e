// Package jsoncases reads Sevro's JSON cases, from files or from an extension.
package jsoncases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

// Load reads the case files that a glob matches, and those in the folders that it matches.
func Load(glob string) (entries []formats.Entry, err error) {
	matches, err := formats.Glob(glob)
	names := formats.Names{}
	for _, file := range caseFiles(matches) {
		root, err := formats.Read(file)
		cases := root.Each()
		if err == nil && len(cases) == 0 {
			err = fmt.Errorf("%s: it holds no case", root.At())
		}
		if err != nil {
			entries = append(entries, formats.Fixed(&engine.Case{Name: names.New(formats.Stem(file))}, err))
			continue
		}
		sources := NearestSources(filepath.Dir(file))
		for _, v := range cases {
			v = v.Apart()
			d := Declare(v, sources, nil)
			if !d.ExtensionData.Empty() {
				d.ExtensionData.Problem("extensionData is for an extension to read: run the case with sevrotest.Extension")
			}
			if d.Name = names.New(d.ID); d.ID == "" {
				d.Name = names.New(formats.Stem(file))
			}
			d.Body = d.Play
			entries = append(entries, formats.Fixed(d.Case, errors.Join(v.Err(), d.Check())))
		}
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s: no .json case matches", glob)
	}
	return entries, err
}

func caseFiles(matches []string) (files []string) {
	for _, match := range matches {
		inside, _ := os.ReadDir(match) // a file has none
		for _, e := range inside {
			files = append(files, filepath.Join(match, e.Name()))
		}
		files = append(files, match)
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(file string) bool {
		name := strings.ToLower(filepath.Base(file))
		return filepath.Ext(name) != ".json" || name == sourcesFile || name == engine.PolicyFile
	})
}

// A Declared is a case as it is written. Its Body is for the caller to set.
type Declared struct {
	*engine.Case
	ID            string
	Turns         []engine.Prompt
	Checks        []Check
	Required      []string // observations
	ExtensionData formats.Value
}

// A Check has no lines if an extension grades it.
type Check struct {
	formats.Check
	Grader string
}

// Declare reads one case, which may also name an extension's graders. Problems go to v.
func Declare(v formats.Value, sources *Sources, graders []string) *Declared {
	o := v.Fields()
	defer o.Done()
	d := &Declared{Case: &engine.Case{Unscripted: true}, ID: o.Take("id").Required().Text(), ExtensionData: o.Take("extensionData")}
	d.Prompts = []string{o.Take("prompt").Required().Text()}
	if followUp := o.Take("followUpPrompt"); followUp.Given() {
		d.Prompts = append(d.Prompts, followUp.Required().Text())
	}
	for _, prompt := range d.Prompts {
		d.Turns = append(d.Turns, engine.Prompt{Text: prompt})
	}
	readFixture(o.Take("fixture").Required(), &d.Spec, sources)
	for _, item := range o.Take("checks").Required().List() {
		c := readCheck(item, graders)
		if slices.ContainsFunc(d.Checks, func(other Check) bool { return other.Name == c.Name }) {
			item.Problem("two checks have the id %q", c.Name)
		}
		d.Checks, d.Grading, d.Judged = append(d.Checks, c), append(d.Grading, item.Compact()), d.Judged || c.Judged()
	}
	d.Required = o.Take("requiredEvidence").Texts()
	for _, id := range d.Required {
		d.Requires = append(d.Requires, SourceOf(id))
	}
	return d
}

// Check reports what would break every trial.
func (d *Declared) Check() error {
	errs := []error{d.Validate()}
	for _, c := range d.Checks {
		errs = append(errs, c.Validate(&d.Spec))
	}
	return errors.Join(errs...)
}

// Play gives the agent its turns, and then runs the built-in checks.
func (d *Declared) Play(t *engine.Trial) {
	for _, prompt := range d.Turns {
		if _, err := t.Agent(prompt); err != nil {
			return
		}
	}
	for _, c := range d.Checks {
		c.Run(t)
	}
}

// The observations of Sevro that the engine's own evidence stands for.
const (
	FinalMessage   = "sevro.observation.final-message"
	GitHead        = "sevro.observation.git-head"
	Activations    = "sevro.host.skill-activations"
	ExposureClaims = "sevro.host.skill-exposure-claims"
	NativeControls = "sevro.host.native-controls"

	// The receipts of an invocation.
	ClaudeExplicit   = "sevro.claude.explicit-invocation"
	ClaudeRepository = "sevro.claude.repository-invocation"
	CodexExplicit    = "sevro.codex.explicit-invocation"
	CodexRepository  = "sevro.codex.repository-invocation"
)

// SourceOf returns the evidence that an observation rests on. Any other is a host's own.
func SourceOf(observation string) engine.Source {
	switch observation {
	case FinalMessage:
		return engine.AnswerSource
	case GitHead, "sevro.observation.workspaces":
		return engine.WorkspaceSource
	case NativeControls, "sevro.claude.events", "sevro.codex.events":
		return engine.ToolsSource
	case Activations, ExposureClaims, ClaudeExplicit, ClaudeRepository, CodexExplicit, CodexRepository:
		return engine.ContextSource
	}
	return engine.Source(observation)
}
