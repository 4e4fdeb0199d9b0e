// Package gocache spares each trial of a Go fixture from compiling the standard library.
//
// One cache is filled here, outside any trial, with nothing but that library. A
// trial can only read it, and gets a cache of its own with a link to each entry.
package gocache

import (
	"cmp"
	"context"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/scratch"
)

// Imports returns what a Go file imports, as far as it can be read.
func Imports(source []byte) (paths []string) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.ImportsOnly) // a fixture may well be broken
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value) // what is not a path is not in the library
		paths = append(paths, path)
	}
	return paths
}

// A Cache lies in a folder of the user's own build cache, and so lasts as that does.
type Cache struct {
	Env []string // the variables of a trial, which decide what the compiler makes

	mu      sync.Mutex
	dir     string
	library []string
	filled  map[string]bool
}

// Fill compiles and vets those of the packages that are in the standard library, and returns the cache's folder.
func (c *Cache) Fill(ctx context.Context, packages []string) (dir string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.filled == nil {
		if err := c.find(ctx); err != nil {
			return "", err
		}
	}
	var source string
	for _, path := range c.library {
		if !c.filled[path] && (path == "testing" || slices.Contains(packages, path)) && !strings.Contains(path, "internal") && !strings.HasPrefix(path, "vendor/") {
			c.filled[path], source = true, source+fmt.Sprintf("import _ %q\n", path)
		}
	}
	if source != "" {
		_, err = c.run(ctx, fixture.Files{"go.mod": "module fill\n", "fill_test.go": "package fill\n" + source}, "test", "-count=1", "-exec=true")
	}
	return c.dir, err
}

func (c *Cache) find(ctx context.Context) error {
	users, err := exec.CommandContext(ctx, "go", "env", "GOCACHE").Output()
	if err != nil {
		return err
	}
	if c.dir, err = filepath.EvalSymlinks(strings.TrimSpace(string(users))); err != nil {
		return err
	}
	c.dir = filepath.Join(c.dir, "sevro-std")
	library, err := c.run(ctx, nil, "list", "std")
	if c.library = strings.Fields(library); err == nil {
		c.filled = map[string]bool{}
	}
	return err
}

func (c *Cache) run(ctx context.Context, module fixture.Files, args ...string) (string, error) {
	temp, err := scratch.New()
	if err != nil {
		return "", err
	}
	defer temp.Remove()
	work := filepath.Join(temp.Dir, "fill")
	if err := cmp.Or(os.Mkdir(work, 0o755), module.Write(work)); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{"go"}, args...)...) // the go that a trial would find
	cmd.Dir, cmd.Env = work, append(slices.Clip(c.Env), "GOCACHE="+c.dir, "GOPATH="+filepath.Join(temp.Dir, "go"), "TMPDIR="+temp.Dir, "GOPROXY=off", "GOWORK=off")
	out, err := cmd.Output()
	return string(out), err
}

// Link makes the new folder to a cache that has the entries of from.
func Link(from, to string) error {
	entries, err := filepath.Glob(filepath.Join(from, "??", "*-[ad]"))
	made := map[string]bool{}
	for _, entry := range entries {
		dir := filepath.Join(to, filepath.Base(filepath.Dir(entry)))
		if !made[dir] {
			made[dir], err = true, cmp.Or(err, os.MkdirAll(dir, 0o755))
		}
		err = cmp.Or(err, os.Symlink(entry, filepath.Join(dir, filepath.Base(entry))))
	}
	return err
}
