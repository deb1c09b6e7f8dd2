package catalog

import (
	"slices"
	"strings"
)

// UnpinModel makes Resolve return name with its predecessors, as it does for an
// alias. It is for a qualified name that errand selected instead of the user.
func (r *Resolver) UnpinModel(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unpinnedNames = append(r.unpinnedNames, name)
}

// listPredecessors returns the qualified names of the earlier versions of
// resolvedName, newest first, unless the user pinned its version. The table can
// list a model before the API or the account has it. The caller must hold r.mu.
func (r *Resolver) listPredecessors(requestedName, resolvedName string) (names []string) {
	provider, id, _ := strings.Cut(resolvedName, "/")
	if slices.Contains([]string{bedrockName, vertexName, foundryName}, provider) {
		provider = anthropicName
		id = strings.TrimPrefix(strings.TrimPrefix(id, "global."), "anthropic.")
	}
	if r.isPinned(requestedName, id) {
		return nil
	}
	namePrefix := strings.TrimSuffix(resolvedName, id)
	for _, pattern := range listVersionPatterns(provider) {
		ids := listModelVersions(provider, pattern)
		if index := slices.Index(ids, id); index >= 0 {
			for _, olderID := range ids[index+1:] {
				names = append(names, namePrefix+olderID)
			}
			break
		}
	}
	return names
}

// isPinned reports whether requestedName, one of Claude Code's variables or a
// provider's models setting specifies id.
func (r *Resolver) isPinned(requestedName, id string) bool {
	specifiedNames := []string{r.getVariable("ANTHROPIC_MODEL")}
	if !slices.Contains(r.unpinnedNames, requestedName) {
		specifiedNames = append(specifiedNames, requestedName)
	}
	for _, alias := range modelAliases {
		specifiedNames = append(specifiedNames, r.getAliasOverride(alias.name))
	}
	for _, provider := range r.Settings.Providers {
		specifiedNames = append(specifiedNames, provider.Models...)
	}
	return slices.ContainsFunc(specifiedNames, func(name string) bool { return strings.HasSuffix(trimWindowSuffix(name), id) })
}

// listVersionPatterns returns the patterns of provider's roles and aliases.
func listVersionPatterns(provider string) (patterns []string) {
	for _, p := range builtInPresets() {
		if p.name == provider {
			patterns = append(patterns, p.roles.Standard, p.roles.Cheap, p.roles.Strongest)
		}
	}
	for _, alias := range modelAliases {
		if alias.provider == provider {
			patterns = append(patterns, alias.pattern)
		}
	}
	return patterns
}
