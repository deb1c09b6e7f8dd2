package llm

import (
	"encoding/json"
	"encoding/json/jsontext"
	"strings"
	"sync/atomic"
)

// Role identifies the author of a message.
type Role string

// The roles of a conversation.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one entry of a conversation. It must not be modified after it is added to
// a history, because providers cache its encoding.
//
// Each tool result is a separate message, and user messages may be consecutive. A
// provider merges adjacent messages if its API requires alternating roles.
type Message struct {
	Role   Role    `json:"role"`
	Blocks []Block `json:"blocks"`

	// Origin identifies the API and model that generated an assistant message. Thinking
	// blocks and Opaque data are sent only to that origin.
	Origin string `json:"origin,omitempty"`

	// CallID, CallName and Failed are set only in a tool message.
	CallID   string `json:"call_id,omitempty"`
	CallName string `json:"call_name,omitempty"`
	Failed   bool   `json:"failed,omitempty"`

	// Note marks a user message that errand generated.
	Note bool `json:"note,omitempty"`
	// Pinned messages are preserved verbatim by compaction.
	Pinned bool `json:"pinned,omitempty"`

	encodingCache atomic.Pointer[cachedEncoding]
}

// BlockType determines which fields of a Block are set.
type BlockType string

// The block types.
const (
	TextBlock     BlockType = "text"
	ThinkingBlock BlockType = "thinking"
	MediaBlock    BlockType = "media"
	CallBlock     BlockType = "call"
)

// Block is one part of a message.
type Block struct {
	Type  BlockType `json:"type"`
	Text  string    `json:"text,omitempty"`
	Media *Media    `json:"media,omitempty"`
	Call  *Call     `json:"call,omitempty"`
	// Commentary marks a text block as a progress update, not part of the answer.
	Commentary bool `json:"commentary,omitempty"`
	// Opaque is provider data that must be sent back with this block, such as a
	// signature.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Media is an image or a PDF.
type Media struct {
	MIME string `json:"mime"`
	Name string `json:"name,omitempty"`
	Data []byte `json:"data"`
}

// IsImage reports whether the MIME type is an image type.
func (m *Media) IsImage() bool { return strings.HasPrefix(m.MIME, "image/") }

// Tokens estimates the token count of the media. It is constant for an image, which
// providers downscale, and proportional to the size for a document.
func (m *Media) Tokens() int {
	const perImage = 1500
	const documentBytesPerToken = 100
	if m.IsImage() {
		return perImage
	}
	return max(perImage, len(m.Data)/documentBytesPerToken)
}

// Call is a model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is the JSON that the model generated. It may be malformed.
	Args string `json:"args"`
}

// Input returns Args if it is a JSON object, and otherwise an empty object, for callers
// that require valid JSON.
func (c Call) Input() json.RawMessage {
	args := jsontext.Value(strings.TrimSpace(c.Args))
	// Format replaces unpaired surrogates, which would make the API reject every later
	// request.
	if args.Kind() == '{' && (args.IsValid() || args.Format(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) == nil) {
		return args
	}
	return json.RawMessage("{}")
}

// Text returns a text block. Invalid UTF-8, which APIs reject, is replaced.
func Text(text string) Block {
	return Block{Type: TextBlock, Text: strings.ToValidUTF8(text, "\uFFFD")}
}

// Blocks returns the text, if there is any, followed by the media.
func Blocks(text string, media ...Media) []Block {
	var blocks []Block
	if text != "" {
		blocks = append(blocks, Text(text))
	}
	for i := range media {
		blocks = append(blocks, Block{Type: MediaBlock, Media: &media[i]})
	}
	return blocks
}

// UserText returns a user message that holds only text.
func UserText(text string) *Message {
	return &Message{Role: User, Blocks: Blocks(text)}
}

// Text joins the message's text blocks.
func (m *Message) Text() string {
	var parts []string
	for _, block := range m.Blocks {
		if block.Type == TextBlock {
			parts = append(parts, block.Text)
		}
	}
	return strings.Join(parts, "")
}

// Answer joins the message's text blocks, except commentary.
func (m *Message) Answer() string {
	var answer strings.Builder
	for _, block := range m.Blocks {
		if block.Type == TextBlock && !block.Commentary {
			answer.WriteString(block.Text)
		}
	}
	return answer.String()
}

// Calls lists the message's tool calls in order.
func (m *Message) Calls() []Call {
	var calls []Call
	for _, block := range m.Blocks {
		if block.Type == CallBlock {
			calls = append(calls, *block.Call)
		}
	}
	return calls
}

// With returns a copy of the message with Blocks replaced by blocks.
func (m *Message) With(blocks []Block) *Message {
	return &Message{
		Role: m.Role, Blocks: blocks, Origin: m.Origin,
		CallID: m.CallID, CallName: m.CallName, Failed: m.Failed,
		Note: m.Note, Pinned: m.Pinned,
	}
}

type cachedEncoding struct {
	origin string
	data   []byte
}

// Encoded returns the message's wire encoding for origin. It caches the result of
// encodeMessage for the most recent origin, so later requests do not marshal it again.
func (m *Message) Encoded(origin string, encodeMessage func(*Message) []byte) []byte {
	if cachedEntry := m.encodingCache.Load(); cachedEntry != nil && cachedEntry.origin == origin {
		return cachedEntry.data
	}
	data := encodeMessage(m)
	m.encodingCache.Store(&cachedEncoding{origin, data})
	return data
}
