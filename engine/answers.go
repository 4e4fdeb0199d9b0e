package engine

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
)

var (
	resultsFolder = regexp.MustCompile(`^(\.git|\.sevro|iteration-\d+)$`)
	evalFolder    = regexp.MustCompile(`(?i)eval|test|bench`)
	promptKey     = regexp.MustCompile(`(?im)("|^[\s-]*)(prompt|query|question|task|user_?request|passed)"?\s*:`)
	answerKey     = regexp.MustCompile(`(?im)("|^[\s-]*)(should_?trigger|expected_?\w+|expectations|assertions|assertion_?results|ground_?truth|grader)"?\s*:`)
)

// staysBehind reports whether a path of a mount may hold checks or answers, going by its name.
func staysBehind(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	last := parts[len(parts)-1]
	return parts[0] == "evals" || parts[0] == "eval" || len(parts) > 2 && parts[0] == "skills" && parts[2] == "evals" ||
		slices.ContainsFunc(parts, resultsFolder.MatchString) || strings.HasSuffix(last, ".txtar")
}

// HoldsEvals reports whether a file is an eval, or the result of one.
func HoldsEvals(name, content string) bool {
	switch name = strings.ToLower(name); path.Ext(name) {
	case ".json", ".jsonl", ".yaml", ".yml":
		content = text.Decode([]byte(content))
		return path.Base(name) == "evals.json" || promptKey.MatchString(content) && answerKey.MatchString(content)
	case ".go":
		return strings.HasSuffix(name, "_test.go") && strings.Contains(content, "sevrotest")
	}
	return false
}

// withoutAnswers leaves out a mount's evals, and the folders that are named for holding them.
func withoutAnswers(files fixture.Files) fixture.Files {
	kept, folders := fixture.Files{}, map[string]bool{}
	for name, content := range files {
		switch dir := path.Dir(name); {
		case staysBehind(name):
		case !HoldsEvals(name, content):
			kept[name] = content
		case evalFolder.MatchString(path.Base(dir)) && files[path.Join(dir, skillFile)] == "":
			folders[dir] = true
		}
	}
	maps.DeleteFunc(kept, func(name, _ string) bool {
		for name != "." && !folders[name] {
			name = path.Dir(name)
		}
		return folders[name]
	})
	return kept
}
