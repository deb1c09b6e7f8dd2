//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/sourcegraph/jsonrpc2"
	"github.com/tidwall/gjson"
)

// Under these executable names, this program is a stub server that responds immediately, so that only
// errand's overhead is measured.
const (
	mcpProgram = "mcp-server"
	lspProgram = "language-server"
)

const hookOutput = `{"hookSpecificOutput":{"additionalContext":"` + hookNote + `"}}`

// installStubs copies this executable into scratchDir, where the sandbox can be granted read access.
func (b *benchmark) installStubs() error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	original := filepath.Join(b.scratchDir, sdkProgram)
	if err := os.WriteFile(original, self, 0o755); err != nil {
		return err
	}
	for _, name := range []string{mcpProgram, lspProgram} {
		if err := os.Link(original, filepath.Join(b.scratchDir, name)); err != nil {
			return err
		}
	}
	return nil
}

type sumOperands struct {
	A int `json:"a"`
	B int `json:"b"`
}

func (t sumOperands) formatSum() string { return fmt.Sprint(t.A + t.B) }

// newSumServer returns an MCP server with toolCount tools, named add0, add1 and so on.
func newSumServer(toolCount int) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "maths"}, nil)
	for i := range toolCount {
		addTool := &mcp.Tool{Name: fmt.Sprint("add", i), Description: fmt.Sprintf("Adds two numbers of kind %d.", i)}
		mcp.AddTool(server, addTool, func(_ context.Context, _ *mcp.CallToolRequest, in sumOperands) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.formatSum()}}}, nil, nil
		})
	}
	return server
}

func newSumHandler(toolCount int) http.Handler {
	server := newSumServer(toolCount)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func runMCP() error { return newSumServer(1).Run(context.Background(), &mcp.StdioTransport{}) }

// runLSP runs a language server that resolves every definition to line 2 of the requested file.
func runLSP() error {
	handleRequest := func(_ context.Context, _ *jsonrpc2.Conn, request *jsonrpc2.Request) (any, error) {
		switch request.Method {
		case "initialize":
			return json.RawMessage(`{"capabilities":{"diagnosticProvider":{}}}`), nil
		case "textDocument/definition":
			const locationFormat = `[{"uri":%s,"range":{"start":{"line":1,"character":0},"end":{"line":1,"character":4}}}]`
			return json.RawMessage(fmt.Sprintf(locationFormat, gjson.GetBytes(*request.Params, "textDocument.uri").Raw)), nil
		}
		return nil, nil
	}
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
	<-jsonrpc2.NewConn(context.Background(), jsonrpc2.NewBufferedStream(stdio, jsonrpc2.VSCodeObjectCodec{}), jsonrpc2.HandlerWithError(handleRequest)).DisconnectNotify()
	return nil
}
