package testscripts

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

// The commands that touch files are testscript's own, run inside the sandbox
// by this service. It first looks for what testscript would get wrong on files
// that an agent left.
const service = "testscript"

func init() { sandbox.Provide(service, serve) }

type fileRequest struct {
	Call   invocation
	Fenced []string
}

type fileReply struct {
	Path, Problem string // a file that cannot be used
	Failure       string
	Fault         string
}

func encode[T fileRequest | fileReply](v T) []byte {
	var b bytes.Buffer
	_ = gob.NewEncoder(&b).Encode(v) // these types always encode
	return b.Bytes()
}

func decode[T fileRequest | fileReply](data []byte) (v T, err error) {
	return v, gob.NewDecoder(bytes.NewReader(data)).Decode(&v)
}

// fileCheck hands a line to the service.
func fileCheck(c *call) engine.Check {
	c.negates, c.served = true, true
	return engine.Check{Grade: func(e *engine.Evidence) engine.Result {
		sh := e.Shell()
		in := invocation{Args: append([]string{c.name}, c.raw...), Neg: c.neg, Dir: sh.Dir(), Env: sh.Env()}
		if slices.Contains(c.raw, "stdout") || slices.Contains(c.raw, "stderr") {
			in.Stdout, in.Stderr = c.run.stdout, c.run.stderr
		}
		e.Uses(c.raw...)
		reply, err := decode[fileReply](e.Call(encode(fileRequest{in, sh.Fenced()})))
		switch {
		case err != nil:
			e.Fault(err)
		case reply.Fault != "":
			e.Fault(errors.New(reply.Fault))
		case reply.Problem != "":
			e.Missing(reply.Path, reply.Problem)
		case reply.Failure != "":
			return graders.Outcome(false, "%s", reply.Failure)
		}
		return graders.Outcome(true, "as expected")
	}}
}

func serve(data []byte) []byte {
	req, err := decode[fileRequest](data)
	var reply fileReply
	if err == nil {
		reply.Path, reply.Problem = req.inspect()
	}
	if err == nil && reply.Problem == "" {
		_, _, err = runOne(req.Call.Env["TMPDIR"], req.Call, testscript.Params{})
	}
	if failure, ok := errors.AsType[*scriptFailure](err); ok {
		reply.Failure = failure.detail()
	} else if err != nil {
		reply.Fault = err.Error()
	}
	return encode(reply)
}

func (f *scriptFailure) detail() string {
	if f.log == "" {
		return text.Head(f.message, 1000)
	}
	return text.Head(f.message, 1000) + text.Quote(text.Head(f.log, 4000))
}

func (r fileRequest) abs(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(r.Call.Dir, name)
}

// inspect returns a file that the command cannot use, and why.
func (r fileRequest) inspect() (path, problem string) {
	name, args := r.Call.Args[0], r.Call.Args[1:]
	last := len(args) - 1
	var inputs []string
	switch name {
	case "grep":
		inputs = args[last:]
	case "cmp", "cmpenv", "unquote":
		inputs = args
	case "cp":
		inputs = args[:last]
	case "exists":
		return r.hidden(args)
	}
	for i, input := range inputs {
		if output := input == "stdout" || input == "stderr"; output && (name == "cp" || i == 0 && strings.HasPrefix(name, "cmp")) {
			continue
		}
		if problem := sandbox.Unreadable(r.abs(input), r.Fenced); problem != "" {
			return input, problem
		}
	}
	if name == "cp" {
		return r.clear(inputs, args[last])
	}
	return "", ""
}

// hidden finds what "! exists" would miss: a dangling link, a file in a locked folder.
func (r fileRequest) hidden(names []string) (path, problem string) {
	for _, name := range names {
		_, statErr := os.Stat(r.abs(name))
		switch _, err := os.Lstat(r.abs(name)); {
		case !r.Call.Neg || statErr == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		case err == nil:
			return name, "it exists, as a broken link"
		default:
			return name, "it may exist: " + errors.Unwrap(err).Error()
		}
	}
	return "", ""
}

// clear removes whatever would swallow a copy: cp writes through links and into pipes.
func (r fileRequest) clear(sources []string, destination string) (path, problem string) {
	targets := []string{r.abs(destination)}
	if info, err := os.Stat(targets[0]); err == nil && info.IsDir() {
		meantAsFile := len(sources) == 1 && !strings.HasSuffix(destination, "/") &&
			(filepath.Base(sources[0]) == filepath.Base(destination) || filepath.Ext(strings.TrimLeft(filepath.Base(destination), ".")) != "")
		if meantAsFile && len(r.Fenced) > 0 {
			return destination, "it is a folder; end the name with / if that is meant"
		}
		targets = nil
		for _, source := range sources {
			targets = append(targets, filepath.Join(r.abs(destination), filepath.Base(source)))
		}
	}
	for _, target := range targets {
		if info, err := os.Lstat(target); err == nil && (!info.Mode().IsRegular() || info.Mode()&0o200 == 0) && target != os.DevNull {
			if err := os.Remove(target); err != nil {
				return target, errors.Unwrap(err).Error()
			}
		}
	}
	return "", ""
}
