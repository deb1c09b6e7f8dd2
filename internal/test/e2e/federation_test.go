package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/llm/llmtest"
)

// The invariant check fails the run if a value in f.secrets reaches the output, a
// request body, a session or a log.
func TestFederationCredentialsAreHiddenFromCommands(t *testing.T) {
	const (
		identityToken = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJyZXBvIn0.c2lnbmF0dXJlOFpwM1djNkhu"
		accessToken   = "sk-ant-oat01-4Rt8Zp3Wc6Hn5Bd7Qm2Xv9Lk"
		requestToken  = "job-9Lk4Rt8Zp3Wc6Hn5Bd7Qm2Xv"
		gatewayKey    = "gw-6Hn5Bd7Qm2Xv9Lk4Rt8Zp3Wc"
	)
	for _, sandboxMode := range []string{"default", "off"} {
		t.Run("sandbox "+sandboxMode, func(t *testing.T) {
			f := newFixture(t)
			f.secrets = append(f.secrets, identityToken, accessToken, requestToken, gatewayKey)
			model := &llmtest.Server{Key: accessToken}
			model.Start(
				llmtest.Call("Read", map[string]string{"file_path": f.resolvePath("oidc[1]")}).
					Call("Bash", map[string]string{"command": "env | grep -e IDENTITY_ -e _REQUEST_ -e CUSTOM_HEADERS -e GATEWAY; echo listed"}).
					Call("Bash", map[string]string{"command": "sh print.sh"}),
				llmtest.Say("done "+accessToken+" "+gatewayKey),
				llmtest.Say("OK"),
			)
			defer model.Close()
			var exchangeCount atomic.Int32
			gateway := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/v1/oauth/token" {
					model.ServeHTTP(response, r)
					return
				}
				exchangeCount.Add(1)
				if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), identityToken) {
					fmt.Fprintf(response, `{"access_token":%q,"expires_in":600}`, accessToken)
				}
			}))
			defer gateway.Close()
			f.writeFile("oidc[1]", identityToken+"\n")
			f.writeFile("print.sh", "cat oidc*\n")
			f.setenv("ANTHROPIC_BASE_URL", gateway.URL)
			f.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ci\nX-Gateway: "+gatewayKey)
			f.setenv("GATEWAY", gatewayKey)
			f.setenv("ANTHROPIC_FEDERATION_RULE_ID", "rule")
			f.setenv("ANTHROPIC_ORGANIZATION_ID", "org")
			f.setenv("ANTHROPIC_IDENTITY_TOKEN_FILE", f.resolvePath("oidc[1]"))
			f.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", requestToken)

			args := []string{"--debug", "--allow", "Bash", "-p", "go"}
			if sandboxMode == "off" {
				args = append(args, "--sandbox", "off")
			}
			f.runErrand(0, args...)

			if actual := exchangeCount.Load(); actual != 1 {
				t.Errorf("expected 1 token exchange, got %d", actual)
			}
			results := model.Requests()[1].Results()
			if actual := results[0].Text(); !strings.Contains(actual, "identity token file") {
				t.Errorf("expected Read to be denied by the federation rule, got %q", actual)
			}
			if actual := strings.TrimSpace(results[1].Text()); actual != "listed" {
				t.Errorf(`expected only "listed" from env, got %q`, actual)
			}
			// The Landlock tier cannot hide a file inside the workspace, so masking is the fallback.
			if actual := results[2].Text(); !strings.Contains(actual, "cat: ") && !strings.Contains(actual, secret.Mask) {
				t.Errorf("expected a read error or a masked token, got %q", actual)
			}
		})
	}
}
