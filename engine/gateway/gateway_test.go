package gateway

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// plain is a protocol whose events are the words "part" and "end".
type plain struct{}

func (plain) Accepts(_, path string) bool { return path == "/model" }

func (plain) Request(string, http.Header, []byte, func(string) bool) (Request, error) {
	return Request{Class: Main}, nil
}

func (plain) Reply(r *Reply, data []byte) {
	r.Tokens.Output++
	r.Done, r.Counted = string(data) == "end", string(data) == "end"
}

type recorder struct {
	attempts []Attempt
	failure  *Failure
}

func (*recorder) Admit(Request) error      { return nil }
func (*recorder) Seen(string) bool         { return false }
func (*recorder) Delivered(Request, error) {}
func (r *recorder) Attempted(a Attempt)    { r.attempts = append(r.attempts, a) }
func (r *recorder) Failed(f *Failure)      { r.failure = f }

func start(t *testing.T, upstream http.HandlerFunc) *Gateway {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	base, err := url.Parse(server.URL + "/prefix")
	require.NoError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	g := Serve(l, Options{Upstreams: []Upstream{{Name: "v", Wire: plain{}, URL: base, Credentials: http.Header{"X-Api-Key": {"real"}}}}})
	t.Cleanup(g.Close)
	return g
}

func post(t *testing.T, url string) *http.Response {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("{}"))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer dummy")
	req.Header.Set("Accept-Encoding", "zstd")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func TestOnlyModelPathsOfThisTrialDuringATurn(t *testing.T) {
	var hits atomic.Int32
	upstream := func(_ http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		assert.Equal(t, "/prefix/model?beta=true real ", r.RequestURI+" "+r.Header.Get("X-Api-Key")+" "+r.Header.Get("Authorization"))
	}
	g, other := start(t, upstream), start(t, upstream)
	model := g.URL("v") + "/model?beta=true"
	assert.Equal(t, http.StatusForbidden, post(t, model).StatusCode)
	turn := g.Begin(t.Context(), new(recorder))
	assert.Equal(t, http.StatusOK, post(t, model).StatusCode)
	for _, url := range []string{g.URL("v") + "/files", g.URL("v") + "/model/../files", g.URL("w") + "/model", strings.Replace(model, g.token, other.token, 1)} {
		assert.Equal(t, http.StatusNotFound, post(t, url).StatusCode, url)
	}
	turn.End()
	assert.Equal(t, http.StatusForbidden, post(t, model).StatusCode)
	assert.EqualValues(t, 1, hits.Load())
}

func TestACompressedReplyStreamsThroughAndIsRead(t *testing.T) {
	received := make(chan struct{})
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "gzip", r.Header.Get("Accept-Encoding"))
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		fmt.Fprint(z, ": comment\n\ndata: part\n\nda")
		assert.NoError(t, z.Flush())
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-received // a gateway that held the first part back would hang here
		fmt.Fprint(z, "ta:end\r\n\r\n")
	})
	witness := new(recorder)
	turn := g.Begin(t.Context(), witness)
	for lines := bufio.NewScanner(post(t, g.URL("v")+"/model").Body); lines.Scan(); {
		if lines.Text() == "data: part" {
			close(received)
		}
	}
	turn.End()
	require.Len(t, witness.attempts, 1)
	assert.Empty(t, witness.attempts[0].Fault)
	assert.EqualValues(t, 2, witness.attempts[0].Tokens.Output)
}

func TestACutReplyIsTheServicesFaultHoweverSoonTheTurnEnds(t *testing.T) {
	g := start(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "data: part\n") })
	witness := new(recorder)
	var turn *Turn
	// An unfinished event is logged as the reply is closed, which this holds up until the turn is over.
	g.Traffic = func(kind string, _ []byte) {
		if kind == "reply" {
			<-turn.ctx.Done()
		}
	}
	turn = g.Begin(t.Context(), witness)
	_, err := io.ReadAll(post(t, g.URL("v")+"/model").Body)
	require.NoError(t, err)
	turn.End()
	require.Len(t, witness.attempts, 1)
	assert.Equal(t, "the reply was cut short", witness.attempts[0].Fault)
}

func TestWhatIsNotRetried(t *testing.T) {
	for _, c := range []struct {
		after, body string
		lasting     bool
	}{{"3600", "", false}, {"Fri, 01 Jan 2100 00:00:00 GMT", "", false},
		{"0", `{"error":{"type":"insufficient_quota","code":"other"}}`, true}, {"0", `{"error":{"code":"project_spend_limit_exceeded"}}`, true}} {
		g := start(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.after)
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, c.body)
		})
		witness := new(recorder)
		turn := g.Begin(t.Context(), witness)
		post(t, g.URL("v")+"/model")
		turn.End()
		assert.Len(t, witness.attempts, 1)
		assert.Equal(t, c.lasting, witness.failure.Lasting)
	}
}
