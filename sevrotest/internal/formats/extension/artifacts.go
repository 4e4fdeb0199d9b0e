package extension

import (
	"cmp"
	"encoding/base64"
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
)

// An artifact is a file that the extension gives the agent.
type artifact struct {
	id, path, content    string
	excluded, executable bool
}

// An invocation is one of the ways to declare that a prompt invokes a skill.
type invocation struct {
	key, capability string
	notOn           string // the host that is not offered it
	skillDir        string // for a skill of the repository
}

var invocations = []invocation{
	{"claudeSkillInvocation", jsoncases.ClaudeExplicit, "codex", ""},
	{"claudeRepositorySkillInvocation", jsoncases.ClaudeRepository, "codex", ".claude/skills"},
	{"codexSkillInvocation", jsoncases.CodexExplicit, "claude", ""},
	{"codexRepositorySkillInvocation", jsoncases.CodexRepository, "claude", ".agents/skills"},
}

// readArtifacts makes mounts of the plugins, and of the skills that lie where
// the host looks, so that they have evidence and a baseline. The rest are late files.
func (p *prepared) readArtifacts(o *formats.Object, sources *jsoncases.Sources) {
	list := o.Take("artifacts")
	for _, v := range list.List() {
		a := readArtifact(v, sources)
		if slices.ContainsFunc(p.artifacts, func(other artifact) bool { return other.id == a.id || other.path == a.path }) {
			v.Problem("two artifacts have the id %q or the path %q", a.id, a.path)
		}
		p.artifacts = append(p.artifacts, a)
	}
	rest := slices.Clone(p.artifacts)
	for _, root := range p.pluginRoots(o) {
		rest = p.mount(list, rest, root, true)
	}
	skillDir := p.skillDir()
	var invoked formats.Value
	for _, i := range invocations {
		if v := o.Take(i.key); p.need(v, i.capability) {
			if invoked.Given() {
				v.Problem("%q and %q exclude each other", invoked.Key, v.Key)
			}
			invoked, p.receipt, skillDir = v, i.capability, cmp.Or(i.skillDir, skillDir)
		}
	}
	for _, a := range slices.Clone(rest) {
		if isSkillIn(skillDir, a.path) {
			rest = p.mount(list, rest, path.Dir(a.path), false)
		}
	}
	p.addLate(rest)
	p.invoke(o.Value, invoked)
}

// skillDir is where the host looks for skills.
func (p *prepared) skillDir() string { return cmp.Or(p.agent.Profile.SkillDir, engine.DefaultSkillDir) }

func isSkillIn(dir, file string) bool {
	is, _ := path.Match(dir+"/*/SKILL.md", file) // a bad pattern matches nothing
	return is
}

func readArtifact(v formats.Value, sources *jsoncases.Sources) artifact {
	o := v.Fields()
	defer o.Done()
	a := artifact{id: o.Take("id").Required().Text(), path: o.Take("relativePath").Text(), excluded: o.Take("gitExclude").Flag(), executable: o.Take("executable").Flag()}
	v.Try(jsoncases.CheckPath(a.path))
	var data []byte
	var err error
	switch inline, ref := o.Take("contentBase64"), o.Take("sourceRef"); {
	case inline.Given() == ref.Given():
		v.Problem("the artifact %q needs either contentBase64 or sourceRef", a.id)
	case inline.Given():
		data, err = base64.StdEncoding.DecodeString(inline.Text())
	default:
		data, err = os.ReadFile(sources.Path(ref))
	}
	if want := o.Take("sha256").Text(); err == nil && want != digest(data) {
		v.Problem("the artifact %q has the SHA-256 %s, not %q", a.id, digest(data), want)
	}
	v.Try(err)
	a.content = string(data)
	return a
}

func (p *prepared) pluginRoots(o *formats.Object) (roots []string) {
	if v := o.Take("claudePluginDirs"); p.need(v, pluginDirs) {
		dirs := v.Fields()
		roots = dirs.Take("artifactRoots").Required().Texts()
		dirs.Done()
	}
	v := o.Take("codexMarketplace")
	if !p.need(v, marketplace) {
		return roots
	}
	market := v.Fields()
	defer market.Done()
	root, name := market.Take("artifactRoot").Required().Text(), market.Take("marketplaceName").Required().Text()
	var manifest gjson.Result
	for _, a := range p.artifacts {
		if a.path == path.Join(root, ".claude-plugin/marketplace.json") {
			manifest = gjson.Parse(a.content)
		}
	}
	for _, plugin := range market.Take("pluginNames").Required().Texts() {
		listed := manifest.Get("plugins").Array()
		i := slices.IndexFunc(listed, func(entry gjson.Result) bool { return entry.Get("name").Str == plugin })
		if i < 0 || manifest.Get("name").Str != name {
			v.Problem("no artifact %s/.claude-plugin/marketplace.json is called %q and lists the plugin %q", root, name, plugin)
			continue
		}
		roots = append(roots, path.Join(root, cmp.Or(listed[i].Get("source").Str, listed[i].Get("source.path").Str)))
	}
	return roots
}

// mount makes one of the artifacts below root, and returns the others.
func (p *prepared) mount(v formats.Value, artifacts []artifact, root string, plugin bool) (rest []artifact) {
	files, executable := fixture.Files{}, []string{}
	for _, a := range artifacts {
		name, below := strings.CutPrefix(a.path, path.Clean(root)+"/")
		if !below {
			rest = append(rest, a)
		} else if files[name] = a.content; a.executable {
			executable = append(executable, name)
		}
	}
	m, err := engine.NewMount(path.Base(root), files)
	if err != nil || m.Plugin != plugin {
		v.Problem("the artifacts below %s cannot be mounted: %v", root, cmp.Or(err, errKind))
	}
	m.Executable = executable
	p.Spec.Mounts = append(p.Spec.Mounts, m)
	return rest
}

var errKind = errors.New("a plugin needs .claude-plugin/plugin.json, and a skill cannot have it")

var gitSpecial = regexp.MustCompile(`[\\*?\[\] ]`)

func (p *prepared) addLate(artifacts []artifact) {
	late := &p.Spec.Late
	late.Files = fixture.Files{}
	for _, a := range artifacts {
		if late.Files[a.path] = a.content; a.executable {
			late.Executable = append(late.Executable, a.path)
		}
		if a.excluded {
			late.Ignored = append(late.Ignored, "/"+strings.ReplaceAll(gitSpecial.ReplaceAllString(a.path, `\$0`), "\n", "?"))
		}
	}
}

var placeholder = regexp.MustCompile(`\{\{sevro\.(codex\.)?skill_invocation\}\}`)

// invoke has the turn with the placeholder invoke the skill. A host does so at
// the start of a prompt, so elsewhere the placeholder becomes the skill's name.
func (p *prepared) invoke(reply, v formats.Value) {
	uses := len(placeholder.FindAllString(strings.Join(p.Prompts, "\n"), -1))
	if v.Given() && uses != 1 || !v.Given() && uses > 0 {
		reply.Problem("the prompts have {{sevro.skill_invocation}} %d times: a declared invocation needs it once, and it needs a declaration", uses)
	}
	if !v.Given() {
		return
	}
	o := v.Fields()
	name := o.Take("skillName").Required().Text()
	if plugin := o.Take("pluginName").Text(); plugin != "" {
		name = plugin + ":" + name
	}
	o.Done()
	_, err := p.Spec.Skill(name)
	v.Try(err)
	for i, turn := range p.Turns {
		if at := placeholder.FindStringIndex(turn.Text); at != nil && strings.TrimSpace(turn.Text[:at[0]]) == "" {
			p.Turns[i] = engine.Prompt{Skill: name, Text: strings.TrimSpace(turn.Text[at[1]:])}
		} else if at != nil {
			p.Turns[i] = engine.Prompt{Skill: name, Text: placeholder.ReplaceAllLiteralString(turn.Text, name)}
		}
	}
	p.Invokes, p.Prompts = true, append(p.Prompts, name)
}
