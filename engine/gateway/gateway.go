// Package gateway stands between an agent and its model service. It keeps the
// real key from the agent, retries passing faults, and reports what was sent.
package gateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxBody limits a request, a reply that is not streamed, and one streamed event.
const maxBody = 128 << 20

// Options are the same for every turn.
type Options struct {
	Upstreams []Upstream
	Web       bool                        // let requests use the vendor's own web tools
	Tunnel    func(hostport string) bool  // which hosts the gateway connects to as an HTTP proxy
	Traffic   func(kind string, b []byte) // if set, gets every request body and reply event
}

// A Gateway serves one conversation.
type Gateway struct {
	Options
	server *http.Server
	addr   string
	token  string

	mu   sync.Mutex
	turn *Turn
}

var quiet = log.New(io.Discard, "", 0)

// Serve starts a gateway on l. It refuses every request until Begin.
func Serve(l net.Listener, o Options) *Gateway {
	g := &Gateway{Options: o, addr: l.Addr().String(), token: rand.Text()}
	g.server = &http.Server{Handler: g, ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	go func() { _ = g.server.Serve(l) }() // it ends with Close
	return g
}

// URL returns the base URL that stands for the named upstream.
func (g *Gateway) URL(name string) string { return "http://" + g.addr + "/" + g.token + "/" + name }

// ProxyURL returns the value for HTTP_PROXY and HTTPS_PROXY.
func (g *Gateway) ProxyURL() string { return "http://sevro:" + g.token + "@" + g.addr }

// Close stops the gateway.
func (g *Gateway) Close() { _ = g.server.Close() }

// A Turn is the time during which a gateway forwards.
type Turn struct {
	gateway *Gateway
	ctx     context.Context
	cancel  context.CancelFunc
	witness Witness
	active  sync.WaitGroup

	mu   sync.Mutex
	lost time.Duration
}

// Begin forwards requests until End. The witness may be nil if only the proxy
// is to be open.
func (g *Gateway) Begin(ctx context.Context, w Witness) *Turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.turn = &Turn{gateway: g, witness: w}
	g.turn.ctx, g.turn.cancel = context.WithCancel(ctx)
	return g.turn
}

// End stops forwarding, and returns once the witness has heard everything. It
// returns how much time the service lost the agent, by failing or by being
// silent when the turn ended.
func (t *Turn) End() (lost time.Duration) {
	t.gateway.mu.Lock()
	t.gateway.turn = nil
	t.gateway.mu.Unlock()
	t.cancel()
	t.active.Wait()
	return t.lost
}

func (t *Turn) lose(since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost += time.Since(since)
}

func (g *Gateway) enter() *Turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.turn != nil {
		g.turn.active.Add(1)
	}
	return g.turn
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	turn := g.enter()
	if turn == nil {
		refuse(w, http.StatusForbidden, "no turn is running")
		return
	}
	defer turn.active.Done()
	ctx, cancel := context.WithCancel(turn.ctx)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()
	if r.Method == http.MethodConnect || r.URL.IsAbs() {
		g.tunnel(w, r.WithContext(ctx))
		return
	}
	rest, ours := strings.CutPrefix(r.URL.Path, "/"+g.token+"/")
	name, path, _ := strings.Cut(rest, "/")
	i := slices.IndexFunc(g.Upstreams, func(u Upstream) bool { return u.Name == name })
	if !ours || i < 0 || turn.witness == nil || !g.Upstreams[i].Wire.Accepts(r.Method, "/"+path) {
		refuse(w, http.StatusNotFound, "not a model path")
		return
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxBody)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		refuse(w, http.StatusRequestEntityTooLarge, err.Error())
		return
	}
	g.forward(w, r.WithContext(ctx), &exchange{turn: turn, upstream: g.Upstreams[i], path: "/" + path, body: body.Bytes()})
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, x *exchange) {
	if x.upstream.Rewrite != nil {
		x.body = x.upstream.Rewrite(x.body)
	}
	x.request, x.undecoded = x.upstream.Wire.Request(x.path, r.Header, x.body, x.turn.witness.Seen)
	if x.request.Web && !g.Web {
		refuse(w, http.StatusBadRequest, "this case allows no web tool")
		return
	}
	if err := x.turn.witness.Admit(x.request); err != nil {
		refuse(w, http.StatusPaymentRequired, err.Error())
		return
	}
	x.log("request", x.body)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(x.body)), int64(len(x.body)), nil
	proxy := httputil.ReverseProxy{
		Transport: x, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Path, p.Out.URL.RawPath = x.path, ""
			p.SetURL(x.upstream.URL)
			p.Out.Header.Del("Accept-Encoding") // the transport then asks for gzip, and undoes it
			p.Out.Header.Del("Upgrade")
			if x.upstream.Credentials != nil {
				p.Out.Header.Del("Authorization")
				p.Out.Header.Del("X-Api-Key")
			}
			for name, values := range x.upstream.Credentials {
				p.Out.Header[name] = values
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			refuse(w, http.StatusBadGateway, "the model service did not answer")
		},
	}
	proxy.ServeHTTP(w, r)
}

// refuse answers in a form that both vendors' clients show.
func refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Should-Retry", "false")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":"invalid_request_error","message":%q}}`, "sevro gateway: "+why)
}
