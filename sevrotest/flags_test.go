package sevrotest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
)

func TestEverySettingIsAFlagOfTheCommand(t *testing.T) {
	variables := new(settings).variables()
	assert.ElementsMatch(t, text.Keys(variables), slices.Concat(text.Keys(project.Settings), text.Keys(project.Switches), []string{project.Driver}))
	for name := range project.Switches {
		assert.NoError(t, variables[name]("true"), name)
		assert.Error(t, variables[name]("x"), name)
	}
}
