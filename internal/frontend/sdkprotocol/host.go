package sdkprotocol

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"strconv"
	"sync"

	"github.com/errand/errand/internal/frontend/output"
)

var errHostDisconnected = errors.New("the host has closed stdin")

// hostClient sends requests to the host process and matches the responses to them. It is safe for
// concurrent use.
type hostClient struct {
	lines *output.Lines

	mu              sync.Mutex
	requestCount    int
	pendingRequests map[string]chan controlResponse
	isDisconnected  bool
}

// controlResponse is the body of a control_response.
type controlResponse struct {
	Subtype string         `json:"subtype"`
	ID      string         `json:"request_id"`
	Body    jsontext.Value `json:"response"`
	Error   string         `json:"error"`
}

func newHostClient(lines *output.Lines) *hostClient {
	return &hostClient{lines: lines, pendingRequests: map[string]chan controlResponse{}}
}

// sendRequest sends request and decodes the response body into reply. If ctx is canceled first, it
// sends a control_cancel_request.
func (h *hostClient) sendRequest(ctx context.Context, request, reply any) error {
	id, responses := h.registerRequest()
	if responses == nil {
		return errHostDisconnected
	}
	defer h.removeRequest(id)
	if err := h.lines.WriteRequest(id, request); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return cmp.Or(h.lines.WriteCancel(id), context.Cause(ctx))
	case response, ok := <-responses:
		switch {
		case ctx.Err() != nil: // both channels were ready; an interrupt overrides an approval
			return context.Cause(ctx)
		case !ok:
			return errHostDisconnected
		case response.Subtype != "success":
			return errors.New(cmp.Or(response.Error, "host error without a message"))
		case response.Body == nil:
			return nil
		}
		return decodeJSON(response.Body, reply)
	}
}

func (h *hostClient) registerRequest() (id string, responses chan controlResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.isDisconnected {
		return "", nil
	}
	h.requestCount++
	id = "errand_" + strconv.Itoa(h.requestCount)
	responses = make(chan controlResponse, 1)
	h.pendingRequests[id] = responses
	return id, responses
}

func (h *hostClient) removeRequest(id string) chan controlResponse {
	h.mu.Lock()
	defer h.mu.Unlock()
	responses := h.pendingRequests[id]
	delete(h.pendingRequests, id)
	return responses
}

// deliverResponse passes response to the pending request with the same ID. It discards late and
// duplicate responses.
func (h *hostClient) deliverResponse(response controlResponse) {
	if responses := h.removeRequest(response.ID); responses != nil {
		responses <- response
	}
}

// disconnect makes all pending and future requests fail with errHostDisconnected.
func (h *hostClient) disconnect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, responses := range h.pendingRequests {
		close(responses)
	}
	h.pendingRequests = nil
	h.isDisconnected = true
}

// relayMCPMessage sends a JSON-RPC message to the named MCP server in the host process and returns its
// response.
func (h *hostClient) relayMCPMessage(ctx context.Context, server string, message jsontext.Value) (jsontext.Value, error) {
	var reply struct {
		Message jsontext.Value `json:"mcp_response"`
	}
	err := h.sendRequest(ctx, struct {
		Subtype string         `json:"subtype"`
		Server  string         `json:"server_name"`
		Message jsontext.Value `json:"message"`
	}{"mcp_message", server, message}, &reply)
	return reply.Message, err
}
