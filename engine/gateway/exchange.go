package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
)

const (
	maxAttempts = 5
	firstWait   = 500 * time.Millisecond // doubled each time, unless the service names a wait
	maxWait     = 2 * time.Minute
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
	said := gjson.GetManyBytes(body, "error.code", "error.type", "error.message")
	attempt.Fault = fmt.Sprintf("HTTP %d %s: %s", resp.StatusCode, cmp.Or(said[0].String(), said[1].String(), http.StatusText(resp.StatusCode)),
		text.Head(cmp.Or(said[2].String(), string(body)), 500))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	resp.Header.Del("Location") // an agent that followed it would leave the gateway
	resp.Header.Set("X-Should-Retry", "false")
	return resp, nil
}

func passing(a Attempt) bool {
	return a.Status == 0 || a.Status == http.StatusRequestTimeout || a.Status >= 500 ||
		a.Status == http.StatusTooManyRequests && !outOfCredit(a)
}

func outOfCredit(a Attempt) bool {
	return a.Status == http.StatusPaymentRequired || strings.Contains(a.Fault, "insufficient_quota") ||
		strings.Contains(a.Fault, "usage_limit_reached") || strings.Contains(a.Fault, "credit balance is too low")
}

func retryAfter(resp *http.Response, a Attempt, n int) (wait time.Duration, retry bool) {
	wait = firstWait<<(n-1) + rand.N(firstWait/2)
	if resp != nil {
		after := resp.Header.Get("Retry-After")
		if seconds, err := strconv.ParseFloat(after, 64); err == nil {
			wait = time.Duration(min(seconds, 1e6) * float64(time.Second))
		} else if date, err := http.ParseTime(after); err == nil {
			wait = time.Until(date)
		}
	}
	return wait, passing(a) && n < maxAttempts && wait <= maxWait
}

// failure returns nil for a refusal that is the CLI's to deal with, such as a
// prompt that is too long, or a model that the agent chose for a subagent.
func (x *exchange) failure(a Attempt, attempts int) *Failure {
	service := x.upstream.URL.Host
	noModel := a.Status == http.StatusNotFound || a.Status == http.StatusForbidden || strings.Contains(a.Fault, "model_not_found")
	switch {
	case a.Class == Free:
		return nil
	case a.Status == http.StatusUnauthorized:
		return &Failure{fmt.Sprintf("%s refused the credentials: %s", service, a.Fault), true}
	case outOfCredit(a):
		return &Failure{fmt.Sprintf("the account at %s has no credit left: %s", service, a.Fault), true}
	case noModel && a.Class == Main:
		return &Failure{fmt.Sprintf("%s does not serve the model %q to this key: %s", service, a.Model, a.Fault), true}
	case passing(a):
		return &Failure{Message: fmt.Sprintf("%s still failed at attempt %d: %s", service, attempts, a.Fault)}
	}
	return nil
}
