package mcp

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/tool"
)

// sessionServer is a streamable HTTP server that has at most one valid session.
type sessionServer struct {
	notFoundBody string

	mu                      sync.Mutex
	sessionID               string
	sessionCount, callCount int
}

func (s *sessionServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/mcp/" {
		http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		return
	}
	body := must(io.ReadAll(r.Body))
	bodyContains := func(text string) bool { return strings.Contains(string(body), text) }
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case bodyContains(`"initialize"`):
		s.sessionCount++
		s.sessionID = fmt.Sprint("session-", s.sessionCount)
		w.Header().Set("Mcp-Session-Id", s.sessionID)
	case r.Header.Get("Mcp-Session-Id") != s.sessionID, bodyContains("alwaysExpired"):
		http.Error(w, s.notFoundBody, http.StatusNotFound)
		return
	case bodyContains("expireDuringCall"):
		s.callCount++
		s.sessionID = ""
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 1\nretry: 1\ndata: \n\n")
		return
	case bodyContains(`"tools/call"`):
		s.callCount++
	case !bodyContains(`"id"`):
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(buildResponse("plain", body))
}

func (s *sessionServer) expireSession() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessionID = ""
}

func (s *sessionServer) assertCounts(t *testing.T, expectedSessions, expectedCalls int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessionCount != expectedSessions {
		t.Errorf("expected %d sessions, got %d", expectedSessions, s.sessionCount)
	}
	if s.callCount != expectedCalls {
		t.Errorf("expected %d executed calls, got %d", expectedCalls, s.callCount)
	}
}

func startSessionServer(t *testing.T, notFoundBody string) (*sessionServer, []tool.Tool) {
	handler := &sessionServer{notFoundBody: notFoundBody}
	httpServer := httptest.NewServer(handler)
	t.Cleanup(httpServer.Close)
	return handler, startServers(t, newTestOptions(t, serverConfigs{"s": {URL: httpServer.URL + "/mcp"}})).Tools()
}

func TestExpiredSessionIsRenewedOnce(t *testing.T) {
	for name, notFoundBody := range map[string]string{
		"text body":     "session not found",
		"JSON-RPC body": `{"jsonrpc":"2.0","id":3,"error":{"code":-32001,"message":"session not found"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			remoteServer, serverTools := startSessionServer(t, notFoundBody)
			remoteServer.expireSession()
			var calls sync.WaitGroup
			for index := range 4 {
				calls.Go(func() {
					expected := fmt.Sprintf(`{"index":%d}`, index)
					actual, err := runTool(serverTools, "mcp__s__echo", expected)
					if actual.Text != expected {
						t.Errorf("expected %s, got %q (error %v)", expected, actual.Text, err)
					}
				})
			}
			calls.Wait()
			remoteServer.assertCounts(t, 2, 4)

			_, err := runTool(serverTools, "mcp__s__echo", `{"alwaysExpired":true}`)
			assertErrorContains(t, err, "session not found")
			remoteServer.assertCounts(t, 3, 4)
		})
	}
}

func TestAcceptedCallIsNotRepeatedAfterSessionExpires(t *testing.T) {
	remoteServer, serverTools := startSessionServer(t, "session not found")
	_, err := runTool(serverTools, "mcp__s__echo", `{"expireDuringCall":true}`)
	assertErrorContains(t, err, "may have taken effect")
	remoteServer.assertCounts(t, 1, 1)
	must(runTool(serverTools, "mcp__s__echo", `{}`))
	remoteServer.assertCounts(t, 2, 2)
}
