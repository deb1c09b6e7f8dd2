package output

import (
	"cmp"
	"encoding/json"
	"errors"
	"uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

// ProtocolVersion is the Claude Code version whose protocol errand implements. The Agent SDKs use it
// for feature detection.
const ProtocolVersion = "2.1.358"

// StreamJSON prints a run in Claude Code's stream-json format.
type StreamJSON struct {
	Lines *Lines
	// Partial enables stream_event lines while a reply streams.
	Partial bool
	// ReplayUser echoes each prompt as a user line.
	ReplayUser bool
	// PromptID is the UUID that the host assigned to the current prompt, if any. It is included in the
	// echoed prompt and in the result.
	PromptID string
	// SessionID is included in every line. Init overwrites it.
	SessionID string

	// replies maps a parent tool call ID ("" for the main agent) to the reply in progress.
	replies map[string]*partialReply
}

type lineIDs struct {
	UUID      string `json:"uuid"`
	SessionID string `json:"session_id"`
}

type parentRef struct {
	Parent *string `json:"parent_tool_use_id"`
}

func newParentRef(event errand.Event) parentRef {
	if id := event.Subagent(); id != "" {
		return parentRef{&id}
	}
	return parentRef{}
}

type claudeInit struct {
	InitLine
	Protocol      string     `json:"claude_code_version"`
	APIKeySource  string     `json:"apiKeySource"`
	SlashCommands []string   `json:"slash_commands"`
	OutputStyle   string     `json:"output_style"`
	Plugins       []struct{} `json:"plugins"`
	UUID          string     `json:"uuid"`
}

type claudeResult struct {
	UUID           string `json:"uuid"`
	PromptID       string `json:"user_message_uuid,omitempty"`
	TerminalReason string `json:"terminal_reason,omitempty"`
}

type messageLine struct {
	Message wireMessage `json:"message"`
	parentRef
	IsReplay bool `json:"isReplay,omitempty"`
}

type wireMessage struct {
	Role    llm.Role       `json:"role"`
	Content []contentBlock `json:"content"`
}

type replyLine struct {
	Message wireReply `json:"message"`
	parentRef
}

type wireReply struct {
	wireMessage
	ID    string          `json:"id"`
	Type  string          `json:"type"`
	Model string          `json:"model"`
	Stop  *llm.StopReason `json:"stop_reason"`
	Usage llm.Usage       `json:"usage"`
}

// contentBlock is an Anthropic content block or delta. Pointer fields are keys that consumers require
// even when the value is empty.
type contentBlock struct {
	Type        string          `json:"type"`
	Text        *string         `json:"text,omitempty"`
	Thinking    *string         `json:"thinking,omitempty"`
	Signature   *string         `json:"signature,omitempty"`
	ID          string          `json:"id,omitempty"`
	Name        string          `json:"name,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	PartialJSON string          `json:"partial_json,omitempty"`
	ToolUseID   string          `json:"tool_use_id,omitempty"`
	Content     *string         `json:"content,omitempty"`
	IsError     *bool           `json:"is_error,omitempty"`
}

func newTextBlock(text string, isThinking bool) contentBlock {
	if isThinking {
		return contentBlock{Type: "thinking", Thinking: &text, Signature: new("")}
	}
	return contentBlock{Type: "text", Text: &text}
}

type retryLine struct {
	Attempt    int    `json:"attempt"`
	MaxRetries int    `json:"max_retries"`
	DelayMS    int64  `json:"retry_delay_ms"`
	Status     *int   `json:"error_status"`
	Error      string `json:"error"`
}

type compactLine struct {
	Metadata compactMetadata `json:"compact_metadata"`
}

type compactMetadata struct {
	Trigger string `json:"trigger"`
	Before  int    `json:"pre_tokens"`
	After   int    `json:"post_tokens"`
}

type hookResponseLine struct {
	agent.HookRun
	Output string `json:"output"`
}

type progressLine struct {
	agent.CallRef
	parentRef
	Elapsed float64 `json:"elapsed_time_seconds"`
}

func (s *StreamJSON) writeLine(kind, subtype string, body any) error {
	return s.Lines.Write(Kind{kind, subtype}, body, lineIDs{uuid.New().String(), s.SessionID})
}

// Init implements Printer.
func (s *StreamJSON) Init(info errand.Info) error {
	s.SessionID = info.SessionID
	return s.Lines.Write(Kind{"system", "init"}, claudeInit{
		InitLine: InitLine{info, SchemaVersion}, Protocol: ProtocolVersion, APIKeySource: "none", SlashCommands: info.Skills,
		OutputStyle: "default", Plugins: []struct{}{}, UUID: uuid.New().String(),
	})
}

// Result implements Printer.
func (s *StreamJSON) Result(result errand.Result) error {
	return s.Lines.Write(NewResultLine(result), claudeResult{uuid.New().String(), s.PromptID, formatTerminalReason(result.Failure())})
}

// formatTerminalReason returns Claude Code's terminal_reason for failure, or "" if none corresponds.
func formatTerminalReason(failure *agent.Failure) string {
	if failure == nil {
		return "completed"
	}
	switch failure.Reason {
	case agent.Interrupted:
		return "aborted_streaming"
	case agent.MaxTurns:
		return "max_turns"
	case agent.MaxCost, agent.OverBudget:
		return "budget_exhausted"
	case agent.StructuredOutput:
		return "structured_output_retry_exhausted"
	case agent.PromptBlocked:
		return "hook_stopped"
	case agent.ProviderError, agent.RateLimited, agent.NetworkUnreachable, agent.NotAuthenticated:
		return "api_error"
	}
	return ""
}

// Event implements Printer.
func (s *StreamJSON) Event(event errand.Event) error {
	switch e := event.(type) {
	case errand.TurnStart:
		s.beginReply(e, e.Model)
		return s.echoPrompts(e)
	case errand.TextDelta:
		return s.writeDelta(e)
	case errand.AssistantMessage:
		return s.writeAssistantMessage(e)
	case errand.ToolResult:
		result := contentBlock{Type: "tool_result", ToolUseID: e.ID, Content: &e.Text, IsError: &e.Failed}
		return s.writeLine("user", "", messageLine{Message: wireMessage{Role: llm.User, Content: []contentBlock{result}}, parentRef: newParentRef(e)})
	case errand.ToolProgress:
		return s.writeLine("tool_progress", "", progressLine{e.CallRef, newParentRef(e), e.Elapsed})
	case errand.ToolDenied:
		return s.writeLine("system", "permission_denied", e.Denial)
	case errand.Retry:
		s.beginReply(e, s.currentReply(e).model)
		return s.writeLine("system", "api_retry", newRetryLine(e))
	case errand.Compacted:
		if e.Subagent() == "" {
			return s.writeLine("system", "compact_boundary", compactLine{compactMetadata{"auto", e.TokensBefore, e.TokensAfter}})
		}
	case errand.Notice:
		return s.writeNotice(e)
	}
	return nil
}

func (s *StreamJSON) echoPrompts(turn errand.TurnStart) (err error) {
	for _, input := range turn.Input {
		if s.ReplayUser && input.Role == llm.User && !input.Note && turn.Subagent() == "" {
			echo := wireMessage{Role: llm.User, Content: []contentBlock{newTextBlock(input.Text(), false)}}
			id := lineIDs{cmp.Or(s.PromptID, uuid.New().String()), s.SessionID}
			err = errors.Join(err, s.Lines.Write(Kind{Type: "user"}, messageLine{Message: echo, IsReplay: true}, id))
		}
	}
	return err
}

// writeAssistantMessage writes one line per content block, as consumers of stream-json expect.
func (s *StreamJSON) writeAssistantMessage(e errand.AssistantMessage) error {
	s.currentReply(e).model = e.Model // differs from the turn's model if a fallback model replied
	err := s.endPartial(e)
	for _, part := range e.Message.Blocks {
		content := newTextBlock(part.Text, part.Type == llm.ThinkingBlock)
		if part.Call != nil {
			content = contentBlock{Type: "tool_use", ID: part.Call.ID, Name: part.Call.Name, Input: part.Call.Input()}
		} else if part.Text == "" {
			continue
		}
		err = cmp.Or(err, s.writeLine("assistant", "", replyLine{s.currentReply(e).buildMessage(e.Usage, content), newParentRef(e)}))
	}
	return err
}

func (s *StreamJSON) writeNotice(e errand.Notice) error {
	switch e.Kind {
	case agent.HookStarted:
		return s.writeLine("system", "hook_started", e.Hook)
	case agent.HookFinished:
		return s.writeLine("system", "hook_response", hookResponseLine{*e.Hook, e.Hook.Stdout + e.Hook.Stderr})
	case agent.Progress:
		return nil
	}
	return s.writeLine("system", "notice", e)
}

func newRetryLine(e errand.Retry) retryLine {
	const isOverloaded = 529
	line := retryLine{Attempt: e.Attempt, MaxRetries: e.MaxRetries, DelayMS: e.DelayMS, Error: "unknown"}
	if e.Status != 0 {
		line.Status = &e.Status
	}
	switch {
	case e.Kind == llm.RateLimited:
		line.Error = "rate_limit"
	case e.Status == isOverloaded:
		line.Error = "overloaded"
	case e.Status >= 500:
		line.Error = "server_error"
	}
	return line
}
