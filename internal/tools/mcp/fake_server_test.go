package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

var stdout = os.Stdout //nolint:forbidigo // it is the fake server's connection

// TestMain runs the test binary as a stdio server if FAKE_MCP names a behavior.
func TestMain(m *testing.M) {
	behavior := os.Getenv("FAKE_MCP")
	switch behavior {
	case "":
		os.Exit(m.Run())
	case "crash":
		fmt.Fprintln(os.Stderr, "TOKEN is required")
		os.Exit(3)
	case "ignore-sigterm":
		signal.Ignore(syscall.SIGTERM)
		defer time.Sleep(time.Hour)
	case "sleep":
		time.Sleep(time.Hour)
	}
	fmt.Fprintln(stdout, "startup banner on stdout")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if response := buildResponse(behavior, lines.Bytes()); response != nil {
			fmt.Fprintf(stdout, "%s\r\n", response)
		}
	}
}

func buildResponse(behavior string, message []byte) json.RawMessage {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name      string
			Arguments json.RawMessage
		}
	}
	panicOnError(json.Unmarshal(message, &request))
	reply := func(key, value string) json.RawMessage {
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:%s}`, request.ID, key, value)
	}
	text := func(text string) json.RawMessage {
		return reply("result", fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text))
	}
	switch {
	case request.ID == nil, behavior == "hang:"+request.Method, request.Params.Name == "hang":
		return nil
	case behavior == "modern" && request.Method == "initialize", request.Params.Name == "reject":
		return reply("error", `{"code":-32601,"message":"method not found"}`)
	case behavior == "modern" && request.Method == "server/discover":
		return reply("result", `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
	case request.Method == "initialize":
		if ownMarker, peerMarker, ok := strings.Cut(behavior, "|"); ok { // Respond only after the other server has received its request.
			panicOnError(os.WriteFile(ownMarker, nil, 0o600))
			for _, err := os.Stat(peerMarker); err != nil; _, err = os.Stat(peerMarker) {
				time.Sleep(time.Millisecond)
			}
		}
		return reply("result", `{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}`)
	case request.Method == "tools/list":
		return reply("result", `{"tools":[{"name":"echo"},{"name":"hang"},{"name":"stop-reading"},{"name":"exit"},{"name":"reject"},{"name":"pids"}]}`)
	case request.Params.Name == "stop-reading":
		time.Sleep(time.Hour)
	case request.Params.Name == "exit":
		fmt.Fprintln(os.Stderr, "out of memory")
		os.Exit(9)
	case request.Params.Name == "pids":
		grandchild := exec.Command(os.Args[0])
		grandchild.Env = []string{"FAKE_MCP=sleep"}
		grandchild.Stdout = stdout
		panicOnError(grandchild.Start())
		return text(fmt.Sprint(os.Getpid(), grandchild.Process.Pid))
	case request.Params.Name == "echo":
		return text(string(request.Params.Arguments))
	}
	panic("unknown method " + request.Method) // Some real servers also crash here.
}
