// Package imported runs evals in other tools' formats, as they are. They have no
// scripted agents, so without SEVRO_HOST each case is prepared and skipped.
package imported

import (
	"testing"

	"github.com/sevro-go/sevro/sevrotest"
)

func TestSkills(t *testing.T) { sevrotest.SkillEvals(t, "skills/*") }

func TestCases(t *testing.T) { sevrotest.Cases(t, "cases") }
