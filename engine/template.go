package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"path/filepath"
	"sync"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/internal/gocache"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
)

// A template is a built fixture. Cases that have the same one share it for as long as they overlap.
type template struct {
	key   string
	users int // guarded by the runner's lock

	once    sync.Once
	scratch *scratch.Folder
	state
	err error
}

func (r *Runner) holdTemplate(f fixture.Fixture) *template {
	key := f.Repo + digest(f)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.templates[key] == nil {
		r.templates[key] = &template{key: key}
	}
	r.templates[key].users++
	return r.templates[key]
}

func (r *Runner) releaseTemplate(t *template) {
	r.mu.Lock()
	t.users--
	last := t.users == 0
	if last {
		delete(r.templates, t.key)
	}
	r.mu.Unlock()
	if last && t.scratch != nil {
		t.scratch.Remove()
	}
}

func (t *template) build(ctx context.Context, f fixture.Fixture) error {
	t.once.Do(func() {
		if t.scratch, t.err = scratch.New(); t.err != nil {
			t.err = because(CauseMachine, t.err)
			return
		}
		dir := filepath.Join(t.scratch.Dir, "fixture")
		if t.head, t.err = f.Build(ctx, dir); t.err == nil {
			t.files, t.err = tree.Scan(dir, nil, "")
		}
		if t.err != nil {
			t.err = because(CauseSetup, fmt.Errorf("building the fixture: %w", t.err))
		}
	})
	return t.err
}

// A Prepared is a case with what its trials share.
type Prepared struct {
	*Case
	runner   *Runner
	template *template
	id       string // names its own folder beside the template

	skills  func() error   // writes the untouched copies that checks see
	goCache func() string  // fills it, for a Go fixture
	busy    sync.WaitGroup // with what no trial waits for
}

// Prepare returns a case that is ready for trials. The caller must close the result after the last trial.
func (r *Runner) Prepare(ctx context.Context, c *Case) *Prepared {
	p := &Prepared{Case: c, runner: r, id: rand.Text(), template: r.holdTemplate(c.Spec.Fixture)}
	p.skills, p.goCache = sync.OnceValue(p.writeSkills), sync.OnceValue(func() string { return p.fillGoCache(ctx) })
	return p
}

// Prefetch starts to build the fixture, which the first trial does otherwise.
func (p *Prepared) Prefetch(ctx context.Context) {
	p.busy.Go(func() { _ = p.template.build(ctx, p.Spec.Fixture) }) // each trial reports the error
}

// Close removes the case's temporary files.
func (p *Prepared) Close() {
	if p.busy.Wait(); p.template.scratch != nil {
		_ = tree.Remove(p.skillsDir()) // what stays goes with the template
	}
	p.runner.releaseTemplate(p.template)
}

// fillGoCache returns "" if there is to be no cache. Without one a trial is only slower.
func (p *Prepared) fillGoCache(ctx context.Context) string {
	var module bool
	for name := range p.template.files {
		module = module || path.Base(name) == "go.mod"
	}
	if _, own := p.runner.Policy.Environment.Set["GOCACHE"]; own || !module {
		return ""
	}
	var imports []string
	for name, entry := range p.template.files {
		if path.Ext(name) == ".go" {
			source, _ := entry.Read()
			imports = append(imports, gocache.Imports(source)...)
		}
	}
	for name, source := range p.Spec.Private {
		if path.Ext(name) == ".go" {
			imports = append(imports, gocache.Imports([]byte(source))...)
		}
	}
	dir, _ := p.runner.goCache.Fill(ctx, asSet(imports))
	return dir
}

// goEnv returns the variables that a trial's compiler has.
func (r *Runner) goEnv() []string {
	env := []string{"GOTOOLCHAIN=local"}
	for _, name := range text.Keys(r.Policy.Environment.Set) {
		env = append(env, name+"="+r.Policy.Environment.Set[name])
	}
	return append(env, "PATH="+r.path)
}
