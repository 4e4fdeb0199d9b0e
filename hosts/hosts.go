// Package hosts has the built-in agents, a package each under internal.
package hosts

import (
	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts/internal/claude"
	"github.com/sevro-go/sevro/hosts/internal/codex"
	"github.com/sevro-go/sevro/hosts/internal/program"
	"github.com/sevro-go/sevro/hosts/internal/scripted"
)

// Options say where a built-in host runs, and how it reaches its model.
type Options struct {
	Project  string // the module's root
	Login    bool   // with the CLI's own login, not an API key
	Scripted bool   // not at all: it plays each stage's script
}

// New returns a new built-in host for one route, or nil if none has that name.
func New(name string, o Options) engine.Host {
	switch name {
	case "claude":
		return &claude.Host{Login: o.Login, Scripted: o.Scripted}
	case "codex":
		return &codex.Host{Login: o.Login, Scripted: o.Scripted}
	case "exec":
		return &program.Host{Project: o.Project}
	}
	return nil
}

// Names returns the names that New knows.
func Names() []string { return []string{"claude", "codex", "exec"} }

// Plays reports whether a built-in host can play a script through its CLI.
func Plays(name string) bool { return name == "claude" || name == "codex" }

// Scripted returns the host that carries out a stage's script itself.
func Scripted() engine.Host { return scripted.Host{} }
