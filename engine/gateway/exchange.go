package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
)

var transport = func() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost = 64
	return t
}()

// An exchange is one request of an agent, however often it is tried.
type exchange struct {
	turn      *Turn
	upstream  Upstream
	path      string
	body      []byte
	request   Request
	undecoded error
}

func (x *exchange) log(kind string, data []byte) {
	if traffic := x.turn.gateway.Traffic; traffic != nil {
		traffic(kind, data)
	}
}

func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	for n := 1; ; n++ {
		q := x.request
		attempt := Attempt{Started: time.Now(), Class: q.Class, Agent: q.Agent, Model: q.Model, Effort: q.Effort}
		resp, err := x.send(r, &attempt)
		if err == nil && resp.StatusCode/100 == 2 {
			x.turn.witness.Delivered(q, x.undecoded)
			resp.Body = newReplyReader(x, resp, attempt)
			return resp, nil
		}
		attempt.DurationMS = time.Since(attempt.Started).Milliseconds()
		attempt.Uncounted = r.Context().Err() != nil && q.Class != Free
		x.turn.witness.Attempted(attempt)

		wait, retry := retryAfter(resp, attempt, n)
		if retry && q.Class != Free {
			select {
			case <-time.After(wait):
			case <-r.Context().Done():
			}
		}
		x.turn.lose(attempt.Started)
		if r.Context().Err() != nil {
			return nil, r.Context().Err()
		}
		if !retry || q.Class == Free {
			if failure := x.failure(attempt, n); failure != nil {
				x.turn.witness.Failed(failure)
			}
			if resp != nil {
				resp.Header.Set("X-Should-Retry", "false")
			}
			return resp, err
		}
	}
}

// send makes one attempt. A refusal is read whole, and passed on without any
// credential that it quotes.
func (x *exchange) send(r *http.Request, attempt *Attempt) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
	if len(x.body) > 0 {
		r.Body, _ = r.GetBody()
	}
	resp, err := cmp.Or[http.RoundTripper](x.upstream.Transport, transport).RoundTrip(r)
	if err != nil {
		attempt.Fault = err.Error()
		return nil, err
	}
	if attempt.Status = resp.StatusCode; resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // the status is what counts
	for _, values := range x.upstream.Credentials {
		body = evidence.Secrets{}.Add(strings.TrimPrefix(values[0], "Bearer ")).Redact(body)
	}
	x.log("refusal", body)
	attempt.Fault = fmt.Sprintf("HTTP %d: %s", resp.StatusCode, cmp.Or(Complaint(gjson.GetBytes(body, "error")), text.Head(string(body), 500)))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	resp.Header.Del("Location") // an agent that followed it would leave the gateway
	return resp, nil
}

// Complaint returns the type, code and message of an error object, which both vendors give in one form.
func Complaint(object gjson.Result) string {
	var parts []string
	for _, part := range object.Get("[type,code,message]").Array() {
		if part.Str != "" {
			parts = append(parts, text.Head(part.Str, 500))
		}
	}
	return strings.Join(parts, ": ")
}
