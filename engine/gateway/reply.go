package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// Abandoned is the one fault of an attempt that is not the service's.
const Abandoned = "the agent did not wait for the reply"

// A replyReader reads along as a reply passes to the agent, and holds none of it back.
type replyReader struct {
	io.ReadCloser
	x        *exchange
	attempt  Attempt
	reply    Reply
	heard    time.Time // when the service last sent anything
	ended    bool      // by the service, while the agent was still waiting
	rerouted string    // the model that a header names, which is truer than the one in the body

	plain   bool   // one JSON document, not server-sent events
	started bool   // something other than space has come
	line    []byte // unfinished
	data    []byte // of the unfinished event, or the whole document
}

func newReplyReader(x *exchange, resp *http.Response, attempt Attempt) *replyReader {
	return &replyReader{ReadCloser: resp.Body, x: x, attempt: attempt, heard: time.Now(), rerouted: resp.Header.Get("Openai-Model")}
}

func (r *replyReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if n > 0 {
		r.heard = time.Now()
		r.scan(p[:n])
	}
	if len(r.line)+len(r.data) > maxBody {
		err = errors.New("an event of the reply is too large")
	}
	// An agent may finish on these very bytes, and so end the turn before Close.
	r.ended = err != nil && !errors.Is(err, context.Canceled) && r.x.turn.ctx.Err() == nil
	return n, err
}

func (r *replyReader) scan(p []byte) {
	if trimmed := bytes.TrimSpace(p); !r.started && len(trimmed) > 0 {
		r.started, r.plain = true, trimmed[0] == '{'
	}
	if r.plain {
		r.data = append(r.data, p...)
		return
	}
	for part := range bytes.Lines(p) {
		if r.line = append(r.line, part...); part[len(part)-1] != '\n' {
			return
		}
		line := bytes.TrimRight(r.line, "\r\n")
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			r.data = append(append(r.data, data...), '\n')
		} else if len(line) == 0 {
			r.dispatch()
		}
		r.line = r.line[:0]
	}
}

func (r *replyReader) dispatch() {
	if data := bytes.TrimSpace(r.data); len(data) > 0 {
		r.x.log("reply", data)
		r.x.upstream.Wire.Reply(&r.reply, data)
	}
	r.data = r.data[:0]
}

func (r *replyReader) Close() error {
	r.dispatch()
	a := r.attempt
	a.DurationMS, a.Served, a.Tokens = time.Since(a.Started).Milliseconds(), cmp.Or(r.rerouted, r.reply.Model), r.reply.Tokens
	a.Uncounted = a.Class != Free && !r.reply.Counted
	switch {
	case a.Class == Free || r.reply.Done && r.reply.Error == "":
	case r.reply.Error == "" && !r.ended:
		a.Fault = Abandoned
		r.x.turn.lose(r.heard)
	default:
		a.Fault = cmp.Or(r.reply.Error, "the reply was cut short")
		r.x.turn.lose(a.Started)
	}
	r.x.turn.witness.Attempted(a)
	if failure := r.x.failure(a, 1); failure != nil {
		r.x.turn.witness.Failed(failure)
	}
	return r.ReadCloser.Close()
}
