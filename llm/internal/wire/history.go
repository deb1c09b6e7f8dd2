package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
)

// Origin returns the identifier of a model on a host. It omits the port, which changes
// on each run of a local server.
func Origin(api, baseURL, model string) string {
	if base, err := url.Parse(baseURL); err == nil && base.Hostname() != "" {
		api += "@" + base.Hostname()
	}
	return api + ":" + model
}

// Codec encodes a message history for one API.
type Codec struct {
	Origin string
	// Dialect distinguishes codecs that have the same Origin but different encodings.
	Dialect string
	// Encode returns the content of m, which is empty if there is nothing to send, and
	// any media that the API requires in a separate position. sameOrigin is true if m, or
	// the tool call that it answers, came from Origin.
	Encode func(m *llm.Message, sameOrigin bool) (content, media []byte)
}

// Turn holds the encodings of adjacent assistant messages, or of adjacent user and tool
// messages. Results must be sent first, because every API requires them directly after
// their tool calls.
type Turn struct {
	Assistant               bool
	Results, Media, Content [][]byte
	// IsCacheBreakpoint is set on the last two user turns. The last one writes the cache,
	// and the other reads the entry of the previous request.
	IsCacheBreakpoint bool
}

// EncodeTurns encodes messages, reusing cached encodings, drops the empty ones, and
// groups the rest into alternating turns.
func (c Codec) EncodeTurns(messages []*llm.Message) []Turn {
	sameOriginKey := c.Origin + " own " + c.Dialect
	otherOriginKey := c.Origin + " foreign " + c.Dialect
	var turns []Turn
	sameOrigin := false
	for _, m := range messages {
		isAssistant := m.Role == llm.Assistant
		if isAssistant {
			sameOrigin = m.Origin == c.Origin
		}
		key := otherOriginKey
		if sameOrigin {
			key = sameOriginKey
		}
		content, media := unpackEncodings(m.Encoded(key, func(m *llm.Message) []byte { return packEncodings(c.Encode(m, sameOrigin)) }))
		if len(content)+len(media) == 0 {
			continue
		}
		if len(turns) == 0 || turns[len(turns)-1].Assistant != isAssistant {
			turns = append(turns, Turn{Assistant: isAssistant})
		}
		turns[len(turns)-1].addMessage(m.Role, content, media)
	}
	for i := max(len(turns)-4, 0); i < len(turns); i++ {
		turns[i].IsCacheBreakpoint = !turns[i].Assistant
	}
	return turns
}

func (t *Turn) addMessage(role llm.Role, content, media []byte) {
	if role == llm.Tool {
		t.Results = append(t.Results, content)
	} else if len(content) > 0 {
		t.Content = append(t.Content, content)
	}
	if len(media) > 0 {
		t.Media = append(t.Media, media)
	}
}

// packEncodings concatenates content and media, with a length prefix, into the single
// slice that a message caches.
func packEncodings(content, media []byte) []byte {
	return slices.Concat(binary.AppendUvarint(nil, uint64(len(content))), content, media)
}

func unpackEncodings(packedData []byte) (content, media []byte) {
	length, start := binary.Uvarint(packedData)
	return packedData[start:][:length], packedData[start:][length:]
}

// IsBlank reports whether text is only whitespace, which APIs treat as empty.
func IsBlank(text string) bool { return strings.TrimSpace(text) == "" }

// SelectReplayableBlocks returns the blocks of assistant message m that can be sent
// back. It returns nil if m has no text and no tool calls. Reasoning is included only
// if sameOrigin is true and another block follows it.
func SelectReplayableBlocks(m *llm.Message, sameOrigin bool) []llm.Block {
	if !slices.ContainsFunc(m.Blocks, func(b llm.Block) bool {
		return b.Type == llm.CallBlock || b.Type == llm.TextBlock && !IsBlank(b.Text)
	}) {
		return nil
	}
	var blocks []llm.Block
	for _, block := range m.Blocks {
		if !sameOrigin || !json.Valid(block.Opaque) {
			block.Opaque = nil
		}
		switch {
		case block.Type == llm.ThinkingBlock && !sameOrigin, block.Type == llm.MediaBlock:
		case block.Type == llm.TextBlock && block.Text == "" && block.Opaque == nil:
		default:
			blocks = append(blocks, block)
		}
	}
	for blocks[len(blocks)-1].Type == llm.ThinkingBlock {
		blocks = blocks[:len(blocks)-1]
	}
	return blocks
}

// DecodeOpaque decodes block.Opaque. It returns the zero value on failure.
func DecodeOpaque[T any](block llm.Block) (value T) {
	_ = json.Unmarshal(block.Opaque, &value)
	return value
}

// SelectInputBlocks returns the nonempty blocks of a user or tool message. The result
// for a tool message always includes text, which some servers require.
func SelectInputBlocks(m *llm.Message) []llm.Block {
	blocks := slices.DeleteFunc(slices.Clone(m.Blocks), func(b llm.Block) bool {
		return b.Type != llm.MediaBlock && (b.Type != llm.TextBlock || IsBlank(b.Text))
	})
	if m.Role != llm.Tool || slices.ContainsFunc(blocks, func(b llm.Block) bool { return b.Type == llm.TextBlock }) {
		return blocks
	}
	if len(blocks) == 0 {
		return llm.Blocks("(no output)")
	}
	return append(llm.Blocks("(attached)"), blocks...)
}

// SplitTextAndMedia joins the text of blocks as paragraphs, and lists their media.
func SplitTextAndMedia(blocks []llm.Block) (text string, media []*llm.Media) {
	var paragraphs []string
	for _, block := range blocks {
		if block.Type == llm.MediaBlock {
			media = append(media, block.Media)
		} else {
			paragraphs = append(paragraphs, block.Text)
		}
	}
	return strings.Join(paragraphs, "\n\n"), media
}

// DataURL returns media as a data: URL.
func DataURL(media *llm.Media) string {
	return "data:" + media.MIME + ";base64," + base64.StdEncoding.EncodeToString(media.Data)
}

func isInvalidIDRune(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

// NormalizeCallID returns id if sameOrigin is true or every API accepts it. Otherwise
// it returns a digest of id, so that a call and its result still match.
func NormalizeCallID(id string, sameOrigin bool) string {
	const portableLength = 40
	if sameOrigin || id != "" && len(id) <= portableLength && !strings.ContainsFunc(id, isInvalidIDRune) {
		return id
	}
	return "call_" + Digest(id)[:24]
}

// Digest returns a hash of text in hexadecimal.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// NormalizeCallName returns a tool name that every API accepts in a history. A model
// may call an invalid name, which would otherwise fail every later request.
func NormalizeCallName(name string) string {
	name = strings.Map(func(r rune) rune {
		if isInvalidIDRune(r) {
			return '_'
		}
		return r
	}, name)
	if name == "" {
		return "unnamed"
	}
	return name[:min(len(name), 64)]
}
