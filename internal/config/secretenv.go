package config

import (
	"maps"
	"slices"

	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/secret"
)

// SecretEnv returns an environment that knows every provider key: those in the
// variables that these settings name, storedKeys and additionalKeys.
func (c *Config) SecretEnv(environ []string, storedKeys map[string]string, additionalKeys []string) secret.Env {
	models := catalog.Resolver{Settings: c.Catalog(), Keys: storedKeys, Getenv: func(name string) string { return process.Getenv(environ, name) }}
	credentialVariables, _ := models.ListCredentialSources()
	return secret.Env{
		Environ: environ, KeyNames: slices.Concat(models.Settings.KeyVariables(), credentialVariables, c.WebSearch.KeyVariables()),
		Keys: slices.AppendSeq(slices.Clone(additionalKeys), maps.Values(storedKeys)),
	}
}
