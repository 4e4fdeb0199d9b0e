package engine

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"strings"
)

const hooksFile = "hooks/hooks.json"

// frontMatterHooks matches the top-level key "hooks" of YAML, with its value.
var frontMatterHooks = regexp.MustCompile(`(?m)^["']?hooks["']?\s*:.*(\n([ \t-].*)?$)*`)

// forHosts returns the plugin with a manifest that every host reads and, unless
// they are allowed, without its hooks. It reports whether it left any out.
func (m Mount) forHosts(hooks bool) (_ Mount, leftOut bool) {
	m.Files = maps.Clone(m.Files)
	if _, ok := m.Files[manifests[0]]; !ok {
		manifest, _ := json.Marshal(struct {
			Name string `json:"name"`
		}{m.Name})
		m.Files[manifests[0]] = string(manifest)
	}
	if hooks {
		return m, false
	}
	_, leftOut = m.Files[hooksFile]
	delete(m.Files, hooksFile)
	for _, name := range manifests {
		var manifest map[string]json.RawMessage
		if json.Unmarshal([]byte(m.Files[name]), &manifest) == nil && manifest["hooks"] != nil {
			delete(manifest, "hooks")
			without, _ := json.Marshal(manifest)
			m.Files[name], leftOut = string(without), true
		}
	}
	for name, content := range m.Files {
		front, body, ok := strings.Cut(content, "\n---")
		if ok && path.Ext(name) == ".md" && strings.HasPrefix(front, "---") && frontMatterHooks.MatchString(front) {
			m.Files[name], leftOut = frontMatterHooks.ReplaceAllString(front, "")+"\n---"+body, true
		}
	}
	return m, leftOut
}
