package command

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
)

const module = "github.com/sevro-go/sevro"

//go:embed templates
var templates embed.FS

const testFile = `package %s

import (
	"testing"

	"` + module + `/sevrotest"
)

func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }
`

func template(name string) (fixture.Files, error) {
	files, root := fixture.Files{}, "templates/"+name
	err := fs.WalkDir(templates, root, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := templates.ReadFile(file)
		files[strings.TrimPrefix(file, root+"/")] = string(data)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("no template %q: want response, coding or skill", name)
	}
	return files, nil
}

func initCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init [--template response|coding|skill] DIR", Short: "Write a first eval package", Args: cobra.ExactArgs(1)}
	name := cmd.Flags().String("template", "coding", "response, coding or skill")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		files, err := template(*name)
		dir, absErr := filepath.Abs(args[0])
		if err = cmp.Or(err, absErr); err != nil {
			return usage(err)
		}
		root, _ := moduleRoot(dir)
		tests, skills := skillTests(root, dir)
		files["evals_test.go"] = fmt.Sprintf(testFile, packageName(dir)) + tests
		for _, file := range files.Names() {
			if _, err := os.Lstat(filepath.Join(dir, file)); err == nil {
				return usage(fmt.Errorf("%s already exists, so nothing was written", filepath.Join(args[0], file)))
			}
		}
		if err := files.Write(dir); err != nil {
			return err
		}
		for _, file := range files.Names() {
			fmt.Println("wrote", filepath.Join(args[0], file))
		}
		if len(skills) > 0 {
			fmt.Println("its tests also run the evals of these skills:", text.Printable(text.List(skills, ", ")))
		}
		if err := require(dir); err != nil {
			return fmt.Errorf("the files are written, but go.mod is not ready: %w", err)
		}
		fmt.Print("\nCheck the eval itself, for free:  sevro run\nThen try a real agent:            sevro run --host claude:MODEL\n")
		return nil
	}
	return cmd
}

var packageClause = regexp.MustCompile(`(?m)^package (\w+)`)

// packageName goes with any Go that is already in dir.
func packageName(dir string) string {
	entries, _ := os.ReadDir(dir) // it may not exist yet
	for _, e := range entries {
		if filepath.Ext(e.Name()) == ".go" {
			source, _ := os.ReadFile(filepath.Join(dir, e.Name())) // what cannot be read has no say
			if m := packageClause.FindSubmatch(source); m != nil {
				return string(m[1])
			}
		}
	}
	return "evals"
}

// moduleRoot returns the root of the module that holds dir, or of the one that will.
func moduleRoot(dir string) (root string, exists bool) {
	if root = project.Above(dir, "go.mod"); root != "" {
		return root, true
	}
	here, _ := os.Getwd() // Abs has just worked
	if root = project.Above(dir, ".git"); root == "" && strings.HasPrefix(dir, here+string(filepath.Separator)) {
		root = here
	}
	return cmp.Or(root, dir), false
}

// require makes the module that holds dir, if there is none, and adds this one to it.
func require(dir string) error {
	var steps [][]string
	root, exists := moduleRoot(dir)
	if !exists {
		steps = [][]string{{"mod", "init", "evals.local"}, {"mod", "edit", "-go=1.26.0"}}
	}
	if goMod, _ := os.ReadFile(filepath.Join(root, "go.mod")); !strings.Contains(string(goMod), module) {
		edit, err := requirement(root)
		if err != nil {
			return err
		}
		// Tidying also looks for what only the tests of dependencies import, so it is the listing that must work.
		steps = append(steps, append([]string{"mod", "edit", "-tool=" + module + "/sevrotest/cmd/sevro"}, edit...),
			[]string{"mod", "tidy", "-e"}, []string{"list", "-deps", module + "/sevrotest"})
	}
	for _, args := range steps {
		cmd := exec.Command("go", args...)
		cmd.Dir = root
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("go %s, in %s: %w\n%s", strings.Join(args, " "), root, err, &stderr)
		}
	}
	if len(steps) > 0 {
		fmt.Println("added", module, "to", filepath.Join(root, "go.mod"))
	}
	return nil
}

// requirement asks for the version that this program is. One built in a checkout has none, and points there.
func requirement(root string) (flags []string, err error) {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		return []string{"-require=" + module + "@" + info.Main.Version}, nil
	}
	_, file, _, _ := runtime.Caller(0)
	source := project.Above(file, "go.mod")
	if !filepath.IsAbs(file) || source == "" {
		return nil, errors.New("the checkout that sevro was built in is gone: run go mod edit -replace " + module + "=CHECKOUT && go mod tidy")
	}
	// The checkout's sums spare go mod tidy the checksum database.
	if sums, err := os.ReadFile(filepath.Join(source, "go.sum")); err == nil && project.Above(root, "go.sum") != root {
		if err := os.WriteFile(filepath.Join(root, "go.sum"), sums, 0o644); err != nil {
			return nil, err
		}
	}
	fmt.Printf("go.mod will point to the checkout in %s; on another machine, change its replace line\n", source)
	return []string{"-require=" + module + "@v0.0.0", "-replace=" + module + "=" + source}, nil
}
