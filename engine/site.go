package engine

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/internal/gocache"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/sandbox"
)

// The folders of a site.
const (
	workDir      = "work"
	homeDir      = "home"
	kitDir       = "kit" // read-only: Git's settings, stubs, and what the host provides
	caseDir      = "case"
	notesDir     = "notes" // $ANSWER, $CALLS and $TRANSCRIPT
	checkHomeDir = "check-home"
	goCacheDir   = ".go-build" // in a role's runtime folder
	storeDir     = "store"     // in no box
)

// A site is the temporary folder of one conversation, with the shells that work in it.
type site struct {
	runner  *Runner
	root    string
	shells  []*Shell
	goCache string // the one that its own are linked to, if any
}

func (r *Runner) newSite(parent string) (*site, error) {
	root, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	s := &site{runner: r, root: root}
	return s, cmp.Or(
		os.Mkdir(s.path(workDir), 0o755),
		os.Mkdir(s.path(homeDir), 0o755),
		fixture.Files{"gitconfig": fixture.Config}.Write(s.path(kitDir)))
}

func (s *site) close() {
	for _, sh := range s.shells {
		sh.stop()
	}
	_ = tree.Remove(s.root) // what stays goes with the case's scratch folder
}

// path returns where a folder lies on this machine.
func (s *site) path(name string) string { return filepath.Join(s.root, name) }

// mount offers the folder at path. Where the sandbox can, it is seen under a
// name that is the same in every trial.
func (s *site) mount(path, as string, writable bool) sandbox.Mount {
	m := sandbox.Mount{Path: path, Inside: path, Writable: writable}
	if s.runner.sandbox.Remaps() {
		m.Inside = "/trial/" + as
		if as == "tmp" {
			m.Inside = "/tmp"
		}
	}
	return m
}

// newShell returns a shell with what every role has: the workspace, a home and a temporary folder.
func (s *site) newShell(r role, name, home string) *Shell {
	sh := &Shell{site: s, role: r, env: map[string]string{"PATH": s.runner.path, "LANG": "C.UTF-8", "GOTOOLCHAIN": "local"}}
	s.shells = append(s.shells, sh)
	sh.give("WORK", s.mount(s.path(workDir), workDir, true))
	sh.give("HOME", s.mount(s.path(home), homeDir, true))
	sh.give("TMPDIR", s.mount(s.path(name+"-tmp"), "tmp", true))
	sh.kit = sh.give("", s.mount(s.path(kitDir), kitDir, false))
	sh.env["GIT_CONFIG_SYSTEM"], sh.dir = sh.kit+"/gitconfig", sh.env["WORK"]

	policy := s.runner.Policy
	runtime := s.mount(s.path(string(r)+"-runtime"), "runtime", true)
	used := len(policy.Runtime.Seeds)+len(policy.Runtime.Shared) > 0
	for name, value := range policy.Environment.Set {
		if used = used || strings.Contains(value, runtimeMark); name != "PATH" {
			sh.env[name] = strings.ReplaceAll(value, runtimeMark, runtime.Inside)
		}
	}
	if s.goCache != "" {
		used, sh.env["GOCACHE"] = true, runtime.Inside+"/"+goCacheDir
		sh.give("", sandbox.Mount{Path: s.goCache, Inside: s.goCache})
	}
	if used {
		sh.give("", runtime)
	}
	for _, cache := range policy.Runtime.Shared {
		if cache.serves(r) {
			dir := realPaths(cache.Source)[0]
			sh.give("", sandbox.Mount{Path: dir, Inside: dir, Writable: true})
		}
	}
	return sh
}

// furnish makes a shell's folders, the first time that they are needed.
func (s *site) furnish(sh *Shell) error {
	runtime := s.path(string(sh.role) + "-runtime")
	for _, m := range sh.plan.Mounts {
		if filepath.Dir(m.Path) != s.root || slices.Contains([]string{workDir, homeDir, kitDir}, filepath.Base(m.Path)) {
			continue
		}
		err := os.Mkdir(m.Path, 0o755)
		if err == nil && m.Path == runtime {
			err = s.seed(runtime, sh.role)
		}
		if err != nil && !os.IsExist(err) {
			return err
		}
	}
	return nil
}

func (s *site) seed(dir string, r role) (err error) {
	if s.goCache != "" {
		err = gocache.Link(s.goCache, filepath.Join(dir, goCacheDir))
	}
	for _, seed := range s.runner.Policy.Runtime.Seeds {
		if target := filepath.Join(dir, seed.Target); seed.serves(r) {
			err = cmp.Or(err, copyTree(s.runner.seeds[seed.Target], target))
		}
	}
	for _, cache := range s.runner.Policy.Runtime.Shared {
		if cache.serves(r) {
			err = cmp.Or(err, os.Symlink(realPaths(cache.Source)[0], filepath.Join(dir, cache.Target)))
		}
	}
	return err
}

// copyTree writes t to the new folder dir.
func copyTree(t tree.Tree, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	_, err := t.Write(dir, nil)
	return err
}
