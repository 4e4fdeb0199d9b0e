package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/text"
)

// maxShown is the size of the largest text that a judge or reviewer is shown.
const maxShown = 1 << 20

// A consultant is a judge or a reviewer: a second agent that is asked about the first one's work.
type consultant struct {
	agent   Agent
	name    string // its folder in the evidence
	limit   time.Duration
	noTools bool
	furnish func(workspace string) error

	calls int
	turns []Turn
}

// consult asks a question in a new conversation. If accept finds the reply
// malformed, it asks once more.
func (t *Trial) consult(c *consultant, prompt string, accept func(reply string) error) error {
	var malformed error
	for range 2 {
		reply, err := t.converse(c, prompt)
		if failure, ok := errors.AsType[*gateway.Failure](err); ok && failure.Lasting && c.noTools {
			t.lasting = failure
		}
		if err != nil {
			return fmt.Errorf("the %s did not answer: %w", c.name, err)
		}
		if err = accept(reply); err == nil {
			return nil
		}
		malformed = fmt.Errorf("the %s's reply was malformed twice: %w%s", c.name, err, text.Quote(text.Head(reply, 500)))
		prompt += "\n\nAn earlier reply was not in that form. Reply with the JSON object and nothing else."
	}
	return malformed
}

func (t *Trial) converse(c *consultant, prompt string) (reply string, err error) {
	site, err := t.c.runner.newSite(t.c.template.scratch.Dir)
	if err != nil {
		return "", err
	}
	defer site.close()
	c.calls++
	spec := Spec{Timeout: c.limit}
	stage := newStage(c.agent, spec, site.newShell(judgeRole, "judge", homeDir), t.folder, fmt.Sprintf("%s/%d/", c.name, c.calls))
	stage.Trial, stage.NoTools = 1, c.noTools
	if err = c.furnish(site.path(workDir)); err == nil {
		err = stage.open(t.ctx)
	}
	if err != nil {
		return "", err
	}
	err = stage.play(t.ctx, Prompt{Text: prompt})
	for _, turn := range stage.turns {
		c.turns, reply = append(c.turns, turn), turn.Answer
		t.folder.Append(stage.prefix+"reply.txt", []byte(reply))
	}
	for event := range evidence.Lines[Event](t.folder, stage.prefix+transcriptFile) {
		if c.noTools && event.Type == ToolEvent && !event.Blocked {
			err = cmp.Or(err, fmt.Errorf("it used the tool %s", event.Tool))
		}
	}
	return reply, err
}

// mention matches what a CLI would take, in a prompt, for a file or skill to load.
var mention = regexp.MustCompile(`(^|[^\w])@|\$[a-z]`)

// asData writes v as JSON, in which no text can end its own quotation.
func asData[T any](v T) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", " ")
	_ = enc.Encode(v) // strings and plain structs always encode
	return mention.ReplaceAllStringFunc(b.String(), strings.NewReplacer("@", `\u0040`, "$", `\u0024`).Replace)
}

// decodeReply reads a reply that is one JSON object, bare or fenced, and nothing else.
func decodeReply[T any](reply string, v *T) error {
	reply = strings.TrimSpace(reply)
	if fences := text.Fences(reply); len(fences) == 1 && fences[0].Whole == reply {
		reply = fences[0].Code
	}
	_, err := decodeStrictly(reply, v)
	return err
}

func (t *Trial) prompts(turns int) (prompts []string) {
	for _, turn := range t.stage.turns[:turns] {
		prompts = append(prompts, turn.Prompt)
	}
	return prompts
}
