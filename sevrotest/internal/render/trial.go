package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// A detail is one trial as the terminal and the page both show it.
type detail struct {
	Verdict  engine.Verdict `json:"verdict"`
	Title    string         `json:"title"`
	Facts    []string       `json:"facts"`
	Sections []section      `json:"sections"`
	Patch    string         `json:"patch,omitempty"`
}

type section struct {
	Name  string `json:"name"`
	Items []item `json:"items"`
}

type item struct {
	Tag  string `json:"tag"` // a status, or who speaks
	Head string `json:"head,omitempty"`
	Body string `json:"body,omitempty"`
}

// describe keeps about room bytes each of the checks' details, the conversation and the patch.
func describe(k *engine.Kept, room int) detail {
	d := detail{Verdict: k.Verdict, Title: title(k, k.Route), Facts: facts(k), Patch: text.Printable(k.Patch(room))}
	add := func(name string, items []item) {
		for i, it := range items {
			items[i] = item{it.Tag, text.Printable(strings.TrimSpace(text.Head(it.Head, max(room/32, 300)))), text.Printable(strings.TrimRight(it.Body, "\n"))}
		}
		if len(items) > 0 {
			d.Sections = append(d.Sections, section{name, items})
		}
	}
	add("Checks", checks(k.Checks, room))
	add("Observed", checks(k.Observed, room))
	var skills, metrics []item
	for _, s := range k.Skills {
		it := item{Tag: string(s.Exposure), Head: s.Name + ", advertised: " + words(s.Advertised)}
		for _, seen := range s.Sightings[:min(len(s.Sightings), mostShown)] {
			it.Body += fmt.Sprintf("turn %d: %s, %s, to %s\n", seen.Turn, seen.Via, seen.Level, cmp.Or(seen.Agent, "the main agent"))
		}
		skills = append(skills, it)
	}
	for _, m := range k.Metrics {
		metrics = append(metrics, item{Tag: "metric", Head: m.Name + ": " + report.Known("%g", m.Value) + " " + m.Unit})
	}
	add("Skills", skills)
	add("Metrics", metrics)
	if k.Review != nil {
		head, body, _ := strings.Cut(k.Review.String(), "\n")
		add("Review", []item{{"review", head, text.Head(body, room)}})
	}
	add("Conversation", conversation(k, room))
	return d
}

func title(k *engine.Kept, arm string) string {
	return oneLine(fmt.Sprintf("%s, %s, trial %d", k.Case, arm, k.Trial))
}

func words[S ~string](state S) string { return strings.ReplaceAll(string(state), "_", " ") }

func facts(k *engine.Kept) (lines []string) {
	lines = []string{fmt.Sprintf("execution %s, grading %s", words(k.Execution), words(k.Grading))}
	if k.Scripted {
		lines = append(lines, "a scripted agent, not a model's result")
	} else {
		lines = append(lines, fmt.Sprintf("%.1fs, tokens %s, cost %s", float64(k.DurationMS)/1000, report.Known("%.0f", report.Tokens(k.Usage)), report.Dollars(k.Usage.CostUSD)))
	}
	if k.ReplayOf != "" {
		lines = append(lines, "graded again from the run "+oneLine(k.ReplayOf))
	}
	for _, note := range append([]string{k.Reason}, k.Notes...) {
		if note != "" {
			lines = append(lines, text.Printable(text.Head(note, 2000)))
		}
	}
	return lines
}

func checks(all []engine.CheckRecord, room int) (items []item) {
	for _, c := range all {
		it := item{Tag: string(c.Status), Head: oneLine(c.Name)}
		if c.Status != engine.Passed {
			it.Body = c.At + "\n" + text.Head(c.Detail, room)
		}
		items = append(items, it)
	}
	return items
}

func conversation(k *engine.Kept, room int) (items []item) {
	var err error
	var left int
	var last item // of those that there is no room for; it is usually the answer
	most := max(room/8, 200)
	for e := range k.Transcript(&err) {
		it := item{Tag: map[engine.EventType]string{engine.PromptEvent: "user", engine.MessageEvent: "agent"}[e.Type], Body: text.Head(e.Text, most)}
		switch it.Tag = cmp.Or(it.Tag, string(e.Type)); e.Type {
		case engine.ToolEvent:
			it.Head, it.Body = e.Tool+" "+e.Input, text.Head(e.Result, most/4)
			if e.Exit != 0 {
				it.Body = fmt.Sprintf("exit code %d\n%s", e.Exit, it.Body)
			}
			if e.Blocked {
				it.Tag = "blocked"
			}
		case engine.SubagentEvent:
			it.Head = e.Model + " " + e.Effort
		}
		if e.Agent != "" {
			it.Head = "subagent " + text.Head(e.Agent, 8) + " " + it.Head
		}
		if room -= 30 + min(len(it.Head), max(most/4, 300)) + len(it.Body); room < 0 && len(items) > 1 {
			left, last = left+1, it
			continue
		}
		items = append(items, it)
	}
	if left > 1 {
		items = append(items, item{Tag: "notice", Head: report.Plural(left-1, "more event") + " in transcript.jsonl"})
	}
	if left > 0 {
		items = append(items, last)
	}
	if err != nil {
		items = append(items, item{Tag: "error", Head: err.Error()})
	}
	return items
}

// Trial writes one trial for a terminal.
func Trial(w io.Writer, k *engine.Kept, colour bool) error {
	paint := func(code, s string) string {
		if !colour || code == "" {
			return s
		}
		return "\x1b[" + code + "m" + s + "\x1b[0m"
	}
	codes := map[string]string{"passed": "32", "full": "32", "failed": "31", "error": "33", "unavailable": "33", "user": "34", "+": "32", "-": "31", "@": "36"}
	d := describe(k, 1<<20)
	var b strings.Builder
	b.WriteString(paint("1", d.Title+": "+words(d.Verdict)) + "\n" + indented(strings.Join(append(d.Facts, "evidence: "+k.Dir), "\n"), "  "))
	for _, s := range d.Sections {
		b.WriteString("\n" + paint("1", s.Name) + "\n")
		for _, it := range s.Items {
			lines := strings.ReplaceAll(strings.Trim(it.Head+"\n"+it.Body, "\n"), "\n", "\n          ")
			b.WriteString("  " + paint(codes[it.Tag], fmt.Sprintf("%-7s", it.Tag)) + " " + lines + "\n")
		}
	}
	if d.Patch != "" {
		b.WriteString("\n" + paint("1", "Changes") + "\n")
	}
	for line := range strings.Lines(d.Patch) {
		b.WriteString("  " + paint(codes[line[:1]], strings.TrimSuffix(line, "\n")) + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}
