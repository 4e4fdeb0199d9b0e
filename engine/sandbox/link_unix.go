//go:build unix

package sandbox

import (
	"encoding/gob"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// A link carries messages, and open files with them, between a box's
// supervisor and its owner.
type link struct {
	conn *net.UnixConn
	dec  *gob.Decoder
	got  []int // descriptors that came with what has been read

	mu     sync.Mutex
	enc    *gob.Encoder
	rights []byte // to go with the next write
}

// newLink takes over f.
func newLink(f *os.File) (*link, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn.(*net.UnixConn)}
	l.enc, l.dec = gob.NewEncoder(l), gob.NewDecoder(l)
	return l, nil
}

func send[M request | response](l *link, m M, files ...*os.File) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		l.rights = syscall.UnixRights(fds...)
	}
	return l.enc.Encode(m)
}

func receive[M request | response](l *link) (m M, fds []int, err error) {
	err = l.dec.Decode(&m)
	fds, l.got = l.got, nil
	return m, fds, err
}

func (l *link) Write(p []byte) (int, error) {
	n, _, err := l.conn.WriteMsgUnix(p, l.rights, nil)
	l.rights = nil
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := l.conn.Write(p[n:])
	return n + rest, err
}

func (l *link) Read(p []byte) (int, error) {
	var oob [64]byte
	n, oobn, _, _, err := l.conn.ReadMsgUnix(p, oob[:])
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := syscall.ParseSocketControlMessage(oob[:oobn])
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m) // no other kind is sent
		l.got = append(l.got, fds...)
	}
	return n, err
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "box"), os.NewFile(uintptr(fds[1]), "box"), nil
}
