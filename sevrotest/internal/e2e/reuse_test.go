package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// counting returns a project whose agent runs its prompt, and notes each start in a shared folder.
func counting(t *testing.T, content files) (p *project, starts func() []string) {
	p = newProject(t, content)
	p.write(files{
		"agent": "#!/bin/sh\necho $SEVRO_TRIAL.$SEVRO_TURN >>$RT/log/starts\nexec sh\n", "log/.keep": "",
		"sevro.json": `{"environment": {"set": {"RT": "{{sevro.runtime}}"}}, "runtime": {"sharedCaches": [{"source": "log", "target": "log", "roles": ["agent", "judge"]}]}}`,
	})
	p.env = append(append(p.env, strings.Fields(shell())...), "SEVRO_HOST=exec:./agent")
	return p, func() []string {
		data, _ := os.ReadFile(filepath.Join(p.dir, "log/starts")) // there may have been none
		return strings.Fields(string(data))
	}
}

const twoTurns = `trials 2
exec git commit -q --allow-empty -m 'Set-up' --date=now
agent 'gh first; echo $SEVRO_TRIAL >a; git commit -qam One; echo kept >~/note; ln -s a link; echo one'
# first
called -count=1 gh first
head changed
head base-ancestor
changed -only a link
cp $CASE/hidden hidden
setup cp $CASE/extra extra
agent 'gh second; rm link; echo x >untracked; chmod +x untracked; git add a extra; git commit -qm Two; echo two'
# second
! exists hidden link
called -turn gh second
changed -turn -only link untracked
exec git log --format=%s
stdout '\ATwo\nOne\nSet-up\nStart\n\z'
exec git fsck
exec test -x untracked
grep kept $AGENT_HOME/note
# by trial
grep 1 a
# the answer
answer WANTED
-- hidden --
-- extra --
-- workspace/a --
-- bin/gh --
#!/bin/sh
`

func TestReplay(t *testing.T) {
	t.Parallel()
	p, starts := counting(t, files{"testdata/a.txtar": twoTurns})
	first := p.run("SEVRO_RUN=paid").exits(1)
	original := readTree(t, filepath.Join(p.dir, ".sevro/results/paid"), "")
	assert.Equal(t, map[string]engine.Status{"first": engine.Passed, "second": engine.Passed, "by trial": engine.Failed, "the answer": engine.Failed}, first.test("a/exec/trial-2").statuses())

	same := p.run("SEVRO_HOST=replay:paid").exits(1)
	for _, name := range []string{"a/exec/trial-1", "a/exec/trial-2"} {
		was, is := first.test(name), same.test(name)
		assert.Equal(t, was.statuses(), is.statuses())
		assert.Equal(t, was.record().Turns, is.record().Turns)
		assert.Equal(t, was.file("changes.patch")+was.file("transcript.jsonl"), is.file("changes.patch")+is.file("transcript.jsonl"))
		assert.Equal(t, "paid", is.record().ReplayOf)
	}

	p.write(files{"testdata/a.txtar": strings.Replace(twoTurns, "WANTED", "two", 1)})
	fixed := p.run("SEVRO_HOST=replay:latest SEVRO_THRESHOLD=0.5").exits(0) // a replay of the replay
	assert.Equal(t, map[string]string{"a/exec/trial-1": "pass", "a/exec/trial-2": "skip"}, fixed.actions("trial"))
	assert.Equal(t, "exec:./agent", fixed.test("a/exec").attrs["sevro.route"])

	for part, edit := range map[string][2]string{
		"task.prompts": {"echo two", "echo 2"}, "task.setup": {"-- extra --\n", "-- extra --\nmore\n"},
		"task.fixture": {"-- workspace/a --\n", "-- workspace/a --\n0\n"}, "task.stubs": {"#!/bin/sh\n", "#!/bin/sh\ntrue\n"},
	} {
		p.write(files{"testdata/a.txtar": strings.Replace(twoTurns, edit[0], edit[1], 1)})
		refused := p.run("SEVRO_HOST=replay:paid").exits(1)
		assert.Contains(t, refused.test("a/exec").output, "have changed: "+part+"\n")
		assert.Empty(t, refused.actions("trial"))
	}
	assert.Len(t, starts(), 4, "only the first run called the agent")
	assert.Equal(t, original, readTree(t, filepath.Join(p.dir, ".sevro/results/paid"), ""))

	p.write(files{"testdata/a.txtar": twoTurns})
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, ".sevro/results/paid/_objects")))
	damaged := p.run("SEVRO_HOST=replay:paid").exits(1).test("a/exec/trial-1")
	assert.Equal(t, "not_assessed", damaged.attrs["sevro.verdict"])
	assert.Contains(t, damaged.attrs["sevro.reason"], "missing or altered")
}

func TestReplayKeepsWhichFileIsNewer(t *testing.T) {
	t.Parallel()
	const source = "trials 1\nagent 'until [ built -nt source ]; do cp source built; done'\n" +
		"# up to date\nexec test built -nt source\n-- workspace/source --\nx\n"
	p, _ := counting(t, files{"testdata/a.txtar": source})
	p.run().exits(0)
	p.run("SEVRO_HOST=replay:latest SEVRO_RUN=again").exits(0)
	p.run("SEVRO_HOST=replay:again").exits(0)
}

func TestReplayKeepsWhatTheGatewaySaw(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		m := playing(t, []reply{run(host, "cat "+skillDirs[host]+"s/SKILL.md notes")}, nil)
		const files = "-- workspace/notes --\nThe kiln cools for nine hours.\n-- skills/s/SKILL.md --\n---\nname: s\ndescription: Sweep.\n---\nSweep the floor with care.\n"
		p := scenario(t, "agent hi\n! changed\n"+files)
		was := p.run(m.live(host)).exits(0).only()
		p.write(map[string]string{"testdata/a.txtar": "agent hi\nused-skill s\nread notes\nran cat\n! changed\nwithin -tokens 2234\n" + files})
		is := p.run("SEVRO_HOST=replay:latest").exits(0).test("a/" + host + "/trial-1")
		assert.Equal(t, was.record().Skills, is.record().Skills)
		assert.Equal(t, was.record().Usage, is.record().Usage)
		assert.Len(t, m.seen(), 2)
	})
}

func TestReplayEndsAsTheTrialDid(t *testing.T) {
	t.Parallel()
	p, _ := counting(t, files{"testdata/a.txtar": "trials 2\ntimeout 2s\nagent '[ $SEVRO_TRIAL = 1 ] || exit 3; sleep 60'\n! changed\n"})
	p.run().exits(1)
	r := p.run("SEVRO_HOST=replay:latest").exits(1)
	assert.Equal(t, "failed not_requested failed", r.test("a/exec/trial-1").states())
	assert.Equal(t, "failed not_requested not_assessed", r.test("a/exec/trial-2").states())
}

func TestAGoEvalIsReplayedOnlyForTheSamePrompt(t *testing.T) {
	t.Parallel()
	p, starts := counting(t, nil)
	p.run("-run=TestPrompted PROMPT=true SEVRO_RUN=paid").exits(0)
	p.run("-run=TestPrompted PROMPT=true SEVRO_HOST=replay:paid").exits(0)
	r := p.run("-run=TestPrompted PROMPT=pwd SEVRO_HOST=replay:paid").exits(1)
	assert.Contains(t, r.only().attrs["sevro.reason"], "the prompt or the set-up of turn 1")
	assert.Len(t, starts(), 1)
}

func TestAJudgeIsNotAskedTwice(t *testing.T) {
	t.Parallel()
	const source = "trials 1\nagent 'echo hi'\njudge 'It greets.'\n"
	p, starts := counting(t, files{"testdata/a.txtar": source,
		"judge": judgeProgram + "echo judge >>$RT/log/starts; [ ! -e $RT/log/broken ] || exit 1\n" + `reply "$(verdict $id true)"` + "\n", "log/broken": ""})
	const judge = "SEVRO_JUDGE=exec:./judge"
	assert.Equal(t, "completed error not_assessed", p.run(judge, "SEVRO_RUN=r").exits(1).only().states())

	require.NoError(t, os.Remove(filepath.Join(p.dir, "log/broken")))
	regraded := p.run(judge, "SEVRO_RESUME=r").exits(0).only()
	assert.Equal(t, "regraded", regraded.attrs["sevro.kept"])
	assert.Equal(t, engine.VerdictPassed, regraded.record().Verdict)
	assert.Equal(t, []string{"1.1", "judge", "judge"}, starts())

	p.write(files{"testdata/a.txtar": strings.Replace(source, "judge", "! changed\n! judge", 1)})
	assert.Equal(t, "completed completed failed", p.run(judge, "SEVRO_HOST=replay:r").exits(1).only().states())
	assert.Len(t, starts(), 3)
	p.write(files{"testdata/a.txtar": source + "judge 'It is new.'\n"})
	p.run(judge, "SEVRO_HOST=replay:r").exits(0)
	assert.Len(t, starts(), 4)
}

func TestResumeAfterAKill(t *testing.T) {
	t.Parallel()
	// Trial 3 fails; trial 5 crashes, and those past 25 hang, until the gate opens.
	const source = "trials 50\nthreshold 0.9\nagent '[ -e $RT/log/open ] || case $SEVRO_TRIAL in 5) exit 1;; 2[6-9]|[345]?) sleep 600;; esac; echo $SEVRO_TRIAL'\n! answer ^3$\n"
	p, starts := counting(t, files{"testdata/a.txtar": source})
	cmd := p.command("SEVRO_JOBS=4")
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool { return len(starts()) == 29 }, 2*time.Minute, 10*time.Millisecond)
	assert.Contains(t, p.wait(started(t, p.command("SEVRO_RESUME=latest"))).exits(1).output, "still going on")
	require.NoError(t, cmd.Process.Kill())
	p.wait(cmd)

	p.write(files{"log/open": ""})
	r := p.run("SEVRO_RESUME=latest").exits(0)
	assert.Subset(t, r.test("a/exec").attrs, map[string]string{"sevro.passed": "49", "sevro.failed": "1", "sevro.unassessed": "0"})
	for n := 1; n <= 50; n++ {
		times, kept := 1, ""
		if n == 5 || 26 <= n && n <= 29 {
			times = 2
		} else if n <= 25 {
			kept = "kept"
		}
		assert.Equal(t, times, strings.Count(" "+strings.Join(starts(), "  ")+" ", fmt.Sprintf(" %d.1 ", n)), "trial %d", n)
		assert.Equal(t, kept, r.test(fmt.Sprint("a/exec/trial-", n)).attrs["sevro.kept"], "trial %d", n)
	}
	assert.FileExists(t, r.test("a/exec/trial-5").attrs["sevro.evidence"]+".attempt-1/trial.json")

	before := len(starts())
	p.write(files{"testdata/a.txtar": strings.Replace(source, "^3$", "^none$", 1)})
	assert.Equal(t, "50", p.run("SEVRO_RESUME=latest").exits(0).test("a/exec").attrs["sevro.passed"])
	for settings, want := range map[string]string{
		"SEVRO_HOST=exec:/bin/sh": "agent.route, agent.version", "SEVRO_TRIALS=10": "not drop any", "SEVRO_HOST=exec:./agent,exec:/bin/sh": "the same SEVRO_HOST",
	} {
		assert.Contains(t, p.run("SEVRO_RESUME=latest", settings).exits(1).output, want)
	}
	assert.Contains(t, p.run("SEVRO_RUN="+r.test("a/exec").attrs["sevro.run"]).exits(1).output, "already exists")
	assert.Len(t, starts(), before)
}

func TestStoppingEarly(t *testing.T) {
	t.Parallel()
	// Every way that four trials can pass, fail or crash, of which three must pass.
	content := files{}
	for i := range 81 {
		pattern := string([]byte{"pfx"[i%3], "pfx"[i/3%3], "pfx"[i/9%3], "pfx"[i/27]})
		content["testdata/"+pattern+".txtar"] = "trials 4\nthreshold 3/4\nagent 'echo " + pattern + " | cut -c$SEVRO_TRIAL | grep -v x'\nanswer p\n"
	}
	p := newProject(t, content)
	whole, early := p.run(shell()), p.run(shell(), "SEVRO_JOBS=1 SEVRO_STOP_EARLY=1")
	verdicts := map[string]map[string]bool{} // that can follow each beginning
	for name := range content {
		pattern := name[9:13]
		for n := range 5 {
			if verdicts[pattern[:n]] == nil {
				verdicts[pattern[:n]] = map[string]bool{}
			}
			verdicts[pattern[:n]][whole.test(pattern + "/exec").attrs["sevro.verdict"]] = true
		}
	}
	for name := range content {
		pattern, fewest := name[9:13], 0
		for len(verdicts[pattern[:fewest]]) > 1 {
			fewest++
		}
		assert.Len(t, early.actions("/"+pattern+"/exec/trial"), fewest, pattern)
		assert.Equal(t, whole.test(pattern + "/exec").attrs["sevro.verdict"], early.test(pattern + "/exec").attrs["sevro.verdict"], pattern)
		assert.Equal(t, whole.test(pattern+"/exec").action, early.test(pattern+"/exec").action, pattern)
	}
	assert.Contains(t, early.test("TestEvals").output, "no rate, since it stopped early")
}

// asking is a prompt for the shell agent that makes n model requests.
func asking(n int) string {
	return fmt.Sprintf(`agent 'for i in $(seq %d); do curl -fso /dev/null -d ''{"model":"m"}'' $ANTHROPIC_BASE_URL/v1/messages || exit 1; done; echo asked'`+"\n! changed\n", n)
}

func TestBudget(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	m := playing(t, nil, nil)
	p := scenario(t, "trials 10\n"+asking(2))
	r := p.run(shell(), m.env(), "SEVRO_JOBS=1 SEVRO_BUDGET=7.9k-tokens").exits(1)
	assert.Len(t, m.seen(), 6, "a fourth trial would not fit, and none is cut short")
	assert.Subset(t, r.test("a/exec").attrs, map[string]string{"sevro.passed": "3", "sevro.failed": "0", "sevro.unassessed": "7"})
	assert.Equal(t, 1, strings.Count(r.output, "would not cover"), r.output)
	p.run(shell(), m.env(), "SEVRO_BUDGET=1m-tokens SEVRO_RESUME=latest").exits(0)
	assert.Len(t, m.seen(), 20)

	m = playing(t, nil, nil)
	p = scenario(t, "trials 4\n"+asking(100))
	assert.Contains(t, p.run(shell(), m.env(), "SEVRO_BUDGET=1usd").exits(1).output, "needs all four prices")
	p.write(files{"sevro.json": `{"prices": {"other": {"input": 1, "cached": 1, "cacheWrite": 1, "output": 1}}}`})
	p.run(shell(), m.env(), "SEVRO_BUDGET=1usd").exits(1)
	assert.Empty(t, m.seen(), "a model with no price is never asked")

	p.write(files{"sevro.json": `{"prices": {"m": {"input": 1000, "cached": 0, "cacheWrite": 0, "output": 0}}}`})
	r = p.run(shell(), m.env(), "SEVRO_BUDGET=0.95usd SEVRO_JOBS=4").exits(1) // ten cents a request
	assert.GreaterOrEqual(t, len(m.seen()), 10)
	assert.LessOrEqual(t, len(m.seen()), 10+3, "only the other trials' requests can be in flight")
	assert.Equal(t, "4", r.test("a/exec").attrs["sevro.unassessed"])
}

func TestPackagesShareJobsAndBudget(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	m, meet := playing(t, nil, nil), t.TempDir()
	p := module(t, "trials 8\nexec mkdir "+meet+"/alone\nexec sleep 0.2\nexec rmdir "+meet+"/alone\n"+asking(1))
	p.env = append(p.env, strings.Fields(m.env()+" SEVRO_SANDBOX=off SEVRO_JOBS=1 SEVRO_BUDGET=12000-tokens")...)
	events, _ := p.goCommand("test", "-json", "-p=2", "./...")
	assert.NotContains(t, string(events), "set-up failed")
	assert.Len(t, m.seen(), 10)
}
