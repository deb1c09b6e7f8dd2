package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// The script command "mcpserver FILE ROLE [FIELDS]" writes a config with one
// server, s, which is testdata/mcp/server.sh. FIELDS are additional JSON members of its entry.
func init() {
	scriptCommands["mcpserver"] = func(s *scriptState, args []string) {
		if len(args) < 2 {
			s.fatalf("usage: mcpserver FILE ROLE [FIELDS]")
		}
		s.writeFile(args[0], s.buildMCPConfig(args[1], args[2:]...))
	}
}

func (f *fixture) buildMCPConfig(role string, fields ...string) string {
	server, err := filepath.Abs("testdata/mcp/server.sh")
	f.requireNoError(err)
	args, err := json.Marshal([]string{server, role})
	f.requireNoError(err)
	entry := `"command":"sh","args":` + string(args)
	for _, field := range fields {
		entry += "," + field
	}
	return `{"mcpServers":{"s":{` + entry + `}}}`
}

func TestRequestSizeWith200MCPTools(t *testing.T) {
	testenv.RequireProgram(t, "sh")
	f := newFixture(t)
	server := f.serveModel(llmtest.Anthropic, llmtest.Say("hi"))
	f.runErrand(0, "-p", "hello", "--mcp-config", f.buildMCPConfig("many"), "--allow", "mcp__s")
	request := server.Requests()[0]
	assertAtMost(t, "request size", request.Size, 11_999)
	assertEqual(t, "last tool", request.Tools[len(request.Tools)-1].Name, "MCPCall")
	t.Log(request.Size, "bytes")
}
