// Package secret removes keys and passwords from child process environments, and masks them in
// everything that errand displays, sends or stores.
package secret

import (
	"slices"
	"strings"
)

// Env filters the caller's environment for child processes.
type Env struct {
	// Environ is the caller's environment, as NAME=value.
	Environ []string
	// KeyNames lists the variables that contain API keys of model and search providers.
	KeyNames []string
	// Keys lists provider API keys from other sources, such as the key store.
	Keys []string
	// Passthrough lists the variables that are always passed to child processes.
	Passthrough []string
}

// Host returns the environment for unsandboxed processes: every variable except those that contain
// a provider key.
func (e Env) Host() []string {
	return e.filterVariables(func(_, _ string) bool { return false })
}

// Sandboxed is like [Env.Host], but also removes variables whose name or value indicates a secret.
func (e Env) Sandboxed() []string {
	env := e.filterVariables(func(name, value string) bool {
		return isSecretName(name) || len(findURLSecrets(value)) > 0 || isGitAuthHeader(name, value)
	})
	return repairGitConfig(env, e.Environ)
}

func (e Env) filterVariables(shouldRemove func(name, value string) bool) []string {
	keys := e.listProviderKeys()
	allowedVariables := make([]string, 0, len(e.Environ)) // never nil, which would mean "inherit"
	for _, variable := range e.Environ {
		name, value, _ := strings.Cut(variable, "=")
		if name == "ERRAND_TRUST_WORKSPACE" {
			continue // Trust applies to this workspace only, and must not be inherited by a nested errand.
		}
		containsKey := e.isKeyName(name) || slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(value, key) })
		if slices.Contains(e.Passthrough, name) || !containsKey && !shouldRemove(name, value) {
			allowedVariables = append(allowedVariables, variable)
		}
	}
	return allowedVariables
}

func (e Env) isKeyName(name string) bool {
	return slices.ContainsFunc(e.KeyNames, func(key string) bool { return strings.EqualFold(key, name) })
}

// listProviderKeys omits placeholder keys for local servers, such as "ollama", which also occur in
// ordinary text.
func (e Env) listProviderKeys() []string {
	keys := slices.Clone(e.Keys)
	for _, variable := range e.Environ {
		if name, value, _ := strings.Cut(variable, "="); e.isKeyName(name) {
			keys = append(keys, strings.TrimSpace(value))
			if strings.Contains(value, ":") { // A list of headers, each of which may contain a key.
				keys = append(keys, findSecrets(value)...)
			}
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		return isPath(key) || len(key) < 16 && !isMaskable(key)
	})
}

// Values returns the secrets in the environment, for a [Masker].
func (e Env) Values() []string {
	values := e.listProviderKeys()
	for _, variable := range e.Environ {
		name, value, _ := strings.Cut(variable, "=")
		if isSecretName(name) || isGitAuthHeader(name, value) {
			values = append(append(values, extractSecrets(value)...), findSecrets(value)...)
		}
		values = append(values, filterMaskable(findURLSecrets(value))...)
	}
	return values
}

// isGitAuthHeader reports whether a variable sets a git Authorization header, as CI systems do.
func isGitAuthHeader(name, value string) bool {
	return (strings.HasPrefix(name, "GIT_CONFIG_VALUE_") || name == "GIT_CONFIG_PARAMETERS") &&
		strings.Contains(strings.ToLower(value), "authorization:")
}

// repairGitConfig adds placeholders for removed GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n variables,
// because git fails if one is missing.
func repairGitConfig(env, original []string) []string {
	for _, variable := range original {
		name, _, _ := strings.Cut(variable, "=")
		switch {
		case !strings.HasPrefix(name, "GIT_CONFIG_") || slices.Contains(env, variable):
		case strings.HasPrefix(name, "GIT_CONFIG_KEY_"):
			env = append(env, name+"=errand.withheld")
		case strings.HasPrefix(name, "GIT_CONFIG_VALUE_"):
			env = append(env, name+"=")
		}
	}
	return env
}
