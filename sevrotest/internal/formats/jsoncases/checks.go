package jsoncases

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

// builtIn turns each grader's configuration into lines.
var builtIn = map[string]func(*formats.Object) []engine.Check{
	"sevro.regex": regexLines, "sevro.json": jsonLines, "sevro.schema": schemaLines, "sevro.output": outputLines,
	"sevro.shell": shellLines, "sevro.git-head": headLines, "sevro.semantic": semanticLines,
}

// Graders returns the ids of Sevro's own graders.
func Graders() []string { return text.Keys(builtIn) }

func readCheck(v formats.Value, others []string) Check {
	o := v.Fields()
	defer o.Done()
	grader, configuration := o.Take("grader").Required(), o.Take("configuration").Fields()
	c := Check{formats.Check{Name: o.Take("id").Required().Text(), At: v.At()}, grader.Text()}
	if lines := builtIn[c.Grader]; lines != nil {
		c.Lines = lines(configuration)
		configuration.Done()
	} else if known := append(Graders(), others...); !slices.Contains(known, c.Grader) && c.Grader != "" {
		grader.Problem("unknown grader %q%s: want one of %v", c.Grader, text.Suggest(c.Grader, known), known)
	}
	return c
}

// javaScript marks a pattern as JavaScript's, in multi-line mode.
func javaScript(pattern, flags formats.Value) string {
	return "(?js:m" + strings.ReplaceAll(flags.Text(), "m", "") + ")" + pattern.Text()
}

func regexLines(o *formats.Object) []engine.Check {
	pattern := o.Take("pattern")
	if pattern.Str == "" {
		pattern.Required()
	}
	c := graders.Answer(javaScript(pattern, o.Take("flags")))
	if o.Take("negate").Flag() {
		c = graders.Not(c)
	}
	return []engine.Check{c}
}

// isJSON is stricter than the checks on JSON, which take any code fence.
func isJSON(alone bool) engine.Check {
	return graders.Custom("the answer is JSON", func(e *engine.Evidence) engine.Result {
		answer := strings.TrimSpace(e.Answer())
		fences := slices.DeleteFunc(text.Fences(answer), func(f text.Fence) bool { return f.Language != "json" })
		switch {
		case json.Valid([]byte(answer)):
		case len(fences) != 1 || !json.Valid([]byte(fences[0].Code)):
			return graders.Outcome(false, "it is not JSON, bare or in one json fence%s", text.Quote(text.Head(answer, 500)))
		case alone && fences[0].Whole != answer:
			return graders.Outcome(false, "it holds more than its JSON%s", text.Quote(text.Head(answer, 500)))
		}
		return graders.Outcome(true, "it is")
	})
}

func jsonLines(o *formats.Object) []engine.Check {
	return append([]engine.Check{isJSON(o.Take("exactDocument").Flag())}, valueLines(o.Take("pointer"), o.Take("equals"), o.Take("contains"))...)
}

var regexValue = regexp.MustCompile(`([{,]"\$regex":")`)

func valueLines(pointer, equals, contains formats.Value) []engine.Check {
	at, in := gjsonPath(pointer), graders.TheAnswer()
	lines := []engine.Check{graders.JSON(in, at)}
	if equals.Exists() {
		lines = append(lines, graders.JSONEquals(in, at, equals.Compact()))
	}
	if contains.Exists() {
		lines = append(lines, graders.JSONMember(in, at, regexValue.ReplaceAllString(contains.Compact(), "${1}(?js)")))
	}
	return lines
}

var pointerSyntax = regexp.MustCompile(`^(/([^/~]|~[01])+)*$`)

// gjsonPath translates an RFC 6901 pointer.
func gjsonPath(pointer formats.Value) string {
	if !pointerSyntax.MatchString(pointer.Text()) {
		pointer.Problem("bad JSON pointer %q: want one such as /items/0/name, with no empty key", pointer.Str)
	}
	parts := strings.Split(pointer.Str, "/")[1:]
	for i, part := range parts {
		parts[i] = gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(part))
	}
	if len(parts) == 0 {
		return "@this"
	}
	return strings.Join(parts, ".")
}

func schemaLines(o *formats.Object) []engine.Check {
	return []engine.Check{isJSON(o.Take("exactDocument").Flag()), graders.Schema(graders.TheAnswer(), o.Take("schema").Required().Raw)}
}

func outputLines(o *formats.Object) (lines []engine.Check) {
	alone, schema := o.Take("validJson").Flag(), o.Take("schema")
	pointer, equals, contains := o.Take("jsonPath"), o.Take("expectJson"), o.Take("containsJson")
	selects := pointer.Given() || equals.Exists() || contains.Exists()
	if alone || schema.Given() || selects {
		lines = append(lines, isJSON(alone))
	}
	if schema.Given() {
		lines = append(lines, graders.Schema(graders.TheAnswer(), schema.Raw))
	}
	if selects {
		lines = append(lines, valueLines(pointer, equals, contains)...)
	}
	if lines = append(lines, textLines(o, "")(graders.TheAnswer())...); len(lines) == 0 {
		o.Problem("sevro.output asserts nothing")
	}
	return lines
}

// textLines reads the assertions on a text, which may have an ending besides what is expected exactly.
func textLines(o *formats.Object, ending string) func(graders.Input) []engine.Check {
	exact, want, unwanted, flags := o.Take("expectExact"), o.Take("expectRegex"), o.Take("notRegex"), o.Take("flags")
	expected, wanted, refused := exact.Text(), javaScript(want, flags), javaScript(unwanted, flags)
	return func(in graders.Input) (lines []engine.Check) {
		if exact.Given() {
			lines = append(lines, graders.Custom("expectExact", func(e *engine.Evidence) engine.Result {
				got := strings.TrimSuffix(in.Read(e), ending)
				return graders.Outcome(got == expected, "got %q, want %q", text.Head(got, 1000), text.Head(expected, 1000))
			}))
		}
		if want.Given() {
			lines = append(lines, graders.Matches(in, wanted))
		}
		if unwanted.Given() {
			lines = append(lines, graders.Not(graders.Matches(in, refused)))
		}
		return lines
	}
}

func shellLines(o *formats.Object) []engine.Check {
	run, code, onStdout := o.Take("run").Required().Text(), o.Take("expectedExitCode").Whole(255), textLines(o, "\n")
	c := graders.Custom(run, func(e *engine.Evidence) engine.Result {
		out := formats.Shell(e, "-e", "-c", run)
		result := graders.Exited(out)
		if out.ExitCode != code {
			return graders.Outcome(false, "want exit code %d: %s", code, result.Detail)
		}
		for _, line := range onStdout(graders.Text("stdout", out.Stdout)) {
			if r := line.Grade(e); (r.Status == engine.Passed) == line.Negated {
				return graders.Outcome(false, "%s", r.Detail)
			}
		}
		return graders.Outcome(true, "%s", result.Detail)
	})
	c.Limit = time.Duration(o.Take("timeoutMs").Whole(24*60*60*1000)) * time.Millisecond
	o.Try(formats.Check{Name: "stdout", At: "sevro.shell", Lines: onStdout(graders.Text("stdout", ""))}.Validate(nil))
	return []engine.Check{c}
}

func headLines(o *formats.Object) []engine.Check {
	kinds := map[string]engine.Check{"changed": graders.HeadChanged(), "unchanged": graders.HeadUnchanged(), "base-ancestor": graders.HeadBaseAncestor()}
	kind := o.Take("kind")
	c, ok := kinds[kind.Text()]
	if !ok {
		kind.Problem("unknown kind %q: want one of %v", kind.Str, text.Keys(kinds))
	}
	return []engine.Check{c}
}

func semanticLines(o *formats.Object) []engine.Check {
	in := graders.TheAnswer()
	if artifact := o.Take("artifactPath"); artifact.Given() {
		artifact.Try(CheckPath(artifact.Text()))
		if strings.Contains(path.Dir(artifact.Str), "*") || strings.Count(artifact.Str, "*") > 1 {
			artifact.Problem("artifactPath may have one *, in its last part")
		}
		in = theOneFile(artifact.Str)
	}
	return []engine.Check{graders.JudgeOf(in, o.Take("proposition").Required().Text())}
}

func theOneFile(pattern string) graders.Input {
	re := regexp.MustCompile(`\A` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^/]*`) + `\z`)
	return graders.From(pattern, func(e *engine.Evidence) string {
		found := slices.DeleteFunc(e.Files(), func(name string) bool { return !re.MatchString(name) })
		if len(found) != 1 {
			e.Omitted("%s matches %d files, not one", pattern, len(found))
			return ""
		}
		return e.ReadFile(found[0])
	})
}
