package tree

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// mutate makes random changes. Those that the file system refuses are part of the draw.
func mutate(t *rapid.T, dir string) {
	name := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "a/a/a", "b/c"})
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		path := filepath.Join(dir, name.Draw(t, "name"))
		switch rapid.IntRange(0, 5).Draw(t, "change") {
		case 0, 1:
			_ = os.WriteFile(path, []byte(rapid.StringMatching(`[xy]{0,2}`).Draw(t, "content")), 0o644)
		case 2:
			_ = os.MkdirAll(path, 0o755)
		case 3:
			_ = os.Symlink("nowhere/at/all", path)
		case 4:
			_ = os.Chmod(path, rapid.SampledFrom([]fs.FileMode{0, 0o444, 0o555, 0o777}).Draw(t, "mode"))
		case 5:
			_ = os.RemoveAll(path)
		}
	}
}

func contents(t *rapid.T, dir string) map[string]Entry {
	tree, err := Scan(dir, nil, "")
	require.NoError(t, err)
	for name, e := range tree {
		tree[name] = Entry{Mode: e.Mode, Sum: e.Sum, Link: e.Link, modified: e.modified}
	}
	return tree
}

func TestWritePutsBackWhatScanRecorded(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, store := filepath.Join(root, "dir"), filepath.Join(root, "store")
		for _, d := range []string{dir, store} {
			require.NoError(t, os.Mkdir(d, 0o755))
			defer func() { require.NoError(t, Remove(d)) }()
		}
		mutate(t, dir)
		want := contents(t, dir)
		saved, err := Scan(dir, nil, store)
		require.NoError(t, err)

		mutate(t, dir)
		have, err := Scan(dir, saved, "")
		require.NoError(t, err)
		require.Equal(t, Changed(want, contents(t, dir)), Changed(saved, have), "a scan that trusts stamps sees what a full one does")
		_, err = saved.Write(dir, have)
		require.NoError(t, err)
		require.Equal(t, want, contents(t, dir))
	})
}
