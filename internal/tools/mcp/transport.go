package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/process"
)

const (
	maxMessageSize = 64 << 20
	// exitGracePeriod is the maximum wait between a server's exit and the end of its output.
	exitGracePeriod = 200 * time.Millisecond
)

func (s *serverClient) newTransport(opts Options) (sdk.Transport, error) {
	switch s.config.transportType() {
	case "stdio":
		var err error
		s.process, err = startServerProcess(s.config, opts, &s.output)
		return s.process, err
	case "sdk":
		if opts.Relay == nil {
			return nil, errors.New(`type "sdk" requires an SDK host and --input-format stream-json`)
		}
		return relayTransport{opts.Relay, s.name}, nil
	}
	endpoint, err := s.config.parseEndpoint()
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: sessionMonitor{headerTransport{endpoint, s.config.Headers}, &s.expiredSessions}}
	if s.config.transportType() == "sse" {
		return &sdk.SSEClientTransport{Endpoint: endpoint.String(), HTTPClient: client, MaxEventSize: maxMessageSize}, nil
	}
	// The tool list is fixed for the run, so the standalone stream is needed only for roots/list
	// requests.
	return &sdk.StreamableClientTransport{
		Endpoint: endpoint.String(), HTTPClient: client, MaxEventSize: maxMessageSize, MaxRetries: 2, DisableStandaloneSSE: !s.config.Roots,
	}, nil
}

// headerTransport adds headers to requests for endpoint's host only.
type headerTransport struct {
	endpoint *url.URL
	headers  map[string]string
}

func (w headerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if to := request.URL; to.Host == w.endpoint.Host && (to.Scheme == w.endpoint.Scheme || to.Scheme == "https") {
		request = request.Clone(request.Context())
		for name, value := range w.headers {
			request.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

// serverProcess is the process of a stdio server. It outlives its connections, so that a second
// handshake can follow a rejected one.
type serverProcess struct {
	conn     *process.Conn
	messages chan jsonrpc.Message
	// exited is closed after exitCode is set, and outputClosed after readErr is set.
	exited, outputClosed, closed chan struct{}
	exitCode                     int
	readErr                      error
	close                        func()
}

func startServerProcess(config ServerConfig, opts Options, output io.Writer) (*serverProcess, error) {
	base := pathutil.NewBase(opts.Dir, func(name string) string { return process.Getenv(opts.Env, name) })
	spec := process.Spec{Argv: append([]string{config.Command}, config.Args...), Dir: base.Expand(config.Cwd), Stderr: output}
	spec.Env = append(spec.Env, opts.Env...)
	for name, value := range config.Env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	conn, err := process.Connect(opts.Launcher, spec)
	if err != nil {
		return nil, err
	}
	c := &serverProcess{conn: conn, messages: make(chan jsonrpc.Message), exited: make(chan struct{}), outputClosed: make(chan struct{}), closed: make(chan struct{})}
	c.close = sync.OnceFunc(func() {
		close(c.closed)
		_ = conn.Close()
	})
	go c.readMessages(output)
	go func() {
		c.exitCode, _ = conn.Wait()
		close(c.exited)
		waitForClose(c.outputClosed) // A grandchild process may keep the pipe open.
		c.close()
	}()
	return c, nil
}

// readMessages decodes the server's stdout. Other lines, such as startup banners, are written to
// output.
func (c *serverProcess) readMessages(output io.Writer) {
	defer close(c.outputClosed)
	lines := bufio.NewScanner(c.conn)
	lines.Buffer(nil, maxMessageSize)
	for lines.Scan() {
		message, err := jsonrpc.DecodeMessage(bytes.Clone(textfile.TrimBOM(lines.Bytes())))
		if err != nil {
			fmt.Fprintf(output, "%s\n", lines.Bytes())
			continue
		}
		select {
		case c.messages <- message:
		case <-c.closed:
			return
		}
	}
	c.readErr = lines.Err()
}

func waitForClose(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-time.After(exitGracePeriod):
		return false
	}
}

// describeExit returns why the server stopped, or "" if it is still running.
func (c *serverProcess) describeExit() string {
	switch {
	case waitForClose(c.exited):
		return fmt.Sprintf("process exited with code %d", c.exitCode)
	case waitForClose(c.outputClosed) && errors.Is(c.readErr, bufio.ErrTooLong):
		return fmt.Sprintf("message exceeds the limit of %d MiB", maxMessageSize>>20)
	}
	return ""
}

func (c *serverProcess) Connect(context.Context) (sdk.Connection, error) {
	var writeMu sync.Mutex
	return newChannelConnection(c.messages, c.outputClosed, func(_ context.Context, _ jsonrpc.Message, data []byte) error {
		writeMu.Lock()
		defer writeMu.Unlock()
		_, err := c.conn.Write(append(data, '\n'))
		return err
	}), nil
}

// relayTransport connects to a server in an SDK host.
type relayTransport struct {
	relay Relay
	name  string
}

func (t relayTransport) Connect(context.Context) (sdk.Connection, error) {
	responses := make(chan jsonrpc.Message)
	var conn *channelConnection
	conn = newChannelConnection(responses, nil, func(ctx context.Context, message jsonrpc.Message, data []byte) error {
		rawResponse, err := t.relay(ctx, t.name, data)
		request, ok := message.(*jsonrpc.Request)
		if !ok || !request.IsCall() {
			return nil // A host that rejects a notification can still serve calls.
		}
		var body struct {
			Result json.RawMessage
			Error  *jsonrpc.Error
		}
		if err == nil {
			err = json.Unmarshal(rawResponse, &body)
		}
		response := &jsonrpc.Response{ID: request.ID, Result: body.Result, Error: err}
		if body.Error != nil {
			response.Error = body.Error
		}
		select {
		case responses <- response:
		case <-conn.closed:
		}
		return nil
	})
	return conn, nil
}

// channelConnection implements sdk.Connection with a receive channel and a send function.
type channelConnection struct {
	incoming    <-chan jsonrpc.Message
	inputClosed <-chan struct{}
	sendMessage func(ctx context.Context, message jsonrpc.Message, data []byte) error
	closed      chan struct{}
	closeOnce   sync.Once
}

func newChannelConnection(incoming <-chan jsonrpc.Message, ended <-chan struct{}, sendMessage func(context.Context, jsonrpc.Message, []byte) error) *channelConnection {
	return &channelConnection{incoming: incoming, inputClosed: ended, sendMessage: sendMessage, closed: make(chan struct{})}
}

func (c *channelConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-c.incoming:
		return message, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.inputClosed:
	case <-c.closed:
	}
	return nil, io.EOF
}

func (c *channelConnection) Write(ctx context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return c.sendMessage(ctx, message, data)
}

func (c *channelConnection) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return nil
}

func (c *channelConnection) SessionID() string { return "" }
