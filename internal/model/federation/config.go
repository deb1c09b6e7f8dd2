// Package federation implements workload identity federation: it exchanges a
// workload's OIDC identity token for a provider's short-lived access token.
package federation

import (
	"cmp"
	"net/url"
	"strings"
)

// Vendor selects the token exchange protocol.
type Vendor string

// The supported vendors.
const (
	Anthropic Vendor = "Anthropic"
	OpenAI    Vendor = "OpenAI"
	Entra     Vendor = "Microsoft Entra"
)

// AnthropicBeta is the anthropic-beta flag that a request with a federated
// access token must carry.
const AnthropicBeta = "oauth-2025-04-20"

// Environment variables that contain an identity token, name its file, or
// authorize a request for one.
const (
	AnthropicTokenVariable     = "ANTHROPIC_IDENTITY_TOKEN"
	AnthropicTokenFileVariable = "ANTHROPIC_IDENTITY_TOKEN_FILE"
	OpenAITokenFileVariable    = "OPENAI_IDENTITY_TOKEN_FILE"
	entraTokenFileVariable     = "AZURE_FEDERATED_TOKEN_FILE"
	githubTokenVariable        = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
	githubURLVariable          = "ACTIONS_ID_TOKEN_REQUEST_URL"
)

// Config describes one token exchange. Equal configs share one access token.
type Config struct {
	Vendor   Vendor
	TokenURL string
	Identity Identity
	// Parameters are the request fields that do not change between exchanges.
	Parameters Parameters
}

// Parameters contains the vendors' account identifiers. Each vendor uses a subset.
type Parameters struct {
	FederationRuleID   string `json:"federation_rule_id,omitempty"`
	OrganizationID     string `json:"organization_id,omitempty"`
	WorkspaceID        string `json:"workspace_id,omitempty"`
	IdentityProviderID string `json:"identity_provider_id,omitempty"`
	ServiceAccountID   string `json:"service_account_id,omitempty"`
	ClientID           string `json:"-"`
	Scope              string `json:"-"`
}

// ConfigureAnthropic returns the exchange that Anthropic's SDK variables
// describe, or nil if they are not set. baseURL excludes "/v1".
func ConfigureAnthropic(getenv func(string) string, baseURL string) *Config {
	parameters := Parameters{
		FederationRuleID: getenv("ANTHROPIC_FEDERATION_RULE_ID"),
		OrganizationID:   getenv("ANTHROPIC_ORGANIZATION_ID"),
		ServiceAccountID: getenv("ANTHROPIC_SERVICE_ACCOUNT_ID"),
		WorkspaceID:      getenv("ANTHROPIC_WORKSPACE_ID"),
	}
	tokenURL, err := url.JoinPath(baseURL, "v1/oauth/token")
	if parameters.FederationRuleID == "" || parameters.OrganizationID == "" || err != nil {
		return nil
	}
	audience := cmp.Or(getenv("ANTHROPIC_OIDC_AUDIENCE"), "https://api.anthropic.com")
	identity := findIdentity(getenv, AnthropicTokenFileVariable, audience)
	identity.Token = getenv(AnthropicTokenVariable)
	return &Config{Vendor: Anthropic, TokenURL: tokenURL, Identity: identity, Parameters: parameters}
}

// ConfigureOpenAI returns the exchange for an OpenAI service account, or nil if
// its variables are not set.
func ConfigureOpenAI(getenv func(string) string) *Config {
	parameters := Parameters{
		IdentityProviderID: getenv("OPENAI_IDENTITY_PROVIDER_ID"),
		ServiceAccountID:   getenv("OPENAI_SERVICE_ACCOUNT_ID"),
	}
	if parameters.IdentityProviderID == "" || parameters.ServiceAccountID == "" {
		return nil
	}
	audience := cmp.Or(getenv("OPENAI_WIF_AUDIENCE"), "https://api.openai.com/v1")
	identity := findIdentity(getenv, OpenAITokenFileVariable, audience)
	return &Config{Vendor: OpenAI, TokenURL: "https://auth.openai.com/oauth/token", Identity: identity, Parameters: parameters}
}

// ConfigureEntra returns the exchange of a federated credential for an Entra
// token with the given scope, or nil if its variables are not set.
func ConfigureEntra(getenv func(string) string, scope string) *Config {
	tenantID := getenv("AZURE_TENANT_ID")
	clientID := getenv("AZURE_CLIENT_ID")
	identity := findIdentity(getenv, entraTokenFileVariable, "api://AzureADTokenExchange")
	// Other Azure credential types use the same two IDs, so they alone do not select federation.
	if tenantID == "" || clientID == "" || identity.File == "" && identity.GitHubURL == "" {
		return nil
	}
	authority := strings.TrimRight(cmp.Or(getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"), "/")
	return &Config{
		Vendor: Entra, TokenURL: authority + "/" + url.PathEscape(tenantID) + "/oauth2/v2.0/token",
		Identity: identity, Parameters: Parameters{ClientID: clientID, Scope: scope},
	}
}
