version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    errcheck:
      # Files that are written check their Close themselves.
      exclude-functions: [(io.Closer).Close, (*os.File).Close, (net.Conn).Close, (*net.conn).Close, (*net.TCPListener).Close, (*io.PipeReader).Close,
        (*compress/gzip.Writer).Close, (*os.Root).Close, (*github.com/gofrs/flock.Flock).Close, syscall.Close, golang.org/x/sys/unix.Close,
        os.Remove, os.RemoveAll, fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      - path: _test\.go
        linters: [bodyclose]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
