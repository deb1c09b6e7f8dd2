package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

// ProviderInfo describes a provider that accepts an API key.
type ProviderInfo struct {
	// Name is the prefix of its model names, and the name under which its key is stored.
	Name        string
	KeyVariable string
	// KeySource is the source of the current key, or empty if there is no key.
	KeySource string
}

// Providers lists the providers that a key can be stored for.
func (r *Resolver) Providers() []ProviderInfo {
	var providerInfos []ProviderInfo
	for _, p := range r.Settings.listPresets() {
		if p.name != compatName {
			_, source := r.findAPIKey(p)
			providerInfos = append(providerInfos, ProviderInfo{p.name, p.keyVariable(), source})
		}
	}
	return providerInfos
}

// Entry describes a model without connecting to it.
type Entry struct {
	Name string `json:"name"`
	// Window is zero and Price nil when they are unknown.
	Window int        `json:"context_window,omitempty"`
	Price  *llm.Price `json:"price"`
}

// listAvailable lists the models of the providers that have a key, and of Ollama and other
// configured servers that respond.
func (r *Resolver) listAvailable(ctx context.Context) []Entry {
	var entries []Entry
	for _, p := range r.Settings.listPresets() {
		rt, err := r.resolveRoute(p)
		if err != nil {
			continue
		}
		address, _ := r.findFirstVariable(p.urlVars)
		isConfigured := r.isConfigured(p) || address != "" || rt.isRedirected || r.Settings.Providers[p.name].BaseURL != ""
		switch {
		case p.roles.Standard == "" && (isConfigured || p.name == ollamaName):
			servedModels, _ := listServedModels(ctx, rt)
			for _, model := range servedModels {
				entries = append(entries, Entry{p.name + "/" + model.id, model.contextWindow, r.findPrice(p.name, model.id, model.modelInfo)})
			}
		case isConfigured:
			entries = append(entries, r.listEntries(p)...)
		}
	}
	return entries
}

// List returns the available models. If includeAll is true, it also includes every model in
// the table and the settings. If there are none, the error explains how to configure
// one.
func (r *Resolver) List(ctx context.Context, includeAll bool) ([]Entry, error) {
	entries := r.listAvailable(ctx)
	if includeAll {
		for _, p := range r.Settings.listPresets() {
			if !slices.ContainsFunc(entries, func(e Entry) bool { return strings.HasPrefix(e.Name, p.name+"/") }) {
				entries = append(entries, r.listEntries(p)...)
			}
		}
	}
	if len(entries) > 0 {
		return entries, nil
	}
	if _, err := r.Resolve(ctx, ""); err != nil {
		return nil, err
	}
	return nil, agent.Fail(agent.NoModels, "no provider lists its models; specify a model with --model")
}

func (r *Resolver) listEntries(p providerPreset) []Entry {
	ids := p.models
	if len(ids) == 0 {
		ids = slices.Collect(listTableIDs(p.name))
	}
	if p.name == vertexName && len(p.models) == 0 {
		ids = slices.AppendSeq(ids, listTableIDs("anthropic"))
	}
	var entries []Entry
	for _, id := range ids {
		f := describeModel(route{providerPreset: p}, id)
		entries = append(entries, Entry{p.name + "/" + id, cmp.Or(p.contextWindow, f.contextWindow), r.findPrice(p.name, id, f)})
	}
	return entries
}
