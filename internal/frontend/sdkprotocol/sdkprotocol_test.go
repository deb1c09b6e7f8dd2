package sdkprotocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// runSession runs a session to completion, as the CLI does, with a mock model that replies to every
// request.
func runSession(t *testing.T, in io.Reader, out io.Writer) errand.Result {
	t.Helper()
	provider := llmtest.NewProvider(llmtest.Say("fine").Always())
	stream := &output.StreamJSON{Lines: output.NewLines(out)}
	session := New(Config{
		Options: errand.Options{
			Dir: t.TempDir(), Env: []string{"HOME=" + t.TempDir()}, Models: []llm.Model{provider.Model()},
			Bare: true, NoMCP: true, NoSessionPersistence: true, Sandbox: new(false),
		},
		Input: in, Stream: stream, Printer: output.NewInitFirstPrinter(stream), Console: &output.Console{W: io.Discard}, HostHandlesPermissions: true,
	})
	result := session.Serve(t.Context())
	if err := errors.Join(session.Close(), provider.Err()); err != nil {
		t.Fatal(err)
	}
	_ = session.Printer().Result(result)
	return result
}

const helloPromptLine = `{"type":"user","message":{"role":"user","content":"hello"}}` + "\n"

// For any sequence of input lines, turns do not overlap, results are in prompt order, and each request
// receives exactly one response.
func TestEveryPromptAndRequestGetsOneResponse(t *testing.T) {
	kinds := []string{
		`{"type":"user","uuid":"%d","message":{"role":"user","content":"hello"}}`,
		`{"type":"user","uuid":"%d","message":{"role":"user","content":[{"type":"video"}]}}`,
		`{"type":"user","uuid":"%d","message":{"role":`,
		`{"type":"control_request","request_id":"%d","request":{"subtype":"interrupt"}}`,
		`{"type":"control_request","request_id":"%d","request":{"subtype":"initialize"}}`,
		`{"type":"control_request","request_id":"%d","request":{"subtype":"set_model"}}`,
		`{"type":"control_request","request_id":"%d","request":{"subtype":"set_permission_mode","mode":"plan"}}`,
		`{"type":"control_request","request_id":"%d"}`,
		`{"type":"control_response","response":{"request_id":"%d"}}`,
		"%d \xff",
	}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var in, out bytes.Buffer
		var expectedTurns, expectedResponses, turns, responses string
		for id := range 60 {
			line := fmt.Sprintf(kinds[rng.IntN(len(kinds))], id)
			in.WriteString(line + "\n")
			if strings.Contains(line, "uuid") {
				expectedTurns += fmt.Sprintf("(%d)", id)
			} else if strings.Contains(line, "control_request") {
				expectedResponses += fmt.Sprint(id, " ")
			}
		}
		runSession(t, &in, &out)
		for text := range strings.Lines(out.String()) {
			switch line := gjson.Parse(text); {
			case !gjson.Valid(text):
				t.Fatalf("seed %d: expected valid JSON, got %s", seed, text)
			case line.Get("subtype").Str == "init":
				turns += "("
			case line.Get("type").Str == "result":
				turns += line.Get("user_message_uuid").Str + ")"
			case line.Get("type").Str == "control_response":
				responses += line.Get("response.request_id").Str + " "
			}
		}
		if turns != expectedTurns {
			t.Errorf("seed %d: expected turns %s, got %s", seed, expectedTurns, turns)
		}
		if responses != expectedResponses {
			t.Errorf("seed %d: expected responses %s, got %s", seed, expectedResponses, responses)
		}
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestClosedStdoutEndsSession(t *testing.T) {
	reader, writer := io.Pipe()
	defer writer.Close()
	result := runSession(t, io.MultiReader(strings.NewReader(helloPromptLine), reader), closedPipe{})
	if result.ExitCode != 1 {
		t.Fatalf("expected exit code 1, got %+v", result)
	}
	if expected := "cannot write the output"; !strings.Contains(result.Err().Error(), expected) {
		t.Errorf("expected an error containing %q, got %v", expected, result.Err())
	}
}

func TestDecodeRejectsAmbiguousPermissionResponse(t *testing.T) {
	for text, expected := range map[string]string{
		`{"behavior":"deny","behavior":"allow"}`: "duplicate", `{"behavior":"deny","Behavior":"allow"}`: "duplicate",
		`{"updatedPermissions":[{"type":true}]}`: `"updatedPermissions.0.type" cannot be a JSON boolean`, `[]`: "expected a JSON object, got array",
	} {
		if err := decodeJSON([]byte(text), new(permissionResponse)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected an error containing %q, got %v", text, expected, err)
		}
	}
}

func TestIsInputChanged(t *testing.T) {
	displayedInput := json.RawMessage(`{"command":"curl -u [masked]","timeout":5}`)
	for updatedInput, expected := range map[string]bool{
		``: false, `null`: false, `{}`: false, `{ "timeout": 5.0, "command": "curl -u [masked]" }`: false,
		`{"command":"ls","timeout":5}`: true, `{"command":"curl -u [masked]"}`: true,
	} {
		if actual := isInputChanged(json.RawMessage(updatedInput), displayedInput); actual != expected {
			t.Errorf("isInputChanged(%s): expected %t, got %t", updatedInput, expected, actual)
		}
	}
}

func TestMCPToolPoliciesBecomeRules(t *testing.T) {
	applyConfig := func(tool string) (o errand.Options, err error) {
		var initRequest initializeRequest
		request := `{"sdkMcpServers":["db"],"sdkMcpServerConfigs":{"db":{"timeout":1500,"tools":[{"name":"` + tool + `","permission_policy":"always_deny"}]}}}`
		err = errors.Join(decodeJSON([]byte(request), &initRequest), initRequest.addServers(&o))
		return o, err
	}
	o, err := applyConfig("drop")
	if err != nil {
		t.Fatalf("expected no error, got %v", err)
	}
	if expected := []string{"mcp__db__drop"}; !slices.Equal(o.Deny, expected) {
		t.Errorf("Deny: expected %q, got %q", expected, o.Deny)
	}
	if expected := []string{`{"mcpServers":{"db":{"type":"sdk","toolTimeout":1.5}}}`}; !slices.Equal(o.MCPConfig, expected) {
		t.Errorf("MCPConfig: expected %q, got %q", expected, o.MCPConfig)
	}
	if _, err := applyConfig("drop.table"); err == nil {
		t.Error("expected an error for the tool name drop.table, got nil")
	}
}

func FuzzLine(f *testing.F) {
	f.Add(helloPromptLine)
	f.Add(`{"type":"user","message":{"content":[{"type":"image","source":{"type":"base64","data":"R0lGODlh"}}]}}`)
	f.Add(`{"type":"control_request","request_id":"1","request":{"subtype":"interrupt"}}`)
	f.Add(`{"type":"control_response","response":{"subtype":"success","request_id":"1"`)
	f.Fuzz(func(t *testing.T, text string) {
		line := parseLine([]byte(text), 1)
		if malformed := strings.TrimSpace(text) != "" && !json.Valid([]byte(text)); malformed && (line.err == nil || line.Response.Subtype != "" || parsePrompt(line).parseFailure == nil) {
			t.Errorf("expected a malformed line to be rejected, got %+v", line)
		}
		_ = parsePrompt(line)
	})
}
