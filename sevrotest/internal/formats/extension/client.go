package extension

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

const (
	discovery  = "sevro.discovery.v1"
	protocol   = "sevro.extension.v1"
	maxMessage = 8 << 20
	maxStderr  = 64 << 10
)

var errChanged = errors.New("the extension has changed during the run")

// A client starts the extension anew for each call.
type client struct {
	Config
	program string
	sandbox *sandbox.Sandbox
	code    engine.Digests
	large   sync.Map // the sums of files that are too large to read around every call, by their stamp
}

func newClient(ctx context.Context, c Config) (_ *client, err error) {
	if len(c.Command) == 0 {
		return nil, errors.New("an extension needs a Command")
	}
	if c.Configuration = cmp.Or(c.Configuration, "{}"); !json.Valid([]byte(c.Configuration)) || strings.TrimSpace(c.Configuration)[0] != '{' {
		return nil, errors.New("an extension's Configuration must be a JSON object")
	}
	cl := &client{Config: c}
	if cl.program, err = exec.LookPath(c.Command[0]); err != nil {
		return nil, err
	}
	// The extension is trusted, as the test's own code is. Its box only ends whatever it leaves running.
	if cl.sandbox, err = sandbox.Open(ctx, sandbox.Off, sandbox.Policy{}, ""); err != nil {
		return nil, err
	}
	cl.code, err = cl.sums()
	return cl, err
}

// sums returns those of the program, the files among its arguments, and its declared sources.
func (c *client) sums() (engine.Digests, error) {
	files := slices.DeleteFunc(slices.Clone(c.Command[1:]), func(arg string) bool { return !isFile(arg) })
	for _, glob := range c.Sources {
		matches, err := formats.Glob(glob)
		if matches = slices.DeleteFunc(matches, func(name string) bool { return !isFile(name) }); len(matches) == 0 {
			return nil, cmp.Or(err, fmt.Errorf("the extension's source %s matches no file: for a folder, write FOLDER/**/*.EXT", glob))
		}
		files = append(files, matches...)
	}
	sums := engine.Digests{}
	var err error
	sums["its program"], err = c.sum(c.program)
	for _, file := range files {
		if err == nil {
			sums[filepath.ToSlash(file)], err = c.sum(file)
		}
	}
	return sums, err
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func (c *client) sum(file string) (string, error) {
	info, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	stamp := fmt.Sprint(file, info.Size(), info.ModTime())
	if sum, ok := c.large.Load(stamp); ok {
		return sum.(string), nil
	}
	data, err := os.ReadFile(file)
	sum := digest(data)
	if len(data) > 1<<20 {
		c.large.Store(stamp, sum)
	}
	return sum, err
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (c *client) unchanged() error {
	now, err := c.sums()
	if err != nil {
		return fmt.Errorf("%w: %w", errChanged, err)
	}
	if names := c.code.Differs("", now); len(names) > 0 {
		return fmt.Errorf("%w: %s", errChanged, names[0][1:])
	}
	return nil
}

type request[P any] struct {
	Protocol string `json:"protocol"`
	ID       string `json:"id"`
	Method   string `json:"method"`
	Params   P      `json:"params"`
}

// call returns the result, to which the caller adds the problems that it finds.
func call[P any](ctx context.Context, c *client, method string, params P) (*formats.Object, error) {
	req := request[P]{protocol, rand.Text(), method, params}
	if method == "describe" {
		req.Protocol = discovery
	}
	data, err := json.Marshal(req)
	if err == nil && len(data) > maxMessage {
		err = fmt.Errorf("the request would be longer than %d MiB", maxMessage>>20)
	}
	var stdout string
	if err = cmp.Or(err, c.unchanged()); err == nil {
		stdout, err = c.run(ctx, data)
		err = cmp.Or(c.unchanged(), err)
	}
	if err != nil {
		return nil, fmt.Errorf("the extension's %s: %w", method, err)
	}
	root, err := formats.Parse("the extension's reply to "+method, text.Decode([]byte(stdout)))
	if err != nil {
		return nil, fmt.Errorf("%w: stdout must hold one JSON response and nothing else%s", err, text.Quote(text.Head(stdout, 300)))
	}
	reply := root.Fields()
	for key, want := range map[string]string{"protocol": req.Protocol, "id": req.ID, "method": method} {
		if got := reply.Take(key); got.Text() != want {
			got.Problem("its %s is %q, not the request's", key, got.Str)
		}
	}
	result, failure := reply.Take("result"), reply.Take("error")
	if reply.Done(); failure.Given() {
		failure.Problem("it reports the error %s: %s", failure.Get("code"), text.Head(failure.Get("message").String(), 4096))
	} else {
		result.Required()
	}
	return result.Fields(), root.Err()
}

func (c *client) run(ctx context.Context, input []byte) (string, error) {
	limit := cmp.Or(c.Timeout, 30*time.Second)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not answer within %v", limit))
	defer cancel()
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	box, err := c.sandbox.Start(sandbox.Plan{Network: true})
	if err != nil {
		return "", err
	}
	defer box.Close()
	stdout, stderr := &capped{room: maxMessage, full: fmt.Errorf("its reply is longer than %d MiB", maxMessage>>20)}, &capped{room: maxStderr}
	exit, err := box.Run(ctx, sandbox.Cmd{
		Args: append([]string{c.program}, c.Command[1:]...), Env: os.Environ(), Dir: dir,
		Stdin: bytes.NewReader(input), Stdout: stdout, Stderr: stderr,
	})
	if err == nil && exit != 0 {
		err = fmt.Errorf("it ended with exit code %d", exit)
	}
	if err != nil && stderr.kept.Len() > 0 {
		err = fmt.Errorf("%w%s", err, text.Quote(text.Tail(stderr.kept.String(), 2000)))
	}
	return stdout.kept.String(), err
}

// A capped keeps the start of what is written to it.
type capped struct {
	kept strings.Builder
	room int
	full error // for a write beyond that
}

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), c.room-c.kept.Len())
	if c.kept.Write(p[:n]); n < len(p) && c.full != nil {
		return n, c.full
	}
	return len(p), nil
}
