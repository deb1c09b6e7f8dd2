package catalog

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/federation"
	"github.com/errand/errand/llm"
)

const (
	// baseURLKey is the only key variable that is sent to Settings.BaseURL on any host.
	baseURLKey = "ERRAND_API_KEY"
	ollamaPort = "11434"
)

// Default first-byte and idle timeouts. A reasoning model can produce no output for minutes.
// Prompt processing on a CPU can take much longer, and Ollama buffers each tool call.
const (
	hostedTimeout       = 5 * time.Minute
	geminiTimeout       = 20 * time.Minute // Google's documented read timeout for long generations.
	localNetworkTimeout = 30 * time.Minute
)

// route is a provider with the base URL and credentials that this run uses.
type route struct {
	providerPreset
	llm.Endpoint
	// keySource names the origin of APIKey, if there is one.
	keySource string
	// isRedirected is set if Settings.BaseURL points the provider at another server.
	isRedirected bool
	// federation, if not nil, supplies access tokens in place of APIKey.
	federation *federation.Config
}

// resolveRoute returns the base URL, credentials, headers and timeouts for p.
func (r *Resolver) resolveRoute(p providerPreset) (route, error) {
	rt := route{providerPreset: p}
	address, source := r.getAddress(p)
	if err := checkURL(source, address); err != nil {
		return route{}, err
	}
	rt.BaseURL = cmp.Or(address, p.url)
	rt.APIKey, rt.keySource = r.findAPIKey(p)
	header, err := r.buildHeader(p)
	if err != nil {
		return route{}, err
	}
	rt.Header = header
	if r.Settings.BaseURL != "" && p.name == r.mainProvider() {
		r.applyBaseURL(&rt)
	}
	if rt.APIKey == "" && !rt.isRedirected {
		rt.federation = r.findFederation(p)
	}
	if rt.usesBearerToken() {
		rt.chatOptions.KeyHeader = ""
	}

	switch {
	case rt.BaseURL == "" && !p.isCloud():
		return route{}, agent.Fail(agent.InvalidConfig, "provider %s requires a base URL; set %s", p.name, p.urlSource())
	case strings.ContainsFunc(rt.APIKey, func(c rune) bool { return c < ' ' || c > '~' }):
		return route{}, agent.Fail(agent.NotAuthenticated, "the API key from %s contains a non-ASCII or control character; re-enter the API key", rt.keySource)
	case rt.APIKey == "" && rt.isRedirected && p.isCloud():
		return route{}, agent.Fail(agent.NotAuthenticated, "cloud credentials are not sent to --base-url: set %s, or set the base URL in %s",
			baseURLKey, p.urlSource())
	case rt.APIKey == "" && rt.federation == nil && !p.isKeyless && !rt.isRedirected && (address == "" || p.url == ""):
		return route{}, agent.Fail(agent.NotAuthenticated, "no API key for %s: %s", p.name, rt.describeKeyFix())
	}

	rt.BaseURL = withAPIPath(rt.BaseURL, p)
	r.setTimeouts(&rt)
	return rt, nil
}

// setTimeouts sets the timeouts of rt from the settings, or else from its API and base URL.
func (r *Resolver) setTimeouts(rt *route) {
	timeout := hostedTimeout
	switch {
	case rt.selfHosted || isLocalNetwork(rt.BaseURL):
		timeout = localNetworkTimeout
	case rt.api == Gemini:
		timeout = geminiTimeout
	}
	rt.FirstByteTimeout = cmp.Or(convertSeconds(r.Settings.FirstByteTimeout), timeout)
	rt.IdleTimeout = cmp.Or(convertSeconds(r.Settings.IdleTimeout), timeout)
}

// getAddress returns the base URL that the environment sets for p, if any, and
// the name of the variable.
func (r *Resolver) getAddress(p providerPreset) (address, variable string) {
	const resourceVariable = "ANTHROPIC_FOUNDRY_RESOURCE"
	address, variable = r.findFirstVariable(p.urlVars)
	switch {
	case len(p.urlVars) == 0: // The settings define the base URL.
	case p.api == Ollama && address != "":
		return parseOllamaHost(address), variable
	case p.name == foundryName && address == "" && r.getVariable(resourceVariable) != "":
		return "https://" + url.QueryEscape(r.getVariable(resourceVariable)) + ".services.ai.azure.com/anthropic", resourceVariable
	case p.name == bedrockName && r.isVariableTrue(mantleVariable):
		return r.findFirstVariable([]string{"ANTHROPIC_BEDROCK_MANTLE_BASE_URL"})
	}
	return address, variable
}

// applyBaseURL points rt at Settings.BaseURL. The provider's key and headers are dropped unless
// the URL has the provider's origin or is a loopback proxy: other vendors also use model names
// such as "anthropic/…", so the prefix does not authorize sending them the key.
func (r *Resolver) applyBaseURL(rt *route) {
	isLoopbackProxy := isLoopback(r.Settings.BaseURL) && rt.APIKey != "" && !rt.isCloud()
	if !isLoopbackProxy && !isSameOrigin(rt.BaseURL, r.Settings.BaseURL) {
		rt.isRedirected = true
		rt.APIKey = ""
		rt.keySource = ""
		rt.Header = nil
	}
	rt.BaseURL = r.Settings.BaseURL
	if key, source := r.findFirstVariable([]string{baseURLKey}); key != "" {
		rt.APIKey = key
		rt.keySource = source
	}
}

func (p providerPreset) isCloud() bool { return p.name == bedrockName || p.name == vertexName }

func (r *Resolver) findAPIKey(p providerPreset) (key, source string) {
	if key, source := r.findFirstVariable(p.keyVars); key != "" {
		return key, source
	}
	if key := strings.TrimSpace(r.Keys[p.name]); key != "" && p.name != compatName {
		return key, "`errand login`"
	}
	return "", ""
}

// isConfigured reports whether p has the credentials and base URL that it requires.
func (r *Resolver) isConfigured(p providerPreset) bool {
	key, _ := r.findAPIKey(p)
	address, _ := r.getAddress(p)
	switch {
	case (p.name == azureName || p.name == foundryName) && cmp.Or(address, p.url) == "":
		return false
	case len(p.keyVars) == 0:
		return p.url != ""
	}
	return key != "" || r.findFederation(p) != nil
}

// findFirstVariable returns the value and name of the first nonempty variable in names.
func (r *Resolver) findFirstVariable(names []string) (value, name string) {
	for _, name := range names {
		if value := strings.TrimSpace(r.Getenv(name)); value != "" {
			return value, name
		}
	}
	return "", ""
}

// describeKeyFix returns a hint on how to provide credentials for rt.
func (rt route) describeKeyFix() string {
	if rt.federation != nil {
		return "workload identity federation is in use because " + rt.keyVariable() + " is not set"
	}
	if rt.isRedirected {
		hint := "set " + baseURLKey + ", the only API key that is sent to a --base-url on another host"
		if name := rt.keyVariable(); name != "" && name != baseURLKey {
			hint += "; if you trust the server, " + baseURLKey + "=$" + name
		}
		return hint
	}
	loginHint := "run `errand login " + rt.name + "`"
	if len(rt.keyVars) == 0 {
		return loginHint
	}
	return "set " + rt.keyVariable() + " or " + loginHint
}

// keyVariable returns the name of the provider's primary API key variable.
func (p providerPreset) keyVariable() string {
	for _, name := range p.keyVars {
		if !isBearerVariable(name) {
			return name
		}
	}
	return ""
}

// urlSource returns the flag, variable or setting that sets the provider's base URL.
func (p providerPreset) urlSource() string {
	switch {
	case p.name == compatName:
		return "--base-url"
	case len(p.urlVars) == 0:
		return "providers." + p.name + ".baseUrl"
	}
	return p.urlVars[0]
}

// redactedURL returns the base URL without its user info and query, which may contain secrets.
func (rt route) redactedURL() string {
	u := parseURL(rt.BaseURL)
	return u.Scheme + "://" + u.Host + u.Path
}

// withAPIPath normalizes the path of address for p's client. Users write it with or without the
// API version, or as a full endpoint URL.
func withAPIPath(address string, p providerPreset) string {
	u := parseURL(address)
	u.Path = strings.TrimRight(u.Path, "/")
	isHost := u.Path == ""
	for _, endpoint := range []string{"/chat/completions", "/responses", "/v1/messages"} {
		u.Path = strings.TrimSuffix(u.Path, endpoint)
	}
	switch {
	case address == "" || p.name == vertexName:
	case p.api == Gemini:
		u.Path = strings.TrimSuffix(u.Path, "/v1beta")
	case p.api == Anthropic || p.api == Ollama:
		u.Path = strings.TrimSuffix(u.Path, "/v1")
	case isHost:
		u.Path = cmp.Or(p.apiPath, "/v1")
	}
	return u.String()
}

// parseOllamaHost converts an OLLAMA_HOST value to a URL. As in Ollama, the scheme and port are
// optional.
func parseOllamaHost(host string) string {
	host = strings.Trim(host, `"'`)
	if ip, err := netip.ParseAddr(host); err == nil {
		host = net.JoinHostPort(ip.String(), ollamaPort)
	}
	hasScheme := strings.Contains(host, "://")
	if !hasScheme {
		host = "http://" + host
	}
	u, err := url.Parse(host)
	if err != nil {
		return host
	}
	name := u.Hostname()
	port := u.Port()
	if port == "" && !hasScheme {
		port = ollamaPort
	}
	// A server can listen on the unspecified address, but not every OS can dial it.
	if ip, err := netip.ParseAddr(name); name == "" || err == nil && ip.IsUnspecified() {
		name = "127.0.0.1"
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(name, port), ":")
	return u.String()
}

// isLocalNetwork reports whether address is on this machine or a private network.
func isLocalNetwork(address string) bool {
	host := parseURL(address).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified()
	}
	return host != "" && (!strings.Contains(host, ".") || strings.HasSuffix(host, ".local") || strings.HasSuffix(host, ".internal"))
}

func isLoopback(address string) bool {
	host := parseURL(address).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func isSameOrigin(a, b string) bool {
	x := parseURL(a)
	y := parseURL(b)
	return x.Scheme == y.Scheme && strings.EqualFold(x.Host, y.Host)
}

// parseURL parses rawURL, which has already been validated.
func parseURL(rawURL string) *url.URL {
	u, _ := url.Parse(rawURL)
	return cmp.Or(u, &url.URL{})
}

func convertSeconds(s float64) time.Duration {
	const secondsPerYear = 365 * 24 * 60 * 60
	return time.Duration(min(s, secondsPerYear) * float64(time.Second))
}
