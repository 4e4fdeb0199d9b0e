// Package program runs any program as an agent: the prompt on its stdin, the
// answer on its stdout.
package program

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/claude"
	"github.com/sevro-go/sevro/hosts/internal/cli"
	"github.com/sevro-go/sevro/hosts/internal/codex"
)

// A Host serves one route, whose model is the program.
type Host struct {
	Project string // where a relative path starts, if it names nothing in the package's folder

	program   string
	upstreams []gateway.Upstream
}

// Describe finds the program, and each model service that has a key.
func (h *Host) Describe(_ context.Context, route engine.Route) (p engine.Profile, err error) {
	if route.Model == "" || route.Effort != "" {
		return p, errors.New("want exec:PROGRAM, with no effort")
	}
	if h.program, err = cli.Find(route.Model); err != nil {
		if h.program, _ = cli.Find(filepath.Join(h.Project, route.Model)); h.program == "" {
			return p, err
		}
		err = nil
	}
	content, err := os.ReadFile(h.program)
	p.Version = fmt.Sprintf("sha256:%.8x", sha256.Sum256(content))
	anthropic, errA := claude.KeyService()
	openai, errO := codex.KeyService()
	add := func(u gateway.Upstream, secrets []string, problem error) {
		if problem == nil {
			h.upstreams, p.Secrets = append(h.upstreams, u), append(p.Secrets, secrets...)
		} else if !errors.Is(problem, engine.ErrNoCredentials) {
			err = problem
		}
	}
	add(anthropic.Upstream, anthropic.Secrets, errA)
	add(openai.Upstream, openai.Secrets, errO)
	p.Program, p.Paid = h.program, len(h.upstreams) > 0
	p.Records = []engine.Source{engine.ContextSource, engine.UsageSource}
	return p, err
}

type conversation struct {
	stage   *engine.Stage
	program string
	env     []string
	turns   int
}

// Open gives the program the gateway's addresses.
func (h *Host) Open(ctx context.Context, s *engine.Stage) (engine.Conversation, error) {
	c := &conversation{stage: s, program: h.program, env: []string{fmt.Sprint("SEVRO_TRIAL=", s.Trial)}}
	if len(h.upstreams) == 0 {
		return c, nil
	}
	urls, err := s.Connect(ctx, h.upstreams...)
	for name, url := range urls {
		name = strings.ToUpper(name)
		c.env = append(c.env, name+"_BASE_URL="+url, name+"_API_KEY="+cli.DummyKey)
	}
	return c, err
}

func (c *conversation) Turn(ctx context.Context, p engine.Prompt) (engine.Reply, error) {
	s := c.stage
	c.turns++
	_, stderr := s.Output()
	var answer engine.Buffer
	var tail cli.Tail
	exit, err := s.Run(ctx, engine.Cmd{
		Args: []string{c.program}, Env: append([]string{fmt.Sprint("SEVRO_TURN=", c.turns)}, c.env...),
		Stdin: strings.NewReader(p.Text), Stdout: &answer, Stderr: io.MultiWriter(stderr, &tail),
	})
	for _, source := range []engine.Source{engine.ContextSource, engine.UsageSource} {
		if s.Traffic().Requests == 0 {
			s.Gap(source, "the program sent nothing through the gateway")
		} else if !s.Sealed {
			s.Gap(source, "the program could reach a model without the gateway")
		}
	}
	s.Emit(engine.Event{Type: engine.MessageEvent, Text: answer.String()})
	if err == nil && exit != 0 {
		err = fmt.Errorf("%s ended with exit code %d%s", s.Route.Model, exit, tail.Quote())
	}
	return engine.Reply{Answer: answer.String()}, err
}
