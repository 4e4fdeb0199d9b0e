package codex

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

const vendor = "openai"

// A Service is OpenAI's API as the environment configures it.
type Service struct {
	Upstream       gateway.Upstream
	Secrets        []string
	token, account string // of a login
}

func newService(fallback string) (s Service, err error) {
	s.Upstream = gateway.Upstream{Name: vendor, Wire: wire{}}
	s.Upstream.URL, err = cli.BaseURL("OPENAI_BASE_URL", fallback)
	return s, err
}

// KeyService returns the service with the key that the gateway adds.
func KeyService() (Service, error) {
	s, err := newService("https://api.openai.com/v1")
	key := cmp.Or(cli.Getenv("CODEX_API_KEY"), cli.Getenv("OPENAI_API_KEY"))
	if key == "" {
		return s, cmp.Or(err, fmt.Errorf("%w: set OPENAI_API_KEY, or SEVRO_LOGIN=1 to use the CLI's own login", engine.ErrNoCredentials))
	}
	s.Secrets, s.Upstream.Credentials = []string{key}, http.Header{"Authorization": {"Bearer " + key}}
	for name, value := range map[string]string{ // as Codex and as the SDKs spell them
		"OpenAI-Organization": cmp.Or(cli.Getenv("OPENAI_ORGANIZATION"), cli.Getenv("OPENAI_ORG_ID")),
		"OpenAI-Project":      cmp.Or(cli.Getenv("OPENAI_PROJECT"), cli.Getenv("OPENAI_PROJECT_ID")),
	} {
		if value != "" {
			s.Upstream.Credentials.Set(name, value)
		}
	}
	return s, err
}

// loginService reads the user's access token. The CLI gets it as a plain key, so
// it has nothing to refresh and cannot sign the user out.
func loginService() (Service, error) {
	s, err := newService("https://chatgpt.com/backend-api/codex")
	file := filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(os.Getenv("HOME"), ".codex")), "auth.json")
	data, _ := os.ReadFile(file) // the token's absence is reported below
	s.token, s.account = gjson.GetBytes(data, "tokens.access_token").Str, gjson.GetBytes(data, "tokens.account_id").Str
	if s.token == "" {
		return s, fmt.Errorf("%w: %s holds no ChatGPT login; run `codex login`", engine.ErrNoCredentials, file)
	}
	s.Secrets = []string{s.token, s.account}
	return s, err
}
