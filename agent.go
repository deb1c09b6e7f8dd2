package errand

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/async"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// Agent is one session with a model. It runs one prompt at a time; concurrent calls of
// [Agent.Run] and [Agent.Stream] wait for each other. Agents are independent, so any number
// can run in one process. The caller must call [Agent.Close].
type Agent struct {
	services         *agentServices
	mainConversation *conversation
	runner           promptRunner

	// runMutex is held for the duration of a prompt.
	runMutex  sync.Mutex
	isClosed  atomic.Bool
	closeOnce func() error
}

// Run creates an agent, runs one prompt and closes the agent. It reports every
// failure, including one during start-up, through [Result.Err].
func Run(ctx context.Context, prompt string, options Options) Result {
	a, err := New(ctx, options)
	if err != nil {
		return Failed(ctx, err)
	}
	result := a.Run(ctx, Prompt{Text: prompt})
	if err := a.Close(); err != nil && !result.IsError {
		return result.With(agent.FailureOf(ctx, err))
	}
	return result
}

// New calls [Prepare] and then [Setup.Start]. ctx applies only to start-up. The error is
// an [*agent.Failure], which [Failed] converts to a [Result].
func New(ctx context.Context, options Options) (*Agent, error) {
	setup, err := async.Await(ctx, func() (*Setup, error) { return Prepare(options) })
	if err != nil {
		return nil, agent.FailureOf(ctx, err)
	}
	return setup.Start(ctx)
}

// Run runs prompt until the model answers, a limit is reached or ctx is canceled. In
// each case, the agent accepts another prompt afterward.
func (a *Agent) Run(ctx context.Context, prompt Prompt) Result {
	return a.runWithListener(ctx, prompt, nil)
}

// Stream is like [Agent.Run], but yields the prompt's events in order. The last event is
// [Done]. The run blocks until each event is consumed, and ending the iteration early interrupts it.
func (a *Agent) Stream(ctx context.Context, prompt Prompt) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		ctx, cancel := context.WithCancel(ctx)
		events := make(chan Event)
		go func() {
			defer close(events)
			a.runWithListener(ctx, prompt, func(event Event) { events <- event })
		}()
		defer func() {
			cancel()
			for range events { // drain the channel so that the run can return
			}
		}()
		for event := range events {
			if !yield(event) {
				return
			}
		}
	}
}

func (a *Agent) runWithListener(ctx context.Context, prompt Prompt, listener func(Event)) Result {
	a.runMutex.Lock()
	defer a.runMutex.Unlock()
	events := a.services.events
	events.setListener(listener)
	defer events.setListener(nil)

	if a.isClosed.Load() {
		result := Failed(ctx, newUsageError("the agent is closed; call New with Options.Resume to continue its session"))
		events.notifyObservers(Done{Result: result})
		return result
	}
	return newPromptRun(a.services, a.mainConversation).executePrompt(ctx, a.runner, prompt)
}

// Info returns the agent's current session, model, mode and tools. It may be called while a prompt runs.
func (a *Agent) Info() Info {
	s := a.services
	info := Info{
		SessionID: s.session.ID(), Version: Version, Dir: s.config.options.Dir,
		Model: a.mainConversation.getNextModel().Name, PermissionMode: a.mainConversation.gate.Mode().ClaudeName(),
		Sandbox: s.environment.SandboxTier(), Tools: []string{}, MCPServers: s.tools.listMCPServers(),
		Skills: s.project.Commands(), Agents: []string{},
	}
	for _, spec := range a.mainConversation.listOfferedTools() {
		info.Tools = append(info.Tools, spec.Name)
	}
	for _, definition := range s.project.Agents {
		info.Agents = append(info.Agents, definition.Name)
	}
	return info
}

// History returns the messages of the main conversation. It blocks while a prompt runs.
func (a *Agent) History() []*llm.Message {
	a.runMutex.Lock()
	defer a.runMutex.Unlock()
	return a.mainConversation.history.Messages()
}

// SetModel selects the model for the next and later turns. An empty name selects the
// agent's initial model. It may be called while a prompt runs.
func (a *Agent) SetModel(ctx context.Context, name string) error {
	models := a.services.models
	model, err := models.Resolve(ctx, cmp.Or(name, models.MainName))
	if err == nil {
		a.mainConversation.pendingModel.Store(&model)
	}
	return err
}

// SetPermissionMode changes the permission mode immediately, even while a prompt runs.
func (a *Agent) SetPermissionMode(mode permission.Mode) {
	a.services.environment.RootGate.SetMode(mode, "a permission mode change in this session")
}

// Close terminates every process that the agent started and releases its session.
// Repeated calls return the result of the first.
func (a *Agent) Close() error {
	a.isClosed.Store(true)
	return a.closeOnce()
}

// Info describes an agent. Its JSON encoding is the init line of the JSON output formats.
type Info struct {
	SessionID string `json:"session_id"`
	Version   string `json:"errand_version"`
	// Dir is the working directory, which is inside the worktree if there is one.
	Dir   string `json:"cwd"`
	Model string `json:"model"`
	// PermissionMode is the name that Claude Code uses for the mode.
	PermissionMode string `json:"permissionMode"`
	// Sandbox is the sandbox tier, or "off".
	Sandbox string `json:"sandbox"`
	// Tools lists the tools that are offered to the model.
	Tools      []string    `json:"tools"`
	MCPServers []MCPServer `json:"mcp_servers"`
	// Skills lists the skills that a prompt can invoke as /name.
	Skills []string `json:"skills"`
	// Agents lists the agent definitions.
	Agents []string `json:"agents"`
}

// MCPServer is the start-up status of an MCP server.
type MCPServer struct {
	Name string `json:"name"`
	// Status is "connected", "failed" or "disabled".
	Status string `json:"status"`
}
