package errand

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/prompt/structured"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/workspace"
	"github.com/errand/errand/internal/workspace/worktree"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

const permissionModeVariable = "ERRAND_PERMISSION_MODE"

// resolvedConfig is the configuration of an agent. It is read-only after Prepare returns;
// a worktree or an attempt gets a modified copy.
//
// This file decides all precedence. From highest to lowest, the sources are: option or flag,
// environment variable, agent definition, resumed session, settings. The values that depend on an
// agent definition or a session are methods, because those are loaded during start-up.
type resolvedConfig struct {
	// options includes the values from the environment and the settings.
	options Options
	// settings includes the allow, ask and deny rules from the options.
	settings *config.Config
	policy   *policy.Policy
	schema   *structured.Schema
	// apiKeys are the provider keys that errand login has stored.
	apiKeys map[string]string
	// modeSource names the flag, variable or file that set the permission mode.
	modeSource string

	// The parsed forms of the corresponding options. agentDenyRules is parallel to Options.Agents.
	approvableRules, unsandboxedRules []permission.Rule
	agentDenyRules                    [][]permission.Rule
	newSessionID                      string
	recordPath, replayPath            string

	// originRoot and originDir are the user's workspace root and working directory, even in a worktree.
	originRoot, originDir string
}

// mergeSettings fills the unset options from the environment and from settings. It skips the
// model and the reasoning effort of settings, which an agent definition overrides.
func mergeSettings(o Options, settings *config.Settings) Options {
	if len(o.Models) > 0 {
		o.Model = cmp.Or(o.Model, o.Models[0].Name)
	}
	o.Model = cmp.Or(o.Model, o.getenv("ERRAND_MODEL"))
	o.Advisor = cmp.Or(o.Advisor, o.getenv("ERRAND_ADVISOR"), settings.Advisor)
	o.MaxTokens = cmp.Or(o.MaxTokens, settings.MaxTokens)
	o.Temperature = cmp.Or(o.Temperature, settings.Temperature)
	o.MaxTurns = cmp.Or(o.MaxTurns, settings.MaxTurns)
	o.MaxCost = cmp.Or(o.MaxCost, settings.Budget.Cost)
	o.MaxTime = cmp.Or(o.MaxTime, settings.Budget.Time.Duration())
	if o.FallbackModels == nil {
		o.FallbackModels = settings.FallbackModel
	}
	if o.Checks == nil {
		o.Checks = settings.Checks
	}
	return o
}

// resolvePermissionMode returns an empty mode, which selects the gate's default, if no source sets one.
func resolvePermissionMode(o *Options, settings *config.Config) (mode permission.Mode, source string, err error) {
	if o.PermissionMode != "" {
		mode, err = permission.ParseMode(string(o.PermissionMode))
		return mode, "--permission-mode", err
	}
	if name := o.getenv(permissionModeVariable); name != "" {
		mode, err = permission.ParseMode(name)
		return mode, permissionModeVariable, err
	}
	return settings.PermissionMode, settings.Origin("permissionMode"), nil
}

// resolveModelNames returns the default model for the main agent's definition. sessionModel is
// lastModel, the resumed session's, if that takes precedence, and otherwise empty.
func (c *resolvedConfig) resolveModelNames(definition *project.Agent, lastModel string) (defaultModel, sessionModel string) {
	if requestedModel := cmp.Or(c.options.Model, definition.Model); requestedModel != "" {
		return requestedModel, ""
	}
	// Without a model, --base-url selects the compat provider. The session's provider must not send its key there.
	isRedirected := c.options.BaseURL != "" && !strings.HasPrefix(lastModel, "compat/")
	if c.options.IgnoreSessionModel || isRedirected {
		return c.settings.Model, ""
	}
	return c.settings.Model, lastModel
}

// resolveReasoning returns the reasoning effort for the main agent's definition.
func (c *resolvedConfig) resolveReasoning(definition *project.Agent) llm.Effort {
	return cmp.Or(c.options.Reasoning, definition.Reasoning, c.settings.Reasoning)
}

// resolveMaxTurns returns the turn limit, which definition can only lower.
func (c *resolvedConfig) resolveMaxTurns(definition *project.Agent) int {
	return min(c.options.MaxTurns, cmp.Or(definition.MaxTurns, c.options.MaxTurns))
}

// resolveRetries returns the retry limit, and the additional retries for a rate limit or an
// overload. The defaults span about 1 minute, and 4 to 5 minutes with the additional retries.
func (c *resolvedConfig) resolveRetries() (maxRetries, overloadRetries int) {
	const (
		defaultRetries         = 8
		defaultOverloadRetries = 8
	)
	if c.settings.MaxRetries != nil {
		return *c.settings.MaxRetries, 0
	}
	return defaultRetries, defaultOverloadRetries
}

// newResolver returns a model resolver that cannot start local servers.
func (c *resolvedConfig) newResolver() *catalog.Resolver {
	o := &c.options
	settings := c.settings.Catalog()
	settings.BaseURL = cmp.Or(o.BaseURL, settings.BaseURL)
	settings.ContextWindow = cmp.Or(o.ContextWindow, settings.ContextWindow)
	return &catalog.Resolver{Settings: settings, Main: cmp.Or(o.Model, c.settings.Model), Getenv: o.getenv, Keys: c.apiKeys}
}

// parseRuleOptions parses every option that contains permission rules. Only Prepare may call it.
func (c *resolvedConfig) parseRuleOptions() error {
	o := &c.options
	permissions := &c.settings.Permissions
	_, tokenPaths := c.newResolver().ListCredentialSources()
	for _, path := range tokenPaths {
		rule := permission.NewReadRule(path, permission.Source{Name: "the identity token file variable"})
		permissions.Deny = append(slices.Clip(permissions.Deny), rule)
	}

	type ruleList struct {
		source      string
		ruleTexts   []string
		destination *[]permission.Rule
	}
	ruleLists := []ruleList{
		{"--allow", o.Allow, &permissions.Allow},
		{"--ask", o.Ask, &permissions.Ask},
		{"--deny", o.Deny, &permissions.Deny},
		{workspace.ApprovableSource, o.Approvable, &c.approvableRules},
		{"the setting sandbox.unsandboxed", c.settings.Sandbox.Unsandboxed, &c.unsandboxedRules},
		{"--unsandboxed", o.Unsandboxed, &c.unsandboxedRules},
	}
	c.agentDenyRules = make([][]permission.Rule, len(o.Agents))
	for i, definition := range o.Agents {
		ruleLists = append(ruleLists, ruleList{formatAgentSource(definition.Name), definition.Deny, &c.agentDenyRules[i]})
	}
	for _, optionRules := range ruleLists {
		for _, text := range optionRules.ruleTexts {
			// SDK hosts write their rules for Claude Code, which has tools that errand lacks.
			rules, err := permission.ParseRules(text, permission.Source{Name: optionRules.source, Tools: o.listCustomToolNames(), Lenient: o.MCPRelay != nil})
			if err != nil {
				return newUsageError("%s: %v", optionRules.source, err)
			}
			*optionRules.destination = slices.Clip(slices.Concat(*optionRules.destination, rules))
		}
	}
	return nil
}

func formatAgentSource(name string) string { return "the " + name + " agent" }

// loadProject reads the instructions, skills and agent definitions, and adds those of
// Options.Agents. It skips the files for which isHidden returns true.
func (c *resolvedConfig) loadProject(isHidden func(path string) bool, emitWarning func(string)) *project.Project {
	o := &c.options
	settings := c.settings
	loadedProject := project.Load(project.Options{
		Root: settings.Root, Cwd: o.Dir, Home: settings.Dirs.Home, ConfigDir: settings.Dirs.Config,
		UseUser: settings.UseUser, UseProject: settings.UseProject, NoInstructions: o.NoAgentsMD, Trusted: settings.Trusted,
		Hidden: isHidden, Tools: o.listCustomToolNames(), Warn: emitWarning,
	})
	if notice := config.FormatIgnoredNotice(settings.Ignored, loadedProject.Ignored); notice != "" {
		emitWarning(notice)
	}
	for i, customAgent := range o.Agents {
		definition := project.NewAgent(customAgent.Name, customAgent.Description, customAgent.Prompt)
		definition.Model = customAgent.Model
		definition.Tools = customAgent.Tools
		definition.MaxTurns = customAgent.MaxTurns
		definition.Reasoning = customAgent.Reasoning
		definition.Limits = permission.Limits{Mode: customAgent.PermissionMode, ModeSource: formatAgentSource(customAgent.Name), Deny: c.agentDenyRules[i]}
		loadedProject.AddAgent(definition)
	}
	return loadedProject
}

// resolveMainDefinition returns the definition that Options.Agent names, or an empty one.
func (c *resolvedConfig) resolveMainDefinition(loadedProject *project.Project) (*project.Agent, error) {
	if c.options.Agent == "" {
		return &project.Agent{}, nil
	}
	definition, err := loadedProject.Agent(c.options.Agent) // returns a copy
	if err != nil {
		return nil, newUsageError("--agent: %v", err)
	}
	definition.Limits.IsMainAgent = true
	if definition.File == "" && definition.Limits.Mode == permission.Plan && definition.Tools != nil {
		// The gate offers these tools only if an allow rule permits a write.
		definition.Tools = slices.Concat(definition.Tools, []string{tools.Edit, tools.Write})
	}
	return definition, nil
}

// listRoots returns the workspace root, followed by the additional directories.
func (c *resolvedConfig) listRoots() []string {
	return slices.Concat([]string{c.settings.Root}, c.options.AddDirs, c.settings.Permissions.AdditionalDirectories)
}

func (c *resolvedConfig) newGateConfig(roots []string) permission.Config {
	o := &c.options
	dirs := c.settings.Dirs
	permissions := &c.settings.Permissions
	return permission.Config{
		Mode: o.PermissionMode, ModeSource: c.modeSource, Cwd: o.Dir, Home: dirs.Home, Roots: roots,
		Readable:  project.UserSkillDirs(dirs.Home, dirs.Config),
		Protected: slices.DeleteFunc([]string{dirs.Config, dirs.State}, isBlank),
		Allow:     permissions.Allow, Ask: permissions.Ask, Deny: permissions.Deny, Unsandboxed: c.unsandboxedRules,
		Strict: permissions.Strictness == config.Strict, Auto: o.Auto, CanAsk: o.CanUseTool != nil,
		HasApprovalHook: len(c.settings.Hooks[hook.PreToolUse])+len(o.Hooks[hook.PreToolUse]) > 0,
	}
}

func (c *resolvedConfig) newEnvironmentConfig(emitWarning func(string)) workspace.EnvironmentConfig {
	// noIndexRefresh stops read-only git commands, such as status, from rewriting the index.
	const noIndexRefresh = "GIT_OPTIONAL_LOCKS=0"
	o := &c.options
	env := c.settings.SecretEnv(append([]string{noIndexRefresh}, o.Env...), c.apiKeys, o.Secrets)
	env.Passthrough = slices.Concat(c.settings.Sandbox.PassEnv, o.PassEnv)
	sandboxSettings := c.settings.Sandbox
	sandboxSettings.AllowNet = slices.Concat(sandboxSettings.AllowNet, o.AllowNet)
	return workspace.EnvironmentConfig{
		Gate: c.newGateConfig(c.listRoots()), LimitApprovals: len(o.Approvable) > 0, Approvable: c.approvableRules,
		Env: env, Secrets: c.settings.Secrets(), TempParent: o.getenv("TMPDIR"), CacheDir: c.settings.Dirs.Cache,
		Sandbox:         sandboxSettings,
		SandboxEnabled:  *cmp.Or(o.Sandbox, sandboxSettings.Enabled, new(true)),
		SandboxRequired: o.Sandbox != nil && *o.Sandbox,
		ProtectedFiles:  slices.DeleteFunc([]string{o.Policy}, isBlank),
		Warn:            emitWarning,
	}
}

// relocateToWorktree returns a copy of c in which paths into the workspace refer to tree.
// Ask and deny rules apply to both trees, and allow rules only to the worktree.
func (c resolvedConfig) relocateToWorktree(tree *workspace.Copy) *resolvedConfig {
	c.settings = new(*c.settings)
	home := c.settings.Dirs.Home
	rewritePaths := worktree.NewRelocator(home, c.settings.Root, tree.Root())
	relocateRules := func(rules []permission.Rule) []permission.Rule {
		rules = slices.Clone(rules)
		for i := range rules {
			rules[i].Pattern = rewritePaths(rules[i].Pattern)
			rules[i].Source.Root = rewritePaths(rules[i].Source.Root)
		}
		return rules
	}
	relocatePaths := func(paths []string) []string {
		paths = slices.Clone(paths)
		for i, path := range paths {
			paths[i] = rewritePaths(path)
		}
		return paths
	}

	permissions := &c.settings.Permissions
	permissions.Allow = relocateRules(permissions.Allow)
	permissions.Ask = slices.Concat(permissions.Ask, relocateRules(permissions.Ask))
	permissions.Deny = slices.Concat(permissions.Deny, relocateRules(permissions.Deny))
	permissions.AdditionalDirectories = relocatePaths(permissions.AdditionalDirectories)
	c.approvableRules = relocateRules(c.approvableRules)
	c.policy = c.policy.WithRelocatedRules(worktree.NewRelocator(home, c.originRoot, tree.Root()))

	c.settings.Sandbox.AllowWrite = relocatePaths(c.settings.Sandbox.AllowWrite)
	c.settings.Sandbox.AllowRead = slices.Concat(c.settings.Sandbox.AllowRead, tree.AlternateObjectDirs())
	c.options.AddDirs = relocatePaths(c.options.AddDirs)
	c.options.Env = worktree.RelocateEnv(c.options.Env, c.settings.Root, tree.Root())
	c.options.Dir = rewritePaths(c.options.Dir)
	c.settings.Root = tree.Root()
	return &c
}

// locateAttachments returns names, with each file that a worktree lacks replaced by its path
// in the user's directory.
func (c *resolvedConfig) locateAttachments(names []string) []string {
	if c.options.Dir == c.originDir {
		return names
	}
	names = slices.Clone(names)
	for i, name := range names {
		if _, err := os.Stat(c.options.expandPath(name)); err != nil {
			names[i] = pathutil.NewBase(c.originDir, c.options.getenv).Expand(name)
		}
	}
	return names
}
