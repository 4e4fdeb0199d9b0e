package engine

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/tools/txtar"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
)

// NoMounts is the baseline that leaves out what is under test.
const NoMounts = "none"

// A Baseline makes the mounts that a baseline arm has in place of its case's.
type Baseline struct {
	// Name is NoMounts, or a commit of the project.
	Name string

	project string
	mu      sync.Mutex
	read    map[string]Mount // by origin; without files if there was none
}

// NewBaseline resolves "none" or a revision of the project's repository.
func NewBaseline(ctx context.Context, project, rev string) (*Baseline, error) {
	b := &Baseline{Name: rev, project: project, read: map[string]Mount{}}
	if rev == NoMounts {
		return b, nil
	}
	commit, err := fixture.ProjectGit(ctx, project, "rev-parse", "--verify", "--end-of-options", rev+"^{commit}")
	if b.Name = strings.TrimSpace(commit); err != nil {
		return nil, fmt.Errorf("the baseline %q is neither %q nor a revision of the project: %w", rev, NoMounts, err)
	}
	return b, nil
}

// Mounts returns the baseline's mounts, and whether the case has any under test.
func (b *Baseline) Mounts(ctx context.Context, all []Mount) (mounts []Mount, differs bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	mounts = []Mount{}
	for _, m := range all {
		if differs = differs || !m.Keep; !m.Keep && b.Name != NoMounts {
			key := filepath.Join(m.Origin, m.Within)
			if _, ok := b.read[key]; !ok {
				if b.read[key], err = b.atCommit(ctx, m); err != nil {
					return nil, true, fmt.Errorf("the mount %s at %.12s: %w", m.Name, b.Name, err)
				}
			}
			m = b.read[key].Without(m.withheld)
		} else if !m.Keep {
			continue
		}
		if len(m.Files) > 0 {
			mounts = append(mounts, m)
		}
	}
	return mounts, differs, nil
}

func (b *Baseline) atCommit(ctx context.Context, m Mount) (Mount, error) {
	if m.Origin == "" {
		return Mount{}, fmt.Errorf("it is not a folder of the project, so its only baseline is %q", NoMounts)
	}
	origin, err := filepath.Abs(m.Origin)
	if err != nil {
		return Mount{}, err
	}
	origin = append(realPaths(origin), origin)[0]
	dir, name := filepath.Split(origin)
	listing, err := fixture.ProjectGit(ctx, dir, "--literal-pathspecs", "ls-tree", "-rz", b.Name, "--", name)
	if err != nil {
		return Mount{}, err
	}
	files, executable := fixture.Files{}, []string{}
	for entry := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		about, file, ok := strings.Cut(entry, "\t")
		if file = strings.TrimPrefix(file, name+"/"); !ok || m.Within == "" && staysBehind(file) {
			continue
		}
		fields := strings.Fields(about) // mode, type, object
		if !strings.HasPrefix(fields[0], "100") {
			return Mount{}, fmt.Errorf("%s is a link or a submodule there", file)
		}
		if files[file], err = fixture.ProjectGit(ctx, dir, "cat-file", "blob", fields[2]); err != nil {
			return Mount{}, err
		}
		if fields[0] == "100755" && m.Within == "" {
			executable = append(executable, file)
		}
	}
	if m.Within != "" {
		archive := txtar.Parse([]byte(text.Decode([]byte(files[name]))))
		files, name = fixture.Files{}, path.Base(m.Within)
		for _, f := range archive.Files {
			if file, ok := strings.CutPrefix(f.Name, m.Within+"/"); ok {
				files[file] = string(f.Data)
			}
		}
	} else {
		name = filepath.Base(m.Origin)
	}
	if len(files) == 0 {
		return Mount{}, nil
	}
	old, err := NewMount(name, files)
	old.Executable = executable
	return old, err
}
