package toolrepair

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
)

const (
	taggedCall = `<tool_call>{"name": "Bash", "arguments": {"command": "ls"}}</tool_call>`
	bareCall   = `{"name": "Bash", "arguments": {"command": "ls"}}`
	listCall   = `Bash{"command":"ls"}`
)

func newTestTools() []llm.ToolSpec {
	newSpec := func(name, properties string) llm.ToolSpec {
		return llm.ToolSpec{Name: name, Schema: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)}
	}
	return []llm.ToolSpec{
		newSpec("Read", `"file_path":{"type":"string"},"limit":{"type":"integer"}`),
		newSpec("Write", `"file_path":{"type":"string"},"content":{"type":"string"}`),
		newSpec("Edit", `"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"}`),
		newSpec("Bash", `"command":{"type":"string"}`),
		newSpec("mcp__db__get_rows", `"ids":{"type":["null","array"]}`),
	}
}

// fakeProvider streams its replies one character at a time, repeating the last,
// and records the requests.
type fakeProvider struct {
	texts      []string
	call       *llm.Call
	stopReason llm.StopReason
	requests   []*llm.Request
}

func newFakeProvider(texts ...string) *fakeProvider {
	return &fakeProvider{texts: texts, stopReason: llm.StopEndTurn}
}

func (p *fakeProvider) Stream(_ context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	text := p.texts[min(len(p.requests), len(p.texts)-1)]
	p.requests = append(p.requests, req)
	for _, char := range text {
		if onDelta != nil {
			onDelta(llm.Delta{Text: string(char)})
		}
	}
	blocks := llm.Blocks(text)
	if p.call != nil {
		blocks = append(blocks, llm.Block{Type: llm.CallBlock, Call: p.call})
	}
	return &llm.Reply{Message: &llm.Message{Role: llm.Assistant, Blocks: blocks}, Stop: p.stopReason, Usage: llm.Usage{Output: 10}}, nil
}

// response is a reply, its calls as NAME{ARGUMENTS}, and the text that was streamed.
type response struct {
	*llm.Reply
	calls, streamedText string
}

func sendRequest(t testing.TB, provider llm.Provider, history ...*llm.Message) (r response) {
	t.Helper()
	req := &llm.Request{Tools: newTestTools(), Messages: history}
	reply, err := provider.Stream(t.Context(), req, func(delta llm.Delta) { r.streamedText += delta.Text })
	if err != nil {
		t.Fatalf("Stream: expected no error, got %v", err)
	}
	r.Reply = reply
	for _, call := range reply.Message.Calls() {
		r.calls += call.Name + call.Args
	}
	return r
}

func assertEqual[T comparable](t testing.TB, subject string, expected, actual T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %#v, got %#v", subject, expected, actual)
	}
}

func TestTextCallsAreRecovered(t *testing.T) {
	for name, test := range map[string]struct{ text, calls, prose string }{
		"hermes":          {taggedCall, listCall, ""},
		"hermes twice":    {taggedCall + "\n" + taggedCall, listCall + listCall, ""},
		"hermes list":     {"<tool_call>[" + bareCall + "]</tool_call>", listCall, ""},
		"hermes unclosed": {"<tool_call>\r\n" + bareCall + "\r\n", listCall, ""},
		"after prose":     {"I will look.\n" + taggedCall, listCall, "I will look."},
		"after a colon":   {"Let me list the files:\n\n" + taggedCall, listCall, "Let me list the files:"},
		"missing brace":   {`<tool_call>{"name":"Bash","arguments":{"command":"ls"}</tool_call>`, listCall, ""},
		"extra brace":     {"<tool_call>" + bareCall + "}</tool_call>", listCall, ""},
		"granite":         {"<|tool_call|>[" + bareCall + "]", listCall, ""},
		"llama":           {`<|python_tag|>{"type":"function","name":"Bash","parameters":{"command":"ls"}}<|eom_id|>`, listCall, ""},
		"llama function":  {`<function=Bash>{"command":"ls"}</function>`, listCall, ""},
		"llama python":    {`[Read(file_path='a', limit=2), Bash(command="ls")]`, `Read{"file_path":"a","limit":2}` + listCall, ""},
		"mistral":         {"[TOOL_CALLS][" + bareCall + "]", listCall, ""},
		"mistral args":    {`[TOOL_CALLS]Bash[ARGS]{"command":"ls"}`, listCall, ""},
		"invoke":          {`<function_calls><invoke name="Bash"><parameter name="command">ls</parameter></invoke></function_calls>`, listCall, ""},
		"glm":             {"<tool_call>Bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>", listCall, ""},
		"bare":            {bareCall, listCall, ""},
		"fenced":          {"```json\n" + bareCall + "\n```", listCall, ""},
		"openai":          {`{"type":"function","function":{"name":"Bash","arguments":"{\"command\":\"ls\"}"}}`, listCall, ""},
		"unknown tool":    {`<tool_call>{"name":"Fly","arguments":{}}</tool_call>`, "Fly{}", ""},
		"qwen coder": {
			"<tool_call>\n<function=Read>\n<parameter=file_path>\n12\n</parameter>\n<parameter=limit>\n12\n</parameter>\n</function>\n</tool_call>",
			`Read{"file_path":"12","limit":12}`, "",
		},
		"indentation is kept": {
			"<function=Write><parameter=content>\n  a <b>\n\n</parameter></function>", `Write{"content":"  a <b>\n"}`, "",
		},
		"markup in an argument": {
			`<tool_call>{"name":"Write","arguments":{"content":"</tool_call>"}}</tool_call>`, `Write{"content":"</tool_call>"}`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := sendRequest(t, WithRepair(newFakeProvider(test.text)))
			assertEqual(t, "calls", test.calls, r.calls)
			assertEqual(t, "stop reason", llm.StopToolUse, r.Stop)
			assertEqual(t, "call ID length", 9, len(r.Message.Calls()[0].ID))
			assertEqual(t, "text", test.prose, r.Message.Text())
			assertEqual(t, "streamed text", test.prose, strings.TrimSpace(r.streamedText))
		})
	}
}

func TestQuotedMarkupNeverRuns(t *testing.T) {
	for name, text := range map[string]string{
		"in a code block":      "Qwen writes this.\n```\n" + taggedCall + "\n```",
		"only a code block":    "```xml\n" + taggedCall + "\n```",
		"in an open block":     "Qwen writes this.\n```\n" + taggedCall,
		"in a span":            "Qwen writes `" + taggedCall + "`",
		"in a block quote":     "> " + taggedCall,
		"indented":             "It says.\n\n    " + taggedCall,
		"in a sentence":        "The file holds " + taggedCall,
		"before more prose":    taggedCall + "\nThat is the format.",
		"after a colon":        "The README says:\n" + taggedCall,
		"as an example":        "Here is an example.\n" + taggedCall,
		"JSON after prose":     "I will run this.\n```json\n" + bareCall + "\n```",
		"JSON before prose":    bareCall + " is the shape.",
		"JSON with other keys": `{"name":"Bash","arguments":{},"version":2}`,
		"JSON for no tool":     `{"name":"left-pad","parameters":{}}`,
		"a list of names":      `[{"name":"Read"}]`,
		"python":               "```python\nwrite(text='hi')\n```",
		"while thinking":       "<think>\n" + taggedCall + "\n</think>\nNo need.",
		"thinking unfinished":  "<think>\n" + taggedCall,
		"a comparison":         "a < b, and [x] is <tool",
	} {
		t.Run(name, func(t *testing.T) {
			r := sendRequest(t, WithRepair(newFakeProvider(text, exampleReply)))
			assertEqual(t, "calls", "", r.calls)
			assertEqual(t, "text", text, r.Message.Text())
			assertEqual(t, "streamed text", text, r.streamedText)
		})
	}
}

func TestUndispatchedCallIsNeverTheAnswer(t *testing.T) {
	for name, text := range map[string]string{
		"invented result":   taggedCall + "\n<tool_response>a.txt</tool_response>\nThere is one file.",
		"code block":        "I will run this.\n```json\n" + bareCall + "\n```",
		"tagged in a block": "```xml\n" + taggedCall + "\n```",
		"JSON and prose":    bareCall + "\nDone.",
	} {
		t.Run(name+"/sent again", func(t *testing.T) {
			server := newFakeProvider(text, strings.TrimSuffix(taggedCall, "</tool_call>"))
			provider := WithRepair(server)
			r := sendRequest(t, provider)
			assertEqual(t, "calls", listCall, r.calls)
			assertEqual(t, "output tokens of both requests", 20, r.Usage.Output)
			sendRequest(t, provider)
			assertEqual(t, "stop sequence count of the first request", 0, len(server.requests[0].StopSequences))
			assertEqual(t, "stop sequence of the next turn", "</tool_call>", strings.Join(server.requests[2].StopSequences, ","))
		})
		t.Run(name+"/repeated", func(t *testing.T) {
			r := sendRequest(t, WithRepair(newFakeProvider(text)))
			assertEqual(t, "stop reason", llm.StopToolUse, r.Stop)
			assertEqual(t, "arguments are valid JSON", false, json.Valid([]byte(r.Message.Calls()[0].Args)))
		})
	}
}

func TestMarkupQuotedFromFileNeverRuns(t *testing.T) {
	file := &llm.Message{Role: llm.Tool, Blocks: llm.Blocks("1\t<tool_call>\n2\t  " + bareCall + "\n3\t</tool_call>\n")}
	for _, text := range []string{taggedCall, bareCall, "```json\n" + bareCall + "\n```"} {
		assertEqual(t, "calls in "+text, "", sendRequest(t, WithRepair(newFakeProvider(text)), file).calls)
	}
}

func TestTruncatedReplyIsUnchanged(t *testing.T) {
	server := &fakeProvider{texts: []string{taggedCall}, stopReason: llm.StopMaxTokens}
	assertEqual(t, "calls recovered from text", "", sendRequest(t, WithRepair(server)).calls)
	server.call = &llm.Call{Name: "write", Args: `{'content':'a'}`}
	assertEqual(t, "native call", `write{'content':'a'}`, sendRequest(t, WithRepair(server)).calls)
}

func TestMalformedCallFailsValidation(t *testing.T) {
	for _, text := range []string{
		`<tool_call>{"name":"Bash","arguments":{"command":"echo "hi""}}</tool_call>`,
		`<tool_call>{"name":"Bash","arguments":{"command":"rm -r /tm`,
	} {
		assertEqual(t, "calls", "Bash"+text, sendRequest(t, WithRepair(newFakeProvider(text))).calls)
	}
}

func TestDroppedCallIsRequestedAgain(t *testing.T) {
	server := newFakeProvider("", bareCall)
	r := sendRequest(t, WithRepair(server), llm.UserText("task"))
	assertEqual(t, "calls", listCall, r.calls)
	assertEqual(t, "output tokens of both requests", 20, r.Usage.Output)
	assertEqual(t, "note", "Unknown tool. Available tools: Read, Write, Edit, Bash, mcp__db__get_rows.", server.requests[1].Messages[1].Text())
}

func TestOnlyUnambiguousCallsAreRepaired(t *testing.T) {
	const unchangedMarker = ""
	for _, test := range []struct{ name, args, expected string }{
		{"Bash", `{ "command" : "ls" }`, unchangedMarker},
		{"bash", `{command: 'ls',}`, listCall},
		{"functions.Bash", `{"cmd":"ls"}}`, listCall},
		{"run_shell_command", `"{\"command\":\"ls\"}"`, listCall},
		{"Bash", "```json\n{\"command\":\"ls\"}\n```", listCall},
		{"Bash", `{"arguments":{"command":"ls"}}`, listCall},
		{"Bash", `{"command":"grep \d\. 'a\'"}`, `Bash{"command":"grep \\d\\. 'a'"}`},
		{"read_file", `{"path":"a","limit":"5"}`, `Read{"file_path":"a","limit":5}`},
		{"Wrte", "{\"filePath\":\"a\",\"contents\":\"x\n\ty\"}", `Write{"file_path":"a","content":"x\n\u0009y"}`},
		{"Write", `{"content":{"a":1}}`, `Write{"content":"{\"a\":1}"}`},
		{"Edit", `{"old_str":1,"new":"2","replace_all":"True"}`, `Edit{"old_string":"1","new_string":"2","replace_all":true}`},
		{"mcp__db__get_rows", `{"ids":"a"}`, `mcp__db__get_rows{"ids":["a"]}`},
		{"mcp__db__get_rows", `{"ids":"[1, 2]"}`, `mcp__db__get_rows{"ids":[1,2]}`},

		{"mcp__db__set_rows", `{}`, unchangedMarker},
		{"Write", `{"file_path":"a","content":"half`, unchangedMarker},
		{"Write", `{"file_path":"a","content":"say "`, unchangedMarker},
		{"Write", `{"file_path":"a",`, unchangedMarker},
		{"Write", `{"content":"x = {"}"}`, unchangedMarker},
		{"Write", `{"file_path":"a","description":"b"}`, unchangedMarker},
		{"Write", `{"content":null}`, unchangedMarker},
		{"Read", `{"file_path":"a","path":"b"}`, unchangedMarker},
		{"Read", `{"file":"a","path":"b"}`, unchangedMarker},
		{"Read", `{"limit":"five"}`, unchangedMarker},
		{"Bash", `{"command":["rm","a b"]}`, unchangedMarker},
		{"Bash", `{"command":"a"}{"command":"b"}`, unchangedMarker},
	} {
		if test.expected == unchangedMarker {
			test.expected = test.name + test.args
		}
		server := &fakeProvider{texts: []string{""}, call: &llm.Call{Name: test.name, Args: test.args}, stopReason: llm.StopToolUse}
		assertEqual(t, test.name+test.args, test.expected, sendRequest(t, WithRepair(server)).calls)
	}
}

func FuzzRepair(f *testing.F) {
	for _, seed := range []string{taggedCall, bareCall, `{a:'b\u12',c:[None,],}`, "[Read(a=1)]", "<function=a><parameter=b>c</parameter></function>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if repairedArguments := repairArgs(text, newTestTools()[0].Schema); repairedArguments != text && !json.Valid([]byte(repairedArguments)) {
			t.Errorf("repairArgs(%q): expected valid JSON, got %q", text, repairedArguments)
		}
		text = strings.ToValidUTF8(text, "")
		if r := sendRequest(t, WithRepair(newFakeProvider(text, exampleReply))); r.calls == "" && text != "" {
			assertEqual(t, "streamed text", text, r.streamedText)
		}
	})
}

func BenchmarkIsQuotedFromInput(b *testing.B) {
	result := &llm.Message{Role: llm.Tool, Blocks: llm.Blocks(strings.Repeat("12\tif a < b { return \"some words\" }\n", 30))}
	req := &llm.Request{Messages: slices.Repeat([]*llm.Message{result}, 100)}
	b.ReportAllocs()
	for b.Loop() {
		isQuotedFromInput(bareCall, req)
	}
}
