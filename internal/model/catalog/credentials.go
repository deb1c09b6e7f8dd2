package catalog

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/model/federation"
	"github.com/errand/errand/llm"
)

// Variables whose value is sent as a bearer token instead of in the API key header.
const (
	anthropicToken = "ANTHROPIC_AUTH_TOKEN"
	foundryToken   = "ANTHROPIC_FOUNDRY_AUTH_TOKEN"
	azureToken     = "AZURE_OPENAI_AD_TOKEN"
)

// Variables whose value is sent in request headers.
const (
	customHeadersVariable      = "ANTHROPIC_CUSTOM_HEADERS"
	openAIOrganizationVariable = "OPENAI_ORG_ID"
	openAIProjectVariable      = "OPENAI_PROJECT_ID"
)

func isBearerVariable(name string) bool {
	return name == anthropicToken || name == foundryToken || name == azureToken
}

// usesBearerToken reports whether the credential belongs in the Authorization
// header even if the provider's API keys do not.
func (rt route) usesBearerToken() bool {
	return rt.federation != nil || isBearerVariable(rt.keySource)
}

// getVariable returns the value of an environment variable without surrounding whitespace.
func (r *Resolver) getVariable(name string) string { return strings.TrimSpace(r.Getenv(name)) }

// buildHeader returns the headers that the vendor's SDK variables and the
// settings define for p. The settings override the variables.
func (r *Resolver) buildHeader(p providerPreset) (http.Header, error) {
	header := http.Header{}
	switch p.name {
	case r.getClaudeProvider():
		// As in Anthropic's SDKs, a line without a colon is ignored.
		for index, line := range strings.Split(r.getVariable(customHeadersVariable), "\n") {
			name, value, found := strings.Cut(line, ":")
			if !found {
				continue
			}
			name = strings.TrimSpace(name)
			value = strings.TrimSpace(value)
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, agent.Fail(agent.InvalidConfig, `%s: line %d is not a valid header; write one "Name: value" per line`, customHeadersVariable, index+1)
			}
			header.Set(name, value)
		}
	case openAIName:
		for name, variable := range map[string]string{"OpenAI-Organization": openAIOrganizationVariable, "OpenAI-Project": openAIProjectVariable} {
			value := r.getVariable(variable)
			if !httpguts.ValidHeaderFieldValue(value) {
				return nil, agent.Fail(agent.InvalidConfig, "%s must not contain a line break or control character", variable)
			}
			if value != "" {
				header.Set(name, value)
			}
		}
	}
	for name, value := range p.headers {
		header.Set(name, value)
	}
	return header, nil
}

// findFederation returns the token exchange that the environment configures for
// p. It returns nil if there is none, or if p has an API key.
func (r *Resolver) findFederation(p providerPreset) *federation.Config {
	if !slices.Contains([]string{anthropicName, openAIName, azureName, foundryName}, p.name) {
		return nil
	}
	key, _ := r.findAPIKey(p)
	address, _ := r.getAddress(p)
	address = cmp.Or(address, p.url)
	switch {
	case key != "" || address == "":
		return nil
	case p.name == anthropicName:
		return federation.ConfigureAnthropic(r.getVariable, withAPIPath(address, p))
	case p.name == openAIName:
		return federation.ConfigureOpenAI(r.getVariable)
	case p.name == azureName:
		return federation.ConfigureEntra(r.getVariable, "https://cognitiveservices.azure.com/.default")
	}
	return federation.ConfigureEntra(r.getVariable, "https://ai.azure.com/.default")
}

// newProvider returns the client for model id, with token exchange if rt uses federation.
func (r *Resolver) newProvider(rt route, id string, f modelInfo) llm.Provider {
	if rt.federation == nil {
		return r.newAPIClient(rt, id, f)
	}
	if rt.federation.Vendor == federation.Anthropic {
		rt.Header = rt.Header.Clone()
		rt.Header.Set("Anthropic-Beta", strings.Join(append(rt.Header.Values("Anthropic-Beta"), federation.AnthropicBeta), ","))
	}
	return federation.NewProvider(*rt.federation, func(accessToken string) llm.Provider {
		authenticatedRoute := rt
		authenticatedRoute.APIKey = accessToken
		return r.newAPIClient(authenticatedRoute, id, f)
	}, r.AddSecrets)
}

// ListCredentialSources returns the environment variables and the absolute paths
// that expose credentials besides [Settings.KeyVariables]. Sources that other
// programs also use, such as GitHub's token service, are listed only if a
// provider authenticates with them.
func (r *Resolver) ListCredentialSources() (variables, paths []string) {
	variables = []string{
		customHeadersVariable, openAIOrganizationVariable, openAIProjectVariable,
		federation.AnthropicTokenVariable, federation.AnthropicTokenFileVariable, federation.OpenAITokenFileVariable,
	}
	files := []string{r.getVariable(federation.AnthropicTokenFileVariable), r.getVariable(federation.OpenAITokenFileVariable)}
	for _, p := range r.Settings.listPresets() {
		if config := r.findFederation(p); config != nil {
			variables = append(variables, config.Identity.SecretVariables()...)
			files = append(files, config.Identity.File)
		}
	}
	for _, file := range files {
		path, err := filepath.Abs(file)
		if file == "" || err != nil {
			continue
		}
		// A Kubernetes projected volume writes each rotated token to a new subdirectory.
		if volume := filepath.Dir(path); pathutil.IsDir(filepath.Join(volume, "..data")) {
			path = volume
		}
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return variables, slices.Compact(paths)
}
