package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

func started(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	require.NoError(t, cmd.Start())
	return cmd
}

func (r *result) comparison() (c report.Comparison) {
	require.NoError(r.t, json.Unmarshal([]byte(r.test("TestEvals").attrs["sevro.comparison.1"]), &c), r.output)
	return c
}

func (p *project) sh(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = p.dir, append(slices.Clip(p.env), "GIT_AUTHOR_NAME=n", "GIT_AUTHOR_EMAIL=e", "GIT_COMMITTER_NAME=n", "GIT_COMMITTER_EMAIL=e")
	out, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%s", out)
}

func TestASkillThatAddsNothingShowsNoLift(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		m := newModel(t, func(request) reply { return reply{text: "right"} })
		content := files{"skills/s/SKILL.md": tinySkill("s", "brooms"), "testdata/bare.txtar": "agent Go.\nanswer right\n"}
		content["testdata/invoked.txtar"] = "mount ../skills/s\nagent -skill s Go.\nused-skill s\nanswer right\nexists $SKILLS/s/SKILL.md\n"
		content["testdata/ignored.txtar"] = "mount ../skills/s\nagent Go.\nused-skill s\nanswer right\n"
		r := newProject(t, content).run(m.live(host), "SEVRO_TRIALS=2 SEVRO_BASELINE=none").exits(1)
		assert.Equal(t, map[string]string{"bare/" + host: "pass", "invoked/" + host: "pass", "ignored/" + host: "fail",
			"invoked/" + host + "-baseline": "pass", "ignored/" + host + "-baseline": "pass"}, r.actions(`^TestEvals/\w+/[^/]+$`))
		c := r.comparison()
		assert.Equal(t, "true 2 0 no difference shown", fmt.Sprint(c.Lift, c.Cases, c.Rate.Value, " ", c.Rate.Finding))
		assert.Equal(t, []string{"task.mounts"}, c.Differs)
		baseline := r.test("invoked/" + host + "-baseline/trial-1").record()
		assert.Empty(t, baseline.Turns[0].Skill)
		assert.Equal(t, engine.Failed, baseline.Observed[0].Status)
		assert.Contains(t, r.test("TestEvals").output, "skill s: 2 full, 0 partial, 2 none, 0 unknown")
	})
}

func TestBaselines(t *testing.T) {
	t.Parallel()
	content := files{"skills/s/SKILL.md": "old\n", "skills/tool/SKILL.md": "tool\n", "testdata/_shared.txtar": "mount ../skills/*\nkeep tool\n-- skills/inline/SKILL.md --\nbefore\n"}
	for i := range 6 {
		content[fmt.Sprintf("testdata/%d.txtar", i)] = "agent 'cat .agents/skills/*/SKILL.md'\nanswer new\n"
	}
	p := newProject(t, content)
	p.sh("git init -q; git add .; git commit -qm Old; echo new >skills/s/SKILL.md; mkdir skills/z; echo z >skills/z/SKILL.md; sed -i.bak s/before/after/ testdata/_shared.txtar")
	for baseline, want := range map[string]string{"none": "tool\n", "HEAD": "before\nold\ntool\n"} {
		r := p.run(shell(), "SEVRO_BASELINE="+baseline).exits(0)
		assert.Equal(t, "after\nnew\ntool\nz\n", r.test("0/exec/trial-1").record().Turns[0].Answer)
		assert.Equal(t, want, r.test("0/exec-baseline/trial-1").record().Turns[0].Answer)
		assert.Equal(t, "skip", r.test("0/exec-baseline/trial-1").action)
		assert.Contains(t, r.test("TestEvals").output, "pass rate: better, +100 points (+68 to +100)")
		assert.Contains(t, r.test("TestEvals").output, "cost a trial: unknown")
		assert.Equal(t, report.Better, p.run(shell(), "SEVRO_HOST=replay:latest").exits(0).comparison().Rate.Finding)
	}
	assert.Contains(t, p.run(shell(), "SEVRO_BASELINE=v9").exits(1).output, "nor a revision")

	// A baseline that crashes is no baseline that fails.
	p.write(files{"testdata/0.txtar": "agent 'cat .agents/skills/s/SKILL.md'\nanswer new\n"})
	r := p.run(shell(), "SEVRO_BASELINE=none").exits(1)
	assert.Equal(t, "5 1 3", fmt.Sprint(r.comparison().Cases, r.comparison().LeftOut, r.comparison().Unassessed))
}

func TestArmsTakeTurns(t *testing.T) {
	t.Parallel()
	p, starts := counting(t, files{"testdata/a.txtar": "trials 6\nagent 'sleep 0.05'\n! changed\n-- skills/s/SKILL.md --\nx\n"})
	p.run("SEVRO_JOBS=1 SEVRO_BASELINE=none").exits(0)
	require.Len(t, starts(), 12)
	for i, start := range starts() {
		assert.InDelta(t, i/2+1, start[0]-'0', 2, "one arm is far ahead: %v", starts())
	}
}

func reportOn(t *testing.T, dir string) *report.Report {
	run, err := evidence.Find("", dir, nil)
	require.NoError(t, err)
	r := report.Of(run, ".", true)
	r.Started = time.Time{}
	for _, arm := range r.Cases {
		for _, trial := range arm.Trials {
			trial.Seconds = nil
		}
	}
	for i := range r.Arms {
		r.Arms[i].Seconds = nil
	}
	return r
}

func TestShardsCopiedTogetherAreOneRun(t *testing.T) {
	t.Parallel()
	content := files{}
	for i := range 7 {
		content[fmt.Sprintf("testdata/%d.txtar", i)] = passing(i%4, 3, "2/3")
	}
	results := func(settings string) string {
		p := newProject(t, content)
		p.run(shell(), "-run=TestEvals|TestFourOfFive|TestHistory SEVRO_RUN=nightly", settings)
		return filepath.Join(p.dir, ".sevro/results/nightly")
	}
	merged := filepath.Join(t.TempDir(), "nightly")
	add := func(shard string) {
		require.NoError(t, readTree(t, results("SEVRO_SHARD="+shard), "").Write(merged))
	}
	add("0/3")
	add("2/3")
	assert.Contains(t, reportOn(t, merged).Problems, "TestEvals: shard 1/3 is missing")
	add("1/3")
	want, err := json.Marshal(reportOn(t, results("")))
	require.NoError(t, err)
	got, err := json.Marshal(reportOn(t, merged))
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
	assert.Len(t, reportOn(t, merged).Cases, 9)
	add("1/3")
	assert.Contains(t, strings.Join(reportOn(t, merged).Problems, "\n"), "TestEvals: shard 1/3 was run 2 times")
}

func TestEachInputChangesOnlyItsOwnPart(t *testing.T) {
	t.Parallel()
	base := files{
		"testdata/a.txtar": "trials 1\nthreshold 1\ntimeout 20m\nnetwork none\nmount ../skills/s\nrepo ../../source\nexec sh $CASE/setup.sh\nagent -f task\nexec sh $CASE/check.sh\n" +
			"-- setup.sh --\n. $CASE/lib.sh; cat $PROJECT/data\n-- lib.sh --\n: lib\n-- task --\n: task\n-- check.sh --\n: check\n-- unused --\n: unused\n" +
			"-- workspace/w --\nwork\n-- home/h --\nhome\n-- bin/b --\nstub\n",
		"skills/s/SKILL.md": "skill\n", "data": "data\n", "agent": "#!/bin/sh\n: agent\n",
		"sevro.json": `{"filesystem": {"readOnlyRoots": ["skills"]}, "profiles": {"ci": {"threshold": "2/2", "jobs": 4, "stopEarly": false, "host": "exec:./agent"}, "wide": {"jobs": 9}}}`,
	}
	identity := func(old, replacement, settings string) engine.Identity {
		p := newProject(t, nil)
		for name, content := range base {
			p.write(files{name: strings.Replace(content, old, replacement, min(len(old), 1))})
		}
		p.sh("git init -q ../source; GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000' git -C ../source commit -q --allow-empty -m x")
		return p.run(shell(), "SEVRO_HOST=exec:./agent", settings).exits(0).only().record().Identity
	}
	want := identity("", "", "")
	for _, settings := range []string{"", "SEVRO_RESULTS=elsewhere SEVRO_RUN=named", "SEVRO_TRIALS=1 SEVRO_THRESHOLD=1.0 SEVRO_JOBS=4", "SEVRO_HOST= SEVRO_PROFILE=ci", "SEVRO_PROFILE=wide SEVRO_JOBS=4"} {
		assert.Empty(t, want.Differs(identity("", "", settings)), settings)
	}
	for settings, part := range map[string]string{
		"SEVRO_PROFILE=wide": "context.jobs", "SEVRO_THRESHOLD=0.5": "context.threshold", "SEVRO_DIAGNOSTICS=1": "context.diagnostics", "SEVRO_JUDGE=exec:./agent": "grading.judge",
	} {
		assert.Equal(t, []string{part}, want.Differs(identity("", "", settings)))
	}
	for _, c := range [][3]string{
		{"work\n", "x\n", "task.fixture"}, {"home\n", "x\n", "task.home"}, {"stub\n", "x\n", "task.stubs"}, {"skill\n", "x\n", "task.mounts"},
		{": task", ": x", "task.prompts"}, {": lib", ": x", "task.setup"}, {"data\n", "data \n", "task.setup"}, {"20m", "1m", "task.timeout"}, {"none", "open", "task.network"},
		{`["skills"]`, `[]`, "task.runtime"}, {": agent", ": x", "agent.version"}, {": check", ": x", "grading.files"}, {"exec sh $CASE/check", "exec sh -e $CASE/check", "grading.checks"},
		{": unused", ": x", ""}, {"timeout 20m\nnetwork none\n", "", ""},
	} {
		assert.Equal(t, strings.Fields(c[2]+" context.project"), want.Differs(identity(c[0], c[1], "")), c[0])
	}
}

func TestTheProjectsRevisionAndDirtyContent(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent true\n! changed\n")
	project := func() string { return p.run(once()).only().record().Identity.Context["project"] }
	p.sh("echo ignored >.gitignore; git init -q; git add .; git commit -qm One")
	clean := project()
	p.sh("touch ignored")
	moved := filepath.Join(p.root, "moved")
	require.NoError(t, os.Rename(p.dir, moved))
	p.dir = moved
	assert.Equal(t, clean, project())
	seen := map[string]bool{clean: true}
	for _, change := range []string{"echo 1 >new", "echo 2 >new", "git add new; git commit -qm Two", "echo 3 >new", "rm new"} {
		p.sh(change)
		assert.False(t, seen[project()], change)
		seen[project()] = true
	}
}
