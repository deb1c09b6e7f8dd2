package errand

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/model/advisor"
	"github.com/errand/errand/internal/model/selection"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/filetool"
	"github.com/errand/errand/internal/tools/lsp"
	"github.com/errand/errand/internal/tools/mcp"
	"github.com/errand/errand/internal/tools/web"
	"github.com/errand/errand/internal/workspace"
	"github.com/errand/errand/tool"
)

// toolSet holds an agent's tools and their backends.
type toolSet struct {
	// tools lists the tools that have a backend and that Options.Tools selects, then the custom tools.
	tools      []tool.Tool
	files      *filetool.Files
	lspServers *lsp.Servers
	mcpServers *mcp.Servers
}

// openToolSet constructs the tools and starts the MCP servers. Language servers start on first use.
func openToolSet(ctx context.Context, c *resolvedConfig, scope projectScope, models *selection.Set, emitWarning func(string), closers *closerStack) (*toolSet, error) {
	o := &c.options
	environment := scope.environment
	home := c.settings.Dirs.Home
	files := &filetool.Files{
		Dir: o.Dir, Home: home, Getenv: o.getenv,
		ValidateChange: func(oldContent, newContent []byte) error {
			return secret.CheckWrite(string(oldContent), string(newContent))
		},
	}
	lspServers := lsp.New(lsp.Options{
		Servers: c.settings.LSP, Launcher: environment.ProjectLauncher(), Env: environment.Env.Sandboxed(), Root: c.settings.Root, Dir: o.Dir, Home: home,
	})
	closers.pushCloser(lspServers.Close)

	availableTools := []tool.Tool{files.Read(), files.Write(), files.Edit(), files.ApplyPatch(), environment.Shell.Tool(), files.Grep(), files.Glob()}
	addIfAvailable := func(t tool.Tool, isAvailable bool) {
		if isAvailable {
			availableTools = append(availableTools, t)
		}
	}
	// Without a sandbox, a language server would run the project's build scripts unapproved.
	if !environment.IsSandboxUnavailable() {
		addIfAvailable(lspServers.Tool())
	}
	webClient := web.Client{Getenv: o.getenv}
	searchTool, hasSearchBackend, err := webClient.NewSearchTool(c.settings.WebSearch)
	if err != nil {
		return nil, newConfigError(err)
	}
	availableTools = append(availableTools, webClient.NewFetchTool())
	addIfAvailable(searchTool, hasSearchBackend)
	addIfAvailable(scope.project.SkillTool(models.Main.Window, func(call *tool.Call, skill *project.Skill) {
		getInvocation(call).conversation.grantSkillRules(skill)
	}))
	availableTools = append(availableTools, newSubagentTool(scope.project, models.Main.Window), newGiveUpTool())
	if models.Advisor != nil {
		availableTools = append(availableTools, advisor.Tool(func(call *tool.Call) *advisor.Advisor { return getInvocation(call).run.advisor }))
	}

	mcpServers, err := startMCPServers(ctx, c, environment, emitWarning)
	if err != nil {
		return nil, err
	}
	closers.pushCloser(mcpServers.Close)
	availableTools = slices.DeleteFunc(append(availableTools, mcpServers.Tools()...), func(t tool.Tool) bool { return o.isCustomTool(t.Name) || !o.selectsTool(t.Name) })
	return &toolSet{tools: append(availableTools, o.CustomTools...), files: files, lspServers: lspServers, mcpServers: mcpServers}, nil
}

func startMCPServers(ctx context.Context, c *resolvedConfig, environment *workspace.Environment, emitWarning func(string)) (*mcp.Servers, error) {
	o := &c.options
	servers := c.settings.MCPServers
	if !o.selectsTool(tools.MCPPrefix) && !slices.ContainsFunc(o.Tools, tools.IsMCP) {
		servers = nil
	}
	startedServers, err := mcp.Start(ctx, mcp.Options{
		Servers: servers, Launcher: environment.Host, Dir: o.Dir, Env: environment.Env.Host(), LookupEnv: o.lookupEnv,
		Roots: environment.Roots, Relay: o.MCPRelay, StartupTimeout: c.settings.StartupTimeout.Duration(), Version: Version, Warn: emitWarning,
	})
	if timeoutErr, ok := errors.AsType[*mcp.TimeoutError](err); ok {
		return nil, &agent.Failure{Reason: agent.StartupTimeout, Step: timeoutErr.Step, Message: err.Error()}
	}
	if err != nil {
		return nil, newConfigError(err)
	}
	return startedServers, nil
}

func (s *toolSet) listMCPServers() []MCPServer {
	servers := []MCPServer{}
	for _, status := range s.mcpServers.Statuses() {
		servers = append(servers, MCPServer(status))
	}
	return servers
}

func newGiveUpTool() tool.Tool {
	type giveUpInput struct {
		Reason string `json:"reason"`
	}
	return tool.New(tool.Def[giveUpInput]{
		Name:        tools.GiveUp,
		Description: "End the run as failed, if the task cannot be done.",
		Schema:      `{"type":"object","properties":{"reason":{"type":"string"}},"required":["reason"]}`,
		Run: func(_ context.Context, _ *tool.Call, in giveUpInput) (tool.Result, error) {
			return tool.Result{}, agent.Fail(agent.Blocked, "the model gave up: %s", cmp.Or(in.Reason, "no reason specified"))
		},
	})
}
