package command

import (
	"context"
	"errors"
	"fmt"
	goversion "go/version"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/hosts"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
)

// A doctor prints findings. Only a problem with what every run needs, or with a CLI that is there, is a failure.
type doctor struct{ failed bool }

func (d *doctor) tell(what, found string, problem error, needed bool) {
	mark := "ok"
	if problem != nil {
		if mark, found = "-", problem.Error(); needed {
			mark, d.failed = "FAIL", true
		}
	}
	fmt.Printf("%-4s  %-13s %s\n", mark, what, strings.ReplaceAll(text.Printable(strings.TrimSpace(found)), "\n", "\n"+strings.Repeat(" ", 20)))
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{Use: "doctor", Short: "Check that this machine can run evals", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		var d doctor
		out, err := exec.Command("go", "env", "GOVERSION").Output()
		if err != nil || goversion.Compare(strings.TrimSpace(string(out)), "go1.26") < 0 {
			err = errors.New("install Go 1.26 or later: https://go.dev/dl/")
		}
		d.tell("Go", string(out), err, true)
		if out, err = exec.Command("git", "--version").Output(); err != nil {
			err = errors.New("install Git: sudo apt install git, or xcode-select --install")
		}
		d.tell("Git", string(out), err, true)
		p, err := project.Open()
		d.tell("project", p.Root, err, true)
		kind := sandbox.Auto
		if chosen := p.Choices["SEVRO_SANDBOX"].Value; chosen != "" {
			kind = sandbox.Kind(strings.ToLower(chosen))
		}
		found, err := trySandbox(cmd.Context(), kind)
		if err != nil {
			err = fmt.Errorf("%w\nreal agents need it; scripted agents run without", err)
		}
		d.tell("sandbox", found, err, true)
		for _, name := range hosts.Names() {
			if hosts.Plays(name) {
				d.host(cmd.Context(), name, kind, p.Choices["SEVRO_LOGIN"].Value == "1")
			}
		}
		if d.failed {
			return exitFailed
		}
		return nil
	}}
}

func trySandbox(ctx context.Context, kind sandbox.Kind) (string, error) {
	temp, err := scratch.New()
	if err != nil {
		return "", err
	}
	defer temp.Remove()
	s, err := sandbox.Open(ctx, kind, sandbox.Policy{Private: []string{temp.Dir}}, temp.Dir)
	if err != nil {
		return "", err
	}
	return string(s.Kind()), nil
}

func (d *doctor) host(ctx context.Context, name string, kind sandbox.Kind, login bool) {
	profile, err := hosts.New(name, hosts.Options{Login: login}).Describe(ctx, engine.Route{Host: name})
	if profile.Version == "" {
		_, absent := exec.LookPath(name)
		d.tell(name, "", err, absent == nil)
		return
	}
	d.tell(name, profile.Version+", "+profile.Program, nil, true)
	d.tell(name+" key", "set (not tried)", err, false)
	output, err := runTemplate("", "SEVRO_HOST="+name+":reference", "SEVRO_SANDBOX="+string(kind))
	if err != nil {
		err = fmt.Errorf("a scripted trial did not pass; install the version in docs/hosts.md, and try again\n%s", text.Head(output, 2000))
	}
	d.tell(name+" trial", "a scripted trial passed, at no cost", err, true)
}
