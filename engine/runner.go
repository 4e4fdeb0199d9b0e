package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/internal/gocache"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/scratch"
)

// A Config is the same for every trial of a run.
type Config struct {
	Project string // the module's root
	Results string
	Policy  Policy
	Sandbox sandbox.Kind
	// Live is set if any agent is not the author's own script. Such a run is
	// refused without a working sandbox; another takes the best there is.
	Live bool

	Jobs        int
	Ledger      *Ledger
	Diagnostics bool
	Judge       *Agent
	Reviewer    *Agent
	JudgeLimit  time.Duration // for each call; the reviewer has twice that
	Secrets     []string
}

// A Runner runs trials, any number at a time.
type Runner struct {
	Config
	sandbox   *sandbox.Sandbox
	path      string   // PATH inside a trial
	private   []string // of which trials get nothing whole
	protected []string
	secrets   evidence.Secrets
	seeds     map[string]tree.Tree // by target

	goCache gocache.Cache

	mu        sync.Mutex
	templates map[string]*template

	sums                   sync.Map // of files and folders, by path
	runtime, code, project func() string
}

// credentialStores are closed in the real home, whatever is granted.
var credentialStores = []string{".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".git-credentials",
	".claude", ".claude.json", ".codex", ".config/gh", ".config/gcloud", ".cargo/credentials.toml", ".local/share/keyrings"}

// NewRunner proves that the sandbox works, and clears what killed runs left behind.
func NewRunner(ctx context.Context, c Config) (*Runner, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return nil, errors.New("evals need Git, and git is not on PATH")
	}
	r := &Runner{Config: c, secrets: evidence.Secrets{}.Add(c.Secrets...), seeds: map[string]tree.Tree{}, templates: map[string]*template{}}
	r.runtime, r.code, r.project = sync.OnceValue(r.runtimeDigest), sync.OnceValue(r.codeDigest), sync.OnceValue(r.projectDigest)
	home, _ := os.UserHomeDir() // without one there is none to hide
	evals, _ := os.Getwd()      // the package's folder
	r.private = realPaths(home, c.Project, evals, os.TempDir())
	r.protected = append([]string{c.Results, os.Getenv("CLAUDE_CONFIG_DIR"), os.Getenv("CODEX_HOME")}, c.Policy.Filesystem.Protected...)
	for _, store := range credentialStores {
		r.protected = append(r.protected, filepath.Join(home, store))
	}
	if err := r.checkGrants(); err != nil {
		return nil, fmt.Errorf("%s: %w", PolicyFile, err)
	}
	for _, seed := range c.Policy.Runtime.Seeds {
		var err error
		if r.seeds[seed.Target], err = tree.Scan(realPaths(seed.Source)[0], nil, ""); err != nil {
			return nil, fmt.Errorf("%s: %w", PolicyFile, err)
		}
	}
	scratch.Sweep()
	return r, r.openSandbox(ctx)
}

// checkGrants refuses the grants that the sandbox could not carve what is protected out of.
func (r *Runner) checkGrants() error {
	p := r.Policy
	temp := realPaths(os.TempDir())
	for _, dir := range realPaths(slices.Concat(p.Filesystem.ReadOnly, p.Filesystem.Optional)...) {
		if slices.ContainsFunc(temp, func(t string) bool { return sandbox.Within(dir, t) }) {
			return fmt.Errorf("%s cannot be granted: other trials lie inside it", dir)
		}
	}
	for _, slot := range slices.Concat(p.Runtime.Seeds, p.Runtime.Shared) {
		dir := realPaths(slot.Source)[0]
		holds := func(closed string) bool { return sandbox.Within(dir, closed) }
		overlaps := func(closed string) bool { return holds(closed) || sandbox.Within(closed, dir) }
		if slices.ContainsFunc(r.private, holds) || slices.ContainsFunc(realPaths(r.protected...), overlaps) {
			return fmt.Errorf("%s cannot be given to trials: it overlaps a protected folder", slot.Source)
		}
	}
	return nil
}

func (r *Runner) openSandbox(ctx context.Context) error {
	temp, err := scratch.New()
	if err != nil {
		return err
	}
	defer temp.Remove()
	search, ok := r.Policy.Environment.Set["PATH"]
	if !ok {
		search = os.Getenv("PATH")
	}
	dirs := slices.DeleteFunc(filepath.SplitList(search), func(dir string) bool { return !filepath.IsAbs(dir) })
	for i := range dirs {
		dirs[i] = filepath.Clean(dirs[i])
	}
	r.path = strings.Join(dirs, string(filepath.ListSeparator))
	r.goCache.Env = r.goEnv()
	policy := sandbox.Policy{
		Readable:  slices.Concat(sandbox.Toolchains(dirs, r.Project, r.private), r.Policy.Filesystem.ReadOnly, r.Policy.Filesystem.Optional),
		Private:   r.private,
		Protected: r.protected,
	}
	kinds := []sandbox.Kind{r.Sandbox}
	if r.Sandbox == sandbox.Auto && !r.Live {
		kinds = append(kinds, sandbox.Landlock, sandbox.Off)
	}
	for _, kind := range kinds {
		if r.sandbox, err = sandbox.Open(ctx, kind, policy, temp.Dir); err == nil {
			break
		}
	}
	return err
}

func realPaths(paths ...string) (resolved []string) {
	for _, path := range paths {
		if r, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(r) {
			resolved = append(resolved, r)
		}
	}
	return resolved
}

// Sandboxed returns the kind of sandbox that trials get.
func (r *Runner) Sandboxed() sandbox.Kind { return r.sandbox.Kind() }
