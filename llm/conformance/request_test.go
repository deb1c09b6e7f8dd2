package conformance

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	anthropicsdk "github.com/anthropics/anthropic-sdk-go/v2"
	openaisdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

// findSDKDifferences decodes body into the SDK's parameter types, encodes it again, and
// returns the fields that were dropped or changed.
func findSDKDifferences(t *testing.T, api llmtest.API, body []byte) []string {
	t.Helper()
	params := map[llmtest.API]any{
		llmtest.Anthropic: new(anthropicsdk.MessageNewParams),
		llmtest.Responses: new(responses.ResponseNewParams),
		llmtest.Chat:      new(openaisdk.ChatCompletionNewParams),
	}[api]
	if err := json.Unmarshal(body, params); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	if params, ok := params.(*responses.ResponseNewParams); ok {
		decodeOutputMessages(t, body, params.Input.OfInputItemList)
	}
	rewritten, err := json.Marshal(params)
	if err != nil {
		t.Fatal(err)
	}
	var clientValue, sdkValue map[string]any
	if json.Unmarshal(body, &clientValue) != nil || json.Unmarshal(rewritten, &sdkValue) != nil {
		t.Fatalf("expected JSON objects, got %s", body)
	}
	delete(clientValue, "stream") // The SDKs add this field when they send the request.
	return diffJSON("", clientValue, sdkValue)
}

// decodeOutputMessages selects the output message variant for messages that have an id.
// Three variants have the type "message", and the SDK's decoder selects the first.
func decodeOutputMessages(t *testing.T, body []byte, items responses.ResponseInputParam) {
	var request struct{ Input []json.RawMessage }
	requireNoError(t, json.Unmarshal(body, &request))
	for i, raw := range request.Input {
		var item struct{ Type, ID string }
		requireNoError(t, json.Unmarshal(raw, &item))
		if item.Type == "message" && item.ID != "" {
			items[i] = responses.ResponseInputItemUnionParam{}
			requireNoError(t, json.Unmarshal(raw, &items[i].OfOutputMessage))
		}
	}
}

func diffJSON(path string, clientValue, sdkValue any) (found []string) {
	clientObject, _ := clientValue.(map[string]any)
	sdkObject, _ := sdkValue.(map[string]any)
	clientList, _ := clientValue.([]any)
	sdkList, _ := sdkValue.([]any)
	switch {
	case reflect.DeepEqual(clientValue, sdkValue):
	case clientObject != nil && sdkObject != nil:
		for name, value := range clientObject {
			found = append(found, diffJSON(path+"."+name, value, sdkObject[name])...)
		}
		for name, value := range sdkObject {
			if _, ok := clientObject[name]; !ok {
				found = append(found, diffJSON(path+"."+name, nil, value)...)
			}
		}
	case len(clientList) > 0 && len(clientList) == len(sdkList):
		for i := range clientList {
			found = append(found, diffJSON(fmt.Sprint(path, ".", i), clientList[i], sdkList[i])...)
		}
	default:
		found = []string{fmt.Sprintf("%s: expected %.80v (SDK), got %.80v", path, fmt.Sprint(sdkValue), fmt.Sprint(clientValue))}
	}
	return found
}

func TestRoundTripDetectsUnknownField(t *testing.T) {
	for api, body := range map[llmtest.API]string{
		llmtest.Anthropic: `{"model":"m","max_tokens":1,"messages":[{"role":"user","content":[{"type":"text","text":"a","mistake":1}]}]}`,
		llmtest.Responses: `{"model":"m","input":[{"type":"function_call","call_id":"a","name":"a","arguments":"{}","mistake":1}]}`,
		llmtest.Chat:      `{"model":"m","messages":[{"role":"user","content":"a","mistake":1}]}`,
	} {
		if found := findSDKDifferences(t, api, []byte(body)); len(found) != 1 || !strings.Contains(found[0], "mistake") {
			t.Errorf("%s: expected one difference, for the field \"mistake\", got %q", api, found)
		}
	}
}

func TestRequests(t *testing.T) {
	server := llmtest.NewServer()
	defer server.Close()
	endpoint := llm.Endpoint{BaseURL: server.URL}
	for name, provider := range map[string]llm.Provider{
		"adaptive":  anthropic.New(anthropic.Config{Endpoint: endpoint, Model: "m"}),
		"budget":    anthropic.New(anthropic.Config{Endpoint: endpoint, Model: "m", Thinking: anthropic.ThinkingBudget}),
		"responses": openai.NewResponses(openai.ResponsesConfig{Endpoint: endpoint, Model: "m"}),
		"chat": openai.NewChat(openai.ChatConfig{
			Endpoint: endpoint, Model: "m", MaxCompletionTokens: true, CacheKey: true, Echo: openai.EchoNever,
		}),
	} {
		for _, effort := range []llm.Effort{"", llm.EffortOff, llm.EffortHigh} {
			t.Run(name+"/"+string(effort), func(t *testing.T) {
				req := recording.NewEdgeCaseRequest()
				req.Reasoning = effort
				req.MaxTokens = 30000
				req.CacheKey = "key"
				req.ReplySchema = json.RawMessage(`{"type":"object"}`)
				server.Add(llmtest.Say("Looking.").Think("Hmm.").Call("Read", `{"file_path":"a"}`).Times(2))
				for range 2 {
					reply, err := provider.Stream(t.Context(), req, nil)
					if err != nil {
						t.Fatal(err)
					}
					req.Messages = append(append(req.Messages, reply.Message), recording.NewToolResults(reply.Message)...)
				}
				all := server.Requests()
				sent := all[len(all)-1]
				for _, difference := range findSDKDifferences(t, sent.API, sent.Body) {
					t.Error(difference)
				}
			})
		}
	}
}

func TestRequestsAfterRecordedReplies(t *testing.T) {
	recording.RunEach(t, func(t *testing.T, exchanges []recording.Exchange) {
		first := exchanges[0]
		if first.API() == llmtest.Gemini {
			t.Skip("neither SDK implements this API")
		}
		req := &llm.Request{Messages: []*llm.Message{llm.UserText("Hello.")}}
		reply, _ := first.Replay(t, req, nil)
		req.Messages = append(append(req.Messages, reply.Message), recording.NewToolResults(reply.Message)...)
		_, sent := first.Replay(t, req, nil)
		for _, difference := range findSDKDifferences(t, first.API(), sent) {
			// Other vendors add reasoning fields to Chat Completions, and Bedrock has the
			// model in the URL.
			extension := first.API() == llmtest.Chat && strings.Contains(difference, ".reasoning") ||
				first.IsBedrock() && (strings.HasPrefix(difference, ".anthropic_version:") || strings.HasPrefix(difference, ".model:"))
			if !extension {
				t.Error(difference)
			}
		}
	})
}
