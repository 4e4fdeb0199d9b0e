package sevrotest

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/hosts"
)

// scriptedHost is the host of the arms that run when SEVRO_HOST is not set.
const scriptedHost = "scripted"

// replayHost takes its agents' work from an earlier run.
const replayHost = "replay"

var registry = struct {
	sync.Mutex
	hosts map[string]engine.Host
}{hosts: map[string]engine.Host{}}

// RegisterHost lets SEVRO_HOST, SEVRO_JUDGE and SEVRO_REVIEWER name a host of
// your own. Call it from an init function or TestMain. It panics if the name is
// taken or could not stand in a route.
func RegisterHost(name string, host engine.Host) {
	if route, err := engine.ParseRoute(name); err != nil || route.Host != name || name == scriptedHost || name == replayHost || slices.Contains(hostNames(), name) {
		panic(fmt.Sprintf("sevrotest: cannot register a host called %q", name))
	}
	registry.Lock()
	defer registry.Unlock()
	registry.hosts[name] = host
}

func hostNames() []string {
	registry.Lock()
	defer registry.Unlock()
	return append(hosts.Names(), text.Keys(registry.hosts)...)
}

func (s *settings) newHost(route engine.Route) engine.Host {
	if host := hosts.New(route.Host, hosts.Options{Project: s.project, Login: s.login, Scripted: isScripted(route)}); host != nil {
		return host
	}
	registry.Lock()
	defer registry.Unlock()
	return registry.hosts[route.Host]
}

func parseRoute(s string) (engine.Route, error) {
	route, err := engine.ParseRoute(s)
	if err != nil {
		return route, err
	}
	if names := hostNames(); !slices.Contains(names, route.Host) {
		return route, fmt.Errorf("unknown host %q%s: want one of %v", route.Host, text.Suggest(route.Host, names), names)
	}
	// Taken for a model's name, a slip here would turn a free run into a live one.
	if hint := text.Suggest(route.Model, []string{referenceArm}); hosts.Plays(route.Host) && !isScripted(route) && hint != "" {
		return route, fmt.Errorf("unknown model %q%s", route.Model, hint)
	}
	return route, nil
}

// isScripted reports whether a route plays one of a case's own agents through a real CLI.
func isScripted(r engine.Route) bool {
	return hosts.Plays(r.Host) && (r.Model == referenceArm || r.Model == idleArm || strings.HasPrefix(r.Model, wrongArm))
}
