package testscripts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine/fixture"
)

var options = Options{Hosts: []string{"claude"}, Env: []string{"DECLARED"}}

func lintFiles(t testing.TB, files fixture.Files) error {
	dir := t.TempDir()
	require.NoError(t, files.Write(dir))
	_, err := Load(dir, options)
	return err
}

func TestLint(t *testing.T) {
	const turn = "agent hi\n"
	for source, want := range map[string]string{
		"":                                   ":1: the scenario has no agent line",
		"trails 5\n" + turn:                  `:1: unknown setting "trails" (did you mean "trials"?)`,
		"Trials 5\n" + turn:                  `:1: unknown setting "Trials" (did you mean "trials"?)`,
		"trials 5\ntrials 6\n" + turn:        ":2: trials is already set at line 1",
		"threshold 80%\n" + turn:             ":1: bad threshold",
		"timeout 5\n" + turn:                 ":1: bad timeout",
		"[linux] trials 2\n" + turn:          ":1: a setting takes no condition",
		"network opn\n" + turn:               `(did you mean "open"?)`,
		"network -setup\n" + turn:            ":1: usage: network",
		"deny shel\n" + turn:                 `(did you mean "shell"?)`,
		"mount nowhere/*\n" + turn:           ":1: mount nowhere/* matches no folder",
		"keep s\n" + turn:                    `:1: no mount is called "s"`,
		"repo .\n" + turn:                    ":1: the repository . holds this eval",
		"mcp m sh $CASE/s.sh\n" + turn:       `:1: no private file "s.sh"`,
		turn + "trials 2":                    ":2: trials is a setting",
		"answer x\n" + turn:                  ":1: answer needs a turn before it",
		"agent fix the bug":                  ":1: agent takes one TEXT",
		"agent \"fix it\"":                   ":1: double quotes do not group",
		"agent ‘fix’":                        ":1: '\\u2018' is not a plain quote",
		"agent don't":                        ":1: a quote is left open",
		"agent ''":                           ":1: the prompt is empty",
		"agent -f tsak.md\n-- task.md --\nx": `:1: no private file "tsak.md" in this case (did you mean "task.md"?)`,
		"agent -skill s hi":                  `:1: no skill "s" is mounted`,
		"agent issue#12":                     ":1: this # starts a comment",
		turn + "answer #12":                  ":2: this # starts a comment",
		turn + "answer costs$5":              ":2: $5 is not set here",
		turn + "exists $PROJECT/x":           ":2: $PROJECT is not set here",
		turn + "exists $HOME/x":              ":2: checks have their own $HOME",
		turn + "exec sh -c 'ls $HOME'":       ":2: checks have their own $HOME",
		turn + "skip":                        ":2: skip works only before the first turn",
		turn + "stop":                        ":2: stop works only before the first turn",
		turn + "!changed":                    `:2: unknown command "!changed" (did you mean "! changed"?)`,
		turn + "!":                           ":2: a command is missing",
		turn + "! cp a b":                    ":2: cp asserts nothing",
		turn + "changed -onyl a":             `:2: unknown flag -onyl (did you mean "-only"?)`,
		turn + "changed a -only":             ":2: -only must come before",
		turn + "changed -only":               ":2: -only needs a glob",
		turn + "changed [":                   ":2: bad glob",
		turn + "changed $WORK/a":             ":2: bad glob",
		turn + "ran -turn":                   ":2: -turn must come before",
		turn + "ran -count=x a":              ":2: invalid value",
		turn + "answer '('":                  ":2: error parsing regexp",
		turn + "! grep '(' f":                ":2: error parsing regexp",
		turn + "! stdout '('":                ":2: error parsing regexp",
		turn + "json f a -match '('":         ":2: error parsing regexp",
		turn + "json f a -contains x":        ":2: x is not JSON",
		turn + "head moved":                  ":2: usage: head",
		turn + "! called gh":                 `:2: "gh" is neither a stub nor a spy`,
		turn + "! used-skill s":              `:2: no skill "s" is mounted`,
		turn + "! used-tool shel":            `(did you mean "shell"?)`,
		turn + "within":                      ":2: within needs a limit",
		turn + "judge -votes=2 x":            ":2: the number of votes must be odd",
		turn + "judge -diff -file f x":       ":2: usage: judge",
		turn + "metric n many":               `:2: "many" is neither`,
		turn + "exec sleep 9 &":              ":2: scenarios have no background",
		turn + "exec sh $CASE/t.sh":          `:2: no private file "t.sh"`,
		turn + "[host:cluade] changed":       `:2: unknown host "cluade" (did you mean "claude"?)`,
		turn + "[#] changed":                 `:2: unknown command "["`,
		turn + "[linx] changed":              ":2: unknown condition [linx]",
		turn + "setup exec true":             ":2: no turn follows",
		turn + "env HOME=x":                  ":2: the trial sets $HOME",
		turn + "--a.txt--":                   ":2: a file's marker is",
		"agent hi\ranswer x":                 `:1: stray '\r'`,

		turn + "! json f .a":                   `:2: .a is not a gjson path (did you mean "a"?)`,
		turn + "json f '$.a[0].b' 1":           `(did you mean "a.0.b"?)`,
		turn + "json f a.b[12]":                `(did you mean "a.b.12"?)`,
		turn + "json f .":                      `(did you mean "@this"?)`,
		turn + "rm a\n" + turn:                 ":2: what a check writes is undone",
		turn + "cp stdout $WORK/a\n\n" + turn:  ":2: what a check writes is undone",
		turn + "exec git commit -m x\n" + turn: ":2: what a check writes is undone",
		turn + "read d/r.md\n-- skills/s/SKILL.md --\nx\n-- skills/s/d/r.md --": ":2: d/r.md is a file of s, and is not in the workspace: write $SKILLS/s/d/r.md",

		turn + "! exec sh t.sh\n-- t.sh --":                ":2: t.sh is a private file",
		turn + "chmod 755 $CASE/f\n-- f --":                "read-only in a check",
		turn + "cd sub\nexists a\n\n! exists b":            ":5: the cd in the check above",
		turn + "! used-tool bash":                          "unknown kind of tool",
		turn + "! used-tool Shell":                         "unknown kind of tool",
		turn + "schema f s\n-- s --\n{\"type\": 5}":        ":2: bad schema",
		turn + "-- ../x --":                                ":2: bad file name",
		turn + "-- /etc/x --":                              ":2: bad file name",
		turn + "-- workspace/../../x --":                   ":2: bad file name",
		turn + "-- workspace\\x --":                        ":2: bad file name",
		turn + "-- a --\n1\n-- a --":                       ":4: a is already in the archive, at line 2",
		turn + "-- a --\n-- a/b --":                        ":3: a is a file",
		turn + "-- Workspace/a --":                         `:2: Workspace would be a private folder (did you mean "workspace"?)`,
		turn + "-- refernce --":                            `(did you mean "reference"?)`,
		turn + "-- skills/s/skill.md --":                   "must be spelt SKILL.md",
		turn + "-- workspace/a.sql --\n-- section two --":  `:3: this line starts a file "section two"`,
		turn + "-- reference --\n\nsya hi":                 `:4: unknown step "sya"`,
		turn + "-- reference --\nwrite a b":                `:3: no private file "b"`,
		turn + "-- reference --\nskill s":                  `:3: no skill "s"`,
		turn + "-- reference --\ntool x {":                 ":3: usage: tool",
		turn + "changed\n-- reference --\nfails changed":   ":4: fails belongs in a wrong agent",
		turn + "# it is\nchanged\n-- wrong/x --\nfails it": `:5: no check is called "it"`,
	} {
		assert.ErrorContains(t, lintFiles(t, fixture.Files{"a.txtar": source}), want, "%q", source)
	}
}

func TestLintAccepts(t *testing.T) {
	for _, source := range []string{
		"agent '- a list, with #12, $5 and \"quotes\"' # why",
		"env A=1\nagent hi\nenv B=$A\nexec echo $B ${WORK@R} $DECLARED\nran '--no-verify'\nran -- -turn\njson stdout n -1",
		"exec date\ncp stdout $CASE/before\nagent hi\ncmp stdout $CASE/before\nexec pytest $CASE/t.py::one\nexec grep -F '$HOME' f\ncp t.py .\nexec cat t.py\n-- t.py --",
		"agent hi\njson f ..0.a\njson f '$schema'\njson f 'a.#(b==\"c[0]\")'\njson f '[a,b]'",
		"agent hi\nsetup rm a\nagent hi\ncp stdout $TMPDIR/a\nagent hi\nrm a\nexec make\nagent hi\n! exec git commit\nagent hi\nrm a",
		"agent hi\nread d/r.md\nread $SKILLS/s/d/r.md\n-- workspace/d/r.md --\n-- skills/s/SKILL.md --\nx\n-- skills/s/d/r.md --",
		"agent -f t -skill s\n-- t --\nx\n-- skills/s/SKILL.md --\nx",
		"agent hi\nexec ls $CASE/dir\n! answer '\\$HOME'\n-- dir/f --\n-- workspace/a b --",
	} {
		assert.NoError(t, lintFiles(t, fixture.Files{"a.txtar": source}), source)
	}
}

func TestEveryFaultIsReportedOnce(t *testing.T) {
	err := lintFiles(t, fixture.Files{"_shared.txtar": "trials x\n", "a.txtar": "agent hi\nanswr x\nchangd\n", "b.txtar": "agent hi\n", "c/_shared.txtar": "agent hi\n", "c/d.txtar": "agent hi\n"})
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), 4, err)
	assert.ErrorContains(t, lintFiles(t, fixture.Files{"a.txt": ""}), "no .txtar scenario")
}

func TestOneSlipIsOneFault(t *testing.T) {
	for source, want := range map[string]string{
		"agent 'it's'\nanswer x\n": ":1: a quote is left open",
		"mount skills/s\nagent hi\nused-skill s\n-- reference --\nskill s\n": `(did you mean "../../skills/s"?)`,
	} {
		err := lintFiles(t, fixture.Files{"evals/testdata/a.txtar": source, "skills/s/SKILL.md": "x"})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestSharedChecksComeLast(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, fixture.Files{
		"_shared.txtar":   "mkdir outer\nagent ...\n! changed\n",
		"a/_shared.txtar": "mkdir inner\nagent ... # each case\n\n# no commit\nhead unchanged\n",
		"a/b.txtar":       "agent one\nagent two\ncd inner\nexists f\n-- wrong/w --\nfails no commit\n",
	}.Write(dir))
	cases, err := Load(dir, options)
	require.NoError(t, err)
	assert.Equal(t, []string{"mkdir outer", "mkdir inner"}, cases[0].Setup)
	assert.Equal(t, []string{"2 cd inner", "cd inner", "2 ", "exists f", "2 ! changed", "! changed", "2 no commit", "head unchanged"}, cases[0].Grading)

	for shared, want := range map[string]string{
		"agent hi\n":              ":1: a turn belongs in a scenario",
		"[linux] agent ...\n":     ":1: a turn belongs in a scenario",
		"agent ...\nagent ...\n":  ":2: a turn belongs in a scenario",
		"agent ...\ntrials 2\n":   ":2: trials is a setting",
		"agent ...\nsetup rm a\n": ":2: no turn follows",
	} {
		assert.ErrorContains(t, lintFiles(t, fixture.Files{"_shared.txtar": shared, "a.txtar": "agent hi\n"}), "_shared.txtar"+want)
	}
}

func FuzzLoad(f *testing.F) {
	seeds, err := filepath.Glob("../sevrotest/internal/e2e/testdata/*/*.txtar")
	require.NoError(f, err)
	for _, seed := range seeds {
		data, err := os.ReadFile(seed)
		require.NoError(f, err)
		f.Add(data)
	}
	temp := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := parseArchive("a.txtar", data)
		if err != nil {
			assert.True(t, strings.HasPrefix(err.Error(), "a.txtar:"), err)
			return
		}
		l := newLoader(options, temp)
		delete(l.settings, "mount") // a drawn glob could walk the whole machine
		l.scenario("a", "a.txtar", []*archive{a})
		for _, err := range l.errs {
			assert.Regexp(t, `\Aa.txtar:[1-9]\d*: `, err.Error())
		}
	})
}
