package engine

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sevro-go/sevro/engine/fixture"
)

func TestRoutes(t *testing.T) {
	for s, want := range map[string]Route{
		"claude": {Host: "claude"}, "codex@high": {"codex", "", "high"}, "claude:vendor/m:1@max": {"claude", "vendor/m:1", "max"},
		"claude:m@20270101": {"claude", "m@20270101", ""}, "exec:./a/@b/c": {"exec", "./a/@b/c", ""},
	} {
		got, err := ParseRoute(s)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, s, got.String())
	}
}

func TestFamily(t *testing.T) {
	for _, same := range [][2]string{{"claude-opus-4-0", "claude-opus-4-20250514"}, {"gpt-5", "openai/gpt-5-2025-08-07"},
		{"claude-sonnet-5[1m]", "us.anthropic.claude-sonnet-5-20270101-v1:0"}, {"claude-haiku-latest", "claude-haiku@20270101"}} {
		assert.Equal(t, family(same[0]), family(same[1]))
	}
	for _, other := range [][2]string{{"gpt-5", "gpt-5-mini"}, {"claude-opus-5", "claude-opus-5-5"}, {"deepseek-v3", "deepseek-v4"}} {
		assert.NotEqual(t, family(other[0]), family(other[1]))
	}
}

func TestACostWithAnUnpricedPartIsUnknown(t *testing.T) {
	prices := map[string]Price{"m": {Input: new(2.0), Output: new(10.0)}}
	assert.InDelta(t, 12.0, *cost(map[string]Tokens{"m-20270101": {Input: 1e6, Output: 1e6}}, prices), 1e-9)
	assert.Nil(t, cost(map[string]Tokens{"m": {Input: 9, Cached: 1}}, prices))
	assert.Nil(t, cost(map[string]Tokens{"m": {Input: 9}, "other": {Input: 1}}, prices))
	assert.Nil(t, totalUsage([]Turn{{Usage: Usage{CostUSD: new(1.0)}}, {}}).CostUSD)
}

func TestHostLists(t *testing.T) {
	n, err := ParseNetwork([]string{"Example.com", "*.cdn.test", "db.test:5432"})
	require.NoError(t, err)
	for target, want := range map[string]bool{
		"example.com:443": true, "EXAMPLE.com:80": true, "a.b.cdn.test:443": true, "db.test:5432": true,
		"example.com:22": false, "a.example.com:443": false, "evilcdn.test:443": false, "cdn.test:443": false, "db.test:443": false, "example.com": false,
	} {
		assert.Equal(t, want, n.allows(target), target)
	}
}

func TestCallsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream string
		var want []Call
		for _, args := range rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`[^\x00]{0,9}`), 0, 3), 0, 3).Draw(t, "calls") {
			want = append(want, Call{"gh", append([]string{}, args...)})
			stream += strings.Join(append([]string{callMark, "gh", strconv.Itoa(len(args))}, args...), "\x00") + "\x00"
		}
		got, gap := parseCalls(strings.NewReader(stream))
		assert.Equal(t, want, got)
		assert.Empty(t, gap)
		_, gap = parseCalls(strings.NewReader(stream + callMark + "\x00gh\x002\x00cut\x00"))
		assert.NotEmpty(t, gap)
	})
}

func TestBadPolicies(t *testing.T) {
	for source, want := range map[string]string{
		"":                                "sevro.json:1: unexpected end",
		"[]":                              "sevro.json:1: want a JSON object",
		"{\n\"prices\": {},\n}":           "sevro.json:3: invalid character",
		"{\n// why\n}":                    "sevro.json:2: invalid character",
		"{\n\"enviroment\": {}}":          `sevro.json:2: unknown field "enviroment"`,
		"{\"hooks\": {},\n\"Hooks\": {}}": `sevro.json:2: the key "Hooks" is given twice`,
		"{\n\"hooks\": {\"plugins\": 1}}": `sevro.json:2: "hooks.plugins" cannot be a JSON number`,
		`{"prices": {"m": {"input": 1}}}`: `needs "input" and "output"`,
		`{"environment": {"inherit": ["GH_TOKEN"]}}`:                       "a credential cannot",
		`{"environment": {"set": {"AWS_SECRET_ACCESS_KEY": "x"}}}`:         "a credential cannot",
		`{"environment": {"set": {"INDEX": "https://u:p@example.test"}}}`:  "a credential cannot",
		`{"environment": {"set": {"HOME": "/"}}}`:                          "cannot be set",
		`{"environment": {"inherit": ["NO_SUCH_VARIABLE"]}}`:               "is not set",
		"{\"filesystem\": {\"readOnlyRoots\": [\n\"absent\"]}}":            `sevro.json:2: "absent"`,
		`{"filesystem": {"optionalReadOnlyRoots": ["${X}/y"]}}`:            "not declared",
		`{"runtime": {"sharedCaches": [{"source": ".", "target": ".."}]}}`: "one folder name",
	} {
		dir := t.TempDir()
		require.NoError(t, fixture.Files{PolicyFile: source}.Write(dir))
		_, err := LoadPolicy(dir)
		assert.ErrorContains(t, err, want, source)
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(`{"environment": {"set": {"A": "b"}}, "filesystem": {"readOnlyRoots": ["."]}, "prices": {"m": {"input": 1, "output": 2}}}`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, source string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, PolicyFile), []byte(source), 0o600))
		if _, err := LoadPolicy(dir); err != nil {
			assert.Regexp(t, `sevro.json:[1-9]\d*: `, err.Error())
		}
	})
}

func TestHooksAreLeftOutWhereverTheyAre(t *testing.T) {
	m, err := NewMount("p", fixture.Files{
		".claude-plugin/plugin.json": `{"name": "p", "hooks": "./more.json"}`, hooksFile: "{}",
		"skills/s/SKILL.md": "---\nname: s\nhooks:\n  Stop:\n    - command: x\ndescription: d\n---\nhooks: stay in the body\n",
	})
	require.NoError(t, err)
	without, leftOut := m.forHosts(false)
	assert.True(t, leftOut)
	assert.Equal(t, fixture.Files{".claude-plugin/plugin.json": `{"name":"p"}`,
		"skills/s/SKILL.md": "---\nname: s\n\ndescription: d\n---\nhooks: stay in the body\n"}, without.Files)
	with, leftOut := m.forHosts(true)
	assert.False(t, leftOut)
	assert.Equal(t, m.Files, with.Files)
}
