package extension

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
)

type builtinCheck struct {
	ID     string        `json:"id"`
	Status engine.Status `json:"status"`
	Detail string        `json:"detail"`
	Refs   [0]string     `json:"evidenceRefs"`
}

type evaluateParams struct {
	CaseID    string `json:"caseId"`
	Execution struct {
		Status engine.Execution `json:"status"`
	} `json:"execution"`
	Observations  []observation   `json:"observations"`
	Checks        []builtinCheck  `json:"builtinChecks"`
	Artifacts     []artifactRef   `json:"artifacts"`
	Data          json.RawMessage `json:"extensionData"`
	Configuration json.RawMessage `json:"configuration"`
	Policy        string          `json:"selectedTaskVerdictPolicy,omitempty"`
}

// An evaluation turns one reply into checks.
type evaluation struct {
	*prepared
	whole  map[string]bool // for all that a result may cite, whether it is complete
	checks []engine.Check
}

func (p *prepared) evaluate(t *engine.Trial, builtIn []engine.CheckRecord) {
	ev := &evaluation{prepared: p, whole: map[string]bool{}}
	var metrics []engine.Metric
	var changed error
	answered := t.Check(engine.Check{Name: "the extension's evaluate", At: p.id, Action: true, Grade: func(e *engine.Evidence) engine.Result {
		o, err := call(t.Context(), p.client, "evaluate", ev.params(e, builtIn, t.Scratch()))
		if err == nil {
			metrics = ev.read(o)
			err = o.Err()
		}
		if e.Fault(err); errors.Is(err, errChanged) {
			changed = err
		}
		return engine.Result{Status: engine.Passed, Proven: true}
	}})
	if changed != nil {
		t.Halt(changed)
	}
	if !answered {
		return
	}
	for _, c := range ev.checks {
		t.Check(c)
	}
	for _, m := range metrics {
		t.Metric(m.Name, *m.Value, m.Unit)
	}
}

func (ev *evaluation) params(e *engine.Evidence, builtIn []engine.CheckRecord, dir string) evaluateParams {
	params := evaluateParams{
		CaseID: ev.ID, Observations: ev.observations(e), Checks: []builtinCheck{}, Artifacts: ev.exportArtifacts(e, dir),
		Data: ev.data, Configuration: json.RawMessage(ev.Configuration), Policy: ev.Config.Policy,
	}
	params.Execution.Status = engine.ExecutionCompleted
	for _, c := range builtIn {
		params.Checks = append(params.Checks, builtinCheck{ID: c.Name, Status: c.Status, Detail: text.Head(c.Detail, 4000)})
		ev.whole[c.Name] = c.Status != engine.Unavailable
	}
	for _, a := range params.Artifacts {
		ev.whole[a.ID] = a.ID != transcriptArtifact && jsoncases.SourceOf(a.ID) != engine.ToolsSource || e.Gap(engine.ToolsSource) == ""
	}
	for _, o := range params.Observations {
		ev.whole[o.ID] = o.Completeness == complete
	}
	return params
}

// add makes a check of a result that is already known.
func (ev *evaluation) add(c engine.Check, status engine.Status, detail string, cited ...string) {
	c.At, c.Grade = ev.id, func(e *engine.Evidence) engine.Result {
		e.Examine(engine.AnswerSource)
		for _, id := range cited {
			if source := jsoncases.SourceOf(id); string(source) != id {
				e.Examine(source)
			}
		}
		return engine.Result{Status: status, Detail: detail, Proven: true}
	}
	ev.checks = append(ev.checks, c)
}

func (ev *evaluation) has(name string) bool {
	return slices.ContainsFunc(ev.checks, func(c engine.Check) bool { return c.Name == name })
}

func (ev *evaluation) read(o *formats.Object) (metrics []engine.Metric) {
	defer o.Done()
	for _, v := range o.Take("checks").Required().List() {
		ev.readResult(v, false)
	}
	for _, v := range o.Take("domainOutcomes").List() {
		ev.readResult(v, true)
	}
	for _, c := range ev.Checks {
		if c.Lines == nil && !ev.has(c.Name) {
			ev.add(engine.Check{Name: c.Name}, engine.Unavailable, "the case declares it, and the extension gave no result with its id")
		}
	}
	for _, id := range ev.Required {
		if whole, supplied := ev.whole[id]; supplied && !whole {
			ev.add(engine.Check{Name: "the evidence " + id}, engine.Unavailable, "the case requires it, and it is incomplete")
		}
	}
	ev.readRecommendation(o.Take("taskVerdictRecommendation"))
	for _, v := range o.Take("metrics").List() {
		m := v.Fields()
		value, number := m.Take("value"), math.NaN()
		if value.Type == gjson.Number {
			number = value.Num
		} else if value.Given() {
			value.Problem("a metric's value is a number or null")
		}
		metrics = append(metrics, engine.Metric{Name: m.Take("id").Required().Text(), Value: &number, Unit: m.Take("unit").Text()})
		m.Done()
	}
	return metrics
}

func (ev *evaluation) readResult(v formats.Value, observed bool) {
	o := v.Fields()
	defer o.Done()
	c := engine.Check{Name: o.Take("id").Required().Text(), Observed: observed}
	status, detail, cited := engine.Status(o.Take("status").Text()), o.Take("detail").Text(), o.Take("evidenceRefs").Texts()
	if observed {
		detail = strings.TrimSpace(detail + " " + o.Take("data").Compact())
	}
	_, taken := ev.whole[c.Name]
	switch {
	case !strings.HasPrefix(c.Name+".", ev.id+".") || taken || ev.has(c.Name):
		v.Problem("the id %q must start with %q, and be given once", c.Name, ev.id+".")
	case status != engine.Passed && status != engine.Failed && status != engine.Unavailable:
		v.Problem("%s has the status %q: want passed, failed or unavailable", c.Name, status)
	case status == engine.Passed && len(cited) == 0:
		v.Problem("%s passes, but cites no evidence", c.Name)
	}
	for _, id := range cited {
		switch whole, supplied := ev.whole[id]; {
		case !supplied:
			v.Problem("%s cites %q, which is not among the evidence", c.Name, id)
		case !whole && status == engine.Passed:
			status, detail = engine.Unavailable, fmt.Sprintf("the extension's pass rests on %s, which is incomplete", id)
		}
		c.OnSkill = c.OnSkill || jsoncases.SourceOf(id) == engine.ContextSource
	}
	ev.add(c, status, detail, cited...)
}

const recommendation = "the extension's recommendation"

func (ev *evaluation) readRecommendation(v formats.Value) {
	switch verdict := engine.Verdict(v.Text()); {
	case ev.Config.Policy == "" && v.Given():
		v.Problem("it recommends a verdict, but no Policy was chosen")
	case ev.Config.Policy == "":
	case verdict == engine.VerdictPassed || verdict == engine.VerdictFailed:
		ev.add(engine.Check{Name: recommendation, Observed: true}, engine.Status(verdict), "under "+ev.Config.Policy)
	case verdict == engine.VerdictNotAssessed:
		ev.add(engine.Check{Name: recommendation}, engine.Unavailable, "it is not to assess the trial")
	default:
		v.Problem("the policy %s needs a taskVerdictRecommendation of passed, failed or not_assessed", ev.Config.Policy)
	}
}

// recommended is the verdict policy of an extension.
func recommended(r engine.Record) bool {
	return slices.ContainsFunc(r.Observed, func(c engine.CheckRecord) bool { return c.Name == recommendation && c.Status == engine.Passed })
}
