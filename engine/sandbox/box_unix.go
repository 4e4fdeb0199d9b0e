//go:build unix

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Box is one running sandbox. It does one thing at a time, and between
// commands no process of theirs is alive in it.
type Box struct {
	mu     sync.Mutex
	link   *link
	cmd    *exec.Cmd
	stderr strings.Builder
	close  sync.Once
	ended  atomic.Bool
	spares chan *Box // where it waits for another Start, if it may
}

// self stays open, so that a box starts even after the binary is replaced.
var self = sync.OnceValues(func() (*os.File, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
})

// Start starts a box, which the caller must close.
func (s *Sandbox) Start(p Plan) (*Box, error) {
	var spares chan *Box // a box that confines nothing has nothing to start afresh
	if s.kind == Off {
		pool, _ := s.spares.LoadOrStore(p.Service, make(chan *Box, maxSpares))
		spares = pool.(chan *Box)
	}
	select {
	case b := <-spares:
		return b, nil
	default:
		return s.start(p, spares)
	}
}

const maxSpares = 16

func (s *Sandbox) start(p Plan, spares chan *Box) (*Box, error) {
	program, err := self()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	b := &Box{spares: spares}
	if b.link, err = newLink(ours); err != nil {
		return nil, err
	}
	args, rules := s.command(p, program.Name())
	b.cmd = exec.Command(args[0], append(args[1:], supervisorArg, p.Service)...)
	b.cmd.Env = []string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"), "GOMAXPROCS=1"}
	b.cmd.Dir, b.cmd.Stderr, b.cmd.WaitDelay = "/", &b.stderr, time.Second
	b.cmd.ExtraFiles = []*os.File{theirs, program}
	// Without a terminal, Ctrl-C reaches the box only through its owner.
	b.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := b.cmd.Start(); err != nil {
		return nil, errors.Join(err, b.link.conn.Close())
	}
	if rules != nil {
		theirs.Close()
		if _, _, err := b.ask(context.Background(), request{Op: opConfine, Landlock: rules}); err != nil {
			b.end()
			return nil, err
		}
	}
	return b, nil
}

// Close gives up the box, which must not be in use.
func (b *Box) Close() {
	if !b.ended.Load() {
		select {
		case b.spares <- b:
			return
		default:
		}
	}
	b.end()
}

// end ends every process in the box, and waits until they are gone.
func (b *Box) end() {
	b.close.Do(func() {
		b.ended.Store(true)
		b.link.conn.Close()
		stuck := time.AfterFunc(5*grace, func() { _ = syscall.Kill(-b.cmd.Process.Pid, syscall.SIGKILL) })
		defer stuck.Stop()
		_ = b.cmd.Wait() // how a box ended tells nothing about its commands
	})
}

// ask makes one request, and closes files once they are sent. If ctx ends
// first, a command is interrupted, and a box that still does not answer is closed.
func (b *Box) ask(ctx context.Context, req request, files ...*os.File) (response, []int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := send(b.link, req, files...)
	for _, f := range files {
		f.Close()
	}
	var resp response
	var fds []int
	if err == nil {
		answered, watched := make(chan struct{}), make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			defer close(watched)
			_ = send(b.link, request{Op: opInterrupt}) // a dead link fails the receive as well
			select {
			case <-answered:
			case <-time.After(2 * grace):
				b.end()
			}
		})
		resp, fds, err = receive[response](b.link)
		if close(answered); !stop() {
			<-watched
			return resp, fds, context.Cause(ctx)
		}
	}
	switch {
	case err != nil:
		b.end()
		return resp, nil, fmt.Errorf("the sandbox ended: %s", cmp.Or(strings.TrimSpace(b.stderr.String()), b.cmd.ProcessState.String()))
	case resp.Fault != "":
		return resp, nil, errors.New(resp.Fault)
	case resp.Problem != "":
		return resp, nil, &StartError{req.Args[0], resp.Problem}
	}
	return resp, fds, nil
}

// Run runs a command and ends whatever it leaves behind. The exit code is the
// command's, 128+N for signal N; an error is a *StartError, the cause of ctx,
// that of a writer, or a fault of the box.
func (b *Box) Run(ctx context.Context, c Cmd) (exit int, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var ours, theirs [3]*os.File
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return 0, err
		}
		if i == 0 {
			ours[i], theirs[i] = theirs[i], ours[i]
		}
		defer ours[i].Close()
	}
	go func() {
		defer ours[0].Close()
		if c.Stdin != nil {
			_, _ = io.Copy(ours[0], c.Stdin) // a command need not read its input
		}
	}()
	var copying sync.WaitGroup
	for i, w := range []io.Writer{c.Stdout, c.Stderr} {
		copying.Go(func() {
			if w == nil {
				w = io.Discard
			}
			if _, err := io.Copy(w, ours[i+1]); err != nil && !os.IsTimeout(err) {
				abort(err)
				ours[i+1].Close()
			}
		})
	}
	resp, _, err := b.ask(ctx, request{Op: opRun, Args: c.Args, Env: c.Env, Dir: c.Dir}, theirs[:]...)
	if err != nil || runtime.GOOS != "linux" { // something may still hold the pipes
		_ = ours[1].SetReadDeadline(time.Now().Add(grace))
		_ = ours[2].SetReadDeadline(time.Now().Add(grace))
	}
	copying.Wait()
	return resp.Exit, cmp.Or(err, context.Cause(ctx))
}

// Listen returns a listener on the box's own loopback.
func (b *Box) Listen(ctx context.Context) (net.Listener, error) {
	_, fds, err := b.ask(ctx, request{Op: opListen})
	if err != nil {
		return nil, err
	}
	if len(fds) != 1 {
		return nil, errors.New("the sandbox's listener did not arrive: too many open files?")
	}
	f := os.NewFile(uintptr(fds[0]), "listener")
	defer f.Close()
	return net.FileListener(f)
}

// ReadFile reads a regular file as the box sees it. One that is Unreadable gives a *StartError.
func (b *Box) ReadFile(ctx context.Context, path string, fenced ...string) ([]byte, error) {
	resp, _, err := b.ask(ctx, request{Op: opRead, Args: append([]string{path}, fenced...)})
	return resp.Data, err
}

// Call runs the plan's service inside the box.
func (b *Box) Call(ctx context.Context, data []byte) ([]byte, error) {
	resp, _, err := b.ask(ctx, request{Op: opCall, Data: data})
	return resp.Data, err
}
