package cli

import (
	"github.com/errand/errand"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/config/effective"
)

func (a *app) getUserDirs() config.Dirs { return config.UserDirs(a.getenv) }

// resolveWorkingDir returns the working directory that --cwd selects, with symlinks resolved.
func (a *app) resolveWorkingDir() (string, error) {
	dir, err := config.RealDir(a.flags.resolvePath(""))
	if err != nil {
		return "", newUsageError("invalid working directory: %v", err)
	}
	return dir, nil
}

// findWorkspaceRoot returns the root of the workspace that contains the working directory.
func (a *app) findWorkspaceRoot() (string, error) {
	dir, err := a.resolveWorkingDir()
	if err != nil {
		return "", err
	}
	root, _ := a.getUserDirs().FindWorkspace(dir)
	return root, nil
}

// loadEffectiveConfig returns the settings and policy that a run with these flags would use, and prints their warnings.
func (a *app) loadEffectiveConfig() (*effective.Configuration, error) {
	if err := a.flags.readFiles(); err != nil {
		return nil, err
	}
	t, err := resolveEffectiveConfig(a.flags.Options)
	if err != nil {
		return nil, err
	}
	for _, warning := range t.Warnings {
		a.console.Warn(warning)
	}
	return t, nil
}

func resolveEffectiveConfig(options errand.Options) (*effective.Configuration, error) {
	setup, err := errand.Prepare(options)
	if err != nil {
		return nil, err
	}
	return effective.Unseal(setup), nil
}
