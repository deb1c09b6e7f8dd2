package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/base/async"
	"github.com/errand/errand/internal/process/tail"
	"github.com/errand/errand/tool"
)

const (
	defaultToolTimeout = 10 * time.Minute
	// closeTimeout is the timeout for closing a remote session.
	closeTimeout = 500 * time.Millisecond
	// handshakeVersion is the last protocol version that starts with an initialize request.
	handshakeVersion    = "2025-11-25"
	maxTools            = 10_000
	maxServerNameLength = 48
)

type serverClient struct {
	name   string
	config ServerConfig
	// startErr is the error that prevented startup, if any.
	startErr error
	session  atomic.Pointer[sdk.ClientSession]
	// connectSession opens a new session. renewMu serializes its calls after start.
	connectSession func(context.Context) (*sdk.ClientSession, error)
	renewMu        sync.Mutex
	// expiredSessions is the set of session IDs that received a 404 response.
	expiredSessions sync.Map
	definitions     []*sdk.Tool
	// process is set for a stdio server, and output contains the tail of its log.
	process *serverProcess
	output  tail.Buffer

	mu sync.Mutex
	// activeCalls maps progress tokens to the calls in progress.
	activeCalls map[string]*tool.Call
	callCount   int
}

func (s *serverClient) start(ctx context.Context, opts Options) error {
	if err := s.config.Validate(); err != nil {
		return err
	}
	if s.name == "" || len(s.name) > maxServerNameLength {
		return fmt.Errorf("the name must have 1 to %d characters because it prefixes tool names, got %d", maxServerNameLength, len(s.name))
	}
	transport, err := s.newTransport(opts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, opts.StartupTimeout)
	defer cancel()
	step := "initialize"
	// The SDK ignores ctx while it is blocked writing to a server that does not read.
	s.connectSession = func(ctx context.Context) (*sdk.ClientSession, error) {
		return s.initializeSession(ctx, transport, opts)
	}
	session, err := async.Await(ctx, func() (*sdk.ClientSession, error) { return s.connectSession(ctx) })
	if err == nil {
		s.session.Store(session)
		step = "tools/list"
		s.definitions, err = async.Await(ctx, func() ([]*sdk.Tool, error) { return s.listTools(ctx) })
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = &TimeoutError{Step: "mcp:" + s.name + ":" + step, Timeout: opts.StartupTimeout, output: s.output.FormatErrorSuffix()}
	case ctx.Err() == nil:
		err = s.describeError(err)
	}
	s.close()
	return err
}

func (s *serverClient) initializeSession(ctx context.Context, transport sdk.Transport, opts Options) (*sdk.ClientSession, error) {
	capabilities := &sdk.ClientCapabilities{}
	if s.config.Roots {
		capabilities = nil // The SDK's default enables only roots.
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "errand", Version: cmp.Or(opts.Version, "dev")}, &sdk.ClientOptions{
		Capabilities:                capabilities,
		ProgressNotificationHandler: s.handleProgress,
	})
	for _, dir := range opts.Roots {
		if s.config.Roots {
			uri := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(dir))}
			client.AddRoots(&sdk.Root{URI: uri.String()}) //nolint:staticcheck // deprecated, but file servers rely on it
		}
	}
	// The newer handshake is tried second, because it crashes some older servers.
	session, err := client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if _, isRejected := errors.AsType[*jsonrpc.Error](err); isRejected && ctx.Err() == nil {
		if session, err := client.Connect(ctx, transport, nil); err == nil {
			return session, nil
		}
	}
	return session, err
}

func (s *serverClient) listTools(ctx context.Context) (definitions []*sdk.Tool, _ error) {
	if capabilities := s.session.Load().InitializeResult().Capabilities; capabilities == nil || capabilities.Tools == nil {
		return nil, nil
	}
	for definition, err := range s.session.Load().Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, definition)
		if len(definitions) > maxTools {
			return nil, fmt.Errorf("tools/list exceeds the limit of %d tools", maxTools)
		}
	}
	return definitions, nil
}

func (s *serverClient) callTool(ctx context.Context, call *tool.Call, name string, args json.RawMessage) (tool.Result, error) {
	timeout := cmp.Or(time.Duration(min(s.config.ToolTimeout, 1e9)*float64(time.Second)), defaultToolTimeout)
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	token, unregisterCall := s.registerCall(call)
	defer unregisterCall()
	params := &sdk.CallToolParams{Name: name, Arguments: args}
	params.SetProgressToken(token)
	result, err := async.Await(callCtx, func() (*sdk.CallToolResult, error) { return s.callWithRenewal(callCtx, params) })
	switch {
	case err == nil:
		return convertResult(result), nil
	case ctx.Err() != nil:
		return tool.Result{}, ctx.Err()
	case callCtx.Err() != nil:
		return tool.Result{}, fmt.Errorf("MCP server %q timed out after %s (toolTimeout); the call may have taken effect", s.name, timeout)
	}
	return tool.Result{}, fmt.Errorf("MCP server %q: %w", s.name, s.describeError(err))
}

func (s *serverClient) registerCall(call *tool.Call) (token string, unregisterCall func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.activeCalls == nil {
		s.activeCalls = map[string]*tool.Call{}
	}
	s.callCount++
	token = "call-" + strconv.Itoa(s.callCount)
	s.activeCalls[token] = call
	return token, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.activeCalls, token)
	}
}

// handleProgress forwards a progress notification. It holds s.mu so that none is delivered after
// its call returns.
func (s *serverClient) handleProgress(_ context.Context, request *sdk.ProgressNotificationClientRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := request.Params
	if report == nil {
		return
	}
	token, _ := report.ProgressToken.(string)
	if call := s.activeCalls[token]; call != nil {
		count := fmt.Sprint(report.Progress)
		if report.Total > 0 {
			count += fmt.Sprint(" of ", report.Total)
		}
		call.Progress(tool.Clip(cmp.Or(report.Message, count), 500))
	}
}

// describeError adds the server's exit status to err and removes credentials from it.
func (s *serverClient) describeError(err error) error {
	_, isRPCError := errors.AsType[*jsonrpc.Error](err)
	if s.process != nil && !isRPCError {
		if exitDescription := s.process.describeExit(); exitDescription != "" {
			return errors.New(exitDescription + s.output.FormatErrorSuffix())
		}
	}
	text := err.Error()
	if endpoint, err := s.config.parseEndpoint(); err == nil {
		// Hosted servers often have an API key in the path or the query.
		text = strings.ReplaceAll(text, endpoint.Host+endpoint.RequestURI(), endpoint.Host)
		if strings.Contains(text, "Unauthorized") {
			text += `; set a token in "headers"; OAuth login is not supported`
		}
	}
	return errors.New(tool.Clip(text, maxTextBytes))
}

func (s *serverClient) close() {
	if s.process != nil {
		s.process.close()
	}
	if session := s.session.Load(); session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_, _ = async.Await(ctx, func() (any, error) { return nil, session.Close() })
	}
}
