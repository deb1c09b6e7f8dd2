package errand

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/prompt/structured"
	"github.com/errand/errand/internal/sandbox"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/permission"
)

const maxAttempts = 32

// Setup is a validated configuration, created by [Prepare]. It is immutable, and can
// start any number of agents, also concurrently.
type Setup struct {
	config *resolvedConfig
	sealedConfig
}

// sealedConfig gives internal packages access to a Setup without adding exported members.
type sealedConfig = effective.Sealed

// Prepare validates options, and reads the settings and the policy. It starts no process
// and writes no file. The error is an [*agent.Failure].
func Prepare(options Options) (*Setup, error) {
	if err := validateOptions(&options); err != nil {
		return nil, err
	}
	options, err := normalizeOptions(options)
	if err != nil {
		return nil, err
	}
	c, err := loadConfig(options)
	if err != nil {
		return nil, err
	}
	return &Setup{c, effective.Seal(&effective.Configuration{
		Config: c.settings, Policy: c.policy, Approvable: c.approvableRules, Dir: c.options.Dir, Roots: c.listRoots(), Resolver: c.newResolver,
	})}, nil
}

// Options returns the effective options: directories are absolute and free of symlinks, tool
// names are canonical, and unset limits, mode and checks come from the environment and the
// settings. Passing them to [Prepare] yields the same options.
func (s *Setup) Options() Options { return s.config.options }

// Start starts an agent with the settings and the policy that [Prepare] read, even if those files
// have changed since. ctx applies only to start-up. The error is an [*agent.Failure].
func (s *Setup) Start(ctx context.Context) (*Agent, error) {
	return startAgent(ctx, s.config, primaryRole{})
}

// validateOptions checks the constraints that do not depend on the file system or the settings.
func validateOptions(o *Options) error {
	isResuming := o.Continue || o.Resume != ""
	switch {
	case o.Continue && o.Resume != "":
		return newUsageError("--continue and --resume each select a session; pass only one")
	case o.Fork && !isResuming:
		return newUsageError("--fork requires --continue or --resume")
	case o.SessionID != "" && isResuming && !o.Fork:
		return newUsageError("--session-id names a new session; add --fork, or omit --session-id")
	case slices.ContainsFunc(o.Checks, isBlank):
		return newUsageError("--check must not be empty, because an empty command always passes")
	case o.Attempts > maxAttempts:
		return newUsageError("--attempts must be at most %d, got %d", maxAttempts, o.Attempts)
	case o.Attempts > 1 && (o.Record != "" || o.Replay != ""):
		return newUsageError("--attempts runs concurrently, and so cannot be recorded or replayed; omit --attempts, or --record and --replay")
	case o.Patch == "-":
		return newUsageError(`--patch takes a file, got "-"; stdout is reserved for the answer`)
	case o.Record == "-":
		return newUsageError(`--record takes a file, got "-"; stdout is reserved for the answer`)
	}
	if err := sandbox.CheckAllowNet(o.AllowNet...); err != nil {
		return newUsageError("--allow-net %v", err)
	}
	return validateLimits(o)
}

// validateLimits rejects negative limits, so that a caller that passes on an exhausted
// budget does not get an unlimited run.
func validateLimits(o *Options) error {
	for _, limit := range []struct {
		name    string
		value   any
		isValid bool
	}{
		{"MaxCost", o.MaxCost, o.MaxCost >= 0}, // false for NaN
		{"MaxTime", o.MaxTime, o.MaxTime >= 0},
		{"MaxTurns", o.MaxTurns, o.MaxTurns >= 0},
		{"MaxTokens", o.MaxTokens, o.MaxTokens >= 0},
		{"ContextWindow", o.ContextWindow, o.ContextWindow >= 0},
	} {
		if !limit.isValid {
			return newUsageError("%s must be >= 0, got %v; 0 selects the default", limit.name, limit.value)
		}
	}
	return nil
}

// validateForStart checks the remaining constraints. Prepare cannot, because batch runs
// prepare shared options before each task adds its directory and its checks.
func validateForStart(c *resolvedConfig) error {
	o := &c.options
	switch {
	case o.Attempts > 1 && len(o.Checks) == 0:
		return newUsageError("--attempts requires a --check to select the attempt to apply")
	case o.Attempts > 1 && !c.settings.InGit:
		return newUsageError("--attempts requires a git repository, and %s is not in one; run git init there", o.Dir)
	case o.Worktree && !c.settings.InGit:
		return newUsageError("--worktree requires a git repository, and %s is not in one; run git init there", o.Dir)
	}
	return nil
}

// normalizeOptions returns o with an explicit environment, real directories and canonical tool names.
func normalizeOptions(o Options) (_ Options, err error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	o.Dir, err = config.RealDir(o.newPathBase().Dir)
	if err != nil {
		return o, newUsageError("invalid working directory: %v", err)
	}
	o.AddDirs = slices.Clone(o.AddDirs)
	for i, dir := range o.AddDirs {
		o.AddDirs[i], err = config.RealDir(o.expandPath(dir))
		if err != nil {
			return o, newUsageError("--add-dir: %v", err)
		}
	}
	o.Tools = slices.Clone(o.Tools)
	for i, name := range o.Tools {
		o.Tools[i], err = permission.ToolName(name, o.listCustomToolNames()...)
		if err != nil {
			return o, newUsageError("--tools: %v", err)
		}
	}
	if o.Policy != "" {
		o.Policy = o.expandPath(o.Policy)
	}
	return o, nil
}

// loadConfig parses the normalized options o, and merges them with the settings and the policy.
func loadConfig(o Options) (c *resolvedConfig, err error) {
	c = &resolvedConfig{originDir: o.Dir}
	if o.JSONSchema != nil {
		c.schema, err = structured.Compile(o.JSONSchema)
		if err != nil {
			return nil, newUsageError("--json-schema: %v", err)
		}
	}
	if o.SessionID != "" {
		c.newSessionID, err = session.ParseID(o.SessionID)
		if err != nil {
			return nil, newUsageError("%v", err)
		}
	}
	if o.Record != "" {
		c.recordPath = o.expandPath(o.Record)
	}
	if o.Replay != "" {
		c.replayPath = o.expandPath(o.Replay)
		if c.replayPath == c.recordPath {
			return nil, newUsageError("--record would overwrite the file that --replay reads, %s; pass a different path", c.replayPath)
		}
	}

	c.settings, c.apiKeys, err = loadSettings(&o)
	if err != nil {
		return nil, newConfigError(err)
	}
	c.originRoot = c.settings.Root
	c.options = mergeSettings(o, &c.settings.Settings)
	c.options.PermissionMode, c.modeSource, err = resolvePermissionMode(&o, c.settings)
	if err != nil {
		return nil, newUsageError("%s: %v", c.modeSource, err)
	}
	if err := c.parseRuleOptions(); err != nil {
		return nil, err
	}
	c.policy, err = policy.Load(policy.Sources{
		System: policy.SystemFile(), Explicit: o.Policy, Root: c.settings.Root, Cwd: o.Dir, Tools: o.listCustomToolNames(),
	})
	if err != nil {
		return nil, newConfigError(err)
	}
	return c, nil
}

// loadSettings reads the settings files and the keys that errand login has stored.
func loadSettings(o *Options) (settings *config.Config, apiKeys map[string]string, err error) {
	settings, err = config.Load(config.Options{
		Cwd: o.Dir, Getenv: o.getenv, Settings: o.Settings, MCPConfigs: o.MCPConfig, Tools: o.listCustomToolNames(),
		Bare: o.Bare, Sources: o.SettingSources, NoMCP: o.NoMCP, StrictMCP: o.StrictMCP,
	})
	if err != nil {
		return nil, nil, err
	}
	apiKeys, err = settings.Dirs.Keys()
	if err != nil {
		settings.Warnings = append(settings.Warnings, err.Error()) // the environment may provide the required key
	}
	return settings, apiKeys, nil
}

func newUsageError(format string, args ...any) error {
	return agent.Fail(agent.BadUsage, format, args...)
}

func newConfigError(err error) error { return agent.Fail(agent.InvalidConfig, "%v", err) }

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
