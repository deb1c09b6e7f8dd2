package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/tool"
)

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

type serverConfigs = map[string]ServerConfig

func newFakeConfig(behavior string) ServerConfig {
	return ServerConfig{Command: must(os.Executable()), Env: map[string]string{"FAKE_MCP": behavior}}
}

func newTestOptions(t *testing.T, servers serverConfigs) Options {
	host := process.NewHost([]string{"PATH=" + os.Getenv("PATH")})
	t.Cleanup(func() { _ = host.Close() })
	return Options{Servers: servers, Launcher: host, Dir: t.TempDir(), StartupTimeout: time.Minute}
}

func startServers(t *testing.T, opts Options) *Servers {
	t.Helper()
	servers, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = servers.Close() })
	return servers
}

func prepareCall(tools []tool.Tool, name, args string) (tool.Action, error) {
	for _, t := range tools {
		if t.Name == name {
			return t.Prepare(json.RawMessage(args))
		}
	}
	panic("no tool " + name)
}

func runTool(tools []tool.Tool, name, args string) (tool.Result, error) {
	return must(prepareCall(tools, name, args)).Run(context.Background(), &tool.Call{})
}

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s: expected %+v, got %+v", name, expected, actual)
	}
}

func assertContains(t *testing.T, actual, expected string) {
	t.Helper()
	if !strings.Contains(actual, expected) {
		t.Errorf("expected text containing %q, got %.500q", expected, actual)
	}
}

func assertErrorContains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("expected an error containing %q, got %v", part, err)
		}
	}
}

func TestServersStartConcurrently(t *testing.T) {
	a := filepath.Join(t.TempDir(), "a")
	b := filepath.Join(t.TempDir(), "b")
	optionalConfig := newFakeConfig("crash")
	optionalConfig.Optional = true
	opts := newTestOptions(t, serverConfigs{"b": newFakeConfig(b + "|" + a), "a": newFakeConfig(a + "|" + b), "c": optionalConfig, "d": {Disabled: true}, "e": newFakeConfig("modern")})
	var warnings string
	opts.Warn = func(text string) { warnings += text }
	servers := startServers(t, opts)
	expected := []Status{{"a", "connected"}, {"b", "connected"}, {"c", "failed"}, {"d", "disabled"}, {"e", "connected"}}
	assertEqual(t, "statuses", servers.Statuses(), expected)
	assertContains(t, warnings, "TOKEN is required")
	for _, name := range []string{"mcp__a__echo", "mcp__e__echo"} {
		const args = `{"id":9007199254740993}`
		assertEqual(t, name, must(runTool(servers.Tools(), name, args)).Text, args)
	}
}

func TestRequiredServerFailureCancelsStartup(t *testing.T) {
	for expected, config := range map[string]ServerConfig{
		"exited with code 3; its last output was:\nTOKEN is required": newFakeConfig("crash"),

		"no-such-program":      {Command: "no-such-program"},
		`"ws" is not`:          {Type: "ws", URL: "ws://127.0.0.1"},
		"either":               {},
		`requires "url"`:       {Type: "HTTP"},
		"must be an http":      {URL: "localhost:1"},
		"requires an SDK host": {Type: "sdk"},
	} {
		_, err := Start(t.Context(), newTestOptions(t, serverConfigs{"bad": config, "slow": newFakeConfig("hang:initialize")}))
		assertErrorContains(t, err, `MCP server "bad"`, expected)
	}
}

func TestStartupTimeoutReportsStep(t *testing.T) {
	for _, step := range []string{"initialize", "tools/list"} {
		opts := newTestOptions(t, serverConfigs{"s": {Type: "sdk"}})
		opts.StartupTimeout = 300 * time.Millisecond
		opts.Relay = func(_ context.Context, _ string, message json.RawMessage) (json.RawMessage, error) {
			if strings.Contains(string(message), `"`+step+`"`) {
				<-t.Context().Done()
			}
			return buildResponse("plain", message), nil
		}
		_, err := Start(t.Context(), opts)
		if timeout, ok := errors.AsType[*TimeoutError](err); !ok || timeout.Step != "mcp:s:"+step {
			t.Errorf("expected a TimeoutError at step %s, got %v", step, err)
		}
	}
}

func TestToolCallErrors(t *testing.T) {
	shortTimeout := newFakeConfig("plain")
	shortTimeout.ToolTimeout = 0.1
	tools := startServers(t, newTestOptions(t, serverConfigs{"s": newFakeConfig("plain"), "t": shortTimeout})).Tools()
	_, err := runTool(tools, "mcp__t__hang", `{}`)
	assertErrorContains(t, err, "timed out after 100ms")
	_, _ = runTool(tools, "mcp__t__stop-reading", `{}`)
	_, err = runTool(tools, "mcp__t__echo", `{"fills the pipe":"`+strings.Repeat("x", 1<<20)+`"}`)
	assertErrorContains(t, err, "timed out")
	_, err = prepareCall(tools, "mcp__s__echo", `[1]`)
	assertErrorContains(t, err, "JSON object")
	_, err = runTool(tools, "mcp__s__reject", `{}`)
	assertErrorContains(t, err, "method not found")
	must(runTool(tools, "mcp__s__pids", `{}`)) // A grandchild now keeps the server's stdout open.
	for _, name := range []string{"mcp__s__exit", "mcp__s__echo"} {
		_, err = runTool(tools, name, `{}`)
		assertErrorContains(t, err, "exited with code 9", "out of memory")
	}
}

func TestCloseTerminatesProcesses(t *testing.T) {
	for _, behavior := range []string{"ignore-sigterm", "plain"} {
		opts := newTestOptions(t, serverConfigs{"s": newFakeConfig(behavior)})
		servers := startServers(t, opts)
		pids := strings.Fields(must(runTool(servers.Tools(), "mcp__s__pids", `{}`)).Text)
		isRunning := func(pid string) bool {
			process, err := os.FindProcess(must(strconv.Atoi(pid)))
			return err == nil && process.Signal(syscall.Signal(0)) == nil
		}
		panicOnError(servers.Close())
		if isRunning(pids[0]) {
			t.Errorf("%s: expected the server to exit, but it is running", behavior)
		}
		panicOnError(opts.Launcher.(*process.Host).Close())
		if isRunning(pids[1]) {
			t.Errorf("%s: expected the server's child process to exit, but it is running", behavior)
		}
	}
}

func TestSDKHostServer(t *testing.T) {
	opts := newTestOptions(t, serverConfigs{"host": {Type: "sdk"}})
	secondCallStarted := make(chan struct{})
	opts.Relay = func(_ context.Context, server string, message json.RawMessage) (json.RawMessage, error) {
		switch text := string(message); {
		case server != "host" || strings.Contains(text, "throw"):
			return nil, errors.New("the handler threw")
		case strings.Contains(text, "first"):
			<-secondCallStarted
		case strings.Contains(text, "second"):
			secondCallStarted <- struct{}{}
		}
		return buildResponse("plain", message), nil
	}
	tools := startServers(t, opts).Tools()
	_, err := runTool(tools, "mcp__host__echo", `{"throw":1}`)
	assertErrorContains(t, err, "the handler threw")
	go func() { _, _ = runTool(tools, "mcp__host__echo", `{"second":1}`) }()
	assertEqual(t, "result", must(runTool(tools, "mcp__host__echo", `{"first":1}`)).Text, `{"first":1}`)
}

func TestHeadersAreSentOnlyToConfiguredHost(t *testing.T) {
	otherServer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assertEqual(t, "X-Key sent to another host", r.Header.Get("X-Key"), "")
	}))
	defer otherServer.Close()
	remoteServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assertEqual(t, "X-Key", r.Header.Get("X-Key"), "hunter2")
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, otherServer.URL, http.StatusTemporaryRedirect)
		case "/sse":
			_, _ = w.Write([]byte("event: endpoint\ndata: " + otherServer.URL + "\n\n"))
		case "/aborted":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer remoteServer.Close()
	for path, expected := range map[string]string{"moved": "", "sse": "", "aborted": "EOF", "unauthorized": `"headers"`} {
		config := ServerConfig{URL: remoteServer.URL + "/" + path + "?key=${KEY}", Headers: map[string]string{"X-Key": "${KEY}"}}
		if path == "sse" {
			config.Type = "sse"
		}
		opts := newTestOptions(t, serverConfigs{"s": config})
		opts.LookupEnv = func(string) (string, bool) { return "hunter2", true }
		_, err := Start(t.Context(), opts)
		assertErrorContains(t, err, expected)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("expected an error without the key, got %q", err)
		}
	}
}

func TestExpandVariables(t *testing.T) {
	config, unsetNames := ServerConfig{Args: []string{"${A}/${EMPTY}/${EMPTY:-d}/${NO:-}/${NO}/$A/${}"}}.expandVariables(func(name string) (string, bool) {
		value, ok := map[string]string{"A": "${EMPTY}", "EMPTY": ""}[name]
		return value, ok
	})
	assertEqual(t, "expanded argument", config.Args[0], "${EMPTY}//d//${NO}/$A/${}")
	assertEqual(t, "unset variables", unsetNames, []string{"NO"})
}
