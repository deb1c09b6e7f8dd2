package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

var update = flag.Bool("update", false, "regenerate the published schemas")

// buildSampleEvents returns one event of each type, and one notice of each kind that has its own line
// type.
func buildSampleEvents() []errand.Event {
	ref := agent.CallRef{ID: "c1", Name: "Bash"}
	input := json.RawMessage(`{"command":"ls"}`)
	reply := &llm.Message{Role: llm.Assistant, Blocks: []llm.Block{
		{Type: llm.ThinkingBlock, Text: "hm"}, llm.Text("hi"), {Type: llm.CallBlock, Call: &llm.Call{ID: "c1", Name: "Bash", Args: "{broken"}},
	}}
	return []errand.Event{
		errand.TurnStart{Turn: 1, Input: []*llm.Message{llm.UserText("hello")}},
		errand.TextDelta{Text: "hm", Thinking: true}, errand.Retry{Status: 529}, errand.TextDelta{Text: "hi"},
		errand.Usage{}, errand.AssistantMessage{Message: reply},
		errand.ToolCall{CallRef: ref, Input: input}, errand.ToolProgress{CallRef: ref},
		errand.ToolDenied{CallRef: ref, Input: input},
		errand.ToolResult{Parent: "c0", CallRef: ref}, errand.Compacted{},
		errand.Notice{Kind: agent.Warning, Text: "warning"},
		errand.Notice{Kind: agent.HookStarted, Hook: &agent.HookRun{}}, errand.Notice{Kind: agent.HookFinished, Hook: &agent.HookRun{}},
		errand.Done{},
	}
}

func buildSchemas(t *testing.T) map[string]*jsonschema.Schema {
	result := buildLineSchema(t, "result", "", ResultLine{})
	events := []*jsonschema.Schema{buildLineSchema(t, "init", "", InitLine{})}
	seenKinds := map[string]bool{}
	for _, event := range buildSampleEvents() {
		if !seenKinds[event.Type()] {
			seenKinds[event.Type()] = true
			events = append(events, buildLineSchema(t, event.Type(), "", event))
		}
	}
	return map[string]*jsonschema.Schema{
		"result": result.CloneSchemas(),
		"fatal":  buildLineSchema(t, "fatal", "", agent.Failure{}),
		"events": {OneOf: append(events, result.CloneSchemas())},
		"stream-json": {OneOf: []*jsonschema.Schema{
			buildLineSchema(t, "system", "init", claudeInit{}),
			buildLineSchema(t, "assistant", "", replyLine{}, lineIDs{}),
			buildLineSchema(t, "user", "", messageLine{}, lineIDs{}),
			buildLineSchema(t, "stream_event", "", streamLine{}, lineIDs{}),
			buildLineSchema(t, "tool_progress", "", progressLine{}, lineIDs{}),
			buildLineSchema(t, "system", "permission_denied", agent.Denial{}, lineIDs{}),
			buildLineSchema(t, "system", "api_retry", retryLine{}, lineIDs{}),
			buildLineSchema(t, "system", "compact_boundary", compactLine{}, lineIDs{}),
			buildLineSchema(t, "system", "hook_started", agent.HookRun{}, lineIDs{}),
			buildLineSchema(t, "system", "hook_response", hookResponseLine{}, lineIDs{}),
			buildLineSchema(t, "system", "notice", errand.Notice{}, lineIDs{}),
			buildLineSchema(t, "system", "input_error", inputErrorLine{}, lineIDs{}),
			buildLineSchema(t, "system", "session_state_changed", stateLine{}, lineIDs{}),
			buildLineSchema(t, "control_request", "", requestLine{}),
			buildLineSchema(t, "control_response", "", responseLine{}),
			buildLineSchema(t, "control_cancel_request", "", cancelLine{}),
			buildLineSchema(t, "result", "", ResultLine{}, claudeResult{}),
		}},
	}
}

func buildLineSchema(t *testing.T, kind, subtype string, parts ...any) *jsonschema.Schema {
	line := &jsonschema.Schema{Title: strings.TrimSuffix(kind+"/"+subtype, "/"), Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, part := range parts {
		fields, err := jsonschema.ForType(reflect.TypeOf(part), &jsonschema.ForOptions{
			TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {}},
		})
		if err != nil {
			t.Fatal(err)
		}
		maps.Copy(line.Properties, fields.Properties)
		line.Required = append(line.Required, fields.Required...)
	}
	for name, value := range map[string]any{"type": kind, "subtype": subtype} {
		if value != "" {
			line.Properties[name] = &jsonschema.Schema{Const: &value}
		}
	}
	line.Required = slices.Compact(slices.Sorted(slices.Values(append(line.Required, "type"))))
	if subtype != "" {
		line.Required = append(line.Required, "subtype")
	}
	allowAdditionalProperties(line)
	return line
}

// allowAdditionalProperties lets later releases add fields without a new schema version.
func allowAdditionalProperties(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if schema.Properties != nil {
		schema.AdditionalProperties = nil
	}
	allowAdditionalProperties(schema.Items)
	allowAdditionalProperties(schema.AdditionalProperties)
	for _, property := range schema.Properties {
		allowAdditionalProperties(property)
	}
}

func TestPublishedSchemasAreCurrent(t *testing.T) {
	for name, schema := range buildSchemas(t) {
		schema.Schema = "https://json-schema.org/draft/2020-12/schema"
		expected, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		path := fmt.Sprintf("../../../schema/v%d/%s.schema.json", SchemaVersion, name)
		expected = append(expected, '\n')
		if *update {
			if err := os.WriteFile(path, expected, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if actual, _ := os.ReadFile(path); !bytes.Equal(actual, expected) {
			t.Errorf("%s is out of date; run go test ./internal/frontend/output -update", path)
		}
	}
}

func TestEveryLineMatchesItsSchema(t *testing.T) {
	for name, newPrinter := range map[string]func(*bytes.Buffer) Printer{
		"result": func(out *bytes.Buffer) Printer { return JSON{Lines: NewLines(out)} },
		"events": func(out *bytes.Buffer) Printer { return Events{Lines: NewLines(out)} },
		"stream-json": func(out *bytes.Buffer) Printer {
			return &StreamJSON{Lines: NewLines(out), Partial: true, ReplayUser: true}
		},
	} {
		var out bytes.Buffer
		printer := newPrinter(&out)
		err := printer.Init(errand.Info{})
		for _, event := range buildSampleEvents() {
			err = errors.Join(err, printer.Event(event))
		}
		if s, twoWay := printer.(*StreamJSON); twoWay {
			err = errors.Join(err, s.WriteInputError(1, errors.ErrUnsupported), s.WriteState("idle"), s.Lines.WriteRequest("r1", Kind{}), s.Lines.WriteCancel("r1"),
				s.Lines.WriteResponse("r2", struct{}{}, nil), s.Lines.WriteResponse("r3", nil, errors.ErrUnsupported))
		}
		err = errors.Join(err, printer.Result(errand.Failed(t.Context(), agent.Fail(agent.RateLimited, "later"))))
		resolvedSchema, resolveErr := buildSchemas(t)[name].Resolve(nil)
		if err := errors.Join(err, resolveErr); err != nil {
			t.Fatalf("%s: expected no error, got %v", name, err)
		}
		if out.Len() == 0 {
			t.Fatalf("%s: expected at least one line, got no output", name)
		}
		for line := range bytes.Lines(out.Bytes()) {
			var value any
			if err := json.Unmarshal(line, &value); err != nil {
				t.Fatalf("%s: expected valid JSON, got %s: %v", name, line, err)
			}
			if err := resolvedSchema.Validate(value); err != nil {
				t.Errorf("%s: expected a line that matches the schema, got %s: %v", name, line, err)
			}
		}
	}
}
