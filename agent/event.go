package agent

import (
	"encoding/json"
	"reflect"

	"github.com/errand/errand/llm"
)

// Event is one entry in a run's event stream. Events are totally ordered and never
// dropped; every output format and the session file derive from them.
type Event interface {
	// Type is the event's name in JSON, such as "tool_call".
	Type() string
	// Subagent returns the ID of the Agent call that emitted the event, or "".
	Subagent() string
}

// Scope identifies the conversation of an event: the main one, or a subagent's.
type Scope struct {
	Parent string `json:"parent_tool_use_id,omitempty"`
}

// Subagent implements Event.
func (s Scope) Subagent() string { return s.Parent }

// InScope returns a copy of event with its Scope set to scope.
func InScope(event Event, scope Scope) Event {
	// Every event type embeds a Scope, so reflection avoids a type switch.
	eventCopy := reflect.New(reflect.TypeOf(event)).Elem()
	eventCopy.Set(reflect.ValueOf(event))
	eventCopy.FieldByName("Scope").Set(reflect.ValueOf(scope))
	return eventCopy.Interface().(Event)
}

// TurnStart is emitted at the start of each turn.
type TurnStart struct {
	Scope
	Turn  int    `json:"turn"`
	Model string `json:"model"`
	// Input holds the prompts and notes that were appended for this turn.
	Input []*llm.Message `json:"-"`
}

// TextDelta is a fragment of a streaming reply. A Retry invalidates the earlier deltas of its turn.
type TextDelta struct {
	Scope
	Text     string `json:"text"`
	Thinking bool   `json:"thinking,omitempty"`
}

// AssistantMessage is a complete reply.
type AssistantMessage struct {
	Scope
	Model   string         `json:"model"`
	Text    string         `json:"text"`
	Stop    llm.StopReason `json:"stop_reason"`
	Usage   llm.Usage      `json:"usage"`
	Message *llm.Message   `json:"-"`
}

// CallRef identifies the tool call of an event.
type CallRef struct {
	ID   string `json:"tool_use_id"`
	Name string `json:"tool_name"`
}

// ToolCall is emitted before a call's permission check and execution.
type ToolCall struct {
	Scope
	CallRef
	Input json.RawMessage `json:"tool_input"`
}

// ToolProgress reports the progress of a long-running call.
type ToolProgress struct {
	Scope
	CallRef
	Text    string  `json:"text"`
	Elapsed float64 `json:"elapsed_time_seconds"`
}

// ToolResult is emitted for every call, including a denied one, in call order.
type ToolResult struct {
	Scope
	CallRef
	Text   string `json:"text"`
	Failed bool   `json:"is_error"`
	Diff   string `json:"diff,omitempty"`
	// Denial is set when the call never ran because it was denied.
	Denial  *Denial      `json:"-"`
	Message *llm.Message `json:"-"`
}

// Denial records a call that was not allowed.
type Denial struct {
	CallRef
	Input json.RawMessage `json:"tool_input"`
	// Rule is the rule, mode or hook that denied the call.
	Rule string `json:"rule"`
	// Message names the source of Rule and the option that would allow the call.
	Message string `json:"message"`
}

// ToolDenied is emitted before the ToolResult of a denied call.
type ToolDenied struct {
	Scope
	Denial
}

// Retry reports that a request will be sent again.
type Retry struct {
	Scope
	Attempt    int           `json:"attempt"`
	MaxRetries int           `json:"max_retries"`
	DelayMS    int64         `json:"retry_delay_ms"`
	Kind       llm.ErrorKind `json:"kind"`
	Status     int           `json:"status,omitempty"`
	Error      string        `json:"error"`
}

// Compacted reports that the history was replaced. Token counts are estimates.
type Compacted struct {
	Scope
	// Method is "trim", "summary" or "reasoning".
	Method       string         `json:"method"`
	TokensBefore int            `json:"pre_tokens"`
	TokensAfter  int            `json:"post_tokens"`
	History      []*llm.Message `json:"-"`
}

// Usage reports the tokens and cost of one request, including a failed one.
type Usage struct {
	Scope
	Model string `json:"model"`
	// Purpose is "work", "summary" or "advice".
	Purpose string    `json:"purpose"`
	Usage   llm.Usage `json:"usage"`
	// CostUSD is nil when the price is unknown.
	CostUSD *float64 `json:"cost_usd"`
}

// Notice is a warning or status message for the user.
type Notice struct {
	Scope
	Kind NoticeKind `json:"kind"`
	Text string     `json:"text,omitempty"`
	Hook *HookRun   `json:"hook,omitempty"`
}

// NoticeKind classifies a Notice.
type NoticeKind string

// The kinds of notice.
const (
	Warning     NoticeKind = "warning"
	ModelSwitch NoticeKind = "model_switch"
	// Progress is transient text for a status line, such as download progress.
	Progress     NoticeKind = "progress"
	CheckRan     NoticeKind = "check"
	HookStarted  NoticeKind = "hook_started"
	HookFinished NoticeKind = "hook_finished"
)

// HookRun describes one run of a hook.
type HookRun struct {
	ID       string `json:"hook_id"`
	Name     string `json:"hook_name"`
	Event    string `json:"hook_event"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Outcome  string `json:"outcome,omitempty"`
}

// Type implements Event.
func (TurnStart) Type() string { return "turn_start" }

// Type implements Event.
func (TextDelta) Type() string { return "text_delta" }

// Type implements Event.
func (AssistantMessage) Type() string { return "assistant_message" }

// Type implements Event.
func (ToolCall) Type() string { return "tool_call" }

// Type implements Event.
func (ToolProgress) Type() string { return "tool_progress" }

// Type implements Event.
func (ToolResult) Type() string { return "tool_result" }

// Type implements Event.
func (ToolDenied) Type() string { return "tool_denied" }

// Type implements Event.
func (Retry) Type() string { return "retry" }

// Type implements Event.
func (Compacted) Type() string { return "compacted" }

// Type implements Event.
func (Usage) Type() string { return "usage" }

// Type implements Event.
func (Notice) Type() string { return "notice" }
