package catalog

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/llm"
)

// captureHeader sends one request to model and returns the headers that a
// loopback server received. In env, {URL} is the server's URL and {SP} a space.
func captureHeader(t *testing.T, model, env string, moveBaseURL bool) http.Header {
	t.Helper()
	var header http.Header
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/token") {
			fmt.Fprint(w, `{"access_token":"exchanged","expires_in":600}`)
			return
		}
		header = r.Header
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer server.Close()
	r := newResolver(t, model, env)
	getenv := r.Getenv
	r.Getenv = func(name string) string {
		return strings.NewReplacer("{URL}", server.URL, "{SP}", " ", `\r\n`, "\r\n").Replace(getenv(name))
	}
	if moveBaseURL {
		r.Settings.BaseURL = server.URL
	}
	_, err := mustResolve(t, r, model).Provider.Stream(t.Context(), &llm.Request{Messages: []*llm.Message{llm.UserText("hi")}}, nil)
	if header == nil {
		t.Fatalf("expected a request, got error %v", err)
	}
	return header
}

func TestRequestHeadersFromEnvironment(t *testing.T) {
	const (
		headers    = `ANTHROPIC_CUSTOM_HEADERS=X-Team:{SP}a:b\r\n\r\nanthropic-beta:custom OPENAI_ORG_ID=org OPENAI_PROJECT_ID=project `
		urls       = "ANTHROPIC_BASE_URL={URL} OPENAI_BASE_URL={URL} DEEPSEEK_BASE_URL={URL} AZURE_OPENAI_BASE_URL={URL} ANTHROPIC_FOUNDRY_BASE_URL={URL} "
		federation = "ANTHROPIC_FEDERATION_RULE_ID=r ANTHROPIC_ORGANIZATION_ID=o ANTHROPIC_IDENTITY_TOKEN=jwt "
	)
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("jwt"), 0o600); err != nil {
		t.Fatal(err)
	}
	entra := "AZURE_TENANT_ID=t AZURE_CLIENT_ID=c AZURE_AUTHORITY_HOST={URL} AZURE_FEDERATED_TOKEN_FILE=" + tokenFile
	otherServer := httptest.NewServer(http.NotFoundHandler())
	defer otherServer.Close()
	type expected = map[string]string
	for name, c := range map[string]struct {
		model, env  string
		moveBaseURL bool
		expected    expected
	}{
		"anthropic":            {"opus", "ANTHROPIC_API_KEY=k", false, expected{"X-Team": "a:b", "OpenAI-Project": ""}},
		"openai":               {"gpt", "OPENAI_API_KEY=k", false, expected{"X-Team": "", "OpenAI-Organization": "org", "OpenAI-Project": "project"}},
		"other provider":       {"deepseek", "DEEPSEEK_API_KEY=k", false, expected{"X-Team": "", "OpenAI-Organization": ""}},
		"federation":           {"opus", federation, false, expected{"Authorization": "Bearer exchanged", "X-Api-Key": "", "Anthropic-Beta": "custom,oauth-2025-04-20"}},
		"key over federation":  {"opus", federation + "ANTHROPIC_API_KEY=k", false, expected{"Authorization": "", "X-Api-Key": "k"}},
		"other base URL":       {"opus", federation + "ANTHROPIC_BASE_URL=" + otherServer.URL, true, expected{"Authorization": "", "X-Team": ""}},
		"azure token":          {"azure", "AZURE_OPENAI_AD_TOKEN=t", false, expected{"Authorization": "Bearer t", "Api-Key": "", "OpenAI-Project": ""}},
		"azure federation":     {"azure", entra, false, expected{"Authorization": "Bearer exchanged", "Api-Key": ""}},
		"foundry key":          {"opus", "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_API_KEY=f ANTHROPIC_API_KEY=k", false, expected{"X-Api-Key": "f", "X-Team": "a:b"}},
		"foundry token":        {foundryName, "ANTHROPIC_FOUNDRY_AUTH_TOKEN=t", false, expected{"Authorization": "Bearer t", "X-Team": ""}},
		"foundry federation":   {foundryName, entra, false, expected{"Authorization": "Bearer exchanged", "Anthropic-Beta": ""}},
		"bedrock mantle token": {"opus", "CLAUDE_CODE_USE_MANTLE=1 ANTHROPIC_BEDROCK_MANTLE_BASE_URL={URL} AWS_BEARER_TOKEN_BEDROCK=b", false, expected{"Authorization": "Bearer b", "Anthropic-Version": "2023-06-01"}},
	} {
		t.Run(name, func(t *testing.T) {
			header := captureHeader(t, c.model, headers+urls+c.env, c.moveBaseURL)
			for field, expected := range c.expected {
				if actual := header.Get(field); actual != expected {
					t.Errorf("%s: expected %q, got %q", field, expected, actual)
				}
			}
		})
	}
}

func TestInvalidCustomHeaderIsReportedWithoutItsValue(t *testing.T) {
	_, err := newResolver(t, "", "ANTHROPIC_API_KEY=k ANTHROPIC_CUSTOM_HEADERS={\"X-Key\":\"hunter2\"}").Resolve(t.Context(), "opus")
	const expected = `ANTHROPIC_CUSTOM_HEADERS: line 1 is not a valid header; write one "Name: value" per line`
	if actual := fmt.Sprint(err); actual != expected {
		t.Errorf("expected %q, got %q", expected, actual)
	}
}

func TestClaudeCodeModelVariables(t *testing.T) {
	opus := strings.TrimPrefix(expandAlias("opus"), "anthropic/")
	sonnet := strings.TrimPrefix(expandAlias("sonnet"), "anthropic/")
	for _, c := range []struct{ name, env, expected string }{
		{"", "ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=openai/gpt-4o", "anthropic/openai/gpt-4o"},
		{"", "ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=opus[1m]", "anthropic/" + opus},
		{"", "ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=opusplan", "anthropic/" + sonnet},
		{"", "ANTHROPIC_API_KEY=k ANTHROPIC_DEFAULT_SONNET_MODEL=s", "anthropic/s"},
		{"", "OPENAI_API_KEY=k ANTHROPIC_MODEL=m", expandAlias("gpt")},
		{"", "OPENAI_API_KEY=k ANTHROPIC_FEDERATION_RULE_ID=r ANTHROPIC_ORGANIZATION_ID=o", "anthropic/" + sonnet},
		{"opus", "ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=m", "anthropic/" + opus},
		{"Opus", "ANTHROPIC_API_KEY=k ANTHROPIC_DEFAULT_OPUS_MODEL=o", "anthropic/o"},
		{"", "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=0", "anthropic/" + sonnet},
		{"", "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1", "bedrock/global.anthropic." + sonnet},
		{"", "CLAUDE_CODE_USE_BEDROCK=1 ANTHROPIC_MODEL=arn:aws:bedrock:x/y", "bedrock/arn:aws:bedrock:x/y"},
		{"us.anthropic.claude-x-v1:0", "CLAUDE_CODE_USE_BEDROCK=1", "bedrock/us.anthropic.claude-x-v1:0"},
		{"anthropic/claude-x", "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1", "anthropic/claude-x"},
		{"", "CLAUDE_CODE_USE_MANTLE=1", "bedrock/anthropic." + sonnet},
		{"opus", "CLAUDE_CODE_USE_VERTEX=True", "vertex/" + opus},
		{"claude-x", "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=r ANTHROPIC_FOUNDRY_API_KEY=k", "azure-foundry/claude-x"},
	} {
		if actual := mustResolve(t, newResolver(t, c.name, c.env), c.name).Name; actual != c.expected {
			t.Errorf("%q with %s: expected %s, got %s", c.name, c.env, c.expected, actual)
		}
	}
	actual, err := newResolver(t, Auto, "ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=m ANTHROPIC_DEFAULT_HAIKU_MODEL=h ANTHROPIC_DEFAULT_OPUS_MODEL=o").Roles(t.Context())
	if expected := (Roles{"anthropic/h", "anthropic/m", "anthropic/o"}); actual != expected {
		t.Errorf("expected roles %v, got %v (error %v)", expected, actual, err)
	}
}

func TestGitHubRequestTokenIsSecretOnlyWithFederation(t *testing.T) {
	const federation = "OPENAI_IDENTITY_PROVIDER_ID=i OPENAI_SERVICE_ACCOUNT_ID=s"
	for env, expected := range map[string]bool{"": false, federation: true, federation + " OPENAI_API_KEY=k": false} {
		variables, _ := newResolver(t, "", env).ListCredentialSources()
		if actual := slices.Contains(variables, "ACTIONS_ID_TOKEN_REQUEST_TOKEN"); actual != expected {
			t.Errorf("%q: expected %v, got %v", env, expected, actual)
		}
	}
}

func TestProjectedTokenVolumeIsCredentialSource(t *testing.T) {
	volume := t.TempDir()
	if err := os.Mkdir(filepath.Join(volume, "..data"), 0o700); err != nil {
		t.Fatal(err)
	}
	_, actual := newResolver(t, "", "ANTHROPIC_IDENTITY_TOKEN_FILE="+filepath.Join(volume, "token")).ListCredentialSources()
	if expected := []string{volume}; !slices.Equal(actual, expected) {
		t.Errorf("expected %v, got %v", expected, actual)
	}
}

func TestGeminiTimeouts(t *testing.T) {
	r := newResolver(t, "", "GEMINI_API_KEY=k")
	google, _ := r.Settings.findPreset("google")
	for setting, expected := range map[float64]time.Duration{0: 20 * time.Minute, 60: time.Minute} {
		r.Settings.FirstByteTimeout = setting
		r.Settings.IdleTimeout = setting
		rt, err := r.resolveRoute(google)
		if rt.FirstByteTimeout != expected || rt.IdleTimeout != expected {
			t.Errorf("expected both timeouts to be %v, got %v and %v (error %v)", expected, rt.FirstByteTimeout, rt.IdleTimeout, err)
		}
	}
}
