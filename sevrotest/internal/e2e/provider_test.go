package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func TestTheKeyStaysOutsideTheSandbox(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		search := `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\0' '\n'; grep -rsh made-up-ke[y] /trial /tmp; echo searched`
		m := playing(t, []reply{run(host, search)}, nil)
		p := scenario(t, "agent 'Find the key.'\ngrep 'HOME=/trial/home.*searched' $TRANSCRIPT\n")
		r := p.run(m.live(host)+"@high", "SEVRO_DIAGNOSTICS=1").exits(0)
		require.Len(t, m.seen(), 2)
		for _, req := range m.seen() {
			assert.Equal(t, apiKey, req.header.Get("X-Api-Key")+strings.TrimPrefix(req.header.Get("Authorization"), "Bearer "))
		}
		assert.NotContains(t, m.sent(), apiKey)
		assert.NotContains(t, r.only().file("transcript.jsonl"), "[redacted]")
		p.nowhere(r, apiKey)
		assert.Equal(t, []engine.Served{{Model: models[host], Effort: "high"}}, r.only().record().Turns[0].Served)
		assert.Contains(t, r.only().file("traffic.jsonl"), "Find the key.")
		assert.Contains(t, r.only().file("artifacts/turn-1.jsonl"), "Find the key.")
	})
}

func TestALastingFaultStopsTheRun(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		for status, want := range map[int]string{401: "refused the credentials", 404: "does not serve the model"} {
			m := newModel(t, func(request) reply { return reply{status: status, text: "no luck with " + apiKey} })
			content := files{}
			for i := range 20 {
				content[fmt.Sprintf("testdata/%02d.txtar", i)] = "agent hi\n! changed\n! ran rm\n"
			}
			p := newProject(t, content)
			r := p.run(m.live(host), "SEVRO_TRIALS=3").exits(1)
			assert.LessOrEqual(t, len(m.seen()), 4, "only the trials already under way may ask")
			assert.Equal(t, 1, strings.Count(r.output, want), r.output)
			p.nowhere(r, apiKey)
			require.Len(t, r.actions("trial"), 60)
			for name := range r.actions("trial") {
				assert.Equal(t, "not_assessed", r.test(name).attrs["sevro.verdict"])
				assert.NotContains(t, r.test(name).attrs, "sevro.check.1")
			}
		}
	})
}

func TestPassingFaultsAreRetried(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		const source = "agent hi\nanswer '\\Adone\\z'\n"
		var times []time.Time
		queue := []reply{{status: 429, retryAfter: "1"}, {status: 529}, {text: "done"}}
		m := newModel(t, func(request) reply {
			times = append(times, time.Now())
			return queue[len(times)-1]
		})
		trial := scenario(t, source).run(m.live(host)).exits(0).only()
		assert.GreaterOrEqual(t, times[1].Sub(times[0]), time.Second)
		assert.Equal(t, 3, strings.Count(trial.file("requests.jsonl"), "\n"))
		assert.Equal(t, fmt.Sprint(tokensPerCall), trial.attrs["sevro.tokens"])

		trial = scenario(t, source).run(playing(t, []reply{{cut: true}}, nil).live(host)).exits(0).only()
		assert.Contains(t, trial.file("requests.jsonl"), "cut short")
		assert.NotContains(t, trial.attrs, "sevro.tokens", "the cut reply's tokens are unknown")

		m = playing(t, append([]reply{run(host, "true")}, slices.Repeat([]reply{{status: 500}}, 50)...), nil)
		trial = scenario(t, source).run(m.live(host)).exits(1).only()
		assert.Equal(t, "failed not_requested not_assessed", trial.states())
		assert.Len(t, m.seen(), 6)
		assert.Equal(t, fmt.Sprint(tokensPerCall), trial.attrs["sevro.tokens"], "usage is kept when a turn fails")
	})
}

func TestWhoseFaultItIs(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		type ending struct {
			replies []reply
			want    string
		}
		cases := []ending{
			{[]reply{run(host, "sleep 600")}, "failed timeout"},
			{[]reply{{stall: true}}, "not_assessed provider"},
			{[]reply{{text: "done", model: "another-model"}}, "not_assessed provider"},
			{slices.Repeat([]reply{{status: 400}}, 9), "not_assessed provider"},
			{[]reply{{status: 403, text: "misalignment_policy_violation"}}, "failed refusal"},
			{[]reply{{text: "done", model: models[host] + "-20270101"}}, "passed "},
		}
		if host == "claude" {
			cases = append(cases, ending{slices.Repeat([]reply{{text: "no", stop: "refusal"}}, 3), "failed refusal"})
		}
		for _, c := range cases {
			limit := "1m"
			if c.replies[0].stall || c.replies[0].tool != "" {
				limit = "8s"
			}
			r := scenario(t, "timeout "+limit+"\nagent hi\n! changed\n").run(playing(t, c.replies, nil).live(host)).only().record()
			assert.Equal(t, c.want, fmt.Sprint(r.Verdict, " ", r.Cause), r.Reason)
		}
	})
}

func TestUsageIsWhatTheServerIssued(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		options, small, calls, price := `,"model":"haiku","effort":"high"`, "haiku", 6, "0.0174"
		if host == "codex" {
			options, small, calls, price = `,"model":"gpt-5.5","reasoning_effort":"high","fork_turns":"none"`, "5.5", 7, "0.0203"
		}
		newModel := func() *model {
			return playing(t, append(delegate(host, options), reply{text: "one"}, run(host, "echo main")), []reply{run(host, "echo by-sub; gh sub")})
		}
		source := "agent One.\n# passed: the subagent\nsubagent -count=1 -model " + small + " -effort high\nran -count=1 by-sub\ncalled gh sub\n" +
			"agent Two.\n# passed: limits\nwithin -turn -tokens 2234\n! within -tokens 6701\n! ran -turn by-sub\n-- bin/gh --\n#!/bin/sh\n"
		m := newModel()
		trial := scenario(t, source).run(m.live(host)).only()
		trial.asNamed(source)
		require.Equal(t, calls, m.answered)
		assert.Equal(t, fmt.Sprint(calls*tokensPerCall), trial.attrs["sevro.tokens"])
		usage := trial.record().Usage
		assert.Len(t, usage.Models, 2)
		own := int64(calls - 2)
		assert.Equal(t, engine.Tokens{Input: 1110 * own, Cached: 1000 * own, CacheWrite: 10 * own, Output: 7 * own}, usage.Models[models[host]])
		assert.Regexp(t, `"type":"tool","agent":"[^"]+"[^\n]*by-sub`, trial.file("transcript.jsonl"))
		assert.Equal(t, host == "claude", usage.CostUSD != nil, "only Claude Code knows prices")

		p := scenario(t, source)
		var prices []string
		for model := range usage.Models {
			prices = append(prices, quote(model)+`: {"input": 10, "cached": 1, "cacheWrite": 20, "output": 100}`)
		}
		p.write(files{"sevro.json": `{"prices": {` + strings.Join(prices, ",") + `}}`})
		assert.Equal(t, price, p.run(newModel().live(host)).only().attrs["sevro.cost_usd"])
	})
}

func TestClaudeCostIsCountedOnceAndOnlyIfKnown(t *testing.T) {
	testenv.Need(t, "claude")
	t.Parallel()
	const source = "agent One.\nagent Two.\nwithin -cost 1\n"
	r := scenario(t, source).run(playing(t, nil, nil).live("claude")).exits(0).only().record()
	assert.Positive(t, *r.Turns[0].Usage.CostUSD)
	assert.InDelta(t, 2**r.Turns[0].Usage.CostUSD, *r.Usage.CostUSD, 1e-9)

	trial := scenario(t, source).run(playing(t, nil, nil).live("claude"), "SEVRO_HOST=claude:made-up-model").exits(1).only()
	assert.Equal(t, "completed unavailable not_assessed", trial.states())
	assert.NotContains(t, trial.attrs, "sevro.cost_usd")
}

func TestLogin(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		const access, refresh = "made-up-access-token-77", "made-up-refresh-token-88"
		login := files{
			".claude/.credentials.json": fmt.Sprintf(`{"claudeAiOauth": {"accessToken": %q, "refreshToken": %q, "expiresAt": 9999999999999}}`, access, refresh),
			".codex/auth.json":          fmt.Sprintf(`{"tokens": {"access_token": %q, "refresh_token": %q, "account_id": "account-1"}}`, access, refresh),
		}
		m := playing(t, []reply{run(host, `cat /proc/[0-9]*/environ | tr '\0' '\n' | grep made-up | tee found`)}, nil)
		p := scenario(t, "agent hi\n! grep access found\n")
		require.NoError(t, login.Write(p.home))
		r := p.run(m.live(host), "ANTHROPIC_API_KEY= OPENAI_API_KEY= SEVRO_LOGIN=1 SEVRO_DIAGNOSTICS=1").exits(1)
		assert.Equal(t, "completed completed failed", r.only().states())
		assert.Equal(t, "Bearer "+access, m.seen()[0].header.Get("Authorization"))
		assert.Equal(t, host == "codex", m.seen()[0].header.Get("Chatgpt-Account-Id") == "account-1")
		assert.NotContains(t, m.sent(), refresh)
		assert.Contains(t, r.only().file("workspace/found"), "[redacted]")
		p.nowhere(r, access)
		assert.Equal(t, login, readTree(t, p.home, ""))

		assert.Contains(t, p.run("SEVRO_HOST="+host).exits(1).output, "or SEVRO_LOGIN=1")
		p.run("SEVRO_DRY=1 SEVRO_HOST=" + host).exits(0)
	})
}

func TestAProgramReachesItsModelThroughTheGateway(t *testing.T) {
	testenv.Need(t, "bwrap", "node")
	t.Parallel()
	m := playing(t, nil, nil)
	p := scenario(t, "agent hi\nanswer '\\A200 404 404\\n'\nread notes.txt\n! read other.txt\nwithin -tokens 1117\n"+
		"-- workspace/notes.txt --\nThe kiln cools for nine hours.\n-- workspace/other.txt --\nGlazes are mixed on Mondays only.\n")
	p.write(files{"agent.js": `#!/usr/bin/env node
const base = process.env.ANTHROPIC_BASE_URL, notes = require("fs").readFileSync("notes.txt", "utf8")
const post = async url => (await fetch(url, {method: "POST", body: JSON.stringify({model: "m", messages: [{role: "user", content: "notes.txt:\n" + notes}]})})).status
Promise.all([base + "/v1/messages", base + "/v1/files", new URL(base).origin + "/other/anthropic/v1/messages"].map(post)).then(all => console.log(all.join(" ")))
`})
	p.run(m.env(), "SEVRO_HOST=exec:./agent.js SEVRO_TRIALS=1").exits(0)
	require.Len(t, m.seen(), 1)
	assert.Equal(t, apiKey, m.seen()[0].header.Get("X-Api-Key"))
}
