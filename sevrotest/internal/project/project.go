// Package project finds the module that a test or the command runs in, and the settings chosen for it.
package project

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Settings says what each setting is for, by its variable.
var Settings = map[string]string{
	"SEVRO_HOST":          "routes, comma-separated: HOST[:MODEL][@EFFORT], or replay:RUN",
	"SEVRO_JUDGE":         "the judge's route",
	"SEVRO_JUDGE_TIMEOUT": "the time for each call of the judge",
	"SEVRO_REVIEWER":      "the reviewer's route",
	"SEVRO_TRIALS":        "trials of every live arm",
	"SEVRO_THRESHOLD":     "the share of them that must pass",
	"SEVRO_JOBS":          "trials at once",
	"SEVRO_BASELINE":      "add an arm without the mounts (none) or with those of a Git revision",
	"SEVRO_BUDGET":        "a ceiling for the run, such as 5usd or 20m-tokens",
	"SEVRO_RUN":           "a name for this run",
	"SEVRO_RESUME":        "the run to continue, or latest",
	"SEVRO_SHARD":         "i/n, from 0",
	"SEVRO_RESULTS":       "the results folder",
	"SEVRO_SANDBOX":       "auto, landlock or off",
	"SEVRO_KEEP":          "workspaces to keep: failed, all or none",
	"SEVRO_PROFILE":       "a set of settings in sevro.json",
}

// Switches are the settings that are on or off.
var Switches = map[string]string{
	"SEVRO_DRY":         "prepare everything, and start no agent",
	"SEVRO_STOP_EARLY":  "start no more trials of an arm once its verdict is certain",
	"SEVRO_LOGIN":       "use the CLI's own login in place of an API key",
	"SEVRO_DIAGNOSTICS": "also keep the model traffic and the CLI's own logs",
}

// FlagName returns a variable's name as a flag of sevro run, or as a key of a profile.
func FlagName(variable string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, "SEVRO_")), "_", "-")
}

// Driver is the variable through which sevro run asks more of the tests than go test does.
const Driver = "SEVRO_DRIVER"

// Its values.
const (
	Counting = "count:"   // and a folder for throwaway evidence: list the trials, and run none
	Watching = "progress" // report each trial's stage
)

// A Project is a module.
type Project struct {
	Root    string
	Package string // the working directory, within Root
	Policy  engine.Policy
	Choices map[string]Choice // by variable
}

// A Choice is a setting's value, and where it was given.
type Choice struct{ Value, Origin string }

// Open reads the project that holds the working directory, or is that
// directory if no module does. A variable wins over the profile.
func Open() (p Project, err error) {
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return p, err
	}
	p.Root = cmp.Or(Above(dir, "go.mod"), dir)
	if p.Package, err = filepath.Rel(p.Root, dir); err == nil {
		p.Policy, err = engine.LoadPolicy(p.Root)
	}
	if err == nil {
		p.Choices, err = p.profile(strings.TrimSpace(os.Getenv("SEVRO_PROFILE")))
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); err == nil && strings.TrimSpace(value) != "" && strings.HasPrefix(strings.ToUpper(name), "SEVRO_") {
			p.Choices[name] = Choice{strings.TrimSpace(value), name}
		}
	}
	return p, err
}

// Above returns the nearest folder, from dir upwards, that holds name, or "".
func Above(dir, name string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return dir
		}
	}
	return ""
}

// Results returns the results folder.
func (p Project) Results() string {
	dir := cmp.Or(p.Choices["SEVRO_RESULTS"].Value, ".sevro/results")
	if filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(p.Root, dir)
}

var wordBreak = regexp.MustCompile(`([a-z])-?([A-Z])|-`)

// profile returns the choices of a profile, whose keys are written as "stop-early", "stop_early" or "stopEarly".
func (p Project) profile(name string) (map[string]Choice, error) {
	choices := map[string]Choice{}
	profile, ok := p.Policy.Profiles[name]
	if !ok && name != "" {
		return nil, fmt.Errorf("SEVRO_PROFILE: %s has no profile %q%s", engine.PolicyFile, name, text.Suggest(name, text.Keys(p.Policy.Profiles)))
	}
	for key, raw := range profile {
		variable := "SEVRO_" + strings.TrimPrefix(strings.ToUpper(wordBreak.ReplaceAllString(key, "${1}_${2}")), "SEVRO_")
		c := Choice{string(raw), fmt.Sprintf("%s: profiles.%s.%s", engine.PolicyFile, name, key)}
		if _, twice := choices[variable]; twice || variable == "SEVRO_PROFILE" || strings.ContainsAny(c.Value[:1], "[{n") {
			return nil, fmt.Errorf("%s: want a setting, given once, with a string, number or boolean", c.Origin)
		}
		_ = json.Unmarshal(raw, &c.Value) // a number or boolean stays as it is written
		choices[variable] = c
	}
	return choices, nil
}
