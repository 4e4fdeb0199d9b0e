package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// blocks returns the code blocks of a page that are in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	source, err := os.ReadFile(filepath.Join(testenv.Root(), page))
	require.NoError(t, err)
	for _, m := range regexp.MustCompile("(?s)\n```"+language+"\n(.*?)```").FindAllStringSubmatch(string(source), -1) {
		found = append(found, m[1])
	}
	require.NotEmpty(t, found)
	return found
}

var meantToFail = regexp.MustCompile(`(?m)^(.*?) +# fails$`)

// follow runs a page's commands in dir, with a model that runs one shell line and is done.
func (p *project) follow(dir, script, line string) string {
	m := runningOnce(p.t, line, "Done.")
	bin, modules := filepath.Join(p.home, "bin"), strings.TrimPrefix(goEnv[1], "GOMODCACHE=")
	script = strings.NewReplacer(":MODEL", ":"+models["claude"], "../sevro", testenv.Root()).Replace(meantToFail.ReplaceAllString(script, "if $1; then exit 1; fi"))
	cmd := exec.Command("sh", "-exc", script)
	cmd.Dir, cmd.Env = dir, append(slices.Concat(p.env, goEnv, strings.Fields(m.env())),
		"GOBIN="+bin, "PATH="+bin+":"+testenv.Path(), "GOPROXY=file://"+modules+"/cache/download", "GONOSUMDB=*")
	out, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%s", out)
	return string(out)
}

var runName = regexp.MustCompile(`\d{8}-\d{6}-\w+`)

func shows(t *testing.T, page, output string) {
	plain := func(s string) string { return strings.Join(strings.Fields(runName.ReplaceAllString(s, "RUN")), " ") }
	for _, shown := range blocks(t, page, "text") {
		assert.Contains(t, plain(output), plain(shown))
	}
}

func TestTheReadme(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "claude")
	p, commands := emptyFolder(t), blocks(t, "README.md", "sh")
	examples, all, _ := strings.Cut(commands[0], "\n")
	assert.True(t, strings.HasPrefix(all, "go test ./... "), "the other command is the one that runs this test")
	p.follow(testenv.Root(), "SEVRO_RESULTS="+p.home+"/results "+examples, "")

	p.write(files{
		"go.mod": "module mine\n", "evals/testdata/fix-add.txtar": blocks(t, "README.md", "txtar")[0],
		"evals/evals_test.go": blocks(t, "README.md", "go")[0],
	})
	script := commands[1]
	source, err := os.ReadFile(filepath.Join(testenv.Root(), "README.md"))
	require.NoError(t, err)
	table := regexp.MustCompile("(?m)^\\| `(.*go test.*?)` \\|").FindAllStringSubmatch(string(source), -1)
	require.Len(t, table, 4)
	for _, row := range table {
		script += row[1] + "\n"
	}
	const fix = `echo 'add() { echo $(($1 + $2)); }' >add.sh`
	p.follow(p.dir, script, fix)
	shows(t, "README.md", p.follow(p.dir, "SEVRO_TRIALS=2 "+table[2][1]+" # fails", fix+"; echo notes >README.md"))
}

func TestTheFirstEval(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "claude")
	const page = "docs/first-eval.md"
	script := strings.Join(blocks(t, page, "sh"), "") + "grep -c 'no difference shown' report.html\n"
	shows(t, page, emptyFolder(t).follow(testenv.Root(), script, "cat .claude/skills/*/SKILL.md; git commit -am 'fix: a word'"))
}

var link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, glob := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/README.md"} {
		pages, err := filepath.Glob(filepath.Join(testenv.Root(), glob))
		require.NoError(t, err)
		for _, page := range pages {
			source, err := os.ReadFile(page)
			require.NoError(t, err)
			for _, m := range link.FindAllStringSubmatch(string(source), -1) {
				target := page
				if m[1] != "" {
					target = filepath.Join(filepath.Dir(page), m[1])
				}
				_, err := os.Stat(target)
				if assert.NoError(t, err, page) && m[2] != "" {
					content, _ := os.ReadFile(target) // a folder has no heading
					headings := strings.NewReplacer("`", "", ".", "", ":", "", " ", "-").Replace(strings.ToLower(string(content)))
					assert.True(t, strings.Contains(headings, "#-"+m[2]+"\n"), "%s: %s", page, m[0])
				}
			}
		}
	}
}
