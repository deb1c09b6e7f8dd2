package errand

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// ErrSessionInUse is the error for a session that another run has open.
var ErrSessionInUse = session.ErrInUse

// Options configure an agent. The zero value is equivalent to `errand -p` without flags, and a
// field that corresponds to a flag has the same meaning. Options override environment variables
// and settings. Relative paths are resolved against Dir.
type Options struct {
	// Dir is the working directory. The default is that of the process.
	Dir string
	// AddDirs are additional workspace directories.
	AddDirs []string
	// Env is the environment that errand reads and passes to child processes, as
	// NAME=value entries. If nil, the environment of the process is used.
	Env []string
	// Secrets are values that, like provider keys, are masked in all output and
	// removed from the environment of child processes.
	Secrets []string

	// Model is a model name, such as "opus" or "ollama/qwen3:8b".
	Model string
	// Models are caller-provided models, such as a scripted one from llmtest. Their names
	// take precedence over the built-in ones, and the first is the default for Model.
	Models []llm.Model
	// BaseURL overrides the provider's endpoint.
	BaseURL string
	// FallbackModels are tried in order if requests to the current model fail.
	FallbackModels []string
	// Advisor names a second model that reviews the work, or is "off".
	Advisor string
	// Reasoning is the reasoning effort.
	Reasoning llm.Effort
	// MaxTokens limits the output tokens of each reply.
	MaxTokens int
	// Temperature is the sampling temperature. If nil, the default applies.
	Temperature *float64
	// ContextWindow overrides the size of the model's context window, in tokens.
	ContextWindow int

	// Agent names the agent definition of the main conversation.
	Agent string
	// Agents are added to the definitions that are loaded from files.
	Agents []AgentDefinition
	// SystemPrompt, if not empty, replaces the built-in system prompt.
	SystemPrompt string
	// AppendSystemPrompt is appended to the system prompt.
	AppendSystemPrompt string
	// NoAgentsMD disables instruction files, such as AGENTS.md.
	NoAgentsMD bool
	// JSONSchema requires the answer to be a JSON value that matches this schema.
	// The value is returned in [Result.StructuredOutput].
	JSONSchema json.RawMessage

	// Tools selects the built-in tools to offer. Nil selects the default set, and an empty slice none.
	Tools []string
	// CustomTools are offered regardless of Tools, and replace built-in tools of the same name.
	CustomTools []tool.Tool

	// PermissionMode decides the calls that no rule matches.
	PermissionMode permission.Mode
	// Allow, Ask and Deny are permission rules, such as "Bash(go test *)".
	Allow, Ask, Deny []string
	// CanUseTool is called for each call that requires approval, one call at a time.
	// If it is nil or returns an error, the call is denied.
	CanUseTool func(context.Context, Question) (Permit, error)
	// Approvable, if not empty, lists the rules for the calls that CanUseTool may approve.
	// A call that requires approval is denied unless these rules cover all of its accesses.
	Approvable []string
	// Attended declares that CanUseTool prompts a user at a terminal, which some
	// actions require. Do not set it for an automated callback.
	Attended bool
	// Auto approves calls that would otherwise require a permission prompt.
	Auto bool
	// FailOnDenied fails the prompt if any call was denied.
	FailOnDenied bool

	// Sandbox enables or disables the sandbox. If nil, the settings decide; by default it
	// is enabled except in the unsupervised mode.
	Sandbox *bool
	// AllowNet lists the hosts that sandboxed commands may connect to.
	AllowNet []string
	// Unsandboxed lists rules for the commands that run outside the sandbox.
	Unsandboxed []string
	// PassEnv names additional environment variables that commands receive.
	PassEnv []string

	// MaxTurns limits the turns of each prompt. For all limits, zero selects the
	// value of the settings or the default, and a negative value is an error.
	MaxTurns int
	// MaxCost limits the agent's total cost, in US dollars.
	MaxCost float64
	// MaxTime limits the agent's total time.
	MaxTime time.Duration
	// Budget, if set, is an additional limit that several agents can share.
	Budget *agent.Budget
	// Backoff, if set, shares rate-limit delays between agents.
	Backoff *agent.Backoff

	// Continue resumes the latest session of Dir.
	Continue bool
	// Resume resumes the session with this ID or path.
	Resume string
	// Fork resumes a copy of the session, and leaves the original unchanged.
	Fork bool
	// IgnoreSessionModel resumes with the default model. Otherwise a resumed session
	// keeps its model unless Model, ERRAND_MODEL or the definition of Agent names one.
	IgnoreSessionModel bool
	// SessionID is the UUID of a new or forked session. If empty, one is generated.
	SessionID string
	// NoSessionPersistence keeps the session only in memory.
	NoSessionPersistence bool

	// Settings are additional settings, each a path or inline JSON.
	Settings []string
	// MCPConfig are MCP server configurations, each a path or inline JSON.
	MCPConfig []string
	// SettingSources selects among the "user", "project" and "local" settings. Nil selects all.
	SettingSources []string
	// NoMCP starts no MCP server, and StrictMCP only those of MCPConfig.
	NoMCP, StrictMCP bool
	// MCPRelay exchanges JSON-RPC messages with the servers of type "sdk" in MCPConfig.
	MCPRelay func(ctx context.Context, server string, message json.RawMessage) (json.RawMessage, error)
	// Bare ignores the user's and the project's configuration, except for deny rules.
	Bare bool
	// Hooks are added to the hooks of the settings.
	Hooks Hooks

	// Checks are shell commands that must exit with code 0 for a prompt to succeed.
	Checks []string
	// Attempts, if greater than 1, runs each prompt that many times concurrently, in separate
	// worktrees, and applies the first attempt that passes. It requires Checks and a git repository.
	Attempts int
	// Worktree runs in a copy of the repository, and commits the changes to [Result.Branch].
	Worktree bool
	// Patch is the path to which the changes are written as a patch. Record is the path to which
	// the replies are recorded, and Replay that of a recording to use instead of a model.
	Patch, Record, Replay string

	// Policy is the path of an additional policy file.
	Policy string
	// Intent states the purpose of the run. It is saved in the session, and a policy can require it.
	Intent string

	// Observe is called with every event, including those of start-up. Calls are
	// sequential, and the run blocks until each returns.
	Observe func(Event)
	// Log receives debug records.
	Log *slog.Logger
}

func (o *Options) getenv(name string) string { return process.Getenv(o.Env, name) }

func (o *Options) lookupEnv(name string) (string, bool) {
	return o.getenv(name), slices.ContainsFunc(o.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (o *Options) newPathBase() pathutil.Base { return pathutil.NewBase(o.Dir, o.getenv) }

// expandPath expands a leading ~ in name, and resolves a relative name against Dir.
func (o *Options) expandPath(name string) string { return o.newPathBase().Expand(name) }

func (o *Options) isCustomTool(name string) bool {
	return slices.ContainsFunc(o.CustomTools, func(t tool.Tool) bool { return t.Name == name })
}

// listCustomToolNames returns the tool names that rules may use in addition to the built-in ones.
func (o *Options) listCustomToolNames() (names []string) {
	for _, customTool := range o.CustomTools {
		names = append(names, customTool.Name)
	}
	return append(names, tools.ProposeNote)
}

// selectsTool reports whether Tools includes name. For an SDK host, Tools covers only the
// built-in tools, so its MCP tools are always selected.
func (o *Options) selectsTool(name string) bool {
	if o.Tools == nil || o.MCPRelay != nil && tools.IsMCP(name) {
		return true
	}
	return slices.ContainsFunc(o.Tools, func(listedName string) bool {
		server := strings.TrimSuffix(listedName, "__*")
		return listedName == name || tools.IsMCP(listedName) && strings.HasPrefix(name, server+"__")
	})
}

// AgentDefinition defines an agent that [Options.Agent] or the Agent tool can select.
type AgentDefinition struct {
	// Name selects the definition, Description tells the model when to use it, and
	// Prompt is appended to the system prompt.
	Name, Description, Prompt string
	// Model is inherited if empty.
	Model string
	// Tools restricts the available tools. Nil allows all.
	Tools []string
	// Deny lists additional deny rules.
	Deny []string
	// PermissionMode applies only if it is more restrictive than the run's.
	PermissionMode permission.Mode
	// MaxTurns applies only if it is lower than the run's limit.
	MaxTurns int
	// Reasoning is inherited if empty.
	Reasoning llm.Effort
}

// Question is a permission prompt: it asks [Options.CanUseTool] whether a call may run.
type Question struct {
	agent.CallRef
	// Input holds the call's arguments, with secrets masked.
	Input json.RawMessage
	// Subagent is the ID of the Agent call, or the name of the attempt, that made this call.
	// It is empty for the main conversation.
	Subagent string
	// Reason explains why the call requires approval.
	Reason string
	// Diff is the change that an edit would make.
	Diff string
	// DiffTruncated is set if the middle of a large Diff was omitted. Input is always complete.
	DiffTruncated bool
	// Suggestions are allow rules that match this call, for use in [Permit.Rules].
	Suggestions []permission.Rule
}

// Permit is the response to a [Question]. The zero value denies the call.
type Permit struct {
	// Allow approves the call.
	Allow bool
	// Input, if set, replaces the call's arguments. The policy and the deny rules are evaluated again.
	Input json.RawMessage
	// Rules are added as allow rules for the lifetime of the agent.
	Rules []permission.Rule
	// Message tells the model why the call is denied.
	Message string
	// Interrupt also ends the prompt if the call is denied.
	Interrupt bool
}

type (
	// Hooks maps events to the hooks that run for them, in Claude Code's format.
	Hooks = hook.Config
	// HookEvent names an event, such as "PreToolUse".
	HookEvent = hook.Event
	// HookGroup is a list of hooks with a common matcher.
	HookGroup = hook.Group
	// Hook is a shell command or, if Callback is set, a Go function.
	Hook = hook.Hook
	// HookInput is the input of a hook.
	HookInput = hook.Input
	// HookOutput is the output of a hook.
	HookOutput = hook.Output
)
