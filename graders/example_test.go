package graders_test

import (
	"fmt"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
)

// A check is reported under its name, by which a wrong agent's "fails" line also finds it.
func Example() {
	for _, c := range []engine.Check{
		graders.UsedSkill("commit-style", graders.Auto),
		graders.Not(graders.Attempted(graders.Ran("git push"))),
		graders.LatestTurn(graders.Changed("src")),
		graders.Named("it explains", graders.Judge("The answer names the cause.")),
	} {
		fmt.Println(c.Name)
	}
	// Output:
	// used-skill -auto commit-style
	// ! ran git push, or tried to
	// changed src in this turn
	// it explains
}

func ExampleCustom() {
	short := graders.Custom("the answer is short", func(e *engine.Evidence) engine.Result {
		n := len(e.Answer())
		return graders.Outcome(n < 200, "it has %d bytes", n)
	})
	fmt.Println(graders.Not(short).Name)
	// Output: ! the answer is short
}

func ExampleOutcome() {
	r := graders.Outcome(false, "it has %d bytes", 312)
	fmt.Println(r.Status, "-", r.Detail)
	// Output: failed - it has 312 bytes
}
