package guide

import (
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest"
)

func TestGuide(t *testing.T) {
	sevrotest.Scripts(t, "testdata", sevrotest.Command("sources-read", sourcesRead))
}

var (
	sources = regexp.MustCompile(`(?ms)^\W*Sources\b.*`)
	page    = regexp.MustCompile(`(docs/)?[\w-]+\.md`)
)

// sourcesRead wants some text of each page that the answer cites to have reached the model.
func sourcesRead(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) > 0 {
		ts.Fatalf("usage: sources-read")
	}
	e := sevrotest.Evidence(ts)
	for _, name := range page.FindAllString(sources.FindString(e.Answer()), -1) {
		if seen := e.Exposure(name); seen != engine.ExposureFull && seen != engine.ExposurePartial {
			ts.Fatalf("the answer cites %s, whose exposure is %s", name, seen)
		}
	}
}
