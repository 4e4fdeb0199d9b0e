package codex

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// readSubagent takes a subagent's steps from its log, since the event stream has none of them.
func (c *conversation) readSubagent(ctx context.Context, thread string) {
	var n int
	var finished, damaged bool
	lines := &cli.Lines{Each: func(line []byte) {
		if n++; n <= c.read[thread] {
			return
		}
		damaged = damaged || !gjson.ValidBytes(line)
		payload := gjson.GetBytes(line, "payload")
		switch payload.Get("type").Str {
		case "task_started":
			finished = false
		case "task_complete":
			finished = true
		case "item_completed":
			// A forked subagent's log begins with its parent's.
			if e, ok := itemEvent(payload.Get("item")); ok && payload.Get("thread_id").Str == thread {
				e.Agent = thread
				c.stage.Emit(e)
			}
		}
	}}
	err := cli.Cat(ctx, c.stage, c.logs(), "rollout-*-"+thread+".jsonl", lines)
	if lines.Close(); err != nil || !finished || damaged || lines.Skipped {
		c.stage.Gap(engine.ToolsSource, "the log of a subagent is missing or unfinished")
	}
	c.read[thread] = n
}
