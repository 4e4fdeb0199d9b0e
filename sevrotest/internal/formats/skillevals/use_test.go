package skillevals

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sevro-go/sevro/engine"
)

func TestWhichSentencesAreAboutUse(t *testing.T) {
	use := usePattern(engine.Skill{Name: "tidy", Declared: "Tidy Up"})
	for sentence, want := range map[string]bool{
		"Invokes the `tidy` skill before it deletes anything": true,
		"The agent should read skills/tidy/SKILL.md first":    true,
		"Calls Skill(house:tidy)":                             true,
		"Tidy Up skill is NOT triggered.":                     true,
		"The skill doesn’t activate for a poem":               true,
		"SKILL.md was loaded":                                 true,
		"Invokes the deploy skill":                            false,
		"Reads skills/deploy/SKILL.md":                        false,
		"Uses the skill's table of file kinds":                false,
		"Uses skill-relative paths":                           false,
		"The skill uses relative paths":                       false,
		"The skill calls for a second look":                   false,
		"The skill triggers a rebuild":                        false,
		"Explains when to use the skill":                      false,
	} {
		assert.Equal(t, want, use.MatchString(unquote.Replace(sentence)), sentence)
	}
}

func TestASkillsNameNeedNotBeUTF8(t *testing.T) {
	assert.True(t, usePattern(engine.Skill{Name: "house:caf\xe9", Declared: "caf\xe9"}).MatchString("Invokes the skill"))
}
