package toolrepair

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/llm"
)

func TestGrammarRequestHasOnlyPlainTurns(t *testing.T) {
	server := newFakeProvider(bareCall)
	call := llm.Block{Type: llm.CallBlock, Call: &llm.Call{ID: "1", Name: "Read", Args: `{"file_path":"a"}`}}
	r := sendRequest(t, WithoutLineNumbers(WithGrammar(server)),
		llm.UserText("task"),
		&llm.Message{Role: llm.Assistant, Blocks: []llm.Block{call}},
		&llm.Message{Role: llm.Tool, CallID: "1", CallName: "Read", Blocks: llm.Blocks("1\t2\ttext")},
		llm.UserText("note"))
	assertEqual(t, "calls", listCall, r.calls)
	assertEqual(t, "streamed text", "", r.streamedText)

	request := server.requests[0]
	var turns []string
	for _, message := range request.Messages {
		turns = append(turns, string(message.Role)+": "+message.Text())
	}
	expected := `user: task|assistant: {"name": "Read", "arguments": {"file_path":"a"}}|user: Result of Read:` + "\n2\ttext\n\n" + nextStepReminder + "\n\nnote"
	assertEqual(t, "turns", expected, strings.Join(turns, "|"))
	assertEqual(t, "native tool count", 0, len(request.Tools))
	assertEqual(t, "system prompt describes Edit", true, strings.Contains(request.System, "old_string"))
}

func TestGrammarAnswerIsUnwrapped(t *testing.T) {
	r := sendRequest(t, WithGrammar(newFakeProvider(formatCall(answerToolName, `{"text":"Done."}`))))
	assertEqual(t, "calls", "", r.calls)
	assertEqual(t, "stop reason", llm.StopEndTurn, r.Stop)
	assertEqual(t, "text", "Done.", r.Message.Text())
	assertEqual(t, "streamed text", "Done.", r.streamedText)
}

func TestCallSchemaMatchesOnlyValidCalls(t *testing.T) {
	var schema jsonschema.Schema
	assertEqual(t, "schema parse error", nil, json.Unmarshal(buildCallSchema(newTestTools()), &schema))
	resolvedSchema, err := schema.Resolve(nil)
	if err != nil {
		t.Fatalf("Resolve: expected no error, got %v", err)
	}
	for text, expected := range map[string]bool{
		bareCall:                               true,
		formatCall("Fly", `{}`):                false,
		formatCall("Bash", `{"command":true}`): false,
	} {
		var value any
		assertEqual(t, "call parse error", nil, json.Unmarshal([]byte(text), &value))
		assertEqual(t, "validity of "+text, expected, resolvedSchema.Validate(value) == nil)
	}
}
