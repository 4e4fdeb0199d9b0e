package engine

import (
	"context"
	"errors"
	"maps"
	"path"
	"strings"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
)

// A Shell is one role's sandbox, with its variables and working directory. The
// sandbox starts when it is first needed.
type Shell struct {
	site    *site
	role    role
	plan    sandbox.Plan
	network Network
	env     map[string]string
	dir     string
	kit     string

	box     *sandbox.Box
	gateway *gateway.Gateway
}

// give adds a mount and, if variable is not empty, names it.
func (sh *Shell) give(variable string, m sandbox.Mount) string {
	if sh.plan.Mounts = append(sh.plan.Mounts, m); variable != "" {
		sh.env[variable] = m.Inside
	}
	return m.Inside
}

// Env returns a copy of the shell's variables.
func (sh *Shell) Env() map[string]string { return maps.Clone(sh.env) }

// Dir returns the working directory, as the sandbox sees it.
func (sh *Shell) Dir() string { return sh.dir }

// Return goes back to the workspace.
func (sh *Shell) Return() { sh.dir = sh.env["WORK"] }

// Fenced returns the folders that the agent wrote to. A link in them could pass
// one of the checks' own files off as the agent's.
func (sh *Shell) Fenced() []string {
	if sh.role != checksRole {
		return nil
	}
	return []string{sh.env["WORK"], sh.env["AGENT_HOME"]}
}

// Abs resolves a path against the working directory.
func (sh *Shell) Abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(sh.dir, name)
}

func (sh *Shell) start() (*sandbox.Box, error) {
	if sh.box != nil {
		return sh.box, nil
	}
	err := sh.site.furnish(sh)
	if err == nil {
		sh.plan.Network = sh.network.Open
		sh.box, err = sh.site.runner.sandbox.Start(sh.plan)
	}
	return sh.box, err
}

// connect gives the shell a gateway, which is also its proxy if it has a list of hosts.
func (sh *Shell) connect(ctx context.Context, o gateway.Options) error {
	if sh.gateway != nil {
		return errors.New("the gateway is already connected")
	}
	box, err := sh.start()
	if err != nil {
		return err
	}
	l, err := box.Listen(ctx)
	if err != nil {
		return err
	}
	o.Tunnel = sh.network.allows
	sh.gateway = gateway.Serve(l, o)
	return nil
}

// needsProxy reports whether the shell has a list of hosts, and no gateway yet.
func (sh *Shell) needsProxy() bool { return sh.gateway == nil && sh.proxied() }

func (sh *Shell) proxied() bool { return len(sh.network.Hosts) > 0 && !sh.network.Open }

// run adds c.Env to the shell's variables, and uses its directory unless c has one.
func (sh *Shell) run(ctx context.Context, c sandbox.Cmd) (exit int, err error) {
	box, err := sh.start()
	if err != nil {
		return 0, err
	}
	if c.Dir == "" {
		c.Dir = sh.dir
	}
	env := sh.Env()
	env["PWD"] = c.Dir
	if sh.gateway != nil && sh.proxied() {
		for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
			env[name] = sh.gateway.ProxyURL()
		}
		env["NO_PROXY"], env["no_proxy"] = "127.0.0.1,localhost,::1", "127.0.0.1,localhost,::1"
	}
	for _, v := range c.Env {
		name, value, _ := strings.Cut(v, "=")
		env[name] = value
	}
	c.Env = nil
	for _, name := range text.Keys(env) {
		c.Env = append(c.Env, name+"="+env[name])
	}
	return box.Run(ctx, c)
}

// stop ends the sandbox. The next command starts another.
func (sh *Shell) stop() {
	if sh.gateway != nil {
		sh.gateway.Close()
	}
	if sh.box != nil {
		sh.box.Close()
	}
	sh.box, sh.gateway = nil, nil
}
