//go:build unix

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

func init() { Provide("", nil) }

// Provide offers a function that Box.Call runs confined. It must be called from
// an init function, and does not return in a box that was started for it.
func Provide(name string, service func([]byte) []byte) {
	if !slices.Equal(os.Args[1:], []string{supervisorArg, name}) {
		return
	}
	s := supervisor{service: service}
	if err := s.serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	syscall.Exit(0)
}

type supervisor struct {
	service func([]byte) []byte
	link    *link

	mu      sync.Mutex
	running int // the present command's process group
}

func (s *supervisor) serve() (err error) {
	syscall.Close(4) // the program itself
	if err := guardSelf(); err != nil {
		return err
	}
	// Commands may signal their parent. Ignoring would be inherited; catching is not.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT)
	if s.link, err = newLink(os.NewFile(3, "box")); err != nil {
		return err
	}
	work := make(chan func(), 1)
	go func() {
		runtime.LockOSThread() // commands inherit this thread's confinement
		for do := range work {
			do()
		}
	}()
	for {
		req, fds, err := receive[request](s.link)
		switch {
		case err != nil: // the owner has closed the box, or died
			s.mu.Lock()
			endAll(s.running)
			return nil //nolint:nilerr // this is how every box ends
		case req.Op == opInterrupt:
			s.interrupt()
		case req.Op == opRun:
			started := make(chan struct{})
			work <- func() { _ = send(s.link, s.run(req, fds, started)) }
			<-started // or an interrupt could find nothing to stop
		default:
			work <- func() { s.answer(req) }
		}
	}
}

func (s *supervisor) answer(req request) {
	var resp response
	var files []*os.File
	var err error
	switch req.Op {
	case opConfine:
		err = req.Landlock.apply()
	case opListen:
		var f *os.File
		if f, err = listen(); err == nil {
			defer f.Close()
			files = append(files, f)
		}
	case opRead:
		if resp.Problem = Unreadable(req.Args[0], req.Args[1:]); resp.Problem == "" {
			resp.Data, err = os.ReadFile(req.Args[0])
		}
	default:
		resp.Data = s.service(req.Data)
	}
	if err != nil {
		resp.Fault = err.Error()
	}
	_ = send(s.link, resp, files...) // serve notices a dead link
}

func listen() (*os.File, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return l.File()
}

func (s *supervisor) run(req request, fds []int, started chan<- struct{}) response {
	pid, err := s.start(req, fds)
	close(started)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EMFILE) {
		return response{Fault: err.Error()}
	} else if err != nil {
		return response{Problem: err.Error()}
	}
	var status syscall.WaitStatus
	for { // orphans are reaped along the way
		got, err := syscall.Wait4(-1, &status, 0, nil)
		if got == pid {
			break
		} else if err != nil && !errors.Is(err, syscall.EINTR) {
			return response{Fault: err.Error()}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = 0
	endAll(pid)
	if status.Signaled() {
		return response{Exit: 128 + int(status.Signal())}
	}
	return response{Exit: status.ExitStatus()}
}

func (s *supervisor) start(req request, fds []int) (pid int, err error) {
	files := make([]uintptr, len(fds))
	for i, fd := range fds {
		defer syscall.Close(fd)
		files[i] = uintptr(fd)
	}
	if len(fds) != 3 {
		return 0, syscall.EMFILE
	}
	program, err := lookPath(req)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, err = syscall.ForkExec(program, req.Args, &syscall.ProcAttr{
		Dir: req.Dir, Env: req.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	return s.running, err
}

func lookPath(req request) (string, error) {
	name := req.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, v := range req.Env {
		path, ok := strings.CutPrefix(v, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(path) {
			if !filepath.IsAbs(dir) {
				dir = filepath.Join(req.Dir, dir)
			}
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
				return filepath.Join(dir, name), nil
			}
		}
	}
	return "", errors.New(NotOnPath)
}

// interrupt asks the present command to stop, and kills it if it does not.
func (s *supervisor) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.running
	if group == 0 {
		return
	}
	_ = syscall.Kill(-group, syscall.SIGINT) // it may have just ended
	time.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.running == group {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
	})
}

// Unreadable says why a check cannot read a file, or returns "". A path in one
// of the fenced folders must not lead out of it. It is for code that runs inside a box.
func Unreadable(path string, fenced []string) string {
	for _, dir := range fenced {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && Within(dir, path) && !Within(dir, resolved) {
			return "a link to " + resolved + ", which is outside its folder"
		}
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return err.Error()
	case !info.Mode().IsRegular() && path != os.DevNull:
		return "not a regular file"
	case info.Size() > maxFile:
		return fmt.Sprintf("larger than %d MiB", maxFile>>20)
	}
	return ""
}
