package sevrotest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
)

// settings are what the environment and sevro.json say about a run.
type settings struct {
	key     string // equal for equal settings
	project string
	pkg     string // the package's folder, within project
	policy  engine.Policy

	routes          []engine.Route
	judge, reviewer *engine.Route
	trials, jobs    int
	threshold       *engine.Threshold
	results         string
	sandbox, keep   string

	dry, login, diagnostics bool
}

func (s *settings) variables() map[string]func(string) error {
	flag := func(to *bool) func(string) error {
		return func(v string) (err error) {
			if *to, err = strconv.ParseBool(v); err != nil {
				return errors.New("want 1 or 0")
			}
			return nil
		}
	}
	oneOf := func(to *string, values ...string) func(string) error {
		*to = values[0]
		return func(v string) error {
			if *to = strings.ToLower(v); !slices.Contains(values, *to) {
				return fmt.Errorf("want one of %v", values)
			}
			return nil
		}
	}
	consultant := func(to **engine.Route) func(string) error {
		return func(v string) error {
			route, err := parseRoute(v)
			if *to = &route; err == nil && isScripted(route) {
				return errors.New("a scripted agent cannot judge or review")
			}
			return err
		}
	}
	return map[string]func(string) error{
		"SEVRO_HOST":     s.setRoutes,
		"SEVRO_JUDGE":    consultant(&s.judge),
		"SEVRO_REVIEWER": consultant(&s.reviewer),
		"SEVRO_TRIALS": func(v string) (err error) {
			s.trials, err = engine.ParseTrials(v)
			return err
		},
		"SEVRO_THRESHOLD": func(v string) error {
			threshold, err := engine.ParseThreshold(v)
			s.threshold = &threshold
			return err
		},
		"SEVRO_JOBS": func(v string) (err error) {
			if s.jobs, err = strconv.Atoi(v); err != nil || s.jobs < 1 {
				return errors.New("want a whole number from 1")
			}
			return nil
		},
		"SEVRO_RESULTS": func(v string) error {
			s.results = v
			return nil
		},
		"SEVRO_SANDBOX":     oneOf(&s.sandbox, string(sandbox.Auto), string(sandbox.Landlock), string(sandbox.Off)),
		"SEVRO_KEEP":        oneOf(&s.keep, "failed", "all", "none"),
		"SEVRO_DRY":         flag(&s.dry),
		"SEVRO_LOGIN":       flag(&s.login),
		"SEVRO_DIAGNOSTICS": flag(&s.diagnostics),
	}
}

func (s *settings) setRoutes(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		route, err := parseRoute(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		if slices.Contains(s.routes, route) {
			return fmt.Errorf("%s is given twice", route)
		}
		s.routes = append(s.routes, route)
	}
	return nil
}

func readSettings() (*settings, error) {
	s := new(settings)
	variables := s.variables()
	var errs []error
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		set, known := variables[name]
		if value = strings.TrimSpace(value); value == "" || !strings.HasPrefix(strings.ToUpper(name), "SEVRO_") {
			continue
		}
		if s.key += entry + "\n"; !known {
			errs = append(errs, fmt.Errorf("%s is not a setting%s", name, text.Suggest(name, text.Keys(variables))))
		} else if err := set(value); err != nil {
			errs = append(errs, fmt.Errorf("%s=%s: %w", name, value, err))
		}
	}
	if err := cmp.Or(errors.Join(errs...), s.findProject()); err != nil {
		return nil, err
	}
	if s.results = cmp.Or(s.results, ".sevro/results"); !filepath.IsAbs(s.results) {
		s.results = filepath.Join(s.project, s.results)
	}
	s.key += s.project
	var err error
	s.policy, err = engine.LoadPolicy(s.project)
	return s, err
}

// findProject takes the working directory itself for the root if no module holds it.
func (s *settings) findProject() error {
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	s.project = dir
	for up := dir; up != filepath.Dir(up); up = filepath.Dir(up) {
		if _, err := os.Stat(filepath.Join(up, "go.mod")); err == nil {
			s.project = up
			break
		}
	}
	s.pkg, err = filepath.Rel(s.project, dir)
	return err
}

// live reports whether any agent under test is not the author's own script.
func (s *settings) live() bool {
	return slices.ContainsFunc(s.routes, func(r engine.Route) bool { return !isScripted(r) })
}
