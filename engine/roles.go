package engine

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/sandbox"
)

// Time limits.
const (
	setupLimit = 2 * time.Minute // for all the set-up before one turn
	checkLimit = 5 * time.Minute // for each line of a check
)

// SetupShell returns the shell of set-up, which works in the agent's world.
func (t *Trial) SetupShell() *Shell {
	if t.setup == nil {
		r, spec := t.c.runner, t.c.Spec
		sh := t.site.newShell(agentRole, "setup", homeDir)
		sh.plan.Service = t.c.Service
		sh.network = Network{spec.Network.Open || spec.SetupNetwork.Open, slices.Concat(spec.Network.Hosts, spec.SetupNetwork.Hosts)}
		sh.give("CASE", t.site.mount(t.site.path(caseDir), caseDir, true))
		project := t.site.mount(r.Project, "project", false)
		project.Hide = append([]string{os.TempDir()}, r.protected...)
		sh.give("PROJECT", project)
		t.setup = sh
	}
	return t.setup
}

// CheckShell returns the shell of checks. It is for use after the first turn.
func (t *Trial) CheckShell() *Shell {
	if t.checks != nil {
		return t.checks
	}
	sh := t.site.newShell(checksRole, "check", checkHomeDir)
	sh.plan.Service, sh.network = t.c.Service, t.c.Spec.Network
	t.checks = sh
	for name, value := range t.stage.shell.env {
		if name != "TMPDIR" {
			t.inherit(name, value)
		}
	}
	sh.give("AGENT_HOME", t.site.mount(t.site.path(homeDir), "agent-home", false))
	sh.give("CASE", t.site.mount(t.site.path(caseDir), caseDir, false))
	sh.give("SKILLS", t.site.mount(t.c.skillsDir(), "skills", false))
	notes := sh.give("", t.site.mount(t.site.path(notesDir), notesDir, false))
	sh.env["ANSWER"], sh.env["CALLS"], sh.env["TRANSCRIPT"] = notes+"/answer", notes+"/calls", notes+"/"+transcriptFile
	return sh
}

// inherit gives the checks a variable of set-up, but never a path into the agent's own folders.
func (t *Trial) inherit(name, value string) {
	if t.checks != nil {
		t.checks.env[name] = strings.NewReplacer(t.stage.Home, t.checks.env["HOME"], t.site.path("agent-runtime"), t.site.path("checks-runtime")).Replace(value)
	}
}

// Setenv sets a variable for later commands. One set in set-up reaches the
// agent, and one set in a check does not.
func (t *Trial) Setenv(sh *Shell, name, value string) {
	if sh.env[name] = value; sh == t.setup {
		t.stage.shell.env[name], t.given = value, append(t.given, sh.show(name+"="+value))
		t.inherit(name, value)
	}
}

// ready makes the world right for a shell's next command, and starts the shell.
func (t *Trial) ready(sh *Shell) (*sandbox.Box, error) {
	if _, err := os.Stat(t.site.path(caseDir)); err != nil {
		if err := cmp.Or(os.Mkdir(t.site.path(caseDir), 0o755), t.c.Spec.Private.Write(t.site.path(caseDir))); err != nil {
			return nil, err
		}
	}
	var err error
	if sh == t.setup {
		err = t.work.forAgent()
		t.work.unsaved = true
	} else {
		err = cmp.Or(t.c.skills(), t.writeNotes(), t.work.forChecks())
	}
	if err != nil {
		return nil, err
	}
	return sh.start()
}

func (t *Trial) copyHome() error {
	home, err := tree.Scan(t.site.path(homeDir), nil, "")
	if err != nil || len(home) == 0 {
		return err
	}
	return copyTree(home, t.site.path(checkHomeDir))
}

// leaveShells ends set-up's sandbox with its temporary folder, and takes both
// shells back to the workspace, since the folders that they were in may go.
func (t *Trial) leaveShells() error {
	if t.checks != nil {
		t.checks.Return()
	}
	if t.setup == nil || t.setup.box == nil {
		return nil
	}
	t.setup.stop()
	t.setup.Return()
	return tree.Remove(t.site.path("setup-tmp"))
}

func (p *Prepared) skillsDir() string { return filepath.Join(p.template.scratch.Dir, p.id) }

func (p *Prepared) writeSkills() error {
	err := os.Mkdir(p.skillsDir(), 0o755)
	for _, m := range p.Spec.Mounts {
		err = cmp.Or(err, m.write(filepath.Join(p.skillsDir(), m.Name)))
	}
	return err
}

// writeNotes writes $ANSWER, $CALLS and $TRANSCRIPT, once a turn.
func (t *Trial) writeNotes() error {
	if t.noted == t.Turns() {
		return nil
	}
	t.noted = t.Turns()
	var calls strings.Builder
	for _, turn := range t.stage.turns {
		for _, call := range turn.Calls {
			calls.WriteString(strings.ReplaceAll(call.String(), "\n", `\n`) + "\n")
		}
	}
	dir := t.site.path(notesDir)
	if err := (fixture.Files{"answer": t.stage.turns[t.noted-1].Answer, "calls": calls.String()}).Write(dir); err != nil {
		return err
	}
	in, err := t.folder.Open(transcriptFile)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(filepath.Join(dir, transcriptFile))
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// String returns the program's name and arguments, joined by spaces.
func (c Call) String() string { return strings.Join(append([]string{c.Name}, c.Args...), " ") }
