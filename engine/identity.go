package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gowebpki/jcs"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// An Identity tells whether two arms measured the same thing.
type Identity struct {
	Task    Digests `json:"task"`    // all that the agent is given
	Agent   Digests `json:"agent"`   // who it is
	Grading Digests `json:"grading"` // how it is judged
	Context Digests `json:"context"` // the circumstances
}

// Digests are SHA-256 sums, by the name of what was summed. Those of an identity are over RFC 8785 JSON.
type Digests map[string]string

// String returns one digest of all the parts.
func (id Identity) String() string { return digest(id) }

// Differs names the parts that are not the same in two identities, as "task.prompts".
func (id Identity) Differs(other Identity) []string {
	return slices.Concat(id.Task.Differs("task", other.Task), id.Agent.Differs("agent", other.Agent),
		id.Grading.Differs("grading", other.Grading), id.Context.Differs("context", other.Context))
}

// Differs names what is not the same in one part.
func (d Digests) Differs(part string, other Digests) (names []string) {
	both := Digests{}
	maps.Copy(both, d)
	maps.Copy(both, other)
	for _, name := range text.Keys(both) {
		if d[name] != other[name] {
			names = append(names, part+"."+name)
		}
	}
	return names
}

func digest[T any](v T) string {
	// Plain data always encodes, and what encodes has a canonical form.
	data, _ := json.Marshal([]T{v})
	data, _ = jcs.Transform(data)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func asSet[T cmp.Ordered](list []T) []T {
	return append([]T{}, slices.Compact(slices.Sorted(slices.Values(list)))...)
}

// Identity returns the identity of an arm. Baseline is nil unless the arm is one.
func (r *Runner) Identity(c *Case, agent Agent, baseline []Mount, trials int, threshold Threshold) Identity {
	s := c.Spec
	if baseline != nil {
		s.Mounts = baseline
	}
	setupFiles, gradingFiles := s.reads(c.Setup), s.reads(c.Grading)
	if c.Opaque {
		gradingFiles = s.Private
	}
	var judge, policy, code string
	if r.Judge != nil {
		judge = r.portable(r.Judge.Route.String())
	}
	if c.Policy != nil {
		policy = c.Policy.Name
	}
	if c.Opaque || c.Coded {
		code = r.code()
	}
	var script []steps.Step
	if agent.Script != nil {
		for _, step := range agent.Script.Steps {
			script = append(script, steps.Step{Verb: step.Verb, Arg: step.Arg, Text: step.Text})
		}
	}
	return Identity{
		Task: Digests{
			"fixture": digest([]string{digest(s.Fixture), digest(s.Late)}), "home": digest(s.Home), "prompts": digest(c.Prompts), "timeout": digest(s.TurnLimit().String()),
			"setup":   digest([]string{digest(c.Setup), digest(setupFiles), digest(r.projectFiles(c.Setup, setupFiles))}),
			"stubs":   digest([]string{digest(s.Stubs), digest(asSet(s.Spies))}),
			"mounts":  digest(slices.SortedFunc(slices.Values(s.Mounts), func(a, b Mount) int { return cmp.Compare(a.Name, b.Name) })),
			"tools":   digest([]string{digest(s.MCP), digest(s.reads(s.serverLines())), digest(asSet(s.Deny)), digest(s.Instruments)}),
			"network": digest(fmt.Sprint(s.Network.Open, asSet(s.Network.Hosts), s.SetupNetwork.Open, asSet(s.SetupNetwork.Hosts))),
			"runtime": r.runtime(),
		},
		Agent: Digests{
			"route": digest([]string{r.portable(agent.Route.String()), digest(script)}), "version": digest(agent.Profile.Version), "sandbox": digest(r.sandbox.Kind()),
		},
		Grading: Digests{
			"checks": digest([]string{digest(c.Grading), digest(text.Keys(c.Replace)), digest(asSet(c.Requires)), code}),
			"files":  digest(gradingFiles), "judge": digest(judge), "policy": digest(policy),
		},
		Context: Digests{
			"runner": digest(version()), "project": r.project(),
			"trials": digest(trials), "threshold": digest(threshold), "jobs": digest(r.Jobs), "diagnostics": digest(r.Diagnostics),
		},
	}
}

func (s *Spec) serverLines() (lines []string) {
	for _, server := range s.MCP {
		lines = append(lines, server.Command...)
	}
	return lines
}

var caseUse = regexp.MustCompile(`\$\{?CASE\}?"?(/[\pL\pN_.+/-]*[*?$\[]?)?`)

// reads returns the private files that these lines could read: those that they
// name, and that those name in turn. Using $CASE in any other way reads them all.
func (s *Spec) reads(lines []string) fixture.Files {
	found := fixture.Files{}
	for queue := slices.Clone(lines); len(queue) > 0; queue = queue[1:] {
		var folders []string
		for _, m := range caseUse.FindAllStringSubmatch(queue[0], -1) {
			if folder := strings.TrimPrefix(m[1], "/"); strings.ContainsAny(folder, "*?$[") {
				folders = append(folders, path.Dir(folder))
			} else {
				folders = append(folders, path.Clean(folder))
			}
		}
		for _, name := range s.Private.Names() {
			inside := func(dir string) bool { return dir == "." || strings.HasPrefix(name, dir+"/") }
			if _, ok := found[name]; !ok && (text.Mentions(queue[0], path.Base(name)) || slices.ContainsFunc(folders, inside)) {
				found[name], queue = s.Private[name], append(queue, s.Private[name])
			}
		}
	}
	return found
}

var projectUse = regexp.MustCompile(`\$\{?PROJECT\}?"?/([\pL\pN_.+/-]+)`)

// projectFiles sums what set-up names of the project.
func (r *Runner) projectFiles(lines []string, files fixture.Files) Digests {
	sums := Digests{}
	for _, m := range projectUse.FindAllStringSubmatch(strings.Join(slices.AppendSeq(slices.Clone(lines), maps.Values(files)), "\n"), -1) {
		sums[m[1]] = r.sum(filepath.Join(r.Project, m[1]))
	}
	return sums
}

// sum returns a digest of a file's or a folder's content, or "" if it cannot be read.
func (r *Runner) sum(name string) string {
	if known, ok := r.sums.Load(name); ok {
		return known.(string)
	}
	sums := Digests{}
	_ = filepath.WalkDir(name, func(file string, d os.DirEntry, err error) error {
		switch {
		case err != nil:
		case d.IsDir() && (file == r.Results || d.Name() == ".sevro" || d.Name() == ".git"):
			return filepath.SkipDir
		case d.Type().IsRegular():
			sums[strings.TrimPrefix(file, name)], _ = tree.Sum(file)
		case !d.IsDir():
			sums[strings.TrimPrefix(file, name)], _ = os.Readlink(file)
		}
		return nil //nolint:nilerr // what cannot be read is left out
	})
	r.sums.Store(name, digest(sums))
	return digest(sums)
}

// portable takes the checkout's place out of a text.
func (r *Runner) portable(s string) string { return strings.ReplaceAll(s, r.Project, "$PROJECT") }

func (r *Runner) runtimeDigest() string {
	p := r.Policy
	grants, _ := json.Marshal([]Policy{{Environment: p.Environment, Filesystem: p.Filesystem, Runtime: p.Runtime, Hooks: p.Hooks}}) // it always encodes
	parts := []string{r.portable(string(grants))}
	for _, seed := range p.Runtime.Seeds {
		parts = append(parts, r.sum(seed.Source))
	}
	return digest(parts)
}

// codeDigest stands for what a package's Go code does.
func (r *Runner) codeDigest() string {
	sums := Digests{}
	files, _ := filepath.Glob("*.go") // the pattern is good
	for _, file := range files {
		sums[file] = r.sum(file)
	}
	return digest(sums)
}

// projectDigest sums the project's revision and what differs from it or, without
// Git, all its files. A run of scripted agents is compared with none, and goes without.
func (r *Runner) projectDigest() string {
	if !r.Live {
		return ""
	}
	ctx := context.Background()
	head, err := fixture.ProjectGit(ctx, r.Project, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return r.sum(r.Project)
	}
	sums := Digests{"": head}
	for _, args := range [][]string{{"diff", "--name-only", "--no-renames", "--relative", "-z", "HEAD"}, {"ls-files", "--others", "--exclude-standard", "-z"}} {
		names, _ := fixture.ProjectGit(ctx, r.Project, args...) // Git has just worked
		for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == 0 }) {
			if file := filepath.Join(r.Project, name); !strings.HasPrefix(file, r.Results+"/") {
				sums[name] = r.sum(file)
			}
		}
	}
	return digest(sums)
}

// version returns this module's version, as far as the build knows it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			if m.Path == "github.com/sevro-go/sevro" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
