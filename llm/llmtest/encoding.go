package llmtest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand/llm"
)

// Replies are rendered from JSON templates instead of the clients' types, so that the
// server and a client cannot share an encoding bug.

// rawJSON is JSON that formatJSON inserts verbatim.
type rawJSON string

// formatJSON is Sprintf with each argument encoded as JSON.
func formatJSON(format string, args ...any) rawJSON {
	encodedData := make([]any, len(args))
	for i, arg := range args {
		if text, ok := arg.(rawJSON); ok {
			encodedData[i] = text
		} else {
			encodedData[i], _ = json.Marshal(arg)
		}
	}
	return rawJSON(fmt.Sprintf(format, encodedData...))
}

func formatArray(items []rawJSON) rawJSON {
	var out strings.Builder
	for i, item := range items {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(string(item))
	}
	return rawJSON("[" + out.String() + "]")
}

// formatEvent returns a server-sent event whose data repeats name in its type field.
func formatEvent(name string, fields rawJSON) string {
	if fields != "" {
		fields = "," + fields
	}
	return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", name, name, fields)
}

// compactArguments returns the arguments of call on one line, and reports whether they
// are a JSON object. It is for APIs that cannot send malformed arguments.
func compactArguments(call llm.Call) (rawJSON, bool) {
	if call.Args == "" {
		return "{}", true
	}
	data, err := json.Marshal(json.RawMessage(call.Args))
	return rawJSON(data), err == nil && isObject(data)
}

func isObject(data json.RawMessage) bool { return len(data) > 0 && data[0] == '{' }

func newNotStreamingError() error {
	return errors.New("llmtest serves only streaming requests")
}

// contentParts is a list of parts, for which most APIs also accept a string.
type contentParts []contentPart

// contentPart has the fields of a content part in the Anthropic and OpenAI APIs.
type contentPart struct {
	Type string
	Text string

	Thinking, Signature string
	ID, Name            string
	Input               json.RawMessage
	ToolUseID           string `json:"tool_use_id"`
	IsError             bool   `json:"is_error"`
	Content             contentParts
	CacheControl        json.RawMessage `json:"cache_control"`
	Source              struct {
		MediaType string `json:"media_type"`
		Data      []byte
	}

	Refusal  string
	ImageURL json.RawMessage `json:"image_url"`
	FileData string          `json:"file_data"`
	File     struct {
		FileData string `json:"file_data"`
	}
}

func (c *contentParts) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]contentPart)(c))
	}
	*c = contentParts{{Type: "string"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

func (c contentParts) joinText() string {
	texts := make([]string, len(c))
	for i, part := range c {
		texts[i] = part.Text
	}
	return strings.Join(texts, "\n")
}

func newMediaBlock(mime string, data []byte) llm.Block {
	return llm.Block{Type: llm.MediaBlock, Media: &llm.Media{MIME: mime, Data: data}}
}

func newCallBlock(id, name, args string) llm.Block {
	return llm.Block{Type: llm.CallBlock, Call: &llm.Call{ID: id, Name: name, Args: args}}
}

func parseDataURL(url string) (llm.Block, error) {
	mime, encodedData, found := strings.Cut(url, ";base64,")
	mime, isData := strings.CutPrefix(mime, "data:")
	data, err := base64.StdEncoding.DecodeString(encodedData)
	if !found || !isData || err != nil {
		return llm.Block{}, fmt.Errorf("invalid data URL %.40q", url)
	}
	return newMediaBlock(mime, data), nil
}

// addMessage appends message. For a tool result, it sets CallName from the matching
// call. A result without an id matches the first unanswered call with its name.
func (r *Request) addMessage(message *llm.Message) {
	r.Messages = append(r.Messages, message)
	if message.Role != llm.Tool {
		return
	}
	newMessages := r.getNewMessages()
	if len(newMessages) == len(r.Messages) {
		return
	}
	answeredCallIDs := map[string]bool{}
	for _, result := range newMessages {
		answeredCallIDs[result.CallID] = true
	}
	for _, call := range r.Messages[len(r.Messages)-len(newMessages)-1].Calls() {
		if call.ID == message.CallID || message.CallID == "" && call.Name == message.CallName && !answeredCallIDs[call.ID] {
			message.CallID = call.ID
			message.CallName = call.Name
			return
		}
	}
}

// addSystem adds a system message to r.System, or as a user message if the history has
// already started.
func (r *Request) addSystem(text string) {
	switch {
	case text == "":
	case len(r.Messages) > 0:
		r.addMessage(llm.UserText(text))
	case r.System == "":
		r.System = text
	default:
		r.System += "\n" + text
	}
}
