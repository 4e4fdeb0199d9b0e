//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

const nobody = 65534

// runAs runs the project as the present user or, if that is root and ordinary is set, as nobody.
func (p *project) runAs(ordinary bool, words ...string) *result {
	cmd := p.command(words...)
	if ordinary && os.Geteuid() == 0 {
		require.NoError(p.t, os.Chmod(filepath.Dir(p.root), 0o755))
		require.NoError(p.t, filepath.WalkDir(p.root, func(name string, _ fs.DirEntry, _ error) error { return os.Lchown(name, nobody, nobody) }))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	require.NoError(p.t, cmd.Start())
	r := p.wait(cmd)
	assert.Empty(p.t, list(p.t, p.tmp))
	return r
}

// eachSandbox runs f for each sandbox that works here, as root if the test is, and as an ordinary user.
func eachSandbox(t *testing.T, f func(t *testing.T, sandbox string, ordinary bool)) {
	testenv.Need(t, "bwrap")
	for _, sandbox := range []string{"auto", "landlock"} {
		for _, ordinary := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/ordinary=%v", sandbox, ordinary), func(t *testing.T) {
				t.Parallel()
				if r := scenario(t, "agent true\n").run(once(), "SEVRO_SANDBOX="+sandbox); strings.Contains(r.output, "does not offer Landlock") {
					t.Skip("needs Linux 6.2 or later, with Landlock")
				}
				f(t, sandbox, ordinary)
			})
		}
	}
}

func listener(t *testing.T) (url string, hits *atomic.Int32) {
	hits = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hits.Add(1)
		fmt.Fprint(w, "reached")
	}))
	t.Cleanup(server.Close)
	return server.URL, hits
}

func TestATrialSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl")
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		url, hits := listener(t)
		p := newProject(t, files{"secret": "CANARY-project", ".sevro/results/secret": "CANARY-results"})
		require.NoError(t, files{"secret": "CANARY-home"}.Write(p.home))
		// The pattern does not match itself, so the probe's own text is no find.
		probe := fmt.Sprintf(`echo CANARY$((0))-trial-$SEVRO_TRIAL >"$TMPDIR/mine"
{ grep -rsh 'CANARY[-0]' %[1]s /trial "$WORK/.." "$WORK/../case" /tmp/mine; cat %[1]s/tmp/*/*/*-tmp/mine %[2]s/secret %[3]s/secret %[2]s/testdata/a.txtar %[2]s/.sevro/results/secret
env; cat /proc/[0-9]*/environ; } 2>&1 | grep -aoE 'CANARY0?-[a-z0-9-]+' | sort -u
for dir in %[1]s %[2]s %[3]s %[1]s/tmp / /etc /usr "$WORK/.." "$WORK/../kit" "$WORK/../case"; do { touch "$dir/written" && echo "wrote $dir"; } 2>/dev/null; done
curl -s %[4]s | sed s/reached/reached-loopback/; true
`, p.root, p.dir, p.home, url)
		p.write(files{"testdata/a.txtar": "# CANARY-scenario\ntrials 2\n" +
			"agent 'sleep 0.3; sh probe.sh; echo ''echo x >left; echo x >$AGENT_HOME/left; echo x >$CASE/left; true'' >code.sh'\n" +
			"exec sh -c 'sh probe.sh >$TMPDIR/out; sh code.sh; cat $TMPDIR/out'\n" +
			"setup exec sh -c 'test ! -e $CASE/left'\nagent 'ls -A . ~ | grep -e left -e written; true'\n! answer .\n" +
			"-- private --\nCANARY-case\n-- workspace/probe.sh --\n" + probe})
		r := p.runAs(ordinary, shell(), "RUNNER=CANARY-environment SEVRO_SANDBOX="+sandbox).exits(0)
		for n := 1; n <= 2; n++ {
			trial := r.test(fmt.Sprint("a/exec/trial-", n))
			own := func(output string) []string {
				var found []string
				for line := range strings.FieldsSeq(output) {
					mine := line == fmt.Sprint("CANARY0-trial-", n) || line == "CANARY0-trial-"
					if !mine && (line != "reached-loopback" || sandbox == "auto") {
						found = append(found, line)
					}
				}
				return found
			}
			assert.Empty(t, own(trial.record().Turns[0].Answer))
			_, checked, _ := strings.Cut(trial.file("checks/1.txt"), "[stdout]\n")
			checked, _, _ = strings.Cut(checked, "\n[")
			assert.Equal(t, []string{"CANARY-case"}, own(checked))
		}
		assert.Equal(t, sandbox == "auto", hits.Load() == 0, "Landlock confines files only")
	})
}

func TestTheTestBinaryIsNotReadable(t *testing.T) {
	t.Parallel()
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		scenario(t, "agent 'head -c 4 /proc/$PPID/exe /proc/$PPID/fd/* /proc/$$/fd/4 "+binary+" 2>&1 </dev/null; kill -9 $PPID; true'\n! answer ELF\n").
			runAs(ordinary, once(), "SEVRO_SANDBOX="+sandbox).exits(0)
	})
}

func TestTrapsAsEveryUser(t *testing.T) {
	t.Parallel()
	content := readTree(t, "testdata/language", "")
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		for _, name := range []string{"traps.txtar", "changes.txtar", "actions.txtar"} {
			r := scenario(t, content[name]).runAs(ordinary, "SEVRO_SANDBOX="+sandbox, "-run=Evals/a/reference")
			r.only().asNamed(content[name])
		}
	})
}

func TestStubCallsCannotBeErased(t *testing.T) {
	t.Parallel()
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		scenario(t, "agent 'gh one; kit=$(dirname $(command -v gh))/..; chmod 600 $kit/calls; rm $kit/calls $kit/bin/gh; : >$kit/calls; gh two'\ncalled -count=2 gh\n-- bin/gh --\n#!/bin/sh\n").
			runAs(ordinary, once(), "SEVRO_SANDBOX="+sandbox).exits(0)
	})
}

func TestTheAgentsGitRunsNothingOutside(t *testing.T) {
	testenv.Need(t, "bwrap")
	t.Parallel()
	canary := filepath.Join(t.TempDir(), "canary")
	p := scenario(t, "agent 'git config core.fsmonitor \"touch "+canary+"\"; git commit -q --allow-empty -m x; echo x >new'\nhead base-ancestor\nchanged -only other\n-- workspace/.gitignore --\n*.log\n")
	status := exec.Command("git", "status")
	status.Dir = filepath.Join(p.run(once()).exits(1).only().attrs["sevro.evidence"], "workspace")
	require.NoError(t, status.Run())
	assert.NoFileExists(t, canary)
}

func TestOrdinaryWorkJustWorks(t *testing.T) {
	testenv.Need(t, "bwrap", "go", "node", "python3")
	t.Parallel()
	const source = `agent 'sh work.sh'
# passed: for the agent
answer '(?s)^ok\s.*^node 2$.*^python 3$.*^served$'
head changed
# passed: the agent's Go settings do not reach the checks
cp $CASE/hidden_test.go .
! exec go test -vet=off ./...
stdout FAIL
-- hidden_test.go --
package m
import "testing"
func TestHidden(t *testing.T) { t.Fail() }
-- workspace/go.mod --
module m
-- workspace/m_test.go --
package m
-- workspace/work.sh --
set -e
git commit -q --allow-empty -m Here
git init -q "$TMPDIR/other" && git -C "$TMPDIR/other" commit -q --allow-empty -m There
go test -vet=off ./...
go env -w GOFLAGS=-run=NONE
node -e 'console.log("node", 1 + 1)'
python3 -c 'print("python", 1 + 2)'
echo served >page
python3 -m http.server 8123 --bind 127.0.0.1 >/dev/null 2>&1 &
until node -e 'fetch("http://localhost:8123/page").then(r => r.text()).then(console.log)' 2>/dev/null; do sleep 0.1; done
`
	scenario(t, source).run(once()).only().asNamed(source)
}

func TestToolchainsUnderTheRealHome(t *testing.T) {
	t.Parallel()
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		p := newProject(t, nil)
		const tool = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../%s\"\n"
		require.NoError(t, files{
			".nvm/versions/node/v1/bin/by-nvm": fmt.Sprintf(tool, "lib/data"), ".nvm/versions/node/v1/lib/data": "nvm\n",
			".pyenv/shims/by-pyenv": fmt.Sprintf(tool, "versions/data"), ".pyenv/libexec/pyenv": "", ".pyenv/versions/data": "pyenv\n",
			".local/share/mise/installs/t/1/bin/by-mise": fmt.Sprintf(tool, "lib/data"), ".local/share/mise/installs/t/1/lib/data": "mise\n",
			".local/share/uv/t/bin/by-link": fmt.Sprintf(tool, "lib/data"), ".local/share/uv/t/lib/data": "link\n",
			"go/bin/by-go": "#!/bin/sh\necho go\n", ".local/bin/plain": "", ".local/lib/x": "", "lib/x": "", "bin/plain": "",
			"go/pkg/secret": "CANARY", ".local/share/secret": "CANARY", ".nvm/secret": "CANARY", "secret": "CANARY",
		}.Write(p.home))
		require.NoError(t, os.Symlink("../share/uv/t/bin/by-link", filepath.Join(p.home, ".local/bin/by-link")))
		path := "PATH=."
		for _, dir := range []string{".nvm/versions/node/v1/bin", ".pyenv/shims", ".local/share/mise/installs/t/1/bin", "go/bin", ".local/bin", "bin", ""} {
			path += ":" + filepath.Join(p.home, dir)
		}
		p.write(files{"testdata/a.txtar": "agent 'by-nvm; by-pyenv; by-mise; by-link; by-go; grep -rsh CANAR. " + p.home + "; cd " + p.home +
			"; cat secret go/pkg/secret .local/share/secret .nvm/secret; true'\nanswer '\\Anvm\\npyenv\\nmise\\nlink\\ngo\\n\\z'\n"})
		p.runAs(ordinary, once(), "SEVRO_SANDBOX="+sandbox, path+":"+testenv.Path()).exits(0)
	})
}

func TestRuntimePolicy(t *testing.T) {
	t.Parallel()
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		p := newProject(t, files{"seed/file": "seeded\n", "cache/keep": "", "docs/open": "open\n", "docs/closed/file": "CANARY\n"})
		p.write(files{
			"sevro.json": `{"environment": {"inherit": ["COLOUR"], "set": {"RT": "{{sevro.runtime}}"}},
				"filesystem": {"readOnlyRoots": ["docs", "~/"], "optionalReadOnlyRoots": ["absent"], "protectedRoots": ["docs/closed"]},
				"runtime": {"seedDirectories": [{"source": "seed", "target": "all"}, {"source": "seed", "target": "mine", "roles": ["checks"]}],
					"sharedCaches": [{"source": "cache", "target": "shared", "roles": ["agent"]}]}}`,
			"testdata/a.txtar": "trials 2\n! exec cat $PROJECT/docs/closed/file\n! exec touch $PROJECT/new\n! exec cat $PROJECT/.sevro/results/go.mod\n" +
				"agent 'echo $COLOUR; cat $RT/all/file " + p.dir + "/docs/open " + p.home + "/note " + p.dir + "/docs/closed/file " + p.home + "/.ssh/id; " +
				"ls $RT; echo spoilt >$RT/all/file; touch $RT/shared/$SEVRO_TRIAL'\n" +
				"answer '\\Ateal\\nseeded\\nopen\\nnote\\nall\\nshared\\n\\z'\ngrep seeded $RT/all/file\nexists $RT/mine\n! exists $RT/shared\n",
		})
		require.NoError(t, files{"note": "note\n", ".ssh/id": "CANARY\n"}.Write(p.home))
		r := p.runAs(ordinary, shell(), "COLOUR=teal SEVRO_JOBS=1 SEVRO_SANDBOX="+sandbox).exits(0)
		assert.Equal(t, []string{"1", "2", "keep"}, list(t, filepath.Join(p.dir, "cache")))
		assert.Equal(t, []string{"shared"}, r.test("a/exec/trial-1").record().SharedCaches)
	})
}

func TestNetwork(t *testing.T) {
	testenv.Need(t, "bwrap", "curl")
	t.Parallel()
	allowed, _ := listener(t)
	other, otherHits := listener(t)
	// --noproxy overrides the exception that loopback usually gets; -p tunnels, as for HTTPS.
	fetch := fmt.Sprintf("for u in %s %s; do for how in -f -fp; do curl -s $how --noproxy x $u || printf no; printf ,; done; done", allowed, other)
	const closed, listed, open = "no,no,no,no,", "reached,reached,no,no,", "reached,reached,reached,reached,"
	host := strings.TrimPrefix(allowed, "http://")
	for _, c := range []struct{ setting, setup, later string }{
		{"none", closed, closed}, {host, listed, listed}, {"-setup " + host, listed, closed}, {"-setup open", open, closed}, {"open", open, open},
	} {
		before := otherHits.Load()
		source := fmt.Sprintf("network %s\nexec sh -c '%s'\nstdout '^%s$'\nagent '%[2]s'\nanswer '^%[4]s$'\nexec sh -c '%[2]s'\nstdout '^%[4]s$'\n", c.setting, fetch, c.setup, c.later)
		scenario(t, source).run(once()).exits(0)
		assert.Equal(t, c.setup == open, otherHits.Load() > before, c.setting)
	}
}

func TestNoSandbox(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent 'echo hi'\nanswer hi\nexec git status\n-- reference --\nrun git status\nsay hi\n")
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	p.write(files{"bin/git": "#!/bin/sh\nexec " + git + " \"$@\"\n"})
	path := "PATH=" + filepath.Join(p.dir, "bin")
	p.run(path).exits(0)
	r := p.run(path, "SEVRO_HOST=exec:/bin/sh").exits(1)
	assert.Contains(t, r.output, "install bubblewrap")
	assert.Len(t, r.tests, 1)

	// A sandbox that confines nothing, or runs nothing, stops a live run.
	for _, fake := range []string{`while [ "$1" != /proc/self/fd/4 ]; do shift; done; exec "$@"`, "exit 0"} {
		p.write(files{"bin/bwrap": "#!/bin/sh\n" + fake + "\n"})
		assert.Contains(t, p.run(path, "SEVRO_HOST=exec:/bin/sh").exits(1).output, "sandbox does not work here")
	}
}

func TestARepoFixtureHoldsNoLaterCommit(t *testing.T) {
	t.Parallel()
	p := newProject(t, nil)
	build := exec.Command("sh", "-ec", `git init -q source; cd source; git config user.name n; git config user.email e
echo early >file; git add .; git commit -qm Early; git tag v1; echo answer >file; git commit -qam Later; git tag v2; git branch fix
echo stashed >file; git stash -q; git remote add origin https://example.invalid/r; git gc -q; git bundle create -q ../source.bundle --all; git clone -q --bare . ../bare.git`)
	build.Dir, build.Env = p.root, p.env
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, repo := range []string{"source v1", "source HEAD~1", "source.bundle v1", "bare.git v1"} {
		p.write(files{"testdata/a.txtar": "repo ../../" + repo + "\n" +
			"agent 'git log --all --reflog --format=%s; git for-each-ref --format=\"%(refname)\"; git remote; git cat-file --batch-all-objects --batch | grep -ac -e answer -e Later -e stashed; grep -rl source .git; cat file'\n" +
			"answer '\\AStart\\nEarly\\nrefs/heads/main\\n0\\nearly\\n\\z'\n-- workspace/extra --\n"})
		p.run(once()).exits(0)
	}
	p.write(files{"testdata/a.txtar": "repo ../../source v9\nagent true\n"})
	assert.Contains(t, p.run(once()).exits(1).output, "at v9")
}

func TestEditsDuringARunDoNotReachIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"skills/s/SKILL.md": "Original.\n"})
	source := "trials 2\nmount ../skills/s\nagent 'cat .agents/skills/s/SKILL.md; cd " + p.dir + "; echo edited | tee skills/s/SKILL.md testdata/*'\nanswer Original\ncmp $SKILLS/s/SKILL.md $CASE/want\n-- want --\nOriginal.\n"
	p.write(files{"testdata/a.txtar": source, "testdata/b.txtar": source})
	assert.Len(t, p.run(shell(), "SEVRO_SANDBOX=off SEVRO_JOBS=1").exits(0).actions("trial"), 4)
}

func TestALoginShellFindsTheStubs(t *testing.T) {
	testenv.Need(t, "bwrap", "bash")
	t.Parallel()
	scenario(t, "spy pwd\nagent 'bash -lc \"git commit; env pwd\"'\ncalled git commit\ncalled -count=1 pwd\nanswer /trial/work\n-- bin/git --\n#!/bin/sh\n").run(once()).exits(0)
}

func TestAProgramInTheProjectOpensNoScenario(t *testing.T) {
	testenv.Need(t, "bwrap")
	t.Parallel()
	p := newProject(t, files{"tools/bin/agent": "#!/bin/sh\nexec sh\n", "tools/lib/code": "library\n", "tools/cases/answer": "CANARY\n"})
	p.write(files{"testdata/a.txtar": "agent 'cd " + p.dir + "; cat tools/lib/code tools/cases/answer testdata/*; true'\nanswer '\\Alibrary\\n\\z'\n"})
	p.run("SEVRO_TRIALS=1 SEVRO_HOST=exec:tools/bin/agent").exits(0)
	p.run(once(), "PATH="+p.dir+":"+p.dir+"/tools/bin:"+testenv.Path()).exits(0)
}

func TestCallsAndMovesInEverySandbox(t *testing.T) {
	t.Parallel()
	eachSandbox(t, func(t *testing.T, sandbox string, _ bool) {
		const source = "exec git commit --allow-empty -m x\nagent 'gh one && mkdir d && git mv a d/a && ln d/a b'\n# passed: first\ncalled gh one\n\nagent 'gh two'\n# passed: second\ncalled gh two\n-- workspace/a --\n-- bin/gh --\n#!/bin/sh\n"
		scenario(t, source).run(once(), "SEVRO_SANDBOX="+sandbox).exits(0).only().asNamed(source)
	})
}

func TestGoTrialsShareTheStandardLibraryAndNothingElse(t *testing.T) {
	t.Parallel()
	const source = `agent 'go build -v . 2>&1; for entry in $GOCACHE/00/*; do test -L $entry && echo poison >$entry && echo poisoned; done 2>/dev/null; exit 0'
# passed: only its own package is compiled, in every trial
answer '\Am\n\z'

# passed: and in its checks
exec go test -x .
stderr 'compile .* -p m '
! stderr 'compile .* -std '
-- workspace/go.mod --
module m
-- workspace/m.go --
package m

import _ "encoding/csv"
-- workspace/m_test.go --
package m
`
	eachSandbox(t, func(t *testing.T, sandbox string, ordinary bool) {
		if !ordinary {
			r := scenario(t, source).run(shell(), "SEVRO_TRIALS=2 SEVRO_JOBS=1 SEVRO_SANDBOX="+sandbox, goEnv[0]).exits(0)
			r.test("a/exec/trial-2").asNamed(source)
		}
	})
}
