package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
)

// direct reaches an allowed host itself, never through a proxy of this machine.
var direct = &http.Transport{DisableKeepAlives: true}

// tunnel serves as an HTTP proxy for the hosts that the case allows.
func (g *Gateway) tunnel(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("sevro:"+g.token)) {
		w.Header().Set("Proxy-Authenticate", "Basic")
		refuse(w, http.StatusProxyAuthRequired, "this proxy belongs to one trial")
		return
	}
	port := "80"
	if r.URL.Scheme == "https" {
		port = "443"
	}
	target := net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), port))
	if g.Tunnel == nil || !g.Tunnel(target) {
		refuse(w, http.StatusForbidden, "this case does not allow "+target)
		return
	}
	if r.Method != http.MethodConnect {
		(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: direct, ErrorLog: quiet}).ServeHTTP(w, r)
		return
	}
	far, err := new(net.Dialer).DialContext(r.Context(), "tcp", target)
	if err != nil {
		refuse(w, http.StatusBadGateway, err.Error())
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	defer context.AfterFunc(r.Context(), func() { far.Close(); near.Close() })()
	// Whichever side fails or hangs up, the other sees its connection end.
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(near, far)
}
