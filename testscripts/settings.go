package testscripts

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine"
)

// A setting changes the case. Lists add up over _shared.txtar files; for the others the nearest file wins.
type setting struct {
	least, most int
	single      bool // at most once in a file
	usage       string
	summary     string
	apply       func(s *scenario, l *line, args []string) error
}

func settings() map[string]setting {
	return map[string]setting{
		"trials": {1, 1, true, "N", "Trials of a live agent. Default 3.", func(s *scenario, _ *line, args []string) (err error) {
			s.Trials, err = engine.ParseTrials(args[0])
			return err
		}},
		"threshold": {1, 1, true, "SHARE", "The share of them that must pass: `0.8` or `4/5`. Default 1.", func(s *scenario, _ *line, args []string) (err error) {
			s.Threshold, err = engine.ParseThreshold(args[0])
			return err
		}},
		"timeout": {1, 1, true, "DURATION", "For each turn. Default `20m`.", func(s *scenario, _ *line, args []string) (err error) {
			if s.Spec.Timeout, err = time.ParseDuration(args[0]); err != nil || s.Spec.Timeout <= 0 {
				return fmt.Errorf("bad timeout %q: want a duration such as 90s or 10m", args[0])
			}
			return nil
		}},
		"repo":  {1, 2, true, "PATH [REV]", "Start from a local repository or bundle. No later commit and no remote comes along; `workspace/` is committed on top.", setRepo},
		"mount": {1, many, false, "PATH...", "Skill or plugin folders, as globs relative to this file.", setMount},
		"keep": {1, many, false, "NAME...", "These mounts are fixture, not the thing under test.", func(s *scenario, l *line, _ []string) error {
			s.keeps = append(s.keeps, l)
			return nil
		}},
		"spy": {1, many, false, "NAME...", "Record the agent's calls of a real program, as for a stub.", func(s *scenario, _ *line, args []string) (err error) {
			for _, name := range args {
				s.Spec.Spies, err = append(s.Spec.Spies, name), cmp.Or(err, engine.CheckName("program", name))
			}
			return err
		}},
		"mcp": {2, many, false, "NAME COMMAND...", "Give the agent an MCP server. It runs in the agent's sandbox, so a `$CASE/FILE` named here is readable by the agent.", func(s *scenario, _ *line, args []string) error {
			server := engine.MCPServer{Name: args[0], Command: args[1:]}
			s.Spec.MCP = append(slices.DeleteFunc(s.Spec.MCP, func(m engine.MCPServer) bool { return m.Name == server.Name }), server)
			return server.Check(s.Spec.Private)
		}},
		"deny": {1, many, false, "KIND...", "Withhold kinds of tool. A host that cannot do so refuses the case.", func(s *scenario, _ *line, args []string) (err error) {
			for _, kind := range args {
				s.Spec.Deny, err = append(s.Spec.Deny, engine.ToolKind(kind)), cmp.Or(err, engine.ToolKind(kind).Check())
			}
			return err
		}},
		"network": {1, many, true, "[-setup] none | open | HOST...", "What can be reached besides the model and the trial's own loopback. Default `none`. `-setup`: by set-up alone.", setNetwork},
		"require": {1, many, false, "EVIDENCE...", "Without all of this [evidence](results.md#evidence-and-its-gaps) a live trial is not assessed.", func(s *scenario, _ *line, args []string) error {
			for _, name := range args {
				s.Requires = append(s.Requires, engine.Source(name))
			}
			return nil
		}},
		"allow-idle": {0, 0, true, "", "Doing nothing is a right answer, so the idle arm is left out.", func(s *scenario, _ *line, _ []string) error {
			s.AllowIdle = true
			return nil
		}},
	}
}

func setMount(s *scenario, l *line, args []string) (err error) {
	dir := filepath.Dir(l.at.file)
	for _, glob := range args {
		mounts, problem := s.loader.mounts(dir, glob)
		if problem != nil {
			if meant := furtherUp(dir, glob); meant != "" {
				problem = fmt.Errorf("%w; paths start at this file's folder (did you mean %q?)", problem, meant)
				mounts, _ = s.loader.mounts(dir, meant) // so that the lines which name them report nothing more
			}
		}
		for _, m := range mounts {
			problem = cmp.Or(problem, s.mount(m, l.at))
		}
		err = cmp.Or(err, problem)
	}
	return err
}

// furtherUp mends a glob that matches skills only from a folder above dir, as
// one does that was written for the package's folder or the module's root.
func furtherUp(dir, glob string) string {
	for up := range 4 {
		meant := strings.Repeat("../", up) + glob
		if found, _ := filepath.Glob(filepath.Join(dir, meant, "SKILL.md")); found != nil { // a bad pattern matches nothing
			if up == 0 {
				break
			}
			return meant
		}
	}
	return ""
}

func setNetwork(s *scenario, _ *line, args []string) (err error) {
	network := &s.Spec.Network
	if args[0] == "-setup" {
		network, args = &s.Spec.SetupNetwork, args[1:]
	}
	if len(args) == 0 {
		return errUsage
	}
	*network, err = engine.ParseNetwork(args)
	return err
}

func setRepo(s *scenario, l *line, args []string) (err error) {
	s.Spec.Fixture.Rev = strings.Join(args[1:], "")
	s.Spec.Fixture.Repo, err = engine.FindRepo(filepath.Dir(l.at.file), args[0], s.file)
	return err
}
