package sdkprotocol

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/config/hook"
)

// blockingHookTimeoutSeconds is the default timeout of a callback that blocks on failure.
const blockingHookTimeoutSeconds = 30

// hookMatcher is a group of host callbacks that share a matcher.
type hookMatcher struct {
	Matcher   hook.Matcher `json:"matcher"`
	Callbacks []string     `json:"hookCallbackIds"`
	Timeout   float64      `json:"timeout"`
	OnFailure string       `json:"onFailure"`
}

func (m hookMatcher) blocksOnFailure() bool { return m.OnFailure != "" && m.OnFailure != "continue" }

// buildHooks converts the host's callbacks to hooks. A callback for an unsupported event is an error
// if it can block an action; otherwise it is skipped with a warning and allApplied is false.
func (s *Session) buildHooks(matchers map[hook.Event][]hookMatcher) (hooks errand.Hooks, allApplied bool, err error) {
	hooks = errand.Hooks{}
	allApplied = true
	for _, event := range slices.Sorted(maps.Keys(matchers)) {
		for _, m := range matchers[event] {
			// SessionEnd is unsupported because the host has closed stdin by then and cannot respond.
			switch isSupported := slices.Contains(hook.Events(), event) && event != hook.SessionEnd; {
			case isSupported:
				hooks[event] = append(hooks[event], s.buildHookGroup(event, m))
			case m.blocksOnFailure() || event == "PermissionRequest":
				return nil, false, fmt.Errorf("errand does not support %s callbacks; use PreToolUse or canUseTool to restrict tool calls", event)
			default:
				allApplied = false
				s.writer.printWarning("errand does not support %s callbacks; the callback is ignored", event)
			}
		}
	}
	return hooks, allApplied, nil
}

func (s *Session) buildHookGroup(event hook.Event, m hookMatcher) errand.HookGroup {
	group := errand.HookGroup{Matcher: m.Matcher}
	for _, id := range m.Callbacks {
		h := errand.Hook{Command: id, Timeout: m.Timeout, Callback: s.newHookCallback(id)}
		// PreToolUse already blocks on any failure, and a failed Stop hook must not prevent the model from
		// stopping.
		if m.blocksOnFailure() && event != hook.PreToolUse && event != hook.Stop && event != hook.SubagentStop {
			timeoutSeconds := cmp.Or(m.Timeout, blockingHookTimeoutSeconds)
			h.Callback = blockOnFailure(h.Callback, timeoutSeconds)
			h.Timeout = 2 * timeoutSeconds
		}
		group.Hooks = append(group.Hooks, h)
	}
	return group
}

func (s *Session) newHookCallback(id string) hook.Callback {
	return func(ctx context.Context, in errand.HookInput) (out errand.HookOutput, err error) {
		body := jsontext.Value("{}")
		err = s.host.sendRequest(ctx, struct {
			Subtype   string           `json:"subtype"`
			ID        string           `json:"callback_id"`
			Input     errand.HookInput `json:"input"`
			ToolUseID string           `json:"tool_use_id,omitempty"`
		}{"hook_callback", id, in, in.ToolUseID}, &body)
		if err != nil {
			return out, err
		}
		// Replacing tool output is unsupported. Stop the run, so that the model does not receive output that
		// the host tried to redact.
		if gjson.GetBytes(body, "hookSpecificOutput.updated*ToolOutput").Type != gjson.Null {
			return errand.HookOutput{Continue: new(false), StopReason: "errand cannot replace a tool's output"}, nil
		}
		err = decodeJSON(body, &out)
		return out, err
	}
}

// blockOnFailure wraps callback so that an error, or no response within the given seconds, results in
// a block decision.
func blockOnFailure(callback hook.Callback, timeoutSeconds float64) hook.Callback {
	return func(ctx context.Context, in errand.HookInput) (errand.HookOutput, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(min(timeoutSeconds, 1e8)*float64(time.Second)))
		defer cancel()
		out, err := callback(ctx, in)
		if err != nil {
			out = errand.HookOutput{Decision: "block", Reason: "the hook failed: " + err.Error()}
		}
		return out, nil
	}
}
