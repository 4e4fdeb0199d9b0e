package e2e

import (
	"encoding/xml"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

var reportFormats = []string{"text", "markdown", "json", "junit", "html"}

type junitFile struct {
	Failures int `xml:"failures,attr"`
	Suites   []struct {
		Name      string    `xml:"name,attr"`
		Timestamp time.Time `xml:"timestamp,attr"`
		Tests     []struct {
			Name    string    `xml:"name,attr"`
			Failure *string   `xml:"failure"`
			Skipped *struct{} `xml:"skipped"`
		} `xml:"testcase"`
	} `xml:"testsuite"`
}

func junitOf(p *project, runs ...string) (file junitFile) {
	p.t.Helper()
	out := p.sevro(append([]string{"report", "--format", "junit"}, runs...)...).exits(0).stdout
	require.Regexp(p.t, `^<\?xml(?s:.*)</testsuites>\n?$`, out)
	require.NoError(p.t, xml.Unmarshal([]byte(out), &file))
	return file
}

// hostile is markup in some format. It has no slash or quote, so that it can name a file.
const (
	hostile      = "<script>alert(1)<img src=x onerror=alert(2)>]]>\x1b[31m`a`|b**c**[d](e)@f&amp;"
	hostileShown = "<script>alert(1)<img src=x onerror=alert(2)>]]>\\x1b[31m`a`|b**c**[d](e)@f&amp;"
)

// hostileRun has it in an answer, a file's name and content, a check's name and a case's name.
func hostileRun(t *testing.T) *project {
	p := newProject(t, files{"testdata/<b>&|`.txtar": "agent -f task\n\n# check " + hostile + "\n! changed\n\n# it is polite\nanswer please\n\n" +
		"-- task --\necho '</script><!--" + hostile + "' | tee 'file " + hostile + "'\n"})
	p.run(once()).exits(1)
	return p
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	p := hostileRun(t)
	out := map[string]string{"show": p.sevro("show", "trial-1").exits(0).stdout}
	for _, format := range reportFormats {
		out[format] = p.sevro("report", "--format", format).exits(0).stdout
	}
	for format, text := range out {
		assert.NotContains(t, text, "\x1b", format)
	}
	junit := junitOf(p).Suites[0].Tests[0].Failure
	require.NotNil(t, junit)
	for _, text := range []string{out["text"], out["show"], *junit} {
		for _, where := range []string{"check ", "file ", "</script><!--"} {
			assert.Contains(t, text, where+hostileShown)
		}
	}
	assert.Equal(t, "check "+hostile, p.sevro("report", "--format", "json").report().Cases[0].Trials[0].Failures[0].Name)

	row := regexp.MustCompile(`(?m)^\| TestEvals.*`).FindString(out["markdown"])
	escape := regexp.MustCompile(`\\([[:punct:]])`)
	assert.Contains(t, escape.ReplaceAllString(row, "$1"), strings.Replace(hostileShown, "@", "@\u2060", 1))
	unescaped := escape.ReplaceAllString(row, "")
	assert.Equal(t, 5, strings.Count(unescaped, "|"), "four cells")
	assert.NotRegexp(t, "[<>`*\\[\\]&@]", unescaped)

	assert.Equal(t, 2, strings.Count(out["html"], "<script"), "the page's data and code")
	assert.NotRegexp(t, `<img|<b>|<!--`, out["html"])
}

func TestUnknownCostIsNeverZero(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent 'echo yes'\nanswer yes\n")
	p.run(once()).exits(0)
	for format, want := range map[string]string{
		"text": "tokens unknown, cost unknown", "markdown": "| unknown | unknown |\n", "json": `"costUsd": null`,
		"junit": `name="sevro.cost_usd" value="unknown"`, "html": "<dt>Cost</dt><dd>unknown</dd>",
	} {
		assert.NotRegexp(t, `\$0|"costUsd": 0|cost_usd" value="0`, p.sevro("report", "--format", format).exits(0).prints(want).stdout)
	}
	p.sevro("show", "trial-1").exits(0).prints("cost unknown")
}

func TestSmallCostIsNeverZero(t *testing.T) {
	testenv.Need(t, "claude")
	t.Parallel()
	p := scenario(t, "agent hi\nanswer done\n")
	p.write(files{"sevro.json": `{"prices": {"` + models["claude"] + `": {"input": 1, "cached": 1, "cacheWrite": 1, "output": 1}}}`})
	p.run(playing(t, nil, nil).live("claude")).exits(0)
	for _, format := range reportFormats {
		p.sevro("report", "--format", format).exits(0).prints("0.0011")
	}
}

func TestScriptedRunIsLabelled(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent hi\nanswer yes\n-- reference --\nsay yes\n")
	p.run().exits(0)
	for format, want := range map[string]string{
		"text": "A scripted run", "markdown": "A scripted run", "html": "A scripted run", "json": `"scripted": true`, "junit": `name="sevro.scripted" value="true"`,
	} {
		p.sevro("report", "--format", format).exits(0).prints(want)
	}
	for _, arm := range p.sevro("report", "--format", "json").report().Arms {
		assert.Nil(t, arm.Rate)
	}
	assert.Zero(t, junitOf(p).Failures, "the idle agent is meant to fail")
	p.sevro("show", "idle/trial-1").exits(0).prints("not a model's result")
}

func TestJUnitAgreesWithGoTest(t *testing.T) {
	t.Parallel()
	const second = "trials 2\nagent 'echo $SEVRO_TRIAL'\nanswer 2\n"
	p := newProject(t, files{
		"testdata/strict.txtar": second, "testdata/lenient.txtar": "threshold 1/2\n" + second,
		"testdata/crash.txtar": "trials 1\nagent 'exit 1'\nanswer 2\n", "testdata/prompt.txtar": "trials 1\nagent true\n", "events.json": "mine",
	})
	want := p.run(shell()).exits(1).actions(`/(trial-\d+|verdict)$`)
	p.env = append(p.env, "GOTESTSUM_JSONFILE=events.json")
	got := map[string]string{}
	for _, suite := range junitOf(p).Suites {
		assert.WithinDuration(t, time.Now(), suite.Timestamp, time.Hour)
		for _, one := range suite.Tests {
			name := strings.TrimPrefix(suite.Name, "TestEvals/") + "/" + strings.Replace(one.Name, " ", "/", 1)
			if got[name] = "pass"; one.Failure != nil {
				got[name] = "fail"
			} else if one.Skipped != nil {
				got[name] = "skip"
			}
		}
	}
	assert.Equal(t, want, got)
	assert.Equal(t, "mine", p.read("events.json"))
	p.sevro("report").exits(0).prints("4 cases: 1 passed, 1 failed, 1 not assessed, 1 skipped.")
}

func TestUnfinishedRunIsNotGreen(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent hi\nanswer yes\n-- reference --\nsay yes\n")
	p.run("-run=TestEvals/a/idle").exits(0)
	p.sevro("report").exits(0).prints("In 1 case, some arms had no trial.")

	// What a run leaves when it is killed during its first trial.
	dir := p.run(once()).exits(1).only().attrs["sevro.evidence"]
	require.NoError(t, errors.Join(os.Remove(dir+"/trial.json"), os.Remove(dir+"/../outcome.json")))
	for _, format := range []string{"text", "markdown", "html"} {
		p.sevro("report", "--format", format).exits(0).prints("1 case: 1 not assessed.")
	}
	assert.Equal(t, 1, junitOf(p).Failures)
	r := p.sevro("report", "--format", "json").report()
	assert.Equal(t, 1, r.Cases[0].Unrecorded)
	assert.Nil(t, r.Arms[0].CostUSD)
}
