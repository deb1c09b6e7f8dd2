package mcp

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/tool"
)

// startHTTPServer starts server-everything on loopback and returns its URL.
func startHTTPServer(t *testing.T, launcher process.Launcher, program, transport string) string {
	preload := must(filepath.Abs("testdata/loopback.cjs"))
	conn := must(process.Connect(launcher, process.Spec{Argv: []string{"node", "--require", preload, program, transport}}))
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if port, ok := strings.CutPrefix(lines.Text(), "port "); ok {
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			return "http://127.0.0.1:" + port
		}
	}
	t.Fatal("expected the server to print its port, got EOF")
	return ""
}

func TestServerEverything(t *testing.T) {
	program := testenv.RequireProgram(t, "mcp-server-everything")
	for _, transport := range []string{"stdio", "http", "sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			opts := newTestOptions(t, serverConfigs{"e": {Command: program}})
			switch transport {
			case "http":
				opts.Servers["e"] = ServerConfig{URL: startHTTPServer(t, opts.Launcher, program, "streamableHttp") + "/mcp"}
			case "sse":
				opts.Servers["e"] = ServerConfig{Type: "sse", URL: startHTTPServer(t, opts.Launcher, program, "sse") + "/sse"}
			}
			tools := startServers(t, opts).Tools()
			sum := must(runTool(tools, "mcp__e__get-sum", `{"a":2,"b":40}`))
			assertEqual(t, "Failed", sum.Failed, false)
			assertContains(t, sum.Text, "42")
			if actual := must(runTool(tools, "mcp__e__get-sum", `{"a":"two"}`)); !actual.Failed {
				t.Errorf("expected a failure for invalid arguments, got %+v", actual)
			}
			if actual := must(runTool(tools, "mcp__e__get-tiny-image", `{}`)); len(actual.Media) != 1 || actual.Media[0].MIME != "image/png" {
				t.Errorf("expected one PNG image, got %d media and text %q", len(actual.Media), actual.Text)
			}
			if actual := must(runTool(tools, "mcp__e__get-structured-content", `{"location":"Chicago"}`)); strings.Count(actual.Text, "humidity") != 1 {
				t.Errorf("expected humidity exactly once, got %s", actual.Text)
			}
			var progress []string
			slowAction := must(prepareCall(tools, "mcp__e__trigger-long-running-operation", `{"duration":0.4,"steps":2}`))
			must(slowAction.Run(t.Context(), &tool.Call{OnProgress: func(text string) { progress = append(progress, text) }}))
			if len(progress) == 0 || progress[0] != "1 of 2" {
				t.Errorf("expected the first progress report to be 1 of 2, got %q", progress)
			}
		})
	}
}

func TestServerFilesystem(t *testing.T) {
	opts := newTestOptions(t, serverConfigs{"fs": {Command: testenv.RequireProgram(t, "mcp-server-filesystem"), Args: []string{"docs"}}})
	opts.Roots = []string{opts.Dir}
	docs := filepath.Join(opts.Dir, "docs")
	panicOnError(os.Mkdir(docs, 0o700))
	panicOnError(os.WriteFile(filepath.Join(opts.Dir, "private"), []byte("no"), 0o600))
	tools := startServers(t, opts).Tools()
	args := func(path string) string {
		return fmt.Sprintf(`{"path":%q,"content":"héllo"}`, filepath.Join(docs, path))
	}
	writeAction := must(prepareCall(tools, "mcp__fs__write_file", args("a")))
	readAction := must(prepareCall(tools, "mcp__fs__read_text_file", args("a")))
	assertEqual(t, "write.Concurrent", writeAction.Concurrent, false)
	assertEqual(t, "read.Concurrent", readAction.Concurrent, true)
	assertEqual(t, "access kind", readAction.Needs[0].Kind, tool.External)
	must(writeAction.Run(t.Context(), &tool.Call{}))
	assertEqual(t, "file content", must(readAction.Run(t.Context(), &tool.Call{})).Text, "héllo")
	if actual := must(runTool(tools, "mcp__fs__read_text_file", args("../private"))); !actual.Failed {
		t.Errorf("expected a failure outside the allowed directory, got %+v", actual)
	}
}

func TestRootsAreSentWhenEnabled(t *testing.T) {
	opts := newTestOptions(t, serverConfigs{"e": {Command: testenv.RequireProgram(t, "mcp-server-everything"), Roots: true}})
	opts.Roots = []string{"/my work"}
	assertContains(t, must(runTool(startServers(t, opts).Tools(), "mcp__e__get-roots-list", `{}`)).Text, "file:///my%20work")
}
