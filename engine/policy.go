package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
)

// PolicyFile is the name of the optional file at a module's root.
const PolicyFile = "sevro.json"

// A Policy is the content of sevro.json: prices, and what trials get of this machine.
type Policy struct {
	Schema      string                                `json:"$schema,omitempty"` // for editors
	Format      string                                `json:"format,omitempty"`
	Profiles    map[string]map[string]json.RawMessage `json:"profiles,omitempty"` // settings, by name
	Prices      map[string]Price                      `json:"prices,omitempty"`
	Environment struct {
		Inherit []string          `json:"inherit"`
		Set     map[string]string `json:"set"`
	} `json:"environment"`
	Filesystem struct {
		ReadOnly  []string `json:"readOnlyRoots"`
		Optional  []string `json:"optionalReadOnlyRoots"`
		Protected []string `json:"protectedRoots"`
	} `json:"filesystem"`
	Runtime struct {
		Seeds  []Slot `json:"seedDirectories"`
		Shared []Slot `json:"sharedCaches"`
	} `json:"runtime"`
	Hooks struct {
		Plugins []string `json:"plugins"`
	} `json:"hooks"`
}

// A Slot is a folder of this machine that appears as {{sevro.runtime}}/TARGET.
type Slot struct {
	Source string `json:"source"`
	Target string `json:"target"`
	Roles  []role `json:"roles"` // agent and checks if empty
}

// A role is one of the parties to a trial, each with its own folders.
type role string

const (
	agentRole  role = "agent" // set-up shares it
	checksRole role = "checks"
	judgeRole  role = "judge" // the reviewer shares it
)

// roleNames also has Sevro's words for the roles.
var roleNames = map[role]role{"agent": agentRole, "checks": checksRole, "judge": judgeRole,
	"candidate": agentRole, "hooks": agentRole, "semantic": judgeRole, "advisory": judgeRole}

func (s Slot) serves(r role) bool {
	return len(s.Roles) == 0 && r != judgeRole || slices.ContainsFunc(s.Roles, func(name role) bool { return roleNames[name] == r })
}

const runtimeMark = "{{sevro.runtime}}"

var (
	credentialName = regexp.MustCompile(`(?i)^(ANTHROPIC|OPENAI)_|(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|COOKIE|PAT)S?(_|$)|PASSWORD`)
	reservedName   = regexp.MustCompile(`^(HOME|TMPDIR|WORK|CASE|CODEX_HOME|CLAUDE_CONFIG_DIR|SEVRO_.*)$`)
	variableName   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	urlPassword    = regexp.MustCompile(`://[^/@\s]*:[^/@\s]+@`)
)

// LoadPolicy reads a project's sevro.json, if it has one. Inherited variables
// are then among those set, and every path is absolute.
func LoadPolicy(project string) (Policy, error) {
	var p Policy
	file := filepath.Join(project, PolicyFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return p, misspelt(project)
	} else if err != nil {
		return p, err
	}
	source := text.Decode(data)
	if line, err := decodeStrictly(source, &p); err != nil {
		return p, fmt.Errorf("%s:%d: %w", file, line, err)
	}
	l := policyLoader{Policy: &p, file: file, source: source}
	l.check()
	return p, errors.Join(l.errs...)
}

func misspelt(project string) error {
	entries, err := os.ReadDir(project)
	for _, e := range entries {
		if strings.EqualFold(e.Name(), PolicyFile) {
			return fmt.Errorf("%s must be spelt %s", filepath.Join(project, e.Name()), PolicyFile)
		}
	}
	return err
}

type policyLoader struct {
	*Policy
	file, source string
	errs         []error
}

// fail reports a problem at the line where value is written.
func (l *policyLoader) fail(value, problem string) {
	quoted, _ := json.Marshal(value)
	l.errs = append(l.errs, fmt.Errorf("%s:%d: %s: %s", l.file, lineAt(l.source, strings.Index(l.source, string(quoted))), quoted, problem))
}

func (l *policyLoader) check() {
	if l.Format != "" && l.Format != "sevro.runtime.v1" {
		l.fail(l.Format, `the only format is "sevro.runtime.v1"`)
	}
	for model, price := range l.Prices {
		rates := []*float64{price.Input, price.Output, price.Cached, price.CacheWrite}
		if price.Input == nil || price.Output == nil || slices.ContainsFunc(rates, func(r *float64) bool { return r != nil && *r < 0 }) {
			l.fail(model, `a price needs "input" and "output", and none can be negative`)
		}
	}
	l.environment()
	for i, dir := range l.Filesystem.ReadOnly {
		l.Filesystem.ReadOnly[i] = l.folder(dir, true)
	}
	for _, dirs := range [][]string{l.Filesystem.Optional, l.Filesystem.Protected} {
		for i, dir := range dirs {
			dirs[i] = l.folder(dir, false)
		}
	}
	targets := map[string]bool{}
	for _, slots := range [][]Slot{l.Runtime.Seeds, l.Runtime.Shared} {
		for i, slot := range slots {
			slots[i].Source = l.folder(slot.Source, true)
			if CheckName("target", slot.Target) != nil || targets[slot.Target] {
				l.fail(slot.Target, "a target is one folder name, used once")
			}
			targets[slot.Target] = true
			for _, name := range slot.Roles {
				if roleNames[name] == "" {
					l.fail(string(name), "want agent, checks or judge")
				}
			}
		}
	}
}

func (l *policyLoader) environment() {
	set := map[string]string{}
	for _, name := range slices.Concat(l.Environment.Inherit, text.Keys(l.Environment.Set)) {
		value, ok := l.Environment.Set[name]
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		switch {
		case credentialName.MatchString(name) || urlPassword.MatchString(value):
			l.fail(name, "a credential cannot be passed into a trial")
		case reservedName.MatchString(name) || !variableName.MatchString(name):
			l.fail(name, "this variable cannot be set")
		case !ok:
			l.fail(name, "it is to be inherited, but is not set")
		default:
			set[name] = value
		}
	}
	l.Environment.Set = set
}

func (l *policyLoader) folder(written string, required bool) string {
	dir := os.Expand(written, func(name string) string {
		value, ok := l.Environment.Set[name]
		if !ok {
			l.fail(written, "$"+name+` is not declared under "environment"`)
		}
		return value
	})
	if rest, ok := strings.CutPrefix(dir+"/", "~/"); ok {
		dir = filepath.Join(os.Getenv("HOME"), rest)
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(filepath.Dir(l.file), dir)
	}
	if _, err := os.Stat(dir); written == "" || required && err != nil {
		l.fail(written, cmp.Or(err, errors.New("no folder is named")).Error())
	}
	return filepath.Clean(dir)
}
