package mcp

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// deliveryCountKey is the context key of an *atomic.Int32 that counts the POST
// requests of one tool call that the server may have processed.
type deliveryCountKey struct{}

// sessionMonitor detects expired sessions at the HTTP level. The SDK's errors
// are insufficient: it ignores a 404 that has a JSON-RPC body, and it reports
// the same error to calls that the server had already accepted.
type sessionMonitor struct {
	next            http.RoundTripper
	expiredSessions *sync.Map
}

func (m sessionMonitor) RoundTrip(request *http.Request) (*http.Response, error) {
	deliveryCount, isToolCall := request.Context().Value(deliveryCountKey{}).(*atomic.Int32)
	if !isToolCall || request.Method != http.MethodPost {
		deliveryCount = new(atomic.Int32)
	}
	deliveryCount.Add(1)
	response, err := m.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch response.StatusCode {
	case http.StatusNotFound:
		if sessionID := request.Header.Get("Mcp-Session-Id"); sessionID != "" {
			m.expiredSessions.Store(sessionID, true)
		}
		deliveryCount.Add(-1)
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		deliveryCount.Add(-1)
	}
	return response, nil
}

// callWithRenewal calls a tool. If the session has expired and the server did
// not receive the call, it opens a new session and retries once.
func (s *serverClient) callWithRenewal(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	session := s.session.Load()
	var deliveryCount atomic.Int32
	result, err := session.CallTool(context.WithValue(ctx, deliveryCountKey{}, &deliveryCount), params)
	if _, isExpired := s.expiredSessions.Load(session.ID()); err == nil || !isExpired {
		return result, err
	}
	if deliveryCount.Load() > 0 {
		return nil, fmt.Errorf("the session expired during the call, which may have taken effect: %w", err)
	}
	session, err = s.renewSession(ctx, session)
	if err != nil {
		return nil, fmt.Errorf("cannot renew the expired session: %w", err)
	}
	return session.CallTool(ctx, params)
}

// renewSession replaces expiredSession, unless a concurrent call has already done so.
func (s *serverClient) renewSession(ctx context.Context, expiredSession *sdk.ClientSession) (*sdk.ClientSession, error) {
	s.renewMu.Lock()
	defer s.renewMu.Unlock()
	if currentSession := s.session.Load(); currentSession != expiredSession {
		return currentSession, nil
	}
	session, err := s.connectSession(ctx)
	if err != nil {
		return nil, err
	}
	s.session.Store(session)
	go expiredSession.Close() // Close waits for pending calls, and the session no longer exists.
	return session, nil
}
