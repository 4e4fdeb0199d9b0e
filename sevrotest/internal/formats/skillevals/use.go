package skillevals

import (
	"regexp"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

// The parts of a sentence that says that a skill was loaded, or was not.
const (
	actor    = `((the )?(agent|model|assistant|claude|codex|response|it) )?`
	helpers  = `((should|must|does|do|did|not|never|still|first|\w+n't|\w+ly) |auto-)*`
	fires    = `(trigger|activat)(e|es|ed|s)?`
	loads    = `(` + fires + `|(invok|load|read|consult|select|call|us)(e|es|ed|s)?)`
	isLoaded = helpers + `(` + fires + `|(is|was|be|gets|has been)(n't)? ` + helpers + loads + `)`
	ending   = `([.,;:)]*$|[.,;:] | [(—-]| (and|or|but|as|before|after|first|when|because|on|for|from|to|via|by|with|without|despite|rather|instead|even|\w+ly)\b)`
)

var unquote = strings.NewReplacer("`", "", `"`, "", "*", "", "’", "'")

// usePattern matches a sentence that begins by saying whether a skill was used.
// One about the skill's advice or output does not match.
func usePattern(s engine.Skill) *regexp.Regexp {
	name := strings.ToValidUTF8(`(`+regexp.QuoteMeta(s.Name)+`|`+regexp.QuoteMeta(s.Declared)+`)`, ".")
	skill := `(the |this )?((/?` + name + ` )?skill|((\S*/)?` + name + `(/| | skill's ))?SKILL\.md( file)?|Skill\((\S+:)?` + name + `\))`
	return regexp.MustCompile(`(?i)^(` + actor + helpers + loads + ` ` + skill + `|` + skill + ` ` + isLoaded + `)` + ending)
}

// markUse keeps prose about the skill's use out of the lift: no baseline could meet it.
func (f *file) markUse(checks []formats.Check) {
	for _, c := range checks {
		if c.Judged() && f.use.MatchString(unquote.Replace(c.Name)) {
			c.Lines[0].OnSkill = true
		}
	}
}
