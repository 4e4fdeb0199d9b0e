package sevrotest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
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
	driver           string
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
		"SEVRO_RESULTS":     word(new(string)), // package project reads these two
		"SEVRO_PROFILE":     word(new(string)),
		project.Driver:      word(&s.driver),
		"SEVRO_RESUME":      word(&s.resume),
		"SEVRO_BASELINE":    word(&s.baseline),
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

func readSettings() (*settings, error) {
	p, err := project.Open()
	if err != nil {
		return nil, err
	}
	s := &settings{key: p.Root, project: p.Root, pkg: p.Package, policy: p.Policy, results: p.Results(), shards: 1}
	variables := s.variables()
	var errs []error
	for _, name := range text.Keys(p.Choices) {
		c := p.Choices[name]
		if s.key += "\n" + name + "=" + c.Value; variables[name] == nil {
			errs = append(errs, fmt.Errorf("%s is not a setting%s", c.Origin, text.Suggest(name, text.Keys(variables))))
		} else if err := variables[name](c.Value); err != nil {
			errs = append(errs, fmt.Errorf("%s=%s: %w", c.Origin, c.Value, err))
		}
	}
	return s, cmp.Or(errors.Join(errs...), s.conflict())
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

// live reports whether any agent under test is not the author's own script.
func (s *settings) live() bool {
	return s.replay != "" || slices.ContainsFunc(s.routes, func(r engine.Route) bool { return !isScripted(r) })
}

// counting reports whether sevro run only wants to know which trials there are, and where evidence then goes.
func (s *settings) counting() (results string, ok bool) {
	return strings.CutPrefix(s.driver, project.Counting)
}
