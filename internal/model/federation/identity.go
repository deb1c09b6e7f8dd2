package federation

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/llm"
)

// maxIdentityTokenBytes prevents a file that is not a JWT from being sent.
const maxIdentityTokenBytes = 16 << 10

// Identity is the source of the workload's identity token: File, Token or
// GitHub Actions, in order of precedence.
type Identity struct {
	// File is read before each exchange. FileVariable is the variable that names it.
	File, FileVariable string
	Token              string
	// GitHubURL and GitHubToken request a new token for Audience from GitHub Actions.
	GitHubURL, GitHubToken, Audience string
}

func findIdentity(getenv func(string) string, fileVariable, audience string) Identity {
	return Identity{
		File: getenv(fileVariable), FileVariable: fileVariable,
		GitHubURL: getenv(githubURLVariable), GitHubToken: getenv(githubTokenVariable), Audience: audience,
	}
}

// SecretVariables returns the environment variables with which a child process
// could obtain the identity token.
func (i Identity) SecretVariables() []string {
	return []string{i.FileVariable, githubTokenVariable}
}

func (i Identity) readToken(ctx context.Context) (string, error) {
	switch {
	case i.File != "":
		return i.readTokenFile()
	case i.Token != "":
		return i.Token, nil
	case i.GitHubURL != "":
		return i.requestGitHubToken(ctx)
	}
	return "", newError(llm.Unauthenticated,
		"no identity token for workload identity federation; set %s or, in GitHub Actions, give the job the permission id-token: write", i.FileVariable)
}

func (i Identity) readTokenFile() (string, error) {
	data, err := textfile.Read(i.File)
	if err != nil {
		return "", newError(llm.Unauthenticated, "cannot read %s: %v", i.FileVariable, err)
	}
	token := strings.TrimSpace(string(data))
	if token == "" || len(token) > maxIdentityTokenBytes {
		return "", newError(llm.Unauthenticated, "%s must name a file that contains a JWT of 1 to %d bytes, but %s contains %d bytes",
			i.FileVariable, maxIdentityTokenBytes, i.File, len(token))
	}
	return token, nil
}

func (i Identity) requestGitHubToken(ctx context.Context) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, i.GitHubURL, nil)
	if err != nil {
		return "", newError(llm.Unauthenticated, "%s is not a valid URL", githubURLVariable)
	}
	req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&audience="+url.QueryEscape(i.Audience), "&")
	req.Header.Set("Authorization", "Bearer "+i.GitHubToken)
	var response struct {
		Value string `json:"value"`
	}
	if err := fetchJSON(req, "GitHub Actions identity token request", i.GitHubToken, &response); err != nil {
		return "", err
	}
	if response.Value == "" {
		return "", newError(llm.Unauthenticated, `the GitHub Actions identity token response has no "value"`)
	}
	return response.Value, nil
}
