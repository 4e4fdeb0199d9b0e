package skillevals

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

var (
	assertionKeys = []string{"assertions", "expectations", "expected_behavior", "expected_behaviors", "expected_behaviour", "checks", "criteria", "success_criteria", "rubric"}
	outcomeKeys   = []string{"expected_output", "ground_truth", "expected_outcome", "expected_result", "expected_answer", "expected"}
	// neutral matches the types under which a claim means just what it says.
	neutral = regexp.MustCompile(`^(|semantic|qualitative|quality|llm.*|judge.*|rubric|manual|human.*|behaviou?r(al)?|content|structur(e|al)|custom|outcome|positive)$`)
	// expects matches the other fields whose name says that they are about the result.
	expects = regexp.MustCompile(`^(anti|not|un|negative)?(expect|must|should|assert|forbid|fail|require)|criteri|antipattern|redflag`)
)

// runs matches a command up to the name of the script that it runs.
const runs = `(^|[;&|(])\s*(\w+=\S*\s+)*((\S*/)?(python[\d.]*|node|bun|deno|tsx|npx|uvx?|ruby|perl|go|(ba|z)?sh|source|env|sudo|exec|time(out)?)\s+([^\s;&|]+\s+)*?)?["']?([^\s;&|]*/)?`

// readExpectations reads what is left of an object into the checks of the latest turn.
func (e *eval) readExpectations(o *formats.Object) {
	t := &e.turns[len(e.turns)-1]
	if nested := o.Take("execution"); nested.IsObject() {
		o.Rest = append(o.Rest, nested.Fields().Rest...)
	}
	var asserted []formats.Check
	for _, key := range assertionKeys {
		for _, v := range o.Take(key).Each() {
			if !v.Empty() {
				asserted = append(asserted, readAssertion(v))
			}
		}
	}
	e.markUse(asserted)
	// The outcome describes what the assertions spell out, so it is judged only where there is none.
	for _, key := range outcomeKeys {
		if v := o.Take(key); !v.Empty() && len(asserted) == 0 {
			asserted = append(asserted, prose(v, key, "The agent's work matches this description of a right result: "+plain(v)))
		}
	}
	if script := o.Take("expected_script"); !script.Empty() {
		ran := graders.Ran(runs + regexp.QuoteMeta(path.Base(script.Text())) + `\b`)
		ran.OnSkill = true // the script comes with the skill
		asserted = append(asserted, formats.Check{Name: script.Str + " was run", At: script.At(), Lines: []engine.Check{ran}})
	}
	for _, field := range o.Rest {
		if key := formats.Fold(field.Key); !expects.MatchString(key) || field.Empty() || strings.HasPrefix(key, "requires") {
			e.Notes = append(e.Notes, unknown(field)...)
			continue
		}
		for _, v := range field.Each() {
			asserted = append(asserted, prose(v, field.Key+": "+plain(v), fmt.Sprintf("The agent's work is acceptable under what the eval lists as %q: %s", field.Key, plain(v))))
		}
	}
	t.checks = append(t.checks, asserted...)
}

func plain(v formats.Value) string {
	if v.Type == gjson.String {
		return v.Str
	}
	return v.Compact()
}

func oneLine(s string) string { return text.Head(strings.Join(strings.Fields(s), " "), 200) }

func prose(v formats.Value, name, proposition string) formats.Check {
	judge := judged(proposition)
	judge.Name = oneLine(name)
	return formats.Check{Name: judge.Name, At: v.At(), Lines: []engine.Check{judge}}
}

// readAssertion leaves to the judge, whole, an object that no exact check covers whole.
func readAssertion(v formats.Value) formats.Check {
	if !v.IsObject() {
		return prose(v, v.Text(), v.Str)
	}
	o := v.Fields()
	claim := o.Take("text", "description", "assertion", "statement", "criterion", "expectation")
	if check := o.Get("check"); !claim.Given() && check.Type == gjson.String {
		claim = o.Take("check")
	}
	kind := o.Take("type", "check_method", "kind", "method")
	name := cmp.Or(claim.Str, o.Get("name").Str, v.Compact())
	o.Rest = slices.DeleteFunc(o.Rest, func(field formats.Value) bool {
		key := formats.Fold(field.Key)
		labels := slices.Contains([]string{"kind", "category", "class", "group"}, key) && negative.MatchString(formats.Fold(field.Str))
		return field.Empty() || key == "gate" || key != "path" && describes.MatchString(key) && !labels
	})
	details := len(o.Rest)
	if lines := exactLines(formats.Fold(kind.Str), o); len(lines) > 0 && len(o.Rest) == 0 {
		return formats.Check{Name: oneLine(name), At: v.At(), Lines: lines}
	}
	if command := o.Take("command", "cmd", "script", "run"); !command.Empty() {
		command.Problem(`an assertion runs a command only with the type "command_succeeds": a judge cannot run it`)
	}
	if details == 0 && claim.Type == gjson.String && neutral.MatchString(formats.Fold(kind.Str)) {
		return prose(v, name, claim.Required().Str)
	}
	return prose(v, name, "The agent's work meets this assertion: "+v.Compact())
}
