package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
)

const casesTest = "-run=^TestCases$"

// jsonCase takes checks as "STATUS GRADER CONFIGURATION", and names each after its whole line.
func jsonCase(prompt, fixture string, checks ...string) string {
	var declared []string
	for _, check := range checks {
		words := strings.SplitN(check, " ", 3)
		declared = append(declared, fmt.Sprintf(`{"id": %q, "grader": "sevro.%s", "configuration": %s}`, check, words[1], words[2]))
	}
	return fmt.Sprintf("{\"id\": \"a\", \"prompt\": %q, \"requiredEvidence\": [],\n\"fixture\": %s,\n\"checks\": [%s]}", prompt, fixture, strings.Join(declared, ",\n"))
}

func TestSevrosGraders(t *testing.T) {
	t.Parallel()
	const document = `{"a/b": {"n": 1.0, "nil": null}, "list": [{"name": "pear", "n": 2}, [3]], "object": {"name": "pear"}}`
	for answer, checks := range map[string][]string{
		"price: 10\r\nÉté aa\n": {
			`passed regex {"pattern": "(?<=price: )\\d+$"}`, `failed regex {"pattern": "price(?!:)"}`, `passed regex {"pattern": "(a)\\1"}`,
			`passed regex {"pattern": "^éTÉ", "flags": "i"}`, `failed regex {"pattern": "10.+aa"}`, `passed regex {"pattern": "10.+aa", "flags": "gs"}`,
			`failed regex {"pattern": "\\w{3} aa"}`, `failed regex {"pattern": "price", "negate": true}`, `failed regex {"pattern": "rice", "flags": "y"}`,
			`passed output {"expectExact": "price: 10\r\nÉté aa\n", "notRegex": "x"}`, `failed output {"expectExact": "price: 10\r\nÉté aa"}`, `failed json {}`,
		},
		strings.Repeat("a", 60) + "!": {`error regex {"pattern": "^(a|aa)+\\1$", "negate": true}`},
		"Here:\n```sh\nls\n```\n```json\n" + document + "\n```": {
			`passed json {"pointer": "/a~1b/n", "equals": 1}`, `failed json {"pointer": "/a~1b/n", "equals": "1"}`, `passed json {"pointer": "/a~1b/nil", "equals": null}`,
			`failed json {"pointer": "/list/0/n", "equals": null}`, `failed json {"pointer": "/list/#"}`, `failed json {"exactDocument": true}`,
			`passed json {"pointer": "/list", "contains": {"name": {"$regex": "^p(?=e)"}}}`, `failed json {"pointer": "/list", "contains": {"name": "pear", "n": 3}}`,
			`failed json {"pointer": "/object", "contains": {"name": "pear"}}`, `passed schema {"schema": {"required": ["list"]}}`, `failed schema {"schema": {"required": ["gone"]}}`,
			`passed output {"jsonPath": "/list/1", "expectJson": [3], "expectRegex": "^Here"}`, `failed output {"validJson": true}`,
		},
		"```json\n[1]\n```\n":     {`passed output {"validJson": true, "containsJson": 1, "schema": {"type": "array"}}`},
		"It is ```json [1]```":    {`passed json {"equals": [1]}`},
		"```json\n[\"```\"]\n```": {`passed output {"validJson": true, "jsonPath": "/0"}`},
		"```\n[1]\n```\n":         {`failed json {}`},
		"done": {
			`passed shell {"run": "cat answer; echo", "expectExact": "done"}`, `failed shell {"run": "false; true"}`, `error shell {"run": "no-such-program"}`, `failed shell {"run": "./unwritten"}`, `passed shell {"run": "exit 3", "expectedExitCode": 3}`,
			`failed shell {"run": "cat answer", "notRegex": "DONE", "flags": "i"}`, `failed shell {"run": "sleep 60", "timeoutMs": 100}`,
			`passed git-head {"kind": "unchanged"}`, `failed git-head {"kind": "changed"}`, `passed git-head {"kind": "base-ancestor"}`,
			`passed semantic {"proposition": "True."}`, `failed semantic {"proposition": "FALSE"}`,
			`passed semantic {"proposition": "True.", "artifactPath": "ans*"}`, `failed semantic {"proposition": "True.", "artifactPath": "*.md"}`,
		},
	} {
		p := newProject(t, files{"cases/a.json": jsonCase("cat answer", `{"files": {"answer": `+quote(answer)+`}}`, checks...), "judge": judgeByWord})
		record := p.run(casesTest, withJudge()).only().record()
		require.Len(t, record.Checks, len(checks))
		for _, c := range record.Checks {
			assert.True(t, strings.HasPrefix(c.Name, string(c.Status)+" "), "%s is %s: %s", c.Name, c.Status, c.Detail)
		}
	}
}

func TestSevrosFixtures(t *testing.T) {
	t.Parallel()
	p := newProject(t, nil)
	repo := filepath.Join(p.root, "répo 1")
	require.NoError(t, files{"old": "1"}.Write(repo))
	out, err := exec.Command("sh", "-c", `cd "$0" && git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid commit -qm Old`, repo).CombinedOutput()
	require.NoError(t, err, "%s", out)
	const overlay = `"files": {"a": "2", "b": "3"}, "staged": ["b"], "hooks": {"pre-commit": "echo hook; exit 1"}, "bin": {"gh": "#!/bin/sh\necho stub"}`
	for fixture, want := range map[string]string{
		`{"kind": "generated", "commits": [{"message": "One", "files": {"a": "1"}}], ` + overlay + `}`: "One M a A b hook stub",
		`{"sourceRef": "url", ` + overlay + `}`:                                                        "Old A b ?? a hook stub",
		`{"sourceRef": "relative", "commitFiles": true, ` + overlay + `}`:                              "Add the case's files Old hook stub",
	} {
		source := strings.Replace(jsonCase("echo first >~/note", fixture), `"prompt"`, `"followUpPrompt": "cat ~/note; git log --format=%s; git status -s; git commit -m x 2>&1; gh", "prompt"`, 1)
		p.write(files{
			"cases/a.json": "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"),
			"sources.json": `{"url": "file://` + p.root + `/r%C3%A9po%201", "relative": "../répo 1"}`,
		})
		turns := p.run(casesTest, once()).exits(0).only().record().Turns
		assert.Equal(t, "first "+want, strings.Join(strings.Fields(turns[1].Answer), " "))
	}
}

func TestBadJSONCases(t *testing.T) {
	t.Parallel()
	good := jsonCase("echo hi", `{"files": {}}`, `passed regex {"pattern": "hi"}`)
	cases := files{"cases/good.json": strings.Replace(good, `"a"`, `"good"`, 1)}
	wants := map[string]string{}
	for i, c := range [][3]string{
		{`"prompt"`, `"promt"`, `:1: unknown field "promt" (did you mean "prompt"?)`},
		{`"echo hi"`, `" "`, `:1: "prompt" is missing or empty`},
		{`{"files": {}}`, `{"files": {"../x": ""}}`, `:2: bad file name "../x"`},
		{`{"files": {}}`, `{"files": {".git/config": ""}}`, `:2: bad file name ".git/config"`},
		{`{"files": {}}`, `{"sourceRef": "r"}`, `:2: the sourceRef "r" needs a sources.json`},
		{`{"files": {}}`, `null`, `:2: "fixture" is missing`},
		{`sevro.regex`, `sevro.regexp`, `:3: unknown grader "sevro.regexp" (did you mean "sevro.regex"?)`},
		{`: {"pattern": "hi"}}`, `: {"pattern": "hi", "negated": true}}`, `:3: unknown field "negated"`},
		{`: {"pattern": "hi"}}`, `: {"pattern": "hi", "negate": "yes"}}`, `:3: "negate" is "yes": want true or false`},
		{`: {"pattern": "hi"}}`, `: {"pattern": "(hi"}}`, `missing closing )`},
		{`: {"pattern": "hi"}}`, `: {}}`, `:3: "pattern" is missing`},
		{`"requiredEvidence": []`, `"requiredEvidence": ["sevro.host.native-controls"]`, `the host exec cannot supply the evidence "tools"`},
	} {
		name := fmt.Sprint("bad-", i)
		cases["cases/"+name+".json"], wants[name] = strings.Replace(strings.Replace(good, c[0], c[1], 1), `"a"`, quote(name), 1), c[2]
	}
	r := newProject(t, cases).run(casesTest, once()).exits(1)
	assert.Equal(t, engine.VerdictPassed, r.only().record().Verdict)
	for name, want := range wants {
		assert.Contains(t, r.test("TestCases/"+name+"/exec").output, want)
	}
}
