package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

const extensionTest = "-run=^TestExtension$"

// extended returns a project with the example extension, which runs more Python
// before it replies. That can change result, and the envelope in request.
func extended(t testing.TB, config, python string) *project {
	testenv.Need(t, "python3")
	example := readTree(t, filepath.Join(testenv.Root(), "examples", "extension"), "")["brevity.py"]
	const prelude = `
import os, time
name = request["method"]
def artifact(path, content, **more):
    return dict(id=path, relativePath=path, contentBase64=base64.b64encode(content).decode(), sha256=hashlib.sha256(content).hexdigest(), **more)
open(name + ".json", "w").write(json.dumps(params))
if name == "resolve":
    case = result["cases"][0]
    case["prompt"] = "echo 8417"
if name == "evaluate":
    check = result["checks"][0]
`
	example = strings.Replace(example, `result = method(request.pop("params"))`, "params = request.pop('params')\nresult = method(params)"+prelude+python, 1)
	return newProject(t, files{"ext.py": example, "lib.py": "", "judge": judgeByWord,
		"extension.json": `{"Command": ["python3", "ext.py"], "Sources": ["lib*.py"], "Configuration": "{\"maxWords\": 3}"` + config + `}`})
}

func (p *project) request(method string) gjson.Result {
	return gjson.Parse(readTree(p.t, p.dir, "")[method+".json"])
}

func TestTheExampleExtension(t *testing.T) {
	t.Parallel()
	p := extended(t, "", `if name == "resolve": case["checks"].append({"id": "fair", "grader": "sevro.semantic", "configuration": {"proposition": "FALSE"}})`)
	assert.Equal(t, "skip", p.run(extensionTest).exits(0).only().action)
	assert.Empty(t, p.request("evaluate").Raw)

	trial := p.run(extensionTest, withJudge()).exits(1).only()
	assert.Equal(t, map[string]engine.Status{"the-port": engine.Passed, "fair": engine.Failed, "example.brevity.short": engine.Passed}, trial.statuses())
	record := trial.record()
	assert.Equal(t, []engine.Metric{{Name: "example.brevity.words", Value: new(1.0), Unit: "words"}}, record.Metrics)
	assert.Equal(t, "brief", record.Skills[0].Name)
	assert.Equal(t, `["passed","failed"]`, p.request("evaluate").Get("builtinChecks.#.status").Raw)
	assert.Equal(t, "file://"+p.dir, p.request("resolve").Get("projectRoot").Str)

	p.write(files{"extension.json": `{"Command": ["python3", "ext.py"], "Configuration": "{\"maxWords\": 0}"}`})
	replayed := p.run(extensionTest, withJudge(), "SEVRO_HOST=replay:latest").exits(1).only()
	assert.Equal(t, engine.Failed, replayed.statuses()["example.brevity.short"])
	assert.Equal(t, []string{"grading.checks"}, record.Identity.Grading.Differs("grading", replayed.record().Identity.Grading))
}

func TestABadExtensionPassesNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ method, python, want string }{
		{"describe", `result["requiredCapabilities"] = ["sevro.telepathy"]`, `requires the capability "sevro.telepathy"`},
		{"describe", `result["protocols"] = ["sevro.extension.v2"]`, "does not speak sevro.extension.v1"},
		{"resolve", `result["cases"] = []`, "resolved no case"},
		{"resolve", `result["cases"] *= 2`, `two cases have the id "port"`},
		{"resolve", `case["followUpPrompt"] = "more"`, "needs the capability sevro.host.continuation"},
		{"prepare", `result["artifacts"][0]["sha256"] = "0" * 64`, `the artifact "skill" has the SHA-256`},
		{"prepare", `result["artifacts"] = [artifact("../escaped", b"x")]`, `bad file name "../escaped"`},
		{"prepare", `result["artifacts"] = [artifact(".git/hooks/x", b"x")]`, "it lies in .git"},
		{"prepare", `result["artifacts"] = [artifact("server.conf", b"x")]`, "the fixture already has server.conf"},
		{"prepare", `result["fixtureSetup"] = {"command": ["/bin/true"]}`, "needs the capability sevro.fixture.setup"},
		{"prepare", `result["requestedInstrumentation"] = [{"id": "a.b", "configuration": {}}]`, "needs the capability a.b"},
		{"evaluate", `print("starting")`, "one JSON response and nothing else"},
		{"evaluate", `request["id"] = "other"`, `its id is "other", not the request's`},
		{"evaluate", `import atexit; atexit.register(lambda: (sys.stdout.flush(), os.write(2, b"why"), os._exit(3)))`, "exit code 3"},
		{"evaluate", `time.sleep(600)`, "did not answer within 3s"},
		{"evaluate", `check["detail"] = "x" * (9 << 20)`, "longer than 8 MiB"},
		{"evaluate", `request["error"] = {"code": "a.b", "message": "no luck"}`, "the error a.b: no luck"},
		{"evaluate", `check["evidenceRefs"] = []`, "cites no evidence"},
		{"evaluate", `check["evidenceRefs"] = ["made.up"]`, `cites "made.up"`},
		{"evaluate", `check["evidenceRefs"].append("sevro.host.native-controls")`, "rests on sevro.host.native-controls, which is incomplete"},
		{"evaluate", `check["id"] = "the-port"`, `must start with "example.brevity."`},
		{"evaluate", `result["checks"] = []`, "gave no result with its id"},
		{"evaluate", `result["taskVerdictRecommendation"] = "passed"`, "no Policy was chosen"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			limit := map[bool]string{true: `, "Timeout": 3000000000`}[strings.Contains(c.python, "sleep")]
			r := extended(t, limit, fmt.Sprintf("if name == %q: %s", c.method, c.python)).run(extensionTest, once()).exits(1)
			assert.Contains(t, r.output, c.want)
			for name := range r.actions(`trial-1$`) {
				assert.Equal(t, "not_assessed", r.test(name).attrs["sevro.verdict"])
			}
		})
	}
}

func TestAnExtensionThatChangesStopsTheRun(t *testing.T) {
	t.Parallel()
	r := extended(t, "", `if name == "evaluate": open("lib.py", "w").write("# edited")`).run(extensionTest, shell(), "SEVRO_JOBS=1").exits(1)
	assert.Contains(t, r.output, "the extension has changed during the run: lib.py")
	assert.Equal(t, "completed error not_assessed", r.test("TestExtension/port/exec/trial-1").states())
	assert.Equal(t, "cancelled", r.test("TestExtension/port/exec/trial-3").attrs["sevro.execution"])
}

func TestAnExtensionPreparesTheWorkspace(t *testing.T) {
	t.Parallel()
	p := extended(t, "", `
if name == "describe": result["optionalCapabilities"] = ["sevro.fixture.setup", "un.known"]
if name == "resolve": case["prompt"] = "cat made 'a [1].txt' mapped; ./tool; git status -s; test -x plain || echo 8417"
if name == "prepare":
    result["fixtureSetup"] = {"command": ["/bin/sh", os.path.abspath("setup.sh")], "environment": {"FROM": "{{sevro.project}}/seed", "TO": "{{sevro.workspace}}"}}
    mapped = artifact("mapped", b"seed ", sourceRef="seed", gitExclude=True)
    del mapped["contentBase64"]
    result["artifacts"] += [artifact("a [1].txt", b"hidden ", gitExclude=True), artifact("tool", b"echo tool", executable=True, gitExclude=True), artifact("plain", b"#!/bin/sh"), mapped]
if name == "evaluate":
    import urllib.request
    check["status"] = "passed"
    for a in params["artifacts"]: assert hashlib.sha256(urllib.request.urlopen(a["path"]).read()).hexdigest() == a["sha256"]
    result["domainOutcomes"] = [{"id": "example.brevity.mood", "status": "failed", "evidenceRefs": ["tool"], "data": {"mood": "sour"}}]`)
	p.write(files{"setup.sh": `cp "$FROM" "$TO/made"`, "seed": "seed ", "sources.json": `{"seed": "seed"}`})
	record := p.run(extensionTest, once()).exits(0).only().record()
	assert.Equal(t, "seed hidden seed tool\n?? made\n?? plain\n8417\n", record.Turns[0].Answer)
	assert.Equal(t, `{"mood":"sour"}`, record.Observed[0].Detail)
}

func TestAnExtensionReplacesAndDecidesOnlyWhenChosen(t *testing.T) {
	t.Parallel()
	const python = `
if name == "describe": result["taskVerdictPolicies"] = ["example.brevity.lenient"]
if name == "resolve": case["prompt"] = os.environ.get("PROMPT", "true")
if "selectedTaskVerdictPolicy" in params and "SAY" in os.environ: result["taskVerdictRecommendation"] = os.environ["SAY"]`
	const policy = `, "Policy": "example.brevity.lenient"`
	for _, c := range [][3]string{
		{"", "", "completed completed failed"},
		{`, "Replace": ["sevro.regex"]`, "", "completed completed passed"},
		{policy, "SAY=passed", "completed completed passed"},
		{policy, "SAY=failed", "completed completed failed"},
		{policy, "SAY=not_assessed", "completed unavailable not_assessed"},
		{policy, "", "completed error not_assessed"},
		{policy, "SAY=passed PROMPT=false", "failed not_requested not_assessed"},
	} {
		assert.Equal(t, c[2], extended(t, c[0], python).run(extensionTest, once(), c[1]).only().states(), c)
	}
	assert.Contains(t, extended(t, `, "Policy": "example.other"`, python).run(extensionTest).exits(1).output, `no verdict policy "example.other"`)
	assert.Contains(t, extended(t, `, "Replace": ["regex"]`, python).run(extensionTest).exits(1).output, `cannot replace "regex"`)
}

func TestInstrumentationIsDeclaredAndConfirmed(t *testing.T) {
	t.Parallel()
	const python = `
if name == "describe": result["optionalCapabilities"] = ["parrot.cage"]
if name == "prepare": result["requestedInstrumentation"] = [{"id": "parrot.cage", "configuration": {"bars": 3}}]`
	p := extended(t, `, "Enforced": true`, python)
	record := p.run(extensionTest, once(), "SEVRO_HOST=parrot:caged").exits(0).only().record()
	assert.Equal(t, "enforced", p.request("prepare").Get("condition").Str)
	require.Len(t, record.Instruments, 1)
	assert.Equal(t, "parrot.cage", record.Turns[0].Applied[0].ID)

	loose := p.run(extensionTest, once(), "SEVRO_HOST=parrot:free").exits(1).only()
	assert.Equal(t, "failed not_requested not_assessed", loose.states())
	assert.Contains(t, loose.output, "and confirmed []")
	assert.Contains(t, p.run(extensionTest, once()).exits(1).output, "the host exec declares no instrumentation")
	assert.Contains(t, extended(t, "", python).run(extensionTest, once(), "SEVRO_HOST=parrot:caged").exits(1).output, "a passive trial cannot have it")
}

func TestAnExtensionSeesWhatTheRealCLIsDid(t *testing.T) {
	t.Parallel()
	const python = `
vendor = os.environ["VENDOR"]
plugins = {"claude": "sevro.claude.plugin-dirs", "codex": "sevro.codex.plugin-marketplace"}[vendor]
receipt = "sevro.%s.%s-invocation" % (vendor, os.environ["WAY"])
if name == "describe": result["requiredCapabilities"] = [plugins, receipt, "sevro.host.continuation", "sevro.host.skill-activations"]
if name == "resolve": case.update(followUpPrompt="Now use {{sevro.skill_invocation}}.", requiredEvidence=[receipt, "sevro.host.skill-activations"])
if name == "prepare":
    result["artifacts"] += [
        artifact("market/.claude-plugin/marketplace.json", b'{"name": "m", "plugins": [{"name": "kit", "source": "./kit"}]}'),
        artifact("market/kit/.claude-plugin/plugin.json", b'{"name": "kit"}'),
        artifact("market/kit/skills/tidy/SKILL.md", b"---\nname: tidy\ndescription: Tidy up.\n---\nRemove whatever nothing refers to any longer.\n")]
    result.update({"claude": {"claudePluginDirs": {"artifactRoots": ["market/kit"]}},
        "codex": {"codexMarketplace": {"artifactRoot": "market", "marketplaceName": "m", "pluginNames": ["kit"]}}}[vendor])
    result.update({"explicit": {vendor + "SkillInvocation": {"pluginName": "kit", "skillName": "tidy"}},
        "repository": {vendor + "RepositorySkillInvocation": {"skillName": "brief"}}}[os.environ["WAY"]])
if name == "evaluate": check["evidenceRefs"] = [receipt, "sevro.host.native-controls", "sevro.host.skill-exposure-claims", "sevro.%s.events" % vendor]`
	eachCLI(t, func(t *testing.T, host string) {
		for way, skill := range map[string]string{"explicit": "kit:tidy", "repository": "brief"} {
			p := extended(t, "", python)
			m := playing(t, []reply{run(host, "true"), {text: "soon"}, {text: "8417"}}, nil)
			p.run(extensionTest, m.live(host), "VENDOR="+host, "WAY="+way).exits(0)
			data := func(id string) gjson.Result {
				return p.request("evaluate").Get(`observations.#(id=="` + id + `").data`)
			}
			assert.Equal(t, skill, data("sevro.host.skill-activations").Get("primarySkill").Str)
			assert.Equal(t, "full none", data("sevro.host.skill-activations").Get("skillExposures.0.status").Str+" "+data("sevro.host.skill-activations").Get("skillExposures.1.status").Str)
			assert.EqualValues(t, 1, data("sevro.host.skill-exposure-claims").Get("skillExposures.#").Int())
			assert.EqualValues(t, 1, data("sevro.host.native-controls").Get("calls.#").Int())
			assert.Contains(t, m.sent(), "Now use "+skill+".")
		}
	})
}
