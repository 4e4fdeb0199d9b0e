package command

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpendSaysWhatIsUnknown(t *testing.T) {
	type attrs = map[string]string
	priced, counted := attrs{"tokens": "10", "cost_usd": "0.001"}, attrs{"tokens": "5"}
	for want, trials := range map[string][]attrs{
		"":                                 nil,
		"cost unknown":                     {{}},
		"5 tokens, cost unknown":           {counted},
		"at least 5 tokens, cost unknown":  {counted, {}},
		"$0.0020 spent on agents":          {priced, priced},
		"at least $0.0010 spent on agents": {priced, counted},
	} {
		var s spend
		for _, trial := range trials {
			s.add(trial)
		}
		assert.Equal(t, want, s.String())
	}
}
