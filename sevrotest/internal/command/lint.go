package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/hosts"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/skillevals"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
	"github.com/sevro-go/sevro/testscripts"
)

func lintCommand() *cobra.Command {
	return &cobra.Command{Use: "lint [PATH...]", Short: "Check evals without running them; by default, all that the module's tests name", RunE: func(_ *cobra.Command, paths []string) error {
		p, err := project.Open()
		if err != nil {
			fmt.Println(text.Printable(err.Error()))
			return exitFailed
		}
		root, _ := filepath.Rel(filepath.Join(p.Root, p.Package), p.Root) // both are absolute
		o := testscripts.Options{Hosts: append(hosts.Names(), "scripted"), Env: text.Keys(p.Policy.Environment.Set)}
		folders, imports := scanTests(root, &o)
		scenarios := folders
		if len(paths) > 0 {
			scenarios, imports = nil, nil
		}
		for _, path := range paths {
			if _, err := os.Stat(path); err != nil {
				return usage(err)
			}
			found, hasScenarios := importsBelow(path)
			if imports = append(imports, found...); hasScenarios || len(found) == 0 {
				scenarios = append(scenarios, path)
			}
		}
		var failed error
		var linted []string
		note := func(path string, err error) {
			if linted = append(linted, path); err != nil {
				fmt.Println(text.Printable(err.Error()))
				failed = exitFailed
			}
		}
		for _, path := range scenarios {
			note(path, testscripts.Lint(scriptsRoot(path, folders), filepath.Clean(path), o))
		}
		for _, i := range imports {
			note(i.glob, i.lint())
		}
		if len(linted) == 0 {
			return usage(errors.New("no test of this module calls sevrotest.Scripts, SkillEvals or Cases: name a file or folder"))
		}
		if failed == nil {
			fmt.Fprintln(os.Stderr, "no problems in", text.Printable(text.List(linted, ", ")))
		}
		return failed
	}}
}

// scriptsRoot returns the folder from which shared files apply to path, spelt as path is.
func scriptsRoot(path string, folders []string) string {
	path = filepath.Clean(path)
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		here, _ := os.Stat(dir) // what is not there is no folder of scenarios
		for _, folder := range folders {
			if info, err := os.Stat(folder); err == nil && here != nil && os.SameFile(here, info) {
				return dir
			}
		}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return path
	}
	return filepath.Dir(path)
}

var extension = regexp.MustCompile(`sevrotest\.(Scripts|SkillEvals|Cases|Command|RegisterHost)\((?:\w+,)?\s*"([^"]+)"`)

// scanTests finds, in the module's Go, the folders of scenarios, the imported files, and the names that lint must know.
func scanTests(root string, o *testscripts.Options) (folders []string, imports []imported) {
	o.Commands = map[string]func(*testscript.TestScript, bool, []string){}
	_ = filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && name != root && (strings.ContainsAny(d.Name()[:1], "._") || d.Name() == "testdata" || d.Name() == "node_modules" || d.Name() == "vendor") {
			return fs.SkipDir
		}
		if filepath.Ext(name) != ".go" {
			return nil
		}
		source, _ := os.ReadFile(name) // go test reports a file that cannot be read
		for _, m := range extension.FindAllStringSubmatch(string(source), -1) {
			switch folder := filepath.Join(filepath.Dir(name), m[2]); m[1] {
			case "Command":
				o.Commands[m[2]] = nil
			case "RegisterHost":
				o.Hosts = append(o.Hosts, m[2])
			case "SkillEvals":
				imports = append(imports, imported{folder, skillevals.Load})
			case "Cases":
				imports = append(imports, imported{folder, jsoncases.Load})
			default:
				if _, err := os.Stat(folder); err == nil {
					folders = append(folders, folder)
				}
			}
		}
		return nil
	})
	return folders, imports
}
