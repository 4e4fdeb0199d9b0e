package engine

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/sandbox"
)

// Stubs and spies report to a named pipe that the agent can write to but not
// read, so a call that has been made cannot be taken back. A report is the
// mark, the name, the number of arguments and the arguments, each ended by NUL.
const (
	callPipe = "calls"
	idle     = ".idle" // ends its name between turns; Landlock grants the pipe itself, so it is never made anew
	callMark = "sevro-call"
	maxCalls = 64 << 20 // bytes in one turn
)

// writeStubs puts a wrapper for each stub and spy in the kit's bin.
func writeStubs(spec *Spec, agent *Shell) error {
	files := fixture.Files{"profile": ""}
	search := filepath.SplitList(agent.env["PATH"])
	for _, name := range spec.Recorded() {
		start := fmt.Sprintf(`for dir in %s; do [ -f "$dir/%s" ] && [ -x "$dir/%[2]s" ] && exec "$dir/%[2]s" "$@"; done; exit 127`, shellquote.Join(search...), name)
		mayHold := func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil || sandbox.Within(filepath.Dir(agent.kit), dir)
		}
		if stub, ok := spec.Stubs[name]; ok {
			if !strings.HasPrefix(stub, "#!") {
				stub = "#!/bin/sh\n" + stub
			}
			files["stubs/"+name], start = stub, "exec "+shellquote.Join(agent.kit+"/stubs/"+name)+` "$@"`
		} else if !slices.ContainsFunc(search, mayHold) {
			return because(CauseSetup, fmt.Errorf("spy %s: it is not installed", name))
		}
		files["bin/"+name] = fmt.Sprintf("#!/bin/sh\nprintf '%%s\\0' %s %s $# \"$@\" >>%s\n%s\n", callMark, name, shellquote.Join(agent.kit+"/"+callPipe), start)
	}
	// The system's profile would give a login shell a PATH without the stubs.
	if info, err := os.Lstat(loginProfile); err == nil && info.Mode().IsRegular() && agent.site.runner.sandbox.Remaps() {
		agent.give("", sandbox.Mount{Path: agent.site.path(kitDir + "/profile"), Inside: loginProfile})
	}
	return cmp.Or(files.Write(agent.site.path(kitDir)), makePipe(agent.site.path(kitDir+"/"+callPipe+idle)))
}

const loginProfile = "/etc/profile"

// recordCalls listens until its result is called, which must be after every
// process of the turn has ended. That returns the calls, and why there may
// have been more.
func recordCalls(pipe string) (func() (calls []Call, gap string), error) {
	if err := cmp.Or(os.Rename(pipe+idle, pipe), os.Chmod(pipe, 0o600)); err != nil {
		return nil, err
	}
	keepOpen, err := os.OpenFile(pipe, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	r, err := os.Open(pipe)
	if err = cmp.Or(err, os.Chmod(pipe, 0o200)); err != nil {
		keepOpen.Close()
		return nil, err
	}
	var calls []Call
	var gap string
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.Close()
		calls, gap = parseCalls(io.LimitReader(r, maxCalls))
		if n, _ := io.Copy(io.Discard, r); n > 0 {
			gap = cmp.Or(gap, "there were too many calls to record")
		}
	}()
	return func() ([]Call, string) {
		keepOpen.Close()
		<-done
		_ = os.Rename(pipe, pipe+idle) // or a check that ran a stub would wait for a reader
		return calls, gap
	}, nil
}

func parseCalls(r io.Reader) (calls []Call, gap string) {
	in := bufio.NewReader(r)
	whole := true
	next := func() string {
		field, err := in.ReadString(0)
		whole = whole && err == nil
		return strings.TrimSuffix(field, "\x00")
	}
	for {
		mark := next()
		if mark == "" && !whole {
			return calls, ""
		}
		call := Call{Name: next(), Args: []string{}}
		n, err := strconv.Atoi(next())
		for ; n > 0 && whole; n-- {
			call.Args = append(call.Args, next())
		}
		if mark != callMark || err != nil || !whole {
			return calls, "the record of calls is damaged"
		}
		calls = append(calls, call)
	}
}
