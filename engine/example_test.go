package engine_test

import (
	"fmt"

	"github.com/sevro-go/sevro/engine"
)

// Four of five trials must pass. One that was not assessed counts neither way.
func ExampleDecide() {
	threshold, _ := engine.ParseThreshold("0.8")
	for _, done := range []engine.Tally{{Passed: 4}, {Passed: 3, Failed: 1}, {Passed: 3, Failed: 1, Unassessed: 1}, {Failed: 2}} {
		fmt.Println(engine.Decide(5, threshold, done))
	}
	// Output:
	// passed true
	// not_assessed false
	// not_assessed true
	// failed true
}

func ExampleParseRoute() {
	route, _ := engine.ParseRoute("codex:some-model@high")
	fmt.Printf("%s, %s, %s\n", route.Host, route.Model, route.Effort)
	// Output: codex, some-model, high
}
