package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// A Case is a task and its checks. Scenarios and Go evals both become one.
type Case struct {
	Name string
	Spec Spec
	// Body takes the trial through set-up, turns and checks.
	Body func(*Trial)

	Trials    int // of a live agent; 3 if zero
	Threshold Threshold
	Reference *steps.Script
	Wrong     map[string]steps.Script
	AllowIdle bool
	// Unscripted is set if the case's format has no scripted agents.
	Unscripted bool

	Requires []Source
	Replace  map[string]Grader
	Policy   *VerdictPolicy
	Notes    []string // for every trial's record
	Borrowed []string // the real paths of the files that an eval file has named for its agent

	// The parts of Body that are known as text, for the identity.
	Setup, Prompts, Grading []string
	// Opaque is set if Body is Go code, and Coded if it only calls some.
	Opaque, Coded bool
	// What Body is known to do: invoke a skill explicitly, ask the judge, or check nothing but which skills were used.
	Invokes, Judged, SkillsOnly bool
	// Service names the sandbox.Provide service that Shell.Call reaches.
	Service string
}

// A Spec is the world that a case gives its agent.
type Spec struct {
	Fixture fixture.Fixture
	Home    fixture.Files
	Private fixture.Files // under $CASE, for set-up and checks alone
	Stubs   fixture.Files // by program name
	Spies   []string
	Mounts  []Mount
	MCP     []MCPServer
	Deny    []ToolKind
	Late    Late

	Instruments []Instrument

	Network      Network
	SetupNetwork Network       // in addition, for set-up
	Timeout      time.Duration // of each turn; 20 minutes if zero
}

// Late files come into the workspace after set-up. They replace no file and pass through no link.
type Late struct {
	Files      fixture.Files
	Executable []string
	Ignored    []string // patterns for Git, as in .gitignore
}

// An MCPServer runs in the agent's sandbox. An argument "$CASE/NAME" gives it
// that private file, which the agent can then read too.
type MCPServer struct {
	Name    string
	Command []string
}

// A Network is what can be reached besides the model and the trial's own loopback.
type Network struct {
	Open  bool
	Hosts []string // NAME or *.NAME, for ports 80 and 443, or with :PORT
}

var hostSyntax = regexp.MustCompile(`^((\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?\.[a-z0-9-]+|localhost)(:\d{1,5})?$`)

// ParseNetwork reads "none", "open" or a list of hosts.
func ParseNetwork(words []string) (Network, error) {
	var n Network
	for _, word := range words {
		switch word = strings.ToLower(word); {
		case len(words) == 1 && (word == "none" || word == "open"):
			n.Open = word == "open"
		case hostSyntax.MatchString(word):
			n.Hosts = append(n.Hosts, word)
		default:
			return n, fmt.Errorf("bad network %q%s: want none, open, or hosts such as example.com, *.example.com or example.com:8443",
				word, text.Suggest(word, []string{"none", "open"}))
		}
	}
	return n, nil
}

func (n Network) allows(target string) bool {
	host, port, _ := net.SplitHostPort(strings.ToLower(target)) // with no host, nothing matches
	return slices.ContainsFunc(n.Hosts, func(allowed string) bool {
		name, want, _ := strings.Cut(allowed, ":")
		suffix, wild := strings.CutPrefix(name, "*")
		return (host == name || wild && strings.HasSuffix(host, suffix)) && (port == want || want == "" && (port == "80" || port == "443"))
	})
}

// TurnLimit returns the time that each turn may take.
func (s *Spec) TurnLimit() time.Duration { return cmp.Or(s.Timeout, 20*time.Minute) }

// Recorded returns the programs whose calls are recorded: stubs and spies.
func (s *Spec) Recorded() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Stubs.Names(), s.Spies))))
}

var nameSyntax = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM_.+-]*$`)

// CheckName refuses what cannot name a stub, spy, server, mount or wrong agent.
func CheckName(what, name string) error {
	if !nameSyntax.MatchString(name) {
		return fmt.Errorf("bad %s name %q: want letters, digits, and _ . + - after the first", what, name)
	}
	return nil
}

// Validate reports what would break every trial of the case.
func (c *Case) Validate() error {
	s := &c.Spec
	var errs []error
	trees := []fixture.Files{s.Fixture.Files, s.Fixture.Working, s.Fixture.Hooks, s.Home, s.Private, s.Late.Files}
	for _, commit := range s.Fixture.Commits {
		trees = append(trees, commit.Files)
	}
	for _, files := range trees {
		for _, name := range files.Names() {
			errs = append(errs, fixture.CheckName(name))
		}
	}
	for _, name := range s.Recorded() {
		errs = append(errs, CheckName("program", name))
	}
	for name := range c.Wrong {
		errs = append(errs, CheckName("wrong agent", name))
	}
	for _, kind := range s.Deny {
		errs = append(errs, kind.Check())
	}
	names := map[string]bool{}
	once := func(what, name string) {
		if names[what+name] {
			errs = append(errs, fmt.Errorf("two %ss are called %q", what, name))
		}
		names[what+name] = true
	}
	for _, m := range s.Mounts {
		once("mount", m.Name)
	}
	for _, server := range s.MCP {
		once("MCP server", server.Name)
		errs = append(errs, server.Check(s.Private))
	}
	if s.Timeout < 0 || c.Trials < 0 || c.Trials > MaxTrials {
		errs = append(errs, fmt.Errorf("the timeout and the number of trials cannot be negative, nor the trials more than %d", MaxTrials))
	}
	if c.Policy != nil && (c.Policy.Name == "" || c.Policy.Passes == nil) {
		errs = append(errs, errors.New("a verdict policy needs a name and a function"))
	}
	return errors.Join(errs...)
}

var serverName = regexp.MustCompile(`^[\w-]+$`)

// Check reports what is wrong with the server's name or command.
func (m MCPServer) Check(private fixture.Files) error {
	if !serverName.MatchString(m.Name) || len(m.Command) == 0 {
		return fmt.Errorf("MCP server %q needs a command, and a name of letters, digits, _ and -", m.Name)
	}
	for _, arg := range m.Command {
		if strings.HasPrefix(arg, "$CASE/") {
			if _, err := steps.Private(private, arg); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckScript reports the steps that this world has no place for.
func (s *Spec) CheckScript(script steps.Script, wrong bool) error {
	var errs []error
	for _, step := range script.Steps {
		if step.Verb == steps.Skill {
			if _, err := s.Skill(step.Arg); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", step.At, err))
			}
		}
	}
	if !wrong && len(script.Fails) > 0 {
		errs = append(errs, fmt.Errorf("%s: fails belongs in a wrong agent", script.Fails[0].At))
	}
	return errors.Join(errs...)
}

// FindRepo returns the real path of a repository that may be relative to dir.
// It refuses one that holds the eval, since the agent would get the checks.
func FindRepo(dir, repo, eval string) (string, error) {
	path := repo
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	path, errRepo := filepath.Abs(path)
	eval, errEval := filepath.Abs(eval)
	switch resolved := realPaths(path, eval); {
	case len(resolved) < 2:
		return "", cmp.Or(errRepo, errEval, fmt.Errorf("there is no repository at %s", repo))
	case sandbox.Within(strings.TrimSuffix(resolved[0], "/.git"), resolved[1]):
		return "", fmt.Errorf("the repository %s holds this eval, so the agent could read its checks", repo)
	default:
		return resolved[0], nil
	}
}
