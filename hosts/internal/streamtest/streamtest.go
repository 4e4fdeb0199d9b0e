// Package streamtest feeds recorded events to the hosts' decoders, for their tests.
package streamtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// A Report keeps what a decoder finds.
type Report struct {
	Events []engine.Event
	Gaps   []string
}

// Emit keeps an event.
func (r *Report) Emit(e engine.Event) { r.Events = append(r.Events, e) }

// Gap keeps the reason for a gap.
func (r *Report) Gap(_ engine.Source, why string) { r.Gaps = append(r.Gaps, why) }

// Tools returns the tool calls.
func (r *Report) Tools() (calls []engine.Event) {
	for _, e := range r.Events {
		if e.Type == engine.ToolEvent {
			calls = append(calls, e)
		}
	}
	return calls
}

// Streams returns the recordings in testdata, by name.
func Streams(t testing.TB) map[string][]byte {
	t.Helper()
	files, err := filepath.Glob("testdata/*.jsonl")
	streams := map[string][]byte{}
	for _, file := range files {
		if err == nil {
			streams[strings.TrimSuffix(filepath.Base(file), ".jsonl")], err = os.ReadFile(file)
		}
	}
	if err != nil || len(streams) == 0 {
		t.Fatal("no recordings: ", err)
	}
	return streams
}

// Decode gives a decoder a whole stream, and then the exit code.
func Decode(d cli.Decoder, stream []byte, exit int) (engine.Reply, error) {
	lines := &cli.Lines{Each: d.Line}
	_, _ = lines.Write(stream) // it never fails
	lines.Close()
	return d.End(exit)
}
