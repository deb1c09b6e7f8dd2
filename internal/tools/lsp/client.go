package lsp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"sync"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/process/tail"
)

// serverClient is the connection to one running server. It is not safe for concurrent use.
type serverClient struct {
	serverDefinition
	root    string
	process *process.Conn
	rpc     *jsonrpc2.Conn
	stderr  tail.Buffer
	// supportsPullDiagnostics is set if the server implements textDocument/diagnostic. Otherwise
	// diagnostics are pushed.
	supportsPullDiagnostics bool
	// hasUnversionedDiagnostics is set if pushed diagnostics omit the document version.
	hasUnversionedDiagnostics bool
	// openDocuments contains the documents that are open in the server, and fingerprints the state
	// of the workspace files at the last synchronization.
	openDocuments map[string]*openDocument
	fingerprints  map[string]fileutil.Fingerprint

	// The remaining fields are written by handleMessage, which then signals updates.
	updates           chan struct{}
	mu                sync.Mutex
	diagnosticsByPath map[string]publishedDiagnostics
	// progressTokens contains the tokens of server tasks in progress, such as indexing.
	progressTokens map[string]bool
}

type publishedDiagnostics struct {
	URI         string       `json:"uri"`
	Version     int          `json:"version"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

func launchServer(server serverDefinition, opts Options) (*serverClient, error) {
	c := &serverClient{
		serverDefinition: server, root: opts.Root, openDocuments: map[string]*openDocument{},
		updates: make(chan struct{}, 1), diagnosticsByPath: map[string]publishedDiagnostics{}, progressTokens: map[string]bool{},
	}
	var err error
	c.process, err = process.Connect(opts.Launcher, process.Spec{Argv: append([]string{server.Command}, server.Args...), Dir: opts.Root, Stderr: &c.stderr})
	if err != nil {
		return nil, err
	}
	stream := queuedStream{c.process, make(chan []byte, 1<<12)}
	c.rpc = jsonrpc2.NewConn(context.Background(), jsonrpc2.NewBufferedStream(stream, jsonrpc2.VSCodeObjectCodec{}),
		jsonrpc2.HandlerWithError(c.handleMessage), jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	go stream.forwardWrites(c.process, c.rpc.DisconnectNotify())
	go func() {
		_, _ = c.process.Wait()
		c.close() // A grandchild process may keep the pipe open.
	}()
	return c, nil
}

// queuedStream buffers writes, so that a server that stops reading does not block the client.
type queuedStream struct {
	io.Reader
	queue chan []byte
}

func (q queuedStream) Write(p []byte) (int, error) {
	select {
	case q.queue <- bytes.Clone(p):
		return len(p), nil
	default:
		return 0, errors.New("the server's input queue is full")
	}
}

func (q queuedStream) Close() error { return nil }

func (q queuedStream) forwardWrites(to io.Writer, done <-chan struct{}) {
	for {
		select {
		case data := <-q.queue:
			_, _ = to.Write(data) // A dead server is detected by its exit.
		case <-done:
			return
		}
	}
}

func (c *serverClient) initialize(ctx context.Context) error {
	type workspaceFolder struct {
		URI  string `json:"uri"`
		Name string `json:"name"`
	}
	params := struct {
		// ProcessID is null, because a sandboxed server cannot see errand's process and would
		// exit.
		ProcessID    *int              `json:"processId"`
		RootURI      string            `json:"rootUri"`
		Folders      []workspaceFolder `json:"workspaceFolders"`
		Capabilities json.RawMessage   `json:"capabilities"`
		Options      json.RawMessage   `json:"initializationOptions,omitempty"`
	}{nil, convertPathToURI(c.root), []workspaceFolder{{convertPathToURI(c.root), filepath.Base(c.root)}}, json.RawMessage(clientCapabilities), c.InitializationOptions}
	var result struct {
		Capabilities struct{ DiagnosticProvider *json.RawMessage }
	}
	var err error
	c.fingerprints, err = c.fingerprintFiles(ctx)
	if err != nil {
		return err
	}
	if err := c.sendRequest(ctx, "initialize", params, &result); err != nil {
		return err
	}
	c.supportsPullDiagnostics = result.Capabilities.DiagnosticProvider != nil
	c.sendNotification("initialized", struct{}{})
	return nil
}

func (c *serverClient) sendRequest(ctx context.Context, method string, params, result any) error {
	const contentModified, serverCancelled = -32801, -32802
	for {
		err := c.rpc.Call(ctx, method, params, result)
		rpcErr, isRPCError := errors.AsType[*jsonrpc2.Error](err)
		switch {
		case !isRPCError:
			return err
		case rpcErr.Code != contentModified && rpcErr.Code != serverCancelled:
			return responseError(rpcErr.Message)
		}
		c.waitUntil(ctx, debounceDelay, func() bool { return false })
	}
}

// responseError is the message of a JSON-RPC error response.
type responseError string

func (e responseError) Error() string { return string(e) }

// sendNotification ignores errors, because the next request reports them.
func (c *serverClient) sendNotification(method string, params any) {
	_ = c.rpc.Notify(context.Background(), method, params)
}

func (c *serverClient) handleMessage(_ context.Context, _ *jsonrpc2.Conn, request *jsonrpc2.Request) (any, error) {
	var params struct {
		publishedDiagnostics
		Items []struct{}
		Token json.RawMessage
		Value struct{ Kind string }
	}
	if request.Params != nil {
		_ = json.Unmarshal(*request.Params, &params) // Other methods may use these field names with other types.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch request.Method {
	case "workspace/configuration":
		return params.Items, nil // Empty settings for each item.
	case "workspace/applyEdit":
		return json.RawMessage(`{"applied":false}`), nil
	case "textDocument/publishDiagnostics":
		c.diagnosticsByPath[convertURIToPath(params.URI)] = params.publishedDiagnostics
	case "$/progress":
		if params.Value.Kind == "end" {
			delete(c.progressTokens, string(params.Token))
		} else {
			c.progressTokens[string(params.Token)] = true
		}
	default:
		return nil, nil
	}
	select {
	case c.updates <- struct{}{}:
	default:
	}
	return nil, nil
}

// waitUntil reports whether condition became true within timeout. It calls condition with c.mu
// held.
func (c *serverClient) waitUntil(ctx context.Context, timeout time.Duration, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		c.mu.Lock()
		ok := condition()
		c.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-c.updates:
		case <-ctx.Done():
			return false
		case <-c.rpc.DisconnectNotify():
			return false
		}
	}
}

func (c *serverClient) isIdle() bool { return len(c.progressTokens) == 0 }

func (c *serverClient) isDisconnected() bool {
	select {
	case <-c.rpc.DisconnectNotify():
		return true
	default:
		return false
	}
}

// describeError replaces err with the server's exit status or a timeout message, if either
// applies.
func (c *serverClient) describeError(err error) error {
	switch {
	case c.isDisconnected():
		c.close()
		exit, _ := c.process.Wait()
		return fmt.Errorf("%s exited with code %d%s", c.name, exit, c.stderr.FormatErrorSuffix())
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s timed out", c.name)
	}
	return err
}

func (c *serverClient) close() {
	_ = c.rpc.Close()
	_ = c.process.Close()
}
