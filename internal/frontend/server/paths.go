package server

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/shellanalysis"
)

// makeConfigPathsAbsolute resolves the settings, MCP and policy paths against the server's directory.
// A relative path would be resolved against each run's directory, where a model could have created a
// file with that name.
func (c *serverLimits) makeConfigPathsAbsolute() (err error) {
	makeAbsolute := func(path string) string {
		path = c.resolvePath(path)
		err = cmp.Or(err, fileutil.RejectPipes(path))
		return path
	}
	o := &c.options
	o.Settings = config.MapPaths(o.Settings, makeAbsolute)
	o.MCPConfig = config.MapPaths(o.MCPConfig, makeAbsolute)
	if o.Policy != "" {
		o.Policy = makeAbsolute(o.Policy)
	}
	if err != nil {
		return agent.Fail(agent.BadUsage, "%v", err)
	}
	return nil
}

// resolvePath resolves path against the server's directory, and resolves symlinks if the path exists.
func (c *serverLimits) resolvePath(path string) string {
	getenv := func(name string) string { return process.Getenv(c.options.Env, name) }
	path = pathutil.NewBase(c.options.Dir, getenv).Expand(path)
	resolvedPath, _ := pathutil.Canonicalize(path)
	return cmp.Or(resolvedPath, filepath.Clean(path))
}

// denyTokenFileAccess adds a deny rule for reading the token file. It returns an error if file is in
// the workspace.
func (c *serverLimits) denyTokenFileAccess(file string) error {
	path, _ := pathutil.Canonicalize(file)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil // a terminal or a pipe does not store the token
	}
	// Some sandbox tiers cannot deny access to a single file inside the workspace.
	if c.effectiveConfig.InWorkspace(path) {
		return agent.Fail(agent.BadUsage, "the token file %s is in the workspace, where every run can read it; use a file outside the workspace, or set %s", path, TokenVariable)
	}
	pattern := shellanalysis.Escape("//"+strings.TrimPrefix(filepath.ToSlash(path), "/"), `*?[]{}()\`)
	c.options.Deny = append(slices.Clip(c.options.Deny), "Read("+pattern+")")
	return nil
}

// checkConfigPathsProtected returns an error if a settings or policy file is in an unprotected part of
// the workspace, where a run could edit it to grant permissions to later runs.
func (c *serverLimits) checkConfigPathsProtected() error {
	paths := []string{c.options.Policy}
	protectedDir := filepath.Join(c.effectiveConfig.Root, ".errand")
	for _, file := range c.effectiveConfig.Files {
		if file.Kind == "flag" {
			paths = append(paths, file.Name)
		}
	}
	for _, path := range paths {
		if filepath.IsAbs(path) && c.effectiveConfig.InWorkspace(path) && !pathutil.IsWithin(path, protectedDir) {
			return agent.Fail(agent.BadUsage, "a run could rewrite %s to grant permissions to later runs; move it into %s or out of the workspace", path, protectedDir)
		}
	}
	return nil
}

// resolveSessionAndDir sets the session and working directory in o from req.
func (c *serverLimits) resolveSessionAndDir(o *errand.Options, req *runRequest) (err error) {
	dir := req.Dir
	if req.Resume != "" {
		log, err := c.readSession(req.Resume)
		if err != nil {
			return err
		}
		o.Resume = log.ID
		o.Fork = req.Fork
		dir = cmp.Or(dir, log.Last.Cwd)
		o.IgnoreSessionModel = !slices.Contains(c.offers.Models, log.Last.Model)
	}
	o.Dir, err = c.resolveWorkingDir(dir)
	if err != nil {
		return err
	}
	if o.Dir != c.options.Dir && o.Agent != "" {
		return newWorkingDirError(o.Dir, "the agent and its rules are defined relative to the server's directory")
	}
	return nil
}

func newWorkingDirError(dir, cause string) error {
	return newEscalationError("a run in %s could have different permissions from the server: %s; omit cwd, or start a server in that directory", dir, cause)
}

// readSession loads the session with the ID ref. A session outside the workspace is reported as not
// found.
func (c *serverLimits) readSession(ref string) (*session.Log, error) {
	id, err := session.ParseID(ref)
	if err != nil {
		return nil, newInvalidRequestError("resume must be a full session ID, got %.60q; GET /v1/sessions lists the IDs", ref)
	}
	log, err := c.sessionStore().Read(id)
	switch {
	case errors.Is(err, session.ErrNotFound), err == nil && (log.ID != id || !c.effectiveConfig.InWorkspace(log.Last.Cwd)):
		return nil, newNotFoundError("session %s not found in the workspace; GET /v1/sessions lists the sessions", id)
	case err != nil:
		return nil, newStartError(agent.Fail(agent.DuringExecution, "%v", err), &runRequest{Resume: id})
	}
	return log, nil
}

// resolveWorkingDir resolves name, the cwd of a request, which must be a directory in the workspace.
func (c *serverLimits) resolveWorkingDir(name string) (string, error) {
	dir := c.resolvePath(name)
	if !c.effectiveConfig.InWorkspace(dir) {
		return "", newEscalationError("cwd %.200q is outside the workspace, %q", name, c.effectiveConfig.Roots)
	}
	if !pathutil.IsDir(dir) {
		return "", newInvalidRequestError("cwd %.200q is not a directory", name)
	}
	return dir, nil
}
