package claude

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

const vendor = "anthropic"

// A Service is Anthropic's API as the environment configures it.
type Service struct {
	Upstream gateway.Upstream
	Secrets  []string
	token    string // the variable that hands the CLI its login
}

func newService() (s Service, err error) {
	s.Upstream = gateway.Upstream{Name: vendor, Wire: wire{}}
	s.Upstream.URL, err = cli.BaseURL("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
	return s, err
}

// KeyService returns the service with the key that the gateway adds.
func KeyService() (Service, error) {
	s, err := newService()
	header := http.Header{}
	add := func(name, prefix, value string) {
		if value != "" {
			header.Set(name, prefix+value)
			s.Secrets = append(s.Secrets, value)
		}
	}
	add("X-Api-Key", "", cli.Getenv("ANTHROPIC_API_KEY"))
	add("Authorization", "Bearer ", cli.Getenv("ANTHROPIC_AUTH_TOKEN"))
	if s.Upstream.Credentials = header; len(header) == 0 {
		return s, cmp.Or(err, fmt.Errorf("%w: set ANTHROPIC_API_KEY, or SEVRO_LOGIN=1 to use the CLI's own login", engine.ErrNoCredentials))
	}
	for line := range strings.Lines(os.Getenv("ANTHROPIC_CUSTOM_HEADERS")) {
		name, value, _ := strings.Cut(line, ":")
		add(strings.TrimSpace(name), "", strings.TrimSpace(value))
	}
	return s, err
}

// loginService reads the user's access token. Without the refresh token the CLI
// cannot renew it, and so cannot sign the user out.
func loginService() (Service, error) {
	s, err := newService()
	token := cli.Getenv("CLAUDE_CODE_OAUTH_TOKEN")
	if token == "" {
		dir := cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(os.Getenv("HOME"), ".claude"))
		data, _ := os.ReadFile(filepath.Join(dir, ".credentials.json")) // macOS keeps it in the Keychain
		login := gjson.GetBytes(data, "claudeAiOauth")
		if expires := login.Get("expiresAt").Int(); expires == 0 || time.UnixMilli(expires).After(time.Now()) {
			token = login.Get("accessToken").Str
		}
	}
	if token == "" {
		return s, fmt.Errorf("%w: there is no current login; start claude to sign in, or set CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints", engine.ErrNoCredentials)
	}
	s.Secrets, s.token = []string{token}, "CLAUDE_CODE_OAUTH_TOKEN="+token
	return s, err
}
