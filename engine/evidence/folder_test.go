package evidence

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestASecretIsRedactedHoweverItIsSplit(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	const secret = "sk-sk-0123456789"
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		content := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{secret, "sk-", "s", "x", secret[:9]}), 1, 8).Draw(t, "parts"), "")
		folder := NewFolder(dir, Secrets{}.Add(secret, "x"))
		for rest := content; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "n")
			folder.Append("f", []byte(rest[:n]))
			rest = rest[n:]
		}
		_, err := folder.Close(false)
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(dir, "f"))
		require.NoError(t, err)
		assert.Equal(t, strings.ReplaceAll(content, secret, "[redacted]"), string(got))
	})
}

func TestATestsNameStaysInsideItsFolder(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"..", "a/../../b", "a//b", "a/b", "a%2Fb", ".", strings.Repeat("é", 300), strings.Repeat("é", 301)} {
		path := Path(name)
		assert.True(t, filepath.IsLocal(path) && len(path) < 255 && !seen[path], name)
		seen[path] = true
	}
}
