package cli

import (
	"errors"
	"fmt"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// noValue is the sentinel for a flag whose optional value was omitted. An argument cannot contain NUL.
const noValue = "\x00"

// flagValues contains the parsed flags.
type flagValues struct {
	errand.Options
	printMode, version, verbose, debug bool
	includePartial, replayUser         bool
	// pickSession is set by --resume without a value.
	pickSession bool
	// promptTool is "stdio" if an SDK host handles permission prompts.
	promptTool                           string
	inputFormat, outputFormat            string
	transcript, debugFile                string
	files                                []string
	systemPrompt, appendedPrompt, schema textSource
}

// flagDef is a row of the flag table, which generates parsing, help, completion and docs/flags.md.
type flagDef struct {
	// names lists the canonical name, then its aliases, separated by spaces. shorthand is the one-letter alias.
	names, shorthand string
	// value is the placeholder shown in help. It is empty for a boolean flag.
	value  string
	help   string
	setter flagSetter
}

type flagGroup struct {
	// title is empty for the group of hidden flags.
	title string
	flags []flagDef
}

func (f *flagValues) buildTable() []flagGroup {
	return []flagGroup{
		{"General", []flagDef{
			{"print", "p", "", "Run one task non-interactively and exit", bindBool(&f.printMode)},
			{"version", "v", "", "Print the version", bindBool(&f.version)},
		}},
		{"Input", []flagDef{
			{"file", "f", "PATH", "Attach a text file, image or PDF", bindList(&f.files)},
			{"input-format", "", "text|stream-json", "Format of stdin; stream-json selects the two-way protocol", bindChoice(&f.inputFormat, "text", "stream-json")},
			{"system-prompt system", "", "TEXT", "Replace the system prompt", bindInlineText(&f.systemPrompt)},
			{"system-prompt-file", "", "PATH", "Replace the system prompt with a file's contents", bindFileText(&f.systemPrompt, "--system-prompt-file")},
			{"append-system-prompt", "", "TEXT", "Append text to the system prompt", bindInlineText(&f.appendedPrompt)},
			{"append-system-prompt-file", "", "PATH", "Append a file's contents to the system prompt", bindFileText(&f.appendedPrompt, "--append-system-prompt-file")},
			{"no-agents-md", "", "", "Do not read AGENTS.md or CLAUDE.md", bindBool(&f.NoAgentsMD)},
			{"cwd", "C", "DIR", "Set the working directory", bindString(&f.Dir)},
			{"add-dir", "", "DIR", "Add a directory to the workspace", bindList(&f.AddDirs)},
		}},
		{"Output", []flagDef{
			{"output-format", "", "FORMAT", "Format of stdout: text (default), json, stream-json or events", bindChoice(&f.outputFormat, "text", "json", "stream-json", "events")},
			{"json", "", "", "Equivalent to --output-format json", bindConstant(&f.outputFormat, "json")},
			{"format", "", "json", "Equivalent to --output-format events", bindMapping(&f.outputFormat, []string{"json", "default"}, "events", "text")},
			{"verbose", "", "", "Print reasoning, responses and tool calls to stderr", bindBool(&f.verbose)},
			{"include-partial-messages", "", "", "In stream-json, emit partial responses as they are generated", bindBool(&f.includePartial)},
			{"replay-user-messages", "", "", "In stream-json, echo each prompt", bindBool(&f.replayUser)},
			{"json-schema", "", "JSON|PATH", "Return structured output that conforms to this JSON Schema", bindJSONOrFile(&f.schema, "--json-schema")},
			{"transcript", "", "PATH", "Also write stream-json to a file", bindString(&f.transcript)},
			{"debug", "", "", "Write a debug log to a temporary file and print its path", bindBool(&f.debug)},
		}},
		{"Model", []flagDef{
			{"model", "m", "MODEL", "provider/model, an alias such as opus, an Ollama tag, local or auto", bindString(&f.Model)},
			{"base-url backend", "", "URL", "Base URL of the model API", bindString(&f.BaseURL)},
			{"reasoning effort", "", "LEVEL", "Reasoning effort: off, low, medium, high, xhigh or max", bindChoice(&f.Reasoning,
				llm.EffortOff, llm.EffortLow, llm.EffortMedium, llm.EffortHigh, llm.EffortXHigh, llm.EffortMax)},
			{"max-tokens", "", "N", "Maximum output tokens per response", bindPositiveInt(&f.MaxTokens)},
			{"temperature", "", "T", "Sampling temperature, from 0 to 2", bindParsed(&f.Temperature, parseTemperature)},
			{"context-window", "", "N", "Context window size in tokens", bindPositiveInt(&f.ContextWindow)},
			{"fallback-model", "", "A,B", "Fallback models to use, in order, when a request fails", bindCommaList(&f.FallbackModels)},
			{"advisor", "", "MODEL|off", "A second model that reviews the work", bindString(&f.Advisor)},
			{"agent", "", "NAME", "Agent to run: code, plan, explore, review or a custom agent", bindString(&f.Agent)},
		}},
		{"Permissions", []flagDef{
			{"permission-mode mode", "", "MODE", "plan, supervise, dont-ask, accept-edits, sandboxed or unsupervised", withCompletions(bindParsed(&f.PermissionMode, permission.ParseMode), permission.Modes())},
			{"allow allowed-tools allowedTools", "", "RULE", "Allow matching tool calls, such as 'Bash(git push *)'", bindList(&f.Allow)},
			{"deny disallowed-tools disallowedTools", "", "RULE", "Deny matching tool calls in every mode", bindList(&f.Deny)},
			{"ask", "", "RULE", "Require approval for matching tool calls in every mode", bindList(&f.Ask)},
			{"auto", "", "", "Approve permission prompts automatically", bindBool(&f.Auto)},
			{"godmode dangerously-skip-permissions yes", "", "", "Disable permission prompts and the sandbox; deny rules still apply", bindConstant(&f.PermissionMode, permission.Unsupervised)},
			{"tools", "", "A,B", `Enable only these tools; "" disables all`, bindParsed(&f.Tools, parseTools)},
			{"fail-on-denied", "", "", "Exit with code 5 if a tool call was denied", bindBool(&f.FailOnDenied)},
		}},
		{"Sandbox", []flagDef{
			{"sandbox", "", "on|off", "Run commands in the kernel sandbox (default on)", bindMapping(&f.Sandbox, []string{"on", "off"}, new(true), new(false))},
			{"allow-net", "", "HOST", "Allow network access to HOST, localhost:PORT, registries or all", bindList(&f.AllowNet)},
			{"unsandboxed", "", "RULE", "Run matching commands outside the sandbox", bindList(&f.Unsandboxed)},
			{"pass-env", "", "NAME", "Pass a secret environment variable to commands", bindList(&f.PassEnv)},
		}},
		{"Limits", []flagDef{
			{"max-turns", "", "N", "Maximum model turns per prompt (default 200)", bindPositiveInt(&f.MaxTurns)},
			{"max-cost max-budget-usd", "", "USD", "Maximum total cost in US dollars; exit code 3 when reached", bindParsed(&f.MaxCost, parseCost)},
			{"max-time", "", "TIME", "Maximum duration, in minutes or with a unit (90s); exit code 3 when reached", bindParsed(&f.MaxTime, parseDuration)},
		}},
		{"Sessions", []flagDef{
			{"continue", "c", "", "Resume the latest session in this directory", bindBool(&f.Continue)},
			{"resume session", "r", "ID|PATH", "Resume a session", flagSetter{applyValue: f.setResume}},
			{"fork fork-session", "", "", "Resume a copy of the session without modifying the original", bindBool(&f.Fork)},
			{"session-id", "", "UUID", "Set the ID of the new session", bindParsed(&f.SessionID, session.ParseID)},
			{"no-session-persistence", "", "", "Do not save the session", bindBool(&f.NoSessionPersistence)},
		}},
		{"Config", []flagDef{
			{"settings config", "", "JSON|PATH", "Load additional settings", bindList(&f.Settings)},
			{"mcp-config", "", "JSON|PATH", "Add MCP servers", bindList(&f.MCPConfig)},
			{"no-mcp", "", "", "Do not start MCP servers", bindBool(&f.NoMCP)},
			{"bare", "", "", "Ignore user and project configuration, except deny rules", bindBool(&f.Bare)},
		}},
		{"Verified work", []flagDef{
			{"check", "", "CMD", "Continue the task until this command exits with code 0", bindList(&f.Checks)},
			{"attempts", "", "N", "Run N attempts in parallel and apply the first whose checks pass", bindPositiveInt(&f.Attempts)},
			{"worktree", "", "", "Run in a git worktree and commit the changes to a branch", bindBool(&f.Worktree)},
			{"patch", "", "PATH", "Write the run's changes as a patch", bindString(&f.Patch)},
			{"record", "", "PATH", "Record the model's responses to a file", bindString(&f.Record)},
			{"replay", "", "PATH", "Replay recorded responses; run the tools without calling a model", bindString(&f.Replay)},
		}},
		{"Governance", []flagDef{
			{"policy", "", "PATH", "Apply a policy that no flag overrides", bindString(&f.Policy)},
			{"intent", "", "REF", "Ticket or change reference to associate with this run", bindString(&f.Intent)},
		}},
		{"", f.listSDKFlags()},
	}
}

// listSDKFlags returns the hidden flags that the Claude Agent SDKs pass.
func (f *flagValues) listSDKFlags() []flagDef {
	return []flagDef{
		{"permission-prompt-tool", "", "stdio", "", bindChoice(&f.promptTool, "stdio")},
		{"permission-prompts", "", "host|none", "", bindMapping(&f.promptTool, []string{"host", "none"}, "stdio", "")},
		{"setting-sources", "", "A,B", "", bindCommaList(&f.SettingSources)},
		{"strict-mcp-config", "", "", "", bindBool(&f.StrictMCP)},
		{"managed-settings", "", "JSON", "", bindList(&f.Settings)},
		{"debug-file", "", "PATH", "", bindString(&f.debugFile)},
		{"thinking", "", "MODE", "", flagSetter{applyValue: f.setThinking}},
		{"max-thinking-tokens", "", "N", "", bindParsed(&f.Reasoning, parseThinkingTokens)},

		{"include-hook-events", "", "", "", ignoreFlag()},
		{"await-initialize", "", "", "", ignoreFlag()},
		{"allow-dangerously-skip-permissions", "", "", "", ignoreFlag()},
		{"managed-settings-in-initialize", "", "", "", ignoreFlag()},
		{"initialize-fields", "", "A,B", "", ignoreFlag()},
		{"thinking-display", "", "MODE", "", ignoreFlag()},

		{"betas", "", "A,B", "", rejectFlag("set the provider's headers in the settings")},
		{"task-budget", "", "N", "", rejectFlag("use the budget.tokens setting")},
		{"resume-session-at", "", "ID", "", rejectFlag("a session always resumes from its last message")},
		{"resume-drops-turn", "", "ID", "", rejectFlag("a session always resumes from its last message")},
		{"session-mirror", "", "", "", rejectFlag("use --transcript")},
		{"channels", "", "NAME", "", rejectFlag("send each message as a prompt")},
		{"plugin-dir plugin-dir-no-mcp", "", "DIR", "", rejectFlag("put skills and agents under .errand/")},
		{"project-config-root", "", "DIR", "", rejectFlag("use --settings")},
	}
}

func (f *flagValues) setResume(ref string) error {
	if ref == "" {
		// An unset shell variable must not silently start a new session.
		return errors.New("the session ID must not be empty")
	}
	f.Resume = ref
	f.pickSession = ref == noValue
	if f.pickSession {
		f.Resume = ""
	}
	return nil
}

func (f *flagValues) setThinking(mode string) error {
	switch mode {
	case "disabled":
		f.Reasoning = llm.EffortOff
	case "adaptive", "enabled":
	default:
		return fmt.Errorf("must be adaptive, enabled or disabled, got %q", mode)
	}
	return nil
}
