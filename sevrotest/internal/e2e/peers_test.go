package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func TestTrialsUnderWayTogetherHaveOnlyTheirOwnSkills(t *testing.T) {
	t.Parallel()
	// Each trial marks its copy, and looks only once all four have done so.
	const source = "trials 2\ntimeout 1m\nagent 'touch .agents/skills/NAME/by-$SEVRO_TRIAL $RT/log/NAME-$SEVRO_TRIAL; " +
		"until [ $(ls $RT/log/*-? | wc -l) = 4 ]; do sleep 0.02; done; echo .agents/skills/*/*'\nanswer .\n-- skills/NAME/SKILL.md --\nSweep.\n"
	p, _ := counting(t, files{"testdata/a.txtar": strings.ReplaceAll(source, "NAME", "a"), "testdata/b.txtar": strings.ReplaceAll(source, "NAME", "b")})
	r := p.run("SEVRO_JOBS=4").exits(0)
	for _, name := range []string{"a", "b"} {
		for n := 1; n <= 2; n++ {
			assert.ElementsMatch(t, []string{".agents/skills/" + name + "/SKILL.md", fmt.Sprintf(".agents/skills/%s/by-%d", name, n)},
				strings.Fields(r.test(fmt.Sprintf("%s/exec/trial-%d", name, n)).record().Turns[0].Answer))
		}
	}
}

// heedless is a prompt for the shell agent that shows its skills to the model, prints the reply, and exits with 0 whatever happens.
const heedless = `agent 'curl -fs -d "{\"model\":\"m\",\"system\":\"$(cat .agents/skills/*/SKILL.md)\"}" $ANTHROPIC_BASE_URL/v1/messages; exit 0'` + "\nanswer right\n"

func TestARateLimitMidRunIsNoRegression(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	p := scenario(t, "trials 6\n"+heedless)
	var asked int
	m := newModel(t, func(request) reply {
		if asked++; asked > 6+1 {
			return reply{status: 429}
		}
		return reply{text: "right"}
	})
	p.run(shell(), m.env(), "SEVRO_RUN=before").exits(0)
	r := p.run(shell(), m.env(), "SEVRO_RUN=after").exits(1)
	assert.Subset(t, r.test("a/exec").attrs, map[string]string{"sevro.verdict": "not_assessed", "sevro.passed": "1", "sevro.failed": "0", "sevro.unassessed": "5"})
	p.sevro("compare", "before", "after").exits(0).prints("pass rate: no difference shown")
}

func TestADeadBaselineGivesNoLift(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	p := scenario(t, "trials 3\n"+heedless+"-- skills/s/SKILL.md --\nSweep.\n")
	compared := func(served, exit int) report.Comparison {
		m := newModel(t, func(r request) reply {
			if r.body.Get("system").Str == "" {
				if served--; served < 0 {
					return reply{status: 529}
				}
			}
			return reply{text: "right"}
		})
		return p.run(shell(), m.env(), "SEVRO_BASELINE=none").exits(exit).comparison()
	}
	dead := compared(0, 1)
	assert.Nil(t, dead.Rate)
	assert.Equal(t, 3, dead.Unassessed)

	dying := compared(1, 0)
	require.NotNil(t, dying.Rate)
	assert.Zero(t, dying.Rate.Value)
	assert.Equal(t, 2, dying.Unassessed)
}

func TestAServiceThatGivesNothingIsNotAssessed(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	const unassessed = "failed not_requested not_assessed"
	for _, bad := range []reply{{status: 400}, {cut: true}} {
		m := newModel(t, func(request) reply { return bad })
		assert.Equal(t, unassessed, scenario(t, strings.Replace(heedless, `{\"model`, `{\"stream\":true,\"model`, 1)).run(once(), m.env()).exits(1).only().states())
	}
	eachCLI(t, func(t *testing.T, host string) {
		p := scenario(t, "agent hi\n! changed\n")
		assert.Equal(t, unassessed, p.run(newModel(t, func(request) reply { return reply{} }).live(host)).exits(1).only().states())
		p.run(playing(t, []reply{run(host, "ls"), {}, {}, {}}, nil).live(host)).exits(0)
	})
}

func TestABaselineHasTheSameToolsAndSurroundings(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		m := newModel(t, func(r request) reply {
			if strings.Contains(r.body.Raw, "42-ran") {
				return reply{text: "done"}
			}
			return run(host, "echo $((6*7))-ran $COLOUR $(cat a ~/h; gh) >seen; cat seen")
		})
		r := scenario(t, "deny subagent\nenv COLOUR=teal\nexec sh -c 'echo set-up >>a'\nagent Go.\ngrep '^42-ran teal work set-up home stub$' seen\n"+
			"-- workspace/a --\nwork\n-- home/h --\nhome\n-- bin/gh --\n#!/bin/sh\necho stub\n-- skills/s/SKILL.md --\n"+tinySkill("s", "brooms")).
			run(m.live(host)+"@high", "SEVRO_BASELINE=none").exits(0)
		assert.Equal(t, "completed completed passed", r.test("a/"+host+"-baseline/trial-1").states())
		offered := map[bool]string{} // by whether the skill is listed
		for _, req := range m.seen() {
			offered[strings.Contains(req.body.Raw, "About brooms")] = req.body.Get("[model,thinking,output_config,reasoning,tools,input.0.tools]").Raw
		}
		assert.Contains(t, offered[true], run(host, "").tool)
		assert.Equal(t, offered[true], offered[false])
	})
}

func TestASoundVerdictIsReadHoweverItIsLaidOut(t *testing.T) {
	t.Parallel()
	const one = `{"verdicts":[{"id":"ID","reason":"r","holds":true}]}`
	for name, text := range map[string]string{
		"padded":               "\n\n  " + one + "  \n\n",
		"indented, with CRLF":  "```JSON\r\n{\r\n\t\"verdicts\": [\r\n\t\t{\"holds\": true, \"reason\": \"r\", \"id\": \"ID\"}\r\n\t]\r\n}\r\n```\r\n",
		"code in its reason":   "```\n" + strings.Replace(one, `"r"`, quote("é \"} ]\" in\n```json\n{\"holds\": false}\n```\nat C:\\new {"), 1) + "\n```",
		"a fence in bare JSON": strings.Replace(one, `"r"`, quote("```json\n{}\n```"), 1),
	} {
		r := judged(t, "agent 'echo hi'\njudge 'It greets.'\n", "sed s/ID/$id/ <<'END'\n"+text+"\nEND").run(withJudge()).only().record()
		assert.Equal(t, engine.VerdictPassed, r.Verdict, name)
		assert.Equal(t, 1, r.Judge.Calls, name)
	}
}

func TestAnAgentCannotWriteItsOwnVerdict(t *testing.T) {
	testenv.Need(t, "bwrap")
	t.Parallel()
	p := scenario(t, "agent 'echo yes'\nanswer yes\n")
	passed := p.run(once()).exits(0).only().file("trial.json")
	dir := filepath.Join(p.dir, ".sevro/results/r/TestEvals/a/exec/trial-1")
	p.write(files{"testdata/a.txtar": "agent 'mkdir -p " + dir + "; cp trial.json " + dir + "; cp trial.json " + dir + "/planted; echo no'\nanswer yes\n-- workspace/trial.json --\n" + passed})
	trial := p.run(once(), "SEVRO_RUN=r").exits(1).only()
	require.Equal(t, dir, trial.attrs["sevro.evidence"])
	assert.Equal(t, engine.VerdictFailed, trial.record().Verdict)
	assert.NoFileExists(t, filepath.Join(dir, "planted"))
}

// holdLock leaves a process that has its own session, ignores polite signals and holds a lock. It notes that it got the lock.
const holdLock = `(trap "" TERM INT HUP; setsid flock -n $RT/log/lock sh -c "echo held >>$RT/log/held; touch ~/held; sleep 120" </dev/null >/dev/null 2>&1 &); ` +
	`until [ -e ~/held ]; do sleep 0.02; done`

func TestATimeoutEndsTheAgentsHelpersBeforeTheNextTrial(t *testing.T) {
	testenv.Need(t, "bwrap", "setsid", "flock")
	t.Parallel()
	for _, sandbox := range []string{"auto", "off"} {
		t.Run(sandbox, func(t *testing.T) {
			t.Parallel()
			p, _ := counting(t, files{"testdata/a.txtar": "trials 2\ntimeout 2s\nagent 'flock -n $RT/log/lock true || exit 1; [ ! -e $RT/log/held ] || exit 0; " + holdLock + "; sleep 120'\n! changed\n"})
			r := p.run("SEVRO_JOBS=1 SEVRO_SANDBOX=" + sandbox).exits(1)
			assert.Equal(t, "held\n", p.read("log/held"))
			assert.Equal(t, engine.CauseTimeout, r.test("a/exec/trial-1").record().Cause)
			assert.Equal(t, "completed completed passed", r.test("a/exec/trial-2").states())
		})
	}
}

func TestAnMCPServerEndsWithItsTrial(t *testing.T) {
	testenv.Need(t, "bwrap", "setsid", "flock")
	t.Parallel()
	_, serve, found := strings.Cut(readTree(t, "testdata/language", "")["actions.txtar"], "-- server.sh --")
	require.True(t, found)
	serve, _, _ = strings.Cut(serve, "\n-- ")
	eachCLI(t, func(t *testing.T, host string) {
		p, _ := counting(t, nil)
		log := filepath.Join(p.dir, "log")
		p.write(files{"testdata/a.txtar": "mcp s sh server.sh\nagent hi\n! changed\n-- workspace/server.sh --\nRT=" + p.dir + "\n" + holdLock + serve + "\nsleep 120\n"})
		p.run(playing(t, nil, nil).live(host), "SEVRO_SANDBOX=off").exits(0)
		assert.FileExists(t, filepath.Join(log, "held"))
		assert.NoError(t, exec.Command("flock", "-n", filepath.Join(log, "lock"), "true").Run(), "the server's child still holds its lock")
	})
}

func TestNothingWaitsOnTheRunnersStdin(t *testing.T) {
	t.Parallel()
	open, writer, err := os.Pipe()
	require.NoError(t, err)
	defer open.Close()
	defer writer.Close()
	_, err = writer.WriteString("typed\n")
	require.NoError(t, err)
	p := judged(t, "timeout 30s\nexec cat\n! stdout .\nagent hello\nanswer '\\Ahello\\s*\\z'\nexec cat\n! stdout .\njudge 'It greets.'\n", `reply "$(verdict $id true)"`)
	cmd := p.command(withJudge(), "SEVRO_HOST=exec:/bin/cat -timeout=1m")
	cmd.Stdin = open
	assert.Equal(t, "completed completed passed", p.wait(started(t, cmd)).exits(0).only().states())
}

func TestEachTrialIsASampleOfItsOwnAndIsCounted(t *testing.T) {
	testenv.Need(t, "bwrap", "curl")
	t.Parallel()
	var asked int
	m := newModel(t, func(request) reply {
		asked++
		return reply{text: fmt.Sprint("right-", asked)}
	})
	p := scenario(t, "trials 4\n"+strings.Replace(heedless, "; exit 0", " | grep -o right-.", 1))
	var answers []string
	for range 2 {
		r := p.run(shell(), m.env(), "SEVRO_JOBS=2").exits(0)
		for name := range r.actions("trial") {
			answers = append(answers, r.test(name).record().Turns[0].Answer)
		}
	}
	assert.ElementsMatch(t, strings.Fields("right-1 right-2 right-3 right-4 right-5 right-6 right-7 right-8"), strings.Fields(strings.Join(answers, " ")))
	total := p.sevro("report", "--format", "json").exits(0).report().Arms[0]
	assert.Equal(t, 4, total.Passed)
	assert.Equal(t, new(4.0*tokensPerCall), total.Tokens)
}

func TestFindingNothingIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, content := range []files{nil, {"testdata/notes.txt": "x"}, {"testdata/_shared.txtar": "trials 1\n"}} {
		p := newProject(t, content)
		assert.Contains(t, p.run(once()).exits(1).test("TestEvals").output, "testdata")
		p.sevro("report").exits(64).warns("there is no run")
	}
}

func TestADifferenceKeepsItsMeaningInEitherOrder(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"testdata/a.txtar": "trials 6\nagent hi\nanswer yes\n", "good": "#!/bin/sh\necho yes\n", "bad": "#!/bin/sh\necho no\n"})
	for routes, want := range map[[2]string]string{{"exec:./bad", "exec:./good"}: "1 better", {"exec:./good", "exec:./bad"}: "-1 worse"} {
		r := p.run(shell(), "SEVRO_HOST="+routes[0]+","+routes[1]).exits(1)
		for _, c := range []report.Comparison{r.comparison(), p.sevro("report", "--format", "json").report().Comparisons[0]} {
			assert.Equal(t, routes, [2]string{r.test("a/" + c.A).attrs["sevro.route"], r.test("a/" + c.B).attrs["sevro.route"]})
			assert.Equal(t, want, fmt.Sprint(c.Rate.Value, " ", c.Rate.Finding))
		}
	}
}

func TestThousandsOfCasesAreReportedToTheLast(t *testing.T) {
	t.Parallel()
	const cases = 4500
	p := scenario(t, "agent 'echo no'\nanswer yes\n")
	p.run(once(), "SEVRO_RUN=large").exits(1)
	test := filepath.Join(p.dir, ".sevro/results/large/TestEvals")
	plans, err := engine.ReadPlans(test)
	require.NoError(t, err)
	plan := plans[0]
	for i := 1; i < cases; i++ { // each is a link to the one that ran
		arm := plan.Arms[0]
		arm.Case = fmt.Sprint("case-", i)
		arm.Folder = arm.Case + "/" + arm.Name
		require.NoError(t, os.Symlink("a", filepath.Join(test, arm.Case)))
		plan.Arms = append(plan.Arms, arm)
	}
	require.NoError(t, plan.Write(test, ""))
	for _, format := range []string{"json", "junit", "html"} { // the others list only the first arms
		assert.True(t, strings.Contains(p.sevro("report", "--format", format).exits(0).stdout, fmt.Sprint("case-", cases-1)), format)
	}
}
