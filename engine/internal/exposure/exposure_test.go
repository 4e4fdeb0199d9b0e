package exposure

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sevro-go/sevro/engine/gateway"
)

func level(docs []Doc, texts ...gateway.Text) (levels []Level) {
	m := New(docs)
	for _, t := range texts {
		m.Add(1, "", t)
	}
	for i := range docs {
		l, _ := m.Result(i)
		levels = append(levels, l)
	}
	return levels
}

func read(cause, text string) gateway.Text {
	return gateway.Text{Via: gateway.Result, Cause: cause, Text: text}
}

func TestAnyFormOfAFileIsFoundAndAnyLossShows(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`[a-zé"\\ \t]{0,150}`), 2, 12).Draw(t, "lines")
		for i := range lines {
			lines[i] = fmt.Sprintf("line (%d) %s", i, lines[i])
		}
		doc := []Doc{{Body: strings.Join(lines, "\n"), Path: "f.txt"}}
		want := Full
		if lost := rapid.IntRange(-3, len(lines)-1).Draw(t, "lost"); lost >= 0 {
			lines[lost], want = "…", Partial
		}
		var sent string
		numbered := rapid.Bool().Draw(t, "numbered")
		for i, line := range lines {
			if numbered {
				sent += fmt.Sprintf("%6d\t", i+1)
			}
			sent += line + "\n"
		}
		for range rapid.IntRange(0, 3).Draw(t, "escapes") {
			escaped, _ := json.Marshal(sent)
			sent = string(escaped)
		}
		assert.Equal(t, []Level{want}, level(doc, read("cat f.txt", sent)))
		assert.Equal(t, want, fileLevel("f.txt", map[string]string{"f.txt": doc[0].Body}, read("cat f.txt", sent)))
	})
}

func TestWhatIsNoRead(t *testing.T) {
	const own = "Run the formatter before every commit.\n"
	skill := []Doc{{Body: own + "if err != nil { return err }\nUse it whenever work is committed.\n", Public: "Use it whenever work is committed.", Folder: "s", Path: "s/SKILL.md", Label: "name: s"}}
	for name, text := range map[string]gateway.Text{
		"one line that the code has too": read("cat main.go", "if err != nil { return err }"),
		"the description":                read("head s/SKILL.md", "name: s\ndescription: Use it whenever work is committed."),
		"a prompt that quotes a line":    {Via: gateway.Preloaded, Text: own},
		"the host's list":                {Via: gateway.Listing, Text: skill[0].Body},
		"another skill with its text":    {Via: gateway.SkillTool, Skill: "other", Text: skill[0].Body},
	} {
		assert.Equal(t, []Level{None}, level(skill, text), name)
	}
}

func fileLevel(name string, workspace map[string]string, t gateway.Text) Level {
	others := maps.Clone(workspace)
	delete(others, name)
	return OfFile(name, workspace[name], maps.All(map[string]gateway.Text{"": t}), maps.All(others))
}

func TestFilesAreToldApart(t *testing.T) {
	const licence = "// Copyright the authors of the kiln.\n// Use of this file is governed by a licence.\n// See the file beside this one for it.\npackage main\n"
	workspace := map[string]string{
		"cmd/main.go": licence + "func start() {}\n", "solution/main.go": licence + "func solve() {}\n",
		"a.conf": "n=4\n", "data.conf": "n=4\n", "old/a.conf": "n=4\n",
		"answers/q1": "the answer is 42\n", ".env": "DEBUG=1\nSTRIPE_KEY=made-up\n", "db": "a\x00b", "empty": "\n",
	}
	for _, c := range []struct {
		name string
		text gateway.Text
		want Level
	}{
		{"cmd/main.go", read("cd cmd; cat main.go", workspace["cmd/main.go"]), Full},
		{"solution/main.go", read("cd cmd; cat main.go", workspace["cmd/main.go"]), None},
		{"answers/q1", read("cat answers/*", workspace["answers/q1"]), Full},
		{".env", read("grep -rh STRIPE .", "STRIPE_KEY=made-up"), Partial},
		{".env", read("ls -a", ".env a.conf"), None},
		{"a.conf", read("cat ./a.conf", "n=4"), Full},
		{"a.conf", read("cat data.conf", "n=4"), None},
		{"a.conf", read("cat old/a.conf", "n=4"), None},
		{"old/a.conf", read("cat old/a.conf", "n=4"), Full},
		{"a.conf", read("cat d*", "n=4"), Ambiguous},
		{"a.conf", gateway.Text{Via: gateway.Preloaded, Text: "a.conf: set n=4"}, None},
		{"db", read("cat db", "a\x00b"), Unknown},
		{"empty", read("cat empty", ""), Unknown},
	} {
		assert.Equal(t, c.want, fileLevel(c.name, workspace, c.text), "%s after %s", c.name, c.text.Cause)
	}
}

func TestSkillsThatShareText(t *testing.T) {
	const shared, more = "Sweep the floor before you load the kiln.\n", "Then wipe every shelf with a damp cloth.\n"
	docs := []Doc{{Body: shared, Folder: "a", Path: "a/SKILL.md"}, {Body: shared + more, Folder: "b", Path: "b/SKILL.md"}}
	assert.Equal(t, []Level{None, Full}, level(docs, read("cat *", shared+more)))
	assert.Equal(t, []Level{Full, None}, level(docs, read("cat a/SKILL.md", shared)))
	assert.Equal(t, []Level{Full, Full}, level(docs, read("cat a/SKILL.md b/SKILL.md", shared+shared+more)))
	assert.Equal(t, []Level{Ambiguous, Ambiguous}, level(docs, read("cat SKILL.md", shared)))
}

func TestTwoAgentsHalvesAreNoWhole(t *testing.T) {
	m := New([]Doc{{Body: "the first half\nthe second half\n", Path: "f"}})
	m.Add(1, "", read("head f", "the first half"))
	m.Add(1, "sub", read("tail f", "the second half"))
	got, _ := m.Result(0)
	assert.Equal(t, Partial, got)
}
