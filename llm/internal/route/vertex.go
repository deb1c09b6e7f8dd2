package route

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/internal/wire"
)

// Vertex routes requests to one Google Cloud project.
type Vertex struct {
	cloud.Vertex
	account lazyValue[googleAccount]
}

type googleAccount struct {
	tokens oauth2.TokenSource
	// project is the project of the credentials. quotaProject is the project that user credentials
	// are billed to.
	project, quotaProject string
}

// PrepareRequest sets the URL and authorization of request for method of publisher's model on Vertex.
func (v *Vertex) PrepareRequest(ctx context.Context, request *wire.Request, publisher, model, method string) error {
	region := cmp.Or(v.Region, "global")
	if err := validateRegion(region, "GOOGLE_CLOUD_LOCATION"); err != nil {
		return err
	}
	project := v.Project
	if request.APIKey == "" {
		account, token, err := v.getAccessToken(ctx, *wire.Client(request.Endpoint))
		if err != nil {
			return err
		}
		request.APIKey = token
		project = cmp.Or(project, account.project, account.quotaProject)
		if account.quotaProject != "" {
			request.Prepare = func(req *http.Request) error {
				req.Header.Set("X-Goog-User-Project", account.quotaProject)
				return nil
			}
		}
	}
	if project == "" {
		return wire.Errorf(llm.Rejected, "Vertex requires a project; set GOOGLE_CLOUD_PROJECT")
	}
	request.BaseURL = cmp.Or(wire.TrimVersion(request.BaseURL, "/v1"), getVertexURL(region))
	request.Path = "/v1/projects/" + url.PathEscape(project) + "/locations/" + region +
		"/publishers/" + publisher + "/models/" + url.PathEscape(model) + ":" + method
	return nil
}

func getVertexURL(region string) string {
	switch region {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu":
		return "https://aiplatform." + region + ".rep.googleapis.com"
	}
	return "https://" + region + "-aiplatform.googleapis.com"
}

func (v *Vertex) getAccessToken(ctx context.Context, client http.Client) (*googleAccount, string, error) {
	var account *googleAccount
	var token *oauth2.Token
	err := runWithTimeout(ctx, "Google", func(context.Context) (err error) {
		account, err = v.account.getOrLoad(func() (*googleAccount, error) { return loadGoogleAccount(resolveGetenv(v.Getenv), client) })
		if err != nil {
			return wire.Errorf(llm.Unauthenticated,
				"no Google credentials: run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS (%v)", err)
		}
		token, err = account.tokens.Token()
		if err != nil {
			return wire.Errorf(classifyTokenError(err), "cannot get a Google access token: %s", strings.Join(strings.Fields(err.Error()), " "))
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return account, token.AccessToken, nil
}

func classifyTokenError(err error) llm.ErrorKind {
	if retrieveErr, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := retrieveErr.Response.StatusCode; status >= 500 || status == http.StatusTooManyRequests {
			return llm.Transient
		}
		return llm.Unauthenticated
	}
	// The library returns most network errors as unwrapped text.
	if strings.Contains(err.Error(), `Post "`) {
		return llm.Unreachable
	}
	return llm.Unauthenticated
}

// loadGoogleAccount loads application default credentials. It reads the file itself because the
// library uses the process's environment instead of getenv.
func loadGoogleAccount(getenv func(string) string, client http.Client) (*googleAccount, error) {
	const scope = "https://www.googleapis.com/auth/cloud-platform"
	client.Timeout = credentialTimeout
	// The token source outlives the request that loads it.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &client)

	explicitPath := getenv("GOOGLE_APPLICATION_CREDENTIALS")
	data, err := os.ReadFile(cmp.Or(explicitPath, getGcloudCredentialsPath(getenv)))
	var file struct {
		Type   google.CredentialsType `json:"type"`
		Billed string                 `json:"quota_project_id"`
	}
	var found *google.Credentials
	switch {
	case explicitPath == "" && errors.Is(err, fs.ErrNotExist):
		found, err = google.FindDefaultCredentials(ctx, scope)
	case err == nil:
		err = json.Unmarshal(data, &file)
		if err == nil {
			found, err = google.CredentialsFromJSONWithType(ctx, data, file.Type, scope)
		}
	}
	if err != nil {
		return nil, err
	}
	return &googleAccount{tokens: found.TokenSource, project: found.ProjectID, quotaProject: file.Billed}, nil
}

func getGcloudCredentialsPath(getenv func(string) string) string {
	const name = "application_default_credentials.json"
	if dir := getenv("CLOUDSDK_CONFIG"); dir != "" {
		return filepath.Join(dir, name)
	}
	if home := getenv("HOME"); home != "" {
		return filepath.Join(home, ".config", "gcloud", name)
	}
	return ""
}
