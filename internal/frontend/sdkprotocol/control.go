package sdkprotocol

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
)

// controlRequest contains the fields of every control request except initialize.
type controlRequest struct {
	Subtype      string `json:"subtype"`
	CancelQueued bool   `json:"cancel_queued"`
	PromptID     string `json:"message_uuid"`
	Mode         string `json:"mode"`
	Model        string `json:"model"`
	Message      struct {
		ID jsontext.Value `json:"id"`
	} `json:"message"`
}

// handleControlRequest executes the request in line and writes the response. It returns an error only
// if the agent fails to start.
func (s *Session) handleControlRequest(ctx context.Context, line inputLine) (startErr error) {
	var req controlRequest
	var body any
	err := line.err
	if err == nil && line.Request != nil {
		err = decodeJSON(line.Request, &req)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("invalid request on line %d of stdin: %w", line.lineNumber, err)
	case req.Subtype == "initialize":
		body, err = s.handleInitialize(ctx, line.Request)
		if s.agent == nil {
			startErr = err
		}
	default:
		startErr = s.startAgent(ctx, s.config.Options)
		if startErr != nil {
			err = startErr
		} else {
			body, err = s.executeControlRequest(ctx, req)
		}
	}
	s.writer.abortOnWriteError(s.host.lines.WriteResponse(line.RequestID, body, err))
	return startErr
}

func (s *Session) executeControlRequest(ctx context.Context, req controlRequest) (any, error) {
	switch req.Subtype {
	case "interrupt":
		return s.interruptTurn(req.CancelQueued), nil
	case "cancel_async_message":
		initialQueueLength := len(s.queue)
		s.queue = slices.DeleteFunc(s.queue, func(p queuedPrompt) bool { return p.id != "" && p.id == req.PromptID })
		return map[string]bool{"cancelled": len(s.queue) < initialQueueLength}, nil
	case "set_permission_mode":
		mode, err := permission.ParseMode(req.Mode)
		if err == nil {
			s.agent.SetPermissionMode(mode)
		}
		return map[string]string{"mode": mode.ClaudeName()}, err
	case "set_model":
		if req.Model == "default" {
			req.Model = ""
		}
		return struct{}{}, s.agent.SetModel(ctx, req.Model)
	case "mcp_status":
		return map[string][]serverStatus{"mcpServers": s.listServerStatuses()}, nil
	case "get_binary_version":
		return map[string]string{"version": errand.Version}, nil
	case "mcp_message":
		if req.Message.ID != nil {
			return nil, errors.New("errand does not accept requests from an in-process MCP server, only notifications")
		}
		return struct{}{}, nil
	}
	return nil, fmt.Errorf("errand does not support the control request %.60q", req.Subtype)
}

// interruptResponse lists prompts by their host-assigned IDs.
type interruptResponse struct {
	StillQueued []string `json:"still_queued"`
	Cancelled   []string `json:"cancelled,omitempty"`
}

func (s *Session) interruptTurn(cancelQueued bool) interruptResponse {
	if s.cancelTurn != nil {
		s.cancelTurn(agent.Fail(agent.Interrupted, "interrupted by the host"))
	}
	queuedIDs := []string{}
	for _, p := range s.queue {
		if p.id != "" {
			queuedIDs = append(queuedIDs, p.id)
		}
	}
	if !cancelQueued {
		return interruptResponse{StillQueued: queuedIDs}
	}
	s.queue = nil
	return interruptResponse{StillQueued: []string{}, Cancelled: queuedIDs}
}

type serverStatus struct {
	errand.MCPServer
	Tools []toolInfo `json:"tools"`
}

type toolInfo struct {
	Name string `json:"name"`
}

func (s *Session) listServerStatuses() []serverStatus {
	statuses := []serverStatus{}
	for _, server := range s.info.MCPServers {
		status := serverStatus{server, []toolInfo{}}
		for _, tool := range s.info.Tools {
			if name, ok := strings.CutPrefix(tool, tools.MCPPrefix+server.Name+"__"); ok {
				status.Tools = append(status.Tools, toolInfo{name})
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}
