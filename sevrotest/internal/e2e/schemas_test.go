package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	infer "github.com/google/jsonschema-go/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	settings "github.com/sevro-go/sevro/sevrotest/internal/project"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

var updateSchemas = flag.Bool("update", false, "write docs/schemas from the Go types")

func schemaFile(name string) string {
	return filepath.Join(testenv.Root(), "docs", "schemas", name+".schema.json")
}

func conforms(t testing.TB, name, document string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(schemaFile(name))
	require.NoError(t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
	require.NoError(t, err)
	return schema.Validate(value)
}

// enumOf lists the constants that a type's package declares of it.
func enumOf(t *testing.T, of reflect.Type) *infer.Schema {
	schema := &infer.Schema{Type: "string"}
	constant := regexp.MustCompile(`(?m)^\t\w+ +` + of.Name() + ` += "([^"]*)"`)
	sources, err := filepath.Glob(filepath.Join(testenv.Root(), strings.TrimPrefix(of.PkgPath(), "github.com/sevro-go/sevro"), "*.go"))
	require.NoError(t, err)
	for _, name := range sources {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		for _, m := range constant.FindAllStringSubmatch(string(source), -1) {
			schema.Enum = append(schema.Enum, m[1])
		}
	}
	require.NotEmpty(t, schema.Enum, of)
	return schema
}

func schemaOf[T any](t *testing.T, title string) *infer.Schema {
	known := map[reflect.Type]*infer.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[engine.Digests]():  {Types: []string{"null", "object"}, AdditionalProperties: &infer.Schema{Type: "string"}},
	}
	for _, of := range []reflect.Type{
		reflect.TypeFor[engine.Execution](), reflect.TypeFor[engine.Grading](), reflect.TypeFor[engine.Verdict](), reflect.TypeFor[engine.Cause](),
		reflect.TypeFor[engine.Status](), reflect.TypeFor[engine.Exposure](), reflect.TypeFor[engine.Advertised](), reflect.TypeFor[report.Finding](),
	} {
		known[of] = enumOf(t, of)
	}
	schema, err := infer.For[T](&infer.ForOptions{TypeSchemas: known})
	require.NoError(t, err)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", title
	return schema
}

func trialSchema(t *testing.T) *infer.Schema {
	schema := schemaOf[engine.Record](t, "trial.json")
	schema.Properties["format"].Const = new(any(evidence.Format))
	schema.Properties["review"].Required = []string{"route", "usage"} // one that failed has no opinion
	return schema
}

func reportSchema(t *testing.T) *infer.Schema {
	schema := schemaOf[report.Report](t, "sevro report --format json")
	schema.Properties["format"].Const = new(any(evidence.Format))
	return schema
}

// policySchema is of a file that people write, in which nearly everything may be left out.
func policySchema(t *testing.T) *infer.Schema {
	schema := schemaOf[engine.Policy](t, engine.PolicyFile)
	schema.Required = nil
	for _, part := range schema.Properties {
		part.Required = nil
	}
	schema.Properties["prices"].AdditionalProperties.Required = []string{"input", "output"}
	for _, slots := range schema.Properties["runtime"].Properties {
		slots.Items.Required = []string{"source", "target"}
	}
	profile, scalar := schema.Properties["profiles"].AdditionalProperties, []string{"string", "number", "boolean"}
	profile.AdditionalProperties, profile.Properties = &infer.Schema{Types: scalar}, map[string]*infer.Schema{}
	for _, group := range []map[string]string{settings.Settings, settings.Switches} {
		for variable, help := range group {
			profile.Properties[settings.FlagName(variable)] = &infer.Schema{Types: scalar, Description: help}
		}
	}
	profile.Properties["profile"] = &infer.Schema{Not: &infer.Schema{}}
	return schema
}

func TestSchemasAreCurrent(t *testing.T) {
	for name, schema := range map[string]*infer.Schema{"trial": trialSchema(t), "report": reportSchema(t), "sevro": policySchema(t)} {
		want, err := json.MarshalIndent(schema, "", "  ")
		require.NoError(t, err)
		if want = append(want, '\n'); *updateSchemas {
			require.NoError(t, os.WriteFile(schemaFile(name), want, 0o644))
		}
		got, err := os.ReadFile(schemaFile(name))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "run: go test ./sevrotest/internal/e2e -run TestSchemasAreCurrent -update")
	}
}

func TestOutputConformsToTheSchemas(t *testing.T) {
	testenv.Need(t, "claude")
	t.Parallel()
	p := newProject(t, files{
		"skill/SKILL.md":        tinySkill("skill", "Always answer done, and nothing else at all."),
		"testdata/full.txtar":   "mount ../skill\nagent -skill skill hi\nanswer done\n\nobserve changed\n\nmetric size 3 kB\n\ncalled gh\n-- bin/gh --\n#!/bin/sh\n-- reference --\nrun gh pr\nsay done\n",
		"testdata/broken.txtar": "exec false\nagent hi\nanswer done\n",
	})
	live := playing(t, nil, nil).live("claude")
	for _, words := range []string{"", "SEVRO_DRY=1", live + " SEVRO_BASELINE=none SEVRO_REVIEWER=exec:/bin/false"} {
		p.run(words).exits(1)
		assert.NotEmpty(t, p.sevro("report", "--format", "json").exits(0).report().Cases)
	}
	var record string
	for name, content := range readTree(t, filepath.Join(p.dir, ".sevro"), "") {
		if filepath.Base(name) == engine.RecordFile {
			record = content
			assert.NoError(t, conforms(t, "trial", content), name)
		}
	}
	require.NotEmpty(t, record)
	assert.Error(t, conforms(t, "trial", strings.Replace(record, `"verdict": "`, `"verdict": "x`, 1)))
}

func TestPolicySchemaAgreesWithTheLoader(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "settings.md"))
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```json\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, example)
	assert.NoError(t, conforms(t, "sevro", string(example[1])))

	for document, valid := range map[string]bool{
		`{}`: true, `{"$schema": "s.json"}`: true, `{"hooks": {}}`: true, `{"prices": {"m": {"input": 1, "output": 2}}}`: true, `{"profiles": {"p": {"stopEarly": true, "trials": 2}}}`: true,
		`{"runtime": {"sharedCaches": [{"source": ".", "target": "t"}]}}`: true,
		`{"price": {}}`: false, `{"prices": {"m": {"input": 1}}}`: false, `{"hooks": {"plugins": "p"}}`: false, `{"runtime": {"sharedCaches": [{"source": "."}]}}`: false,
	} {
		_, err := engine.LoadPolicy(newProject(t, files{engine.PolicyFile: document}).dir)
		assert.Equal(t, valid, err == nil, "the loader, of %s: %v", document, err)
		assert.Equal(t, valid, conforms(t, "sevro", document) == nil, "the schema, of %s", document)
	}
}
