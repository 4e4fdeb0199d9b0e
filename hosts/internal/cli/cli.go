// Package cli has what the hosts that start a command-line program share.
package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Find returns the real path of a program.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

var version = regexp.MustCompile(`\d+\.\d+\.\d+\S*`)

// Installed finds a CLI on PATH and asks for its version, with none of the user's
// settings. It refuses an unknown effort, which the CLIs would go on without.
func Installed(ctx context.Context, route engine.Route, name, npmPackage string, efforts []string) (path, v string, err error) {
	if route.Effort != "" && !slices.Contains(efforts, route.Effort) {
		return "", "", fmt.Errorf("unknown effort %q%s: want one of %v", route.Effort, text.Suggest(route.Effort, efforts), efforts)
	}
	if path, err = Find(name); err != nil {
		return "", "", fmt.Errorf("%s is not on PATH: npm install -g %s", name, npmPackage)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.DevNull}, time.Second
	var stderr Tail
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if v = string(version.Find(out)); err != nil || v == "" {
		return "", "", fmt.Errorf("%s --version: %w%s\nreinstall it, with its install script: npm install -g %s",
			path, cmp.Or(err, errors.New("no version")), stderr.Quote(), npmPackage)
	}
	return path, v, nil
}

// BaseURL reads a service's address from a variable.
func BaseURL(variable, fallback string) (*url.URL, error) {
	u, err := url.Parse(cmp.Or(Getenv(variable), fallback))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an http or https URL", variable)
	}
	return u, nil
}

// Getenv drops the stray space or carriage return that a pasted value often has.
func Getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// DummyKey is what an agent holds in place of a key.
const DummyKey = "sevro-holds-the-real-key"

// A Tail keeps the end of what is written to it.
type Tail struct{ end []byte }

func (t *Tail) Write(p []byte) (int, error) {
	const size = 1000
	t.end = append(t.end, p[max(len(p)-size, 0):]...)
	t.end = t.end[max(len(t.end)-size, 0):]
	return len(p), nil
}

// Quote returns the text as a block for a message, or "" if there is none.
func (t *Tail) Quote() string {
	if len(bytes.TrimSpace(t.end)) == 0 {
		return ""
	}
	return text.Quote(string(t.end))
}

// A Decoder reads one turn of a CLI's events.
type Decoder interface {
	Line([]byte)
	// End returns how the turn went, by the events and the exit code.
	End(exit int) (engine.Reply, error)
}

// Turn runs a CLI for one turn, and keeps its raw output.
func Turn(ctx context.Context, s *engine.Stage, cmd engine.Cmd, d Decoder) (engine.Reply, error) {
	events, stderr := s.Output()
	var tail Tail
	lines := &Lines{Each: d.Line}
	if cmd.Stderr != nil {
		stderr = io.MultiWriter(stderr, cmd.Stderr)
	}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(events, lines), io.MultiWriter(stderr, &tail)
	exit, runErr := s.Run(ctx, cmd)
	if lines.Close(); lines.Skipped {
		s.Gap(engine.ToolsSource, fmt.Sprintf("an event was longer than %d MiB", maxLine>>20))
	}
	reply, err := d.End(exit)
	switch {
	case runErr != nil:
		return reply, runErr
	case err != nil:
		return reply, fmt.Errorf("%w%s", err, tail.Quote())
	case s.Traffic().Requests == 0:
		return reply, fmt.Errorf("%s finished without passing through the gateway", s.Route.Host)
	}
	return reply, nil
}

// Cat writes the regular files below dir whose names match a pattern.
func Cat(ctx context.Context, s *engine.Stage, dir, pattern string, w io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := s.Run(ctx, engine.Cmd{
		Args: []string{"find", dir, "-type", "f", "-name", pattern, "-exec", "cat", "{}", "+"}, Env: []string{"PATH=" + s.Path}, Stdout: w,
	})
	return err
}

// KeepLogs adds a CLI's own logs to the evidence, if diagnostics are on. They
// are wanted most of a turn that was cut short, and decide nothing.
func KeepLogs(ctx context.Context, s *engine.Stage, dir string, turn int) {
	if w, err := s.Artifact(fmt.Sprintf("turn-%d.jsonl", turn)); err == nil && s.Diagnostics {
		_ = Cat(context.WithoutCancel(ctx), s, dir, "*.jsonl", w)
	}
}

// A Reporter takes what a decoder finds. A Stage is one.
type Reporter interface {
	Emit(engine.Event)
	Gap(source engine.Source, why string)
}
