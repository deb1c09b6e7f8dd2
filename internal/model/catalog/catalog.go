// Package catalog resolves a model name to a provider, a context window and prices.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/llm"
)

// Auto is the model name that selects a model by role. It resolves to the standard
// role; see [Resolver.Roles] for the others.
const Auto = "auto"

// Resolver resolves the models of one run. The caller must set its fields before the
// first call, and must call Close. It is safe for concurrent use.
type Resolver struct {
	Settings Settings
	// Main is the main model's name as the user specified it, or empty. Settings.BaseURL
	// applies only to its provider and Settings.ContextWindow only to that model, so a
	// fallback or an advisor can use another server.
	Main   string
	Getenv func(string) string
	// Keys holds stored API keys by provider name. Environment variables override them.
	Keys map[string]string
	// AddSecrets, if not nil, receives the tokens that are obtained during the run.
	AddSecrets func(...string)
	// Local runs the models named "local/…". It receives the Resolver's Getenv.
	Local llamaserver.Runner

	mu      sync.Mutex
	models  map[string]llm.Model
	servers []*llamaserver.Server
	// unpinnedNames holds the names that were passed to UnpinModel.
	unpinnedNames []string
}

// Roles holds the model for each routing role. All are from one provider.
type Roles struct{ Cheap, Standard, Strongest string }

// Resolve returns the model for name. An empty name selects the default model of the
// first provider that has a key, or otherwise of Ollama.
//
// It contacts only self-hosted servers. Results are cached, so a local model is
// downloaded and started at most once. Pass its errors to [ToFailure].
func (r *Resolver) Resolve(ctx context.Context, name string) (llm.Model, error) {
	name = strings.TrimSpace(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	model, err := r.openCachedModel(ctx, name)
	model.Predecessors = r.listPredecessors(name, model.Name)
	return model, err
}

// openCachedModel returns the model for name, and opens it on the first call. The caller must hold r.mu.
func (r *Resolver) openCachedModel(ctx context.Context, name string) (llm.Model, error) {
	if model, ok := r.models[name]; ok {
		return model, nil
	}
	if err := r.Settings.Validate(); err != nil {
		return llm.Model{}, err
	}
	contextWindow := 0
	mainName := strings.TrimSpace(r.Main)
	if name == mainName || slices.Contains(r.listPredecessors(mainName, r.models[mainName].Name), name) {
		contextWindow = r.Settings.ContextWindow
	}
	model, err := r.openModel(ctx, name, contextWindow)
	if err != nil {
		return llm.Model{}, err
	}
	if r.models == nil {
		r.models = map[string]llm.Model{}
	}
	r.models[name] = model
	if _, isKnown := r.models[model.Name]; !isKnown { // An existing entry may be the main model, with an overridden window.
		r.models[model.Name] = model
	}
	return model, nil
}

// ToFailure converts an error from a Resolver to a run failure.
func ToFailure(ctx context.Context, err error) *agent.Failure {
	failure := agent.FailureOf(ctx, err)
	if failure.Reason == agent.Internal { // A local model failed to start.
		failure.Reason = agent.NoModels
	}
	return failure
}

// Name returns the qualified name of the model that Resolve would return, without
// starting a local model.
func (r *Resolver) Name(ctx context.Context, name string) (string, error) {
	if p, id := r.splitModelName(name); p.name == localName {
		return localName + "/" + cmp.Or(id, llamaserver.DefaultModel), nil
	}
	model, err := r.Resolve(ctx, name)
	return model.Name, err
}

// Roles returns the model names that [Auto] routes to. For a provider without roles,
// all three are the same.
func (r *Resolver) Roles(ctx context.Context) (Roles, error) {
	model, err := r.Resolve(ctx, Auto)
	if err != nil {
		return Roles{}, err
	}
	p, _ := r.splitModelName(model.Name)
	p.roles = r.getRoles(p)
	if p.roles.Standard == "" {
		return Roles{model.Name, model.Name, model.Name}, nil
	}
	roles := Roles{p.name + "/" + p.roles.Cheap, model.Name, p.name + "/" + p.roles.Strongest}
	r.UnpinModel(roles.Cheap)
	r.UnpinModel(roles.Strongest)
	return roles, nil
}

// Close stops the local models that were started.
func (r *Resolver) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, server := range r.servers {
		server.Stop()
	}
	r.servers = nil
	r.models = nil
}

// openModel builds the model for name. A nonzero contextWindow overrides the context window.
func (r *Resolver) openModel(ctx context.Context, name string, contextWindow int) (llm.Model, error) {
	p, id := r.splitModelName(name)
	switch p.name {
	case localName:
		return r.openLocalModel(ctx, id, contextWindow)
	case "":
		return r.openInOllama(ctx, id, contextWindow)
	}
	route, err := r.resolveRoute(p)
	if err != nil {
		return llm.Model{}, err
	}
	id = cmp.Or(id, r.getRoles(p).Standard)
	route = detectOllama(ctx, route, id)
	if id == "" || route.selfHosted {
		return r.openServedModel(ctx, route, id, contextWindow)
	}
	if model, ok := r.detectLlamaCpp(ctx, route, id, contextWindow); ok {
		return model, nil
	}
	return r.buildModel(route, id, describeModel(route, id), contextWindow), ctx.Err()
}

// splitModelName returns the provider and model id for name, without I/O. The id is empty for
// the provider's default model, and the preset is zero if no provider matches.
func (r *Resolver) splitModelName(name string) (providerPreset, string) {
	name = r.expandModelName(name)
	if p, id, ok := r.cutProvider(name); ok {
		return p, id
	}
	p, _ := r.Settings.findPreset(r.findProviderForID(name))
	return p, name
}

func (r *Resolver) cutProvider(name string) (p providerPreset, id string, ok bool) {
	prefix, id, _ := strings.Cut(name, "/")
	switch {
	case strings.EqualFold(prefix, localName):
		return providerPreset{name: localName}, id, true
	case strings.EqualFold(name, "mistral"):
		// Ollama has a model named "mistral", whose requests must not go to a hosted API.
		return providerPreset{}, "", false
	}
	p, ok = r.Settings.findPreset(prefix)
	return p, id, ok
}

func (r *Resolver) findProviderForID(id string) string {
	if r.Settings.BaseURL != "" {
		return r.mainProvider()
	}
	for _, p := range r.Settings.listPresets() {
		if id == "" && !p.isExplicitOnly && p.roles.Standard != "" && r.isConfigured(p) || p.hasModel(id) {
			return p.name
		}
	}
	switch {
	case isBedrockARN(id):
		return bedrockName
	case strings.Contains(id, ":"):
		return ollamaName
	case strings.Contains(id, "/"):
		return ""
	}
	return inferVendor(id)
}

// mainProvider returns the name of the provider that Settings.BaseURL applies to.
func (r *Resolver) mainProvider() string {
	if p, _, ok := r.cutProvider(r.expandModelName(r.Main)); ok && p.name != localName {
		return p.name
	}
	return compatName
}

// inferVendor returns the vendor that the prefix of id implies, or "". It omits vendors
// whose models have similar names in Ollama.
func inferVendor(id string) string {
	hasVersionAfter := func(prefix string) bool {
		remainder, ok := strings.CutPrefix(id, prefix)
		return ok && remainder != "" && remainder[0] >= '0' && remainder[0] <= '9'
	}
	switch {
	case strings.HasPrefix(id, "claude-"):
		return "anthropic"
	case hasVersionAfter("gpt-"), hasVersionAfter("o"):
		return "openai"
	case strings.HasPrefix(id, "gemini-"):
		return "google"
	case strings.HasPrefix(id, "grok-"):
		return "xai"
	}
	return ""
}

// openInOllama is the fallback for an empty name and for a name that matches no
// provider.
func (r *Resolver) openInOllama(ctx context.Context, id string, contextWindow int) (llm.Model, error) {
	p, _ := r.Settings.findPreset(ollamaName)
	route, err := r.resolveRoute(p)
	if err != nil {
		return llm.Model{}, err
	}
	model, err := r.openServedModel(ctx, route, id, contextWindow)
	switch {
	case err == nil || ctx.Err() != nil:
		return model, err
	case id != "":
		return llm.Model{}, r.newUnknownModelError(id)
	}
	ollamaLabel := "Ollama is unreachable at " + route.redactedURL()
	if _, hasResponded := errors.AsType[*agent.Failure](err); hasResponded {
		ollamaLabel = "Ollama has no chat model (try `ollama pull " + suggestedTag + "`)"
	}
	return llm.Model{}, agent.Fail(agent.NoModels, "no provider has an API key, and %s. Set ANTHROPIC_API_KEY, OPENAI_API_KEY, "+
		"GEMINI_API_KEY or OPENROUTER_API_KEY, run `errand login`, set OLLAMA_HOST or --base-url to a server URL, "+
		"or use --model local", ollamaLabel)
}

func (r *Resolver) newUnknownModelError(name string) error {
	prefix, id, hasPrefix := strings.Cut(name, "/")
	providers := []string{localName}
	models := []string{localName, Auto}
	for _, alias := range modelAliases {
		models = append(models, alias.name)
	}
	for _, p := range r.Settings.listPresets() {
		providers = append(providers, p.name)
		if p.isVendor {
			models = slices.AppendSeq(models, listTableIDs(p.name))
		}
	}
	hint := "use the form provider/model, or set its server with --base-url"
	if suggestion := suggest.FindNearest(prefix, providers); hasPrefix && suggestion != "" {
		hint = "did you mean " + suggestion + "/" + id + "?"
	} else if suggestion := suggest.FindNearest(name, models); suggestion != "" {
		hint = "did you mean " + suggestion + "?"
	}
	return agent.Fail(agent.BadUsage, "unknown model %q: %s (`errand models` lists the available models)", name, hint)
}
