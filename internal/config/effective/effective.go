// Package effective holds the resolved configuration of a run, and checks whether one
// configuration grants more permissions than another.
package effective

import (
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/permission"
)

// Configuration holds a run's settings, including the rules from its options, and its policy.
type Configuration struct {
	*config.Config
	Policy *policy.Policy
	// Approvable limits what an approved permission prompt can allow.
	Approvable []permission.Rule
	// Dir is the working directory, and Roots are the workspace directories.
	Dir   string
	Roots []string
	// Resolver returns the run's model resolver, without agent overrides. It starts no local server.
	Resolver func() *catalog.Resolver
}

// InWorkspace reports whether path is under one of t.Roots. The caller must resolve symlinks in path.
func (t *Configuration) InWorkspace(path string) bool {
	return pathutil.IsWithinAny(path, t.Roots)
}

// Sealed is embedded in a public type to expose a Configuration to internal packages without
// adding exported members.
type Sealed struct{ terms *Configuration }

// Seal wraps t for [Unseal].
func Seal(t *Configuration) Sealed { return Sealed{t} }

// Unseal returns the Configuration of setup, which must embed [Sealed].
func Unseal(setup interface{ getTerms() *Configuration }) *Configuration { return setup.getTerms() }

func (s Sealed) getTerms() *Configuration { return s.terms }
