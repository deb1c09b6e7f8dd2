package llmtest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/ollama"
	"github.com/errand/errand/llm/openai"
)

func newClient(api llmtest.API, url, key string) llm.Provider {
	root := llm.Endpoint{BaseURL: url, APIKey: key}
	v1 := llm.Endpoint{BaseURL: url + "/v1", APIKey: key}
	switch api {
	case llmtest.Anthropic:
		return anthropic.New(anthropic.Config{Endpoint: root, Model: "m"})
	case llmtest.Responses:
		return openai.NewResponses(openai.ResponsesConfig{Endpoint: v1, Model: "m"})
	case llmtest.Chat:
		return openai.NewChat(openai.ChatConfig{Endpoint: v1, Model: "m"})
	case llmtest.Gemini:
		return gemini.New(gemini.Config{Endpoint: root, Model: "m"})
	}
	return ollama.New(ollama.Config{Endpoint: root, Model: "m"})
}

func runOnEachAPI(t *testing.T, test func(*testing.T, llmtest.API, *llmtest.Server, llm.Provider)) {
	for _, api := range llmtest.APIs() {
		t.Run(string(api), func(t *testing.T) {
			server := (&llmtest.Server{Key: "key", MaxBytes: 10_000}).Start()
			defer server.Close()
			test(t, api, server, newClient(api, server.URL, "key"))
		})
	}
}

func newRequest(text string) *llm.Request {
	return &llm.Request{
		System:   "Be brief.",
		Tools:    []llm.ToolSpec{{Name: "Read", Description: "Reads.", Schema: []byte(`{"properties":{},"type":"object"}`)}},
		Messages: []*llm.Message{llm.UserText(text)},
	}
}

func newToolResult(call llm.Call, text string) *llm.Message {
	return &llm.Message{Role: llm.Tool, CallID: call.ID, CallName: call.Name, Blocks: llm.Blocks(text)}
}

func getErrorKind(err error) llm.ErrorKind {
	if failure, ok := errors.AsType[*llm.Error](err); ok {
		return failure.Kind
	}
	return ""
}

func assertEqual[T any](t *testing.T, label string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s: expected %+v, got %+v", label, expected, actual)
	}
}

func TestConversation(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, _ llmtest.API, server *llmtest.Server, model llm.Provider) {
		usage := llm.Usage{Input: 100, Output: 7}
		server.Add(
			llmtest.Say("Léger 100%").Think("hm").Call("Read", `{"n":1}`).Call("Read", map[string]int{"n": 2}).Usage(usage),
			llmtest.Say("done").Think("so"),
			llmtest.Say("bye"),
		)
		req := newRequest("go")
		reply, err := model.Stream(t.Context(), req, nil)
		if err != nil {
			t.Fatal(err)
		}
		calls := reply.Message.Calls()
		if len(calls) != 2 {
			t.Fatalf("expected 2 tool calls, got %+v", calls)
		}
		assertEqual(t, "arguments", calls[1].Args, `{"n":2}`)
		assertEqual(t, "text", reply.Message.Text(), "Léger 100%")
		assertEqual(t, "stop reason", reply.Stop, llm.StopToolUse)
		assertEqual(t, "usage", reply.Usage, usage)
		req.Messages = append(req.Messages, reply.Message, newToolResult(calls[0], "one"), newToolResult(calls[1], "two"))
		reply, err = model.Stream(t.Context(), req, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Messages = append(req.Messages, reply.Message, llm.UserText("thanks"))
		if _, err := model.Stream(t.Context(), req, nil); err != nil {
			t.Fatal(err)
		}
		actual := server.Requests()[1]
		assertEqual(t, "System", actual.System, req.System)
		assertEqual(t, "Tools", actual.Tools, req.Tools)
		assertEqual(t, "Turn", actual.Turn(), 1)
		assertEqual(t, "Model", actual.Model, "m")
		assertEqual(t, "TaskText", actual.TaskText(), "[user]\ngo\n")
		assertEqual(t, "NewText", actual.NewText(), "[tool]\none\n[tool]\ntwo\n")
		assertEqual(t, "CallName", actual.Results()[1].CallName, "Read")
	})
}

func TestScriptedErrorsAreClassified(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API, server *llmtest.Server, model llm.Provider) {
		reply := llmtest.Say("some text").Call("Read", `{}`)
		for i, test := range []struct {
			step     llmtest.Step
			expected llm.ErrorKind
		}{
			{reply.Break(llmtest.Cut), llm.Transient},
			{reply.Break(llmtest.NoEnd), llm.Transient},
			{reply.Break(llmtest.StreamError), llm.Transient},
			{llmtest.Status(529), llm.Transient},
			{llmtest.Status(429), llm.RateLimited},
			{llmtest.Status(401), llm.Unauthenticated},
			{llmtest.Status(403), llm.Forbidden},
			{llmtest.Fail(&llm.Error{Kind: llm.Overflow}), llm.Overflow},
		} {
			server.Add(test.step)
			if _, err := model.Stream(t.Context(), newRequest("go"), nil); getErrorKind(err) != test.expected {
				t.Errorf("step %d: expected %s, got %q (%v)", i, test.expected, getErrorKind(err), err)
			}
		}
		server.Add(llmtest.Fail(&llm.Error{Kind: llm.RateLimited, RetryAfter: 3 * time.Second}))
		_, err := model.Stream(t.Context(), newRequest("go"), nil)
		if failure, ok := errors.AsType[*llm.Error](err); !ok || failure.RetryAfter != 3*time.Second {
			t.Errorf("expected RetryAfter of 3s, got %#v", err)
		}
		if _, err := model.Stream(t.Context(), newRequest(strings.Repeat("x", 10_000)), nil); getErrorKind(err) != llm.Overflow {
			t.Errorf("oversized request: expected an overflow error, got %v", err)
		}
		if err := server.Err(); err != nil {
			t.Errorf("expected no rejections for scripted errors, got %v", err)
		}
		if api != llmtest.Ollama {
			if _, err := newClient(api, server.URL, "wrong").Stream(t.Context(), newRequest("go"), nil); getErrorKind(err) != llm.Unauthenticated || server.Err() == nil {
				t.Errorf("invalid key: expected an unauthenticated error and a rejection, got %v", err)
			}
		}
	})
}

func TestStopReasons(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API, server *llmtest.Server, model llm.Provider) {
		steps := map[llm.StopReason]llmtest.Step{
			llm.StopToolUse:   llmtest.Call("Read", `{}`).Break(llmtest.StopBesideCalls),
			llm.StopMaxTokens: llmtest.Say("so").Call("Read", `{"a":"b`).Stop(llm.StopMaxTokens),
		}
		if api != llmtest.Ollama {
			steps[llm.StopRefusal] = llmtest.Say("no").Stop(llm.StopRefusal)
		}
		for expected, step := range steps {
			server.Add(step)
			if reply, err := model.Stream(t.Context(), newRequest("go"), nil); err != nil || reply.Stop != expected {
				t.Errorf("expected stop reason %s, got reply %+v and error %v", expected, reply, err)
			}
		}
	})
}

func TestStallEndsOnCancellation(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, _ llmtest.API, server *llmtest.Server, model llm.Provider) {
		server.Add(llmtest.Say("some text").Break(llmtest.StallInside))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if _, err := model.Stream(ctx, newRequest("go"), func(llm.Delta) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("expected context.Canceled, got %v", err)
		}
	})
}

func TestReasoningIsBoundToItsHistory(t *testing.T) {
	server := llmtest.NewServer(llmtest.Say("a").Think("hm").Always())
	defer server.Close()
	for _, model := range []llm.Provider{
		newClient(llmtest.Anthropic, server.URL, "key"),
		llmtest.NewProvider(llmtest.Say("a").Think("hm").Always()),
	} {
		firstReply, err := model.Stream(t.Context(), newRequest("go"), nil)
		if err != nil {
			t.Fatal(err)
		}
		modifiedMessage := firstReply.Message.With(append([]llm.Block{}, firstReply.Message.Blocks...))
		modifiedMessage.Blocks[0].Text = "other words"
		for _, test := range []struct {
			task     string
			reply    *llm.Message
			expected llm.ErrorKind
		}{{"go", firstReply.Message, ""}, {"edited", firstReply.Message, llm.StaleReasoning}} {
			req := newRequest(test.task)
			req.Messages = append(req.Messages, test.reply, llm.UserText("more"))
			if _, err := model.Stream(t.Context(), req, nil); getErrorKind(err) != test.expected {
				t.Errorf("%T, task %s: expected error kind %q, got %v", model, test.task, test.expected, err)
			}
		}
		req := newRequest("go")
		req.Messages = append(req.Messages, modifiedMessage, llm.UserText("more"))
		if _, err := model.Stream(t.Context(), req, nil); err == nil || !strings.Contains(err.Error(), "signature") {
			t.Errorf("%T, modified reasoning: expected a signature error, got %v", model, err)
		}
	}
}

// The providers never send these requests, so the bodies are literals.
func TestServerRejects(t *testing.T) {
	const (
		userMessage          = `{"role":"user","content":"hi"}`
		toolUseMessage       = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"T","input":{}}]}`
		toolResultBlock      = `{"type":"tool_result","tool_use_id":"a","content":"ok"}`
		cacheMarkedBlock     = `{"type":"text","text":"x","cache_control":{"type":"ephemeral"}}`
		turn                 = `{"role":"user","parts":[{"text":"hi"}]}`
		functionResponseTurn = `{"role":"user","parts":[{"functionResponse":{"name":"T","response":{}}}]}`
	)
	const messages = "/v1/messages"
	const responses = "/v1/responses"
	const chat = "/v1/chat/completions"
	const geminiPath = "/v1beta/models/m:streamGenerateContent?alt=sse"
	const ollamaPath = "/api/chat"
	for _, test := range []struct{ path, history, expected string }{
		{messages, userMessage, ""},
		{messages, userMessage + "," + toolUseMessage + "," + userMessage, "without a result"},
		{messages, userMessage + "," + toolUseMessage + `,{"role":"user","content":[{"type":"text","text":"x"},` + toolResultBlock + `]}`, "without a result"},
		{messages, `{"role":"user","content":[` + toolResultBlock + `]}`, "first message"},
		{messages, userMessage + "," + strings.Replace(toolUseMessage, `"a"`, `"a.b"`, 1), "must be unique and match"},
		{messages, userMessage + `,{"role":"assistant","content":"x"}`, "must end with a user"},
		{messages, `{"role":"user","content":" "}`, "non-whitespace"},
		{messages, `{"role":"user","content":[]}`, "non-empty"},
		{messages, "{\"role\":\"user\",\"content\":\"\xff\"}", "UTF-8"},
		{messages, `{"role":"user","content":[` + strings.Repeat(cacheMarkedBlock+",", 4) + cacheMarkedBlock + `]}`, "maximum of 4"},
		{messages, userMessage + `,{"role":"assistant","content":[{"type":"thinking","thinking":"x","signature":"y"}]},` + userMessage, "Invalid `signature`"},
		{responses, userMessage, ""},
		{responses, userMessage + `,{"type":"function_call_output","call_id":"a","output":"x"}`, "not a pending call"},
		{responses, userMessage + `,{"type":"reasoning","summary":[],"encrypted_content":"x"},` + userMessage, "following item"},
		{responses, userMessage + `,{"type":"reasoning","summary":[],"encrypted_content":"x"},{"role":"assistant","content":"x"},` + userMessage, "another model"},
		{chat, userMessage, ""},
		{chat, userMessage + `,{"role":"assistant","content":""},` + userMessage, "empty content"},
		{chat, userMessage + `,{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"a b"}}]}`, "invalid id"},
		{geminiPath, turn, ""},
		{geminiPath, turn + `,{"role":"model","parts":[{"functionCall":{"name":"T"}}]},` + functionResponseTurn, "missing a thought_signature"},
		{geminiPath, turn + `,{"role":"model","parts":[{"functionCall":{"name":"T"},"thoughtSignature":"skip_thought_signature_validator"}]},` + functionResponseTurn, ""},
		{geminiPath, turn + "," + functionResponseTurn, "number of function response"},
		{ollamaPath, userMessage, ""},
		{ollamaPath, `{"role":"user","content":"` + strings.Repeat("x", 20_000) + `"}`, "silently"},
		{"/v2/elsewhere", userMessage, "no API"},
	} {
		server := llmtest.NewServer(llmtest.Say("ok"))
		key := map[string]string{responses: "input", geminiPath: "contents"}[test.path]
		if key == "" {
			key = "messages"
		}
		req, _ := http.NewRequest(http.MethodPost, server.URL+test.path,
			strings.NewReader(`{"model":"m","max_tokens":99,"stream":true,"`+key+`":[`+test.history+`]}`))
		req.Header.Set("Anthropic-Version", "2023-06-01")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		server.Close()
		isAccepted := resp.StatusCode == http.StatusOK && server.Err() == nil
		if isAccepted != (test.expected == "") || !isAccepted && !strings.Contains(server.Err().Error(), test.expected) {
			t.Errorf("%s %.200s:\nexpected error %q, got %s %.200s", test.path, test.history, test.expected, resp.Status, body)
		}
	}
}
