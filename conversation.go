package errand

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/prompt/compose"
	"github.com/errand/errand/internal/prompt/input"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/mcp"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// conversation is one message history with its agent definition, model, gate and tools.
// An agent has one main conversation, and one for each running subagent.
type conversation struct {
	services   *agentServices
	scope      agent.Scope
	definition *project.Agent
	gate       *permission.Gate
	hooks      *hook.Dispatcher
	// history is replaced only by the prompt that is running, and only outside its loop.
	history            *agent.History
	nestedInstructions *project.NestedInstructions
	// callableTools includes the tools that are not offered because of the gate or the model.
	callableTools []tool.Tool
	// pendingModel is set by SetModel, and applied at the next turn.
	pendingModel atomic.Pointer[llm.Model]

	mu    sync.Mutex
	model llm.Model
	// pendingNotes are sent at the next turn.
	pendingNotes []*llm.Message
	// ruleRevokers remove the allow rules that skills have added.
	ruleRevokers []func()
}

func newConversation(s *agentServices, scope agent.Scope, definition *project.Agent, gate *permission.Gate, model llm.Model, messages []*llm.Message) *conversation {
	c := &conversation{
		services: s, scope: scope, definition: definition, gate: gate, model: model,
		history: agent.NewHistory(messages), nestedInstructions: s.project.NewNestedInstructions(),
	}
	c.hooks = &hook.Dispatcher{Runner: s.hooks, AddCommonFields: c.addCommonHookFields, Mask: s.maskText, Warn: s.events.emitWarning}
	for _, t := range s.tools.tools {
		if definition.AllowsTool(t.Name) && (c.isMain() || !tools.Lookup(t.Name).MainAgentOnly) {
			c.callableTools = append(c.callableTools, t)
		}
	}
	return c
}

// newMainConversation takes ownership of the resumed session's history.
func newMainConversation(s *agentServices) *conversation {
	openedSession := s.session.Session()
	c := newConversation(s, agent.Scope{}, s.mainDefinition, s.environment.MainGate(), s.models.Main, openedSession.History)
	openedSession.History = nil // lets compaction free the messages

	// A project without team memory does not pay the tokens for this tool.
	o := &s.config.options
	if c.definition.AllowsTool(tools.ProposeNote) && s.config.settings.UseProject && o.selectsTool(tools.ProposeNote) &&
		s.enforcer.HasMemory() && !o.isCustomTool(tools.ProposeNote) {
		c.callableTools = append(c.callableTools, s.enforcer.NewProposeTool(c.gate))
	}
	return c
}

func (c *conversation) isMain() bool { return c.scope.Parent == "" }

func (c *conversation) getModel() llm.Model {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.model
}

func (c *conversation) setModel(model llm.Model) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.model = model
}

// getNextModel returns the model of the next turn.
func (c *conversation) getNextModel() llm.Model {
	if model := c.pendingModel.Load(); model != nil {
		return *model
	}
	return c.getModel()
}

// listOfferedTools returns the tools that requests declare to the model.
func (c *conversation) listOfferedTools() (specs []llm.ToolSpec) {
	offersPatches := c.getModel().Patches || slices.Contains(c.services.config.options.Tools, tools.ApplyPatch)
	var localTools, mcpTools []tool.Tool
	for _, t := range c.callableTools {
		switch {
		case !c.gate.IsToolAvailable(t.Name), t.Name == tools.ApplyPatch && !offersPatches:
		case tools.IsMCP(t.Name):
			mcpTools = append(mcpTools, t)
		default:
			localTools = append(localTools, t)
		}
	}
	for _, t := range append(localTools, mcp.SelectOfferedTools(mcpTools)...) {
		specs = append(specs, t.ToolSpec)
	}
	return c.filterToolsForModel(specs)
}

// findTool returns the callable tool with name. It also finds the tools that replace a long list of MCP tools.
func (c *conversation) findTool(name string) (tool.Tool, bool) {
	hasName := func(t tool.Tool) bool { return t.Name == name }
	candidates := c.callableTools
	if !slices.ContainsFunc(candidates, hasName) {
		candidates = mcp.SelectOfferedTools(slices.DeleteFunc(slices.Clone(candidates), func(t tool.Tool) bool {
			return !tools.IsMCP(t.Name) || !c.gate.IsToolAvailable(t.Name)
		}))
	}
	if i := slices.IndexFunc(candidates, hasName); i >= 0 {
		return candidates[i], true
	}
	return tool.Tool{}, false
}

func containsTool(specs []llm.ToolSpec, name string) bool {
	return slices.ContainsFunc(specs, func(spec llm.ToolSpec) bool { return spec.Name == name })
}

// canRead reports whether the model may read path without approval.
func (c *conversation) canRead(path string) bool {
	return c.gate.Evaluate(tools.Read, []tool.Access{{Kind: tool.Read, Target: path}}).Verdict == permission.Allow
}

// newLoop returns the conversation's loop for run, without a reviewer.
func (c *conversation) newLoop(run *promptRun) *agent.Loop {
	s := c.services
	specs := c.listOfferedTools()
	client := run.newClient(c.scope, c.withAssistance(run, c.getModel()), "work")
	client.Fallbacks = s.models.Fallbacks
	client.Resolve = func(ctx context.Context, name string) (llm.Model, error) {
		model, err := s.models.Resolve(ctx, name)
		return c.withAssistance(run, model), err
	}
	return &agent.Loop{
		Client: client, Summarizer: s.models.Cheap, History: c.history, MaxTurns: s.config.resolveMaxTurns(c.definition),
		Request: llm.Request{
			System: c.buildSystemPrompt(specs), Tools: specs, CacheKey: s.session.ID(), MaxTokens: s.config.options.MaxTokens,
			Temperature: s.config.options.Temperature, Reasoning: s.config.resolveReasoning(s.mainDefinition),
		},
		Dispatch:        func(call llm.Call) agent.Job { return dispatchCall(run, c, call) },
		PollMessages:    func(context.Context) ([]*llm.Message, error) { return c.takeNotes(), nil },
		AllowCompaction: c.hooks.AllowCompaction,
		OffloadMessage: func(message *llm.Message) *llm.Message {
			return run.mainConversation.newInputFormatter().OffloadInputs(message)
		},
		Evictor: c.nestedInstructions,
	}
}

// queueNote adds note to the next turn.
func (c *conversation) queueNote(note *llm.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingNotes = append(c.pendingNotes, note)
}

// takeNotes removes and returns the queued notes, except pinned ones that the history already contains.
func (c *conversation) takeNotes() []*llm.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	notes := slices.DeleteFunc(c.pendingNotes, func(note *llm.Message) bool { return note.Pinned && c.hasPinnedNote(note.Text()) })
	c.pendingNotes = nil
	return notes
}

// hasPinnedNote reports whether a pinned note in the history starts with prefix.
func (c *conversation) hasPinnedNote(prefix string) bool {
	return slices.ContainsFunc(c.history.Messages(), func(m *llm.Message) bool {
		return m.Note && m.Pinned && strings.HasPrefix(m.Text(), prefix)
	})
}

// joinUserPrompts returns all prompts of the conversation, because the latest may be only "continue".
func (c *conversation) joinUserPrompts() string {
	var promptTexts []string
	for _, message := range c.history.Messages() {
		if message.Pinned && !message.Note {
			promptTexts = append(promptTexts, message.Text())
		}
	}
	return strings.Join(promptTexts, "\n\n")
}

func (c *conversation) newInputFormatter() input.Formatter {
	s := c.services
	specs := c.listOfferedTools()
	return input.Formatter{
		Window:     c.getModel().Window,
		Searchable: containsTool(specs, tools.Read) || containsTool(specs, tools.Grep) || containsTool(specs, tools.Bash),
		Dir:        s.environment.CreateTempDir, SaveFile: s.session.Session().SaveInput, Masker: s.environment.Masker, Warn: s.events.emitWarning,
	}
}

func (c *conversation) newComposer() compose.Composer {
	return compose.Composer{
		Model: c.getModel(), Masker: c.services.environment.Masker, NewFormatter: c.newInputFormatter,
		ExpandCommand: c.expandSkillCommand, ExpandPath: c.services.config.options.expandPath, CanRead: c.canRead,
	}
}

// restoreStoredInputs copies the large inputs of the session's earlier runs, whose temporary
// directories no longer exist, into the current one.
func (c *conversation) restoreStoredInputs() {
	if len(c.history.Messages()) == 0 {
		return
	}
	s := c.services
	paths, err := s.session.Session().RestoreInputs(s.environment.CreateTempDir)
	if err != nil {
		s.events.emitWarning("cannot restore the session's stored input: " + err.Error())
	}
	if len(paths) > 0 {
		c.queueNote(s.newPinnedNote("The stored input was restored to " + filepath.ToSlash(strings.Join(paths, ", "))))
	}
}

// expandSkillCommand replaces "/name arguments" with the skill's instructions, and grants the
// skill's allow rules unless the caller has disabled the skill.
func (c *conversation) expandSkillCommand(prompt string) string {
	text, skill := c.services.project.ExpandCommand(prompt)
	if skill == nil || len(skill.Grants) == 0 {
		return text
	}
	decision := c.gate.Evaluate(tools.Skill, []tool.Access{{Kind: tool.Invoke, Target: skill.Name}})
	if decision.Verdict == permission.Deny || !c.services.config.options.selectsTool(tools.Skill) {
		c.services.events.emitWarning("/" + skill.Name + " runs without its allowed-tools, because a rule or --tools disables that skill")
	} else {
		c.grantSkillRules(skill)
	}
	return text
}

// grantSkillRules adds the skill's allow rules to the root gate, because a child gate cannot allow
// more than its parent. In plan mode, only the caller's own allow rules apply.
func (c *conversation) grantSkillRules(skill *project.Skill) {
	if c.gate.Mode() == permission.Plan {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ruleRevokers = append(c.ruleRevokers, c.services.environment.RootGate.AddTemporaryRules(skill.Grants...))
}

// revokeSkillRules must be called at the end of a prompt or a subagent.
func (c *conversation) revokeSkillRules() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, revokeRules := range c.ruleRevokers {
		revokeRules()
	}
	c.ruleRevokers = nil
}

func (c *conversation) addCommonHookFields(in *hook.Input) {
	in.SessionID = c.services.session.ID()
	in.TranscriptPath = c.services.session.Session().Path
	in.Cwd = c.services.config.options.Dir
	in.PermissionMode = c.gate.Mode().ClaudeName()
	if !c.isMain() {
		in.AgentID = c.scope.Parent
		in.AgentType = c.definition.Name
	}
}

func (c *conversation) fireSessionStart(ctx context.Context) error {
	source := "startup"
	if len(c.history.Messages()) > 0 {
		source = "resume"
	}
	outcome, err := c.hooks.Fire(ctx, hook.Input{Event: hook.SessionStart, Source: source})
	if outcome.Context != "" {
		c.queueNote(c.services.newPinnedNote(outcome.Context))
	}
	return err
}

func (c *conversation) firePromptSubmit(ctx context.Context, prompt string) error {
	addedContext, err := c.hooks.SubmitPrompt(ctx, prompt)
	if addedContext != "" {
		c.queueNote(c.services.newNote(addedContext))
	}
	return err
}
