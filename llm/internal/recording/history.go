package recording

import (
	"encoding/json"

	"github.com/errand/errand/llm"
)

// NewToolResults returns a result message for each tool call of reply.
func NewToolResults(reply *llm.Message) []*llm.Message {
	var results []*llm.Message
	for _, call := range reply.Calls() {
		results = append(results, &llm.Message{Role: llm.Tool, CallID: call.ID, CallName: call.Name, Blocks: llm.Blocks("done")})
	}
	return results
}

// NewEdgeCaseRequest returns a request whose history has the content that APIs may
// reject: another model's reasoning and ids, an invalid tool name, malformed arguments,
// empty messages, a user message between results, and media in every role.
func NewEdgeCaseRequest() *llm.Request {
	image := llm.Media{MIME: "image/png", Name: "a.png", Data: []byte("\x89PNG")}
	pdf := llm.Media{MIME: "application/pdf", Name: "docs/a.pdf", Data: []byte("%PDF")}
	calls := []llm.Call{
		{ID: "functions.Read:0", Name: "Read", Args: `{"file_path": "a.png"}`},
		{ID: "chatcmpl-tool-0123456789abcdef0123456789abcdef0123456789abcdef0123456789", Name: "repo.open file", Args: `{"file_path": "a`},
		{ID: "toolu_3", Name: "Read"},
	}
	newResult := func(i int, isError bool, blocks []llm.Block) *llm.Message {
		return &llm.Message{Role: llm.Tool, CallID: calls[i].ID, CallName: calls[i].Name, Failed: isError, Blocks: blocks}
	}
	foreignSignature := json.RawMessage(`{"signature":"FOREIGN"}`)
	return &llm.Request{
		System: "Be brief.",
		Tools: []llm.ToolSpec{
			{Name: "Read", Description: "Reads.", Schema: json.RawMessage(`{"type":"object","properties":{"file_path":{"type":"string"}},"required":["file_path"]}`)},
			{Name: "either", Schema: json.RawMessage(`{"anyOf":[{"properties":{"a":{"type":"string"}}},{"properties":{"b":{"type":"number"}}}]}`)},
			{Name: "bare"},
		},
		Messages: []*llm.Message{
			llm.UserText("First <b> & \"more\"."),
			llm.UserText(" \n"),
			{Role: llm.Assistant, Origin: "other", Blocks: []llm.Block{{Type: llm.ThinkingBlock, Text: "FOREIGN", Opaque: foreignSignature}}},
			{Role: llm.User, Blocks: llm.Blocks("Second.", image, pdf)},
			{Role: llm.Assistant, Origin: "other", Blocks: []llm.Block{
				{Type: llm.ThinkingBlock, Text: "FOREIGN", Opaque: foreignSignature},
				{Type: llm.TextBlock, Text: "Looking.", Opaque: json.RawMessage(`{"id":"FOREIGN"}`)},
				{Type: llm.TextBlock, Opaque: json.RawMessage(`"FOREIGN"`)},
				{Type: llm.CallBlock, Call: &calls[0], Opaque: json.RawMessage(`"FOREIGN"`)},
				{Type: llm.CallBlock, Call: &calls[1]},
				{Type: llm.CallBlock, Call: &calls[2]},
			}},
			newResult(0, false, llm.Blocks("", image, pdf)),
			{Role: llm.User, Note: true, Blocks: llm.Blocks("A note.")},
			newResult(1, true, llm.Blocks("No such tool.", image)),
			newResult(2, true, nil),
			{Role: llm.Assistant},
			llm.UserText("Last."),
		},
	}
}
