package sevrotest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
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

	replay, baseline string
	run, resume      string
	shard, shards    int
	budget           engine.Budget
	judgeLimit       time.Duration

	dry, login, diagnostics, stopEarly bool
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
	word := func(to *string) func(string) error {
		return func(v string) error {
			*to = v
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
		"SEVRO_JUDGE_TIMEOUT": func(v string) (err error) {
			if s.judgeLimit, err = time.ParseDuration(v); err != nil || s.judgeLimit <= 0 {
				return errors.New("want a duration such as 90s or 10m")
			}
			return nil
		},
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
		"SEVRO_BUDGET": func(v string) (err error) {
			s.budget, err = engine.ParseBudget(v)
			return err
		},
		"SEVRO_SHARD": func(v string) error {
			if _, err := fmt.Sscanf(v+"\n", "%d/%d\n", &s.shard, &s.shards); err != nil || s.shard < 0 || s.shard >= s.shards {
				return errors.New("want i/n, with i from 0 to n-1")
			}
			return nil
		},
		"SEVRO_RUN": func(v string) error {
			if s.run = v; v == evidence.Latest {
				return errors.New("that name is taken")
			}
			return engine.CheckName("run", v)
		},
		"SEVRO_RESULTS":     word(&s.results),
		"SEVRO_RESUME":      word(&s.resume),
		"SEVRO_BASELINE":    word(&s.baseline),
		"SEVRO_PROFILE":     word(new(string)), // read before the others
		"SEVRO_STOP_EARLY":  flag(&s.stopEarly),
		"SEVRO_SANDBOX":     oneOf(&s.sandbox, string(sandbox.Auto), string(sandbox.Landlock), string(sandbox.Off)),
		"SEVRO_KEEP":        oneOf(&s.keep, "failed", "all", "none"),
		"SEVRO_DRY":         flag(&s.dry),
		"SEVRO_LOGIN":       flag(&s.login),
		"SEVRO_DIAGNOSTICS": flag(&s.diagnostics),
	}
}

func (s *settings) setRoutes(list string) error {
	if run, ok := strings.CutPrefix(list, replayHost+":"); ok && run != "" && !strings.Contains(run, ",") {
		s.replay = run
		return nil
	} else if strings.Contains(","+list, ","+replayHost) {
		return errors.New("want replay:RUN, with no other route")
	}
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

// A choice is a setting's value, and where it was given.
type choice struct{ value, origin string }

func readSettings() (*settings, error) {
	s := &settings{shards: 1}
	err := s.findProject()
	if err == nil {
		s.policy, err = engine.LoadPolicy(s.project)
	}
	if err != nil {
		return nil, err
	}
	variables := s.variables()
	choices, err := s.profile(strings.TrimSpace(os.Getenv("SEVRO_PROFILE")))
	errs := []error{err}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.TrimSpace(value) != "" && strings.HasPrefix(strings.ToUpper(name), "SEVRO_") {
			choices[name] = choice{strings.TrimSpace(value), name}
		}
	}
	for _, name := range text.Keys(choices) {
		c := choices[name]
		if s.key += name + "=" + c.value + "\n"; variables[name] == nil {
			errs = append(errs, fmt.Errorf("%s is not a setting%s", c.origin, text.Suggest(name, text.Keys(variables))))
		} else if err := variables[name](c.value); err != nil {
			errs = append(errs, fmt.Errorf("%s=%s: %w", c.origin, c.value, err))
		}
	}
	if s.results = cmp.Or(s.results, ".sevro/results"); !filepath.IsAbs(s.results) {
		s.results = filepath.Join(s.project, s.results)
	}
	s.key += s.project
	return s, cmp.Or(errors.Join(errs...), s.conflict())
}

var wordBreak = regexp.MustCompile(`([a-z])-?([A-Z])|-`)

// profile returns the choices of a profile, whose keys are written as "stop-early", "stop_early" or "stopEarly".
func (s *settings) profile(name string) (map[string]choice, error) {
	choices := map[string]choice{}
	profile, ok := s.policy.Profiles[name]
	if !ok && name != "" {
		return choices, fmt.Errorf("SEVRO_PROFILE: %s has no profile %q%s", engine.PolicyFile, name, text.Suggest(name, text.Keys(s.policy.Profiles)))
	}
	for key, raw := range profile {
		variable := "SEVRO_" + strings.TrimPrefix(strings.ToUpper(wordBreak.ReplaceAllString(key, "${1}_${2}")), "SEVRO_")
		c := choice{string(raw), fmt.Sprintf("%s: profiles.%s.%s", engine.PolicyFile, name, key)}
		if _, twice := choices[variable]; twice || variable == "SEVRO_PROFILE" || strings.ContainsAny(c.value[:1], "[{n") {
			return choices, fmt.Errorf("%s: want a setting, given once, with a string, number or boolean", c.origin)
		}
		_ = json.Unmarshal(raw, &c.value) // a number or boolean stays as it is written
		choices[variable] = c
	}
	return choices, nil
}

func (s *settings) conflict() error {
	switch {
	case s.resume != "" && (!s.live() || s.replay != "" || s.dry):
		return errors.New("SEVRO_RESUME needs the live SEVRO_HOST that the run had, and no SEVRO_DRY")
	case s.resume != "" && s.run != "" && s.resume != s.run:
		return errors.New("SEVRO_RUN and SEVRO_RESUME name different runs")
	case s.shards > 1 && s.run == "" && s.resume == "":
		return errors.New("SEVRO_SHARD needs SEVRO_RUN, so that the shards' folders make one run")
	case s.stopEarly && s.baseline != "":
		return errors.New("an arm that stops early has no rate to set against a baseline: leave out SEVRO_STOP_EARLY or SEVRO_BASELINE")
	}
	return nil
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
	return s.replay != "" || slices.ContainsFunc(s.routes, func(r engine.Route) bool { return !isScripted(r) })
}
