package cli

import "bytes"

// maxLine is the size of the longest event that is decoded.
const maxLine = 32 << 20

// Lines is a writer that passes on each line. The slice is good only during the call.
type Lines struct {
	Each    func([]byte)
	Skipped bool // a line was too long

	line     []byte
	skipping bool
}

func (l *Lines) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if l.skipping = l.skipping || len(l.line)+len(part) > maxLine; !l.skipping {
			l.line = append(l.line, part...)
		}
		if part[len(part)-1] == '\n' {
			l.Close()
		}
	}
	return len(p), nil
}

// Close passes on an unfinished line.
func (l *Lines) Close() {
	if line := bytes.TrimSpace(l.line); !l.skipping && len(line) > 0 {
		l.Each(line)
	}
	l.line, l.Skipped, l.skipping = l.line[:0], l.Skipped || l.skipping, false
}
