package hook

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

// Input is the JSON that a hook receives. Each event sets only the fields that apply to it.
type Input struct {
	Event          Event  `json:"hook_event_name"`
	SessionID      string `json:"session_id"`
	TranscriptPath string `json:"transcript_path"`
	Cwd            string `json:"cwd"`
	PermissionMode string `json:"permission_mode,omitempty"`
	// AgentID and AgentType are set inside a subagent.
	AgentID   string `json:"agent_id,omitempty"`
	AgentType string `json:"agent_type,omitempty"`

	ToolName     string          `json:"tool_name,omitempty"`
	ToolInput    json.RawMessage `json:"tool_input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	ToolResponse json.RawMessage `json:"tool_response,omitempty"` // PostToolUse: an object, or the result as a JSON string
	Error        string          `json:"error,omitempty"`         // PostToolUseFailure

	Prompt               string `json:"prompt,omitempty"`                 // UserPromptSubmit
	StopHookActive       bool   `json:"stop_hook_active"`                 // Stop: a hook blocked the previous stop
	LastAssistantMessage string `json:"last_assistant_message,omitempty"` // Stop, SubagentStop
	Trigger              string `json:"trigger,omitempty"`                // PreCompact: manual or auto
	CustomInstructions   string `json:"custom_instructions,omitempty"`    // PreCompact
	Source               string `json:"source,omitempty"`                 // SessionStart: startup or resume
	Reason               string `json:"reason,omitempty"`                 // SessionEnd

	// Needs lists the call's accesses, so that hooks for Edit and Write also run for each file of a patch.
	Needs []tool.Access `json:"-"`
	// Matches reports whether a permission rule could apply to the call. If it is nil, Hook.If is ignored.
	Matches func(rule string) bool `json:"-"`
}

// toClaudeFormat returns the input in the format that Claude Code hooks expect:
// file_path is absolute and clean, so that it is safe to match, and the response is an
// object.
func (in Input) toClaudeFormat() Input {
	var args map[string]json.RawMessage
	var path string
	key := cmp.Or(tools.Lookup(in.ToolName).PathArgument, "file_path")
	if len(in.Needs) > 0 && json.Unmarshal(in.ToolInput, &args) == nil && args[key] != nil {
		if access := in.Needs[0]; access.Kind == tool.Read || access.Kind == tool.Write {
			path = access.Target
			args[key] = encodeLine(path)
			in.ToolInput = encodeLine(args)
		}
	}
	var text string
	if len(in.ToolResponse) > 0 && json.Unmarshal(in.ToolResponse, &text) == nil {
		response := struct {
			Output   string  `json:"output"`
			Stdout   *string `json:"stdout,omitempty"`
			FilePath string  `json:"filePath,omitempty"`
			Success  bool    `json:"success"`
		}{Output: text, FilePath: path, Success: true}
		if in.ToolName == tools.Bash {
			response.Stdout = &text
		}
		in.ToolResponse = encodeLine(response)
	}
	return in
}

// encodeLine returns value as one JSON line with minimal escaping, because hooks often
// grep their input. It returns nil if value contains invalid JSON.
func encodeLine(value any) []byte {
	line, err := jsonv2.Marshal(value, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.PreserveRawStrings(false))
	if err != nil {
		return nil
	}
	return append(line, '\n')
}

// getMatchSubject returns the string that matchers are compared with. ok is false for
// an event that ignores matchers.
func (in Input) getMatchSubject() (name string, ok bool) {
	switch in.Event {
	case PreToolUse, PostToolUse, PostToolUseFailure:
		return in.ToolName, true
	case SessionStart:
		return in.Source, true
	case SessionEnd:
		return in.Reason, true
	case PreCompact:
		return in.Trigger, true
	case SubagentStop:
		return in.AgentType, true
	}
	return "", false
}

// Output is a hook's response: the JSON on a command's stdout.
type Output struct {
	// Continue set to false ends the run; StopReason gives the reason.
	Continue   *bool  `json:"continue,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
	// SystemMessage is a note for the user.
	SystemMessage string `json:"systemMessage,omitempty"`
	// Decision "block" blocks the event; Reason gives the reason.
	Decision string   `json:"decision,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Specific Specific `json:"hookSpecificOutput,omitzero"`
}

// Specific holds the event-specific fields of an Output.
type Specific struct {
	Event Event `json:"hookEventName,omitempty"`
	// AdditionalContext is text for the model.
	AdditionalContext string `json:"additionalContext,omitempty"`
	// The remaining fields are for PreToolUse. PermissionDecision is allow, ask, defer or deny.
	PermissionDecision       string          `json:"permissionDecision,omitempty"`
	PermissionDecisionReason string          `json:"permissionDecisionReason,omitempty"`
	UpdatedInput             json.RawMessage `json:"updatedInput,omitempty"`
}

// Outcome is the merged output of all hooks of one event. The zero value has no effect.
type Outcome struct {
	// Blocked rejects the call, prompt, compaction or stop. After a call, it means that
	// Reason must be sent to the model.
	Blocked bool
	// Ask and Allow are the other PreToolUse decisions. At most one of the three is set.
	Ask, Allow bool
	// Reason explains the decision, and By is the quoted command of the first hook that returned it.
	Reason, By string
	// UpdatedInput replaces the call's arguments. The caller must check permissions again.
	UpdatedInput json.RawMessage
	// Context is text for the model.
	Context string
	// Halt ends the run; HaltReason gives the reason.
	Halt       bool
	HaltReason string
	// Notes holds the hooks' messages and failures for the user. It does not include Reason.
	Notes []string
}

// Report describes one execution of a hook. It is sent at the start, and again with Done set.
type Report struct {
	ID    string `json:"hook_id"`
	Name  string `json:"hook_name"` // such as "PreToolUse:Bash"
	Event Event  `json:"hook_event"`
	Done  bool   `json:"-"`

	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode *int   `json:"exit_code,omitempty"` // nil unless a command exited
	Outcome  string `json:"outcome,omitempty"`   // success, error or cancelled
}
