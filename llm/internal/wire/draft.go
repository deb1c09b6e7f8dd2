package wire

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/errand/errand/llm"
)

// Draft accumulates a streaming reply.
type Draft struct {
	Blocks []*Block
	Stop   llm.StopReason
	// StopDetail is the server's explanation of a refusal.
	StopDetail string
	Usage      llm.Usage
	CostUSD    *float64

	origin  string
	request *llm.Request
	onDelta func(llm.Delta)
	// isAccepted is set when the response has status 200. writtenBytes counts the text,
	// reasoning and tool arguments received since.
	isAccepted   bool
	writtenBytes int
	meter        outputMeter
	// isAborted is set when the client closed the stream at the output limit.
	isAborted bool
}

// Block accumulates one content block. For a tool call, Text holds the arguments.
type Block struct {
	Type     llm.BlockType
	Text     strings.Builder
	ID, Name string
	Opaque   json.RawMessage
	// Commentary marks text as a progress update, not part of the answer.
	Commentary bool
}

// NewDraft returns an empty reply to req. onDelta may be nil.
func NewDraft(origin string, req *llm.Request, onDelta func(llm.Delta)) *Draft {
	return &Draft{origin: origin, request: req, onDelta: onDelta}
}

// OpenBlock appends an empty block of blockType and returns it.
func (d *Draft) OpenBlock(blockType llm.BlockType) *Block {
	block := &Block{Type: blockType}
	d.Blocks = append(d.Blocks, block)
	return block
}

// WriteText appends text to block, and passes it to onDelta unless block is a tool
// call.
func (d *Draft) WriteText(block *Block, text string) {
	block.Text.WriteString(text)
	d.writtenBytes += len(text)
	d.meter.addText(text)
	if d.onDelta != nil && text != "" && block.Type != llm.CallBlock {
		d.onDelta(llm.Delta{Text: text, Thinking: block.Type == llm.ThinkingBlock})
	}
}

// WrittenBytes returns the total size of the text written to all blocks.
func (d *Draft) WrittenBytes() int { return d.writtenBytes }

// AppendText appends text to the last block if that has type blockType and no opaque
// data, and otherwise to a new block.
func (d *Draft) AppendText(blockType llm.BlockType, text string) {
	if text == "" {
		return
	}
	if n := len(d.Blocks); n == 0 || d.Blocks[n-1].Type != blockType || d.Blocks[n-1].Opaque != nil {
		d.OpenBlock(blockType)
	}
	d.WriteText(d.Blocks[len(d.Blocks)-1], text)
}

// SetPromptUsage sets the input counts. promptTokenCount includes cacheRead and cacheWrite.
func (d *Draft) SetPromptUsage(promptTokenCount, cacheRead, cacheWrite int) {
	d.Usage.Input = max(promptTokenCount-cacheRead-cacheWrite, 0)
	d.Usage.CacheRead = cacheRead
	d.Usage.CacheWrite = cacheWrite
}

// estimateUsage estimates the counts that the server omitted, so that every request
// counts toward the limits. If isTruncated, the reported output count may be stale, and
// is raised to the estimate.
func (d *Draft) estimateUsage(requestBytes int64, isTruncated bool) llm.Usage {
	usage := d.Usage
	if usage.Prompt() == 0 {
		usage.Input = int(requestBytes) / llm.BytesPerToken
		for _, m := range d.request.Messages {
			for _, block := range m.Blocks {
				if block.Media != nil {
					usage.Input += block.Media.Tokens() - base64.StdEncoding.EncodedLen(len(block.Media.Data))/llm.BytesPerToken
				}
			}
		}
		usage.Input = max(usage.Input, 1)
	}
	if usage.Output == 0 || isTruncated {
		usage.Output = max(usage.Output, (d.writtenBytes+llm.BytesPerToken-1)/llm.BytesPerToken)
	}
	return usage
}

func (d *Draft) buildReply() *llm.Reply {
	reply := &llm.Reply{
		Message: &llm.Message{Role: llm.Assistant, Origin: d.origin},
		Stop:    cmp.Or(d.Stop, llm.StopEndTurn),
		Usage:   d.Usage,
		CostUSD: d.CostUSD,

		StopDetail: d.StopDetail,
	}
	// Some local servers report a normal stop for a reply that reached MaxTokens.
	if limit := d.request.MaxTokens; limit > 0 && d.Usage.Output == limit && reply.Stop == llm.StopEndTurn {
		reply.Stop = llm.StopMaxTokens
	}
	for _, draftBlock := range d.Blocks {
		text := strings.ToValidUTF8(draftBlock.Text.String(), "\uFFFD")
		block := llm.Block{Type: draftBlock.Type, Opaque: draftBlock.Opaque, Commentary: draftBlock.Commentary}
		switch {
		case draftBlock.Type == llm.CallBlock:
			if IsBlank(text) || text == "null" {
				text = "{}"
			}
			block.Call = &llm.Call{ID: draftBlock.ID, Name: draftBlock.Name, Args: text}
			// Some servers omit the id, and some reuse ids in each reply.
			if draftBlock.ID == "" || hasCall(draftBlock.ID, reply.Message) || hasCall(draftBlock.ID, d.request.Messages...) {
				block.Call.ID = generatedIDPrefix + rand.Text()
			}
			if reply.Stop == llm.StopEndTurn {
				reply.Stop = llm.StopToolUse
			}
		case text == "" && draftBlock.Opaque == nil:
			continue
		case d.isAborted && draftBlock.Type == llm.ThinkingBlock && draftBlock.Opaque == nil:
			continue // APIs reject partial reasoning that has no signature.
		default:
			block.Text = text
		}
		reply.Message.Blocks = append(reply.Message.Blocks, block)
	}
	if reply.Stop == llm.StopEndTurn && hasOnlyCommentary(reply.Message) {
		reply.Stop = llm.StopPause
	}
	return reply
}

func hasOnlyCommentary(message *llm.Message) bool {
	return IsBlank(message.Answer()) && !IsBlank(message.Text())
}

const generatedIDPrefix = "call_errand_"

// IsGeneratedID reports whether a tool call id was generated by this package instead of
// by the server.
func IsGeneratedID(id string) bool { return strings.HasPrefix(id, generatedIDPrefix) }

func hasCall(id string, messages ...*llm.Message) bool {
	for _, m := range messages {
		for _, block := range m.Blocks {
			if block.Type == llm.CallBlock && block.Call.ID == id {
				return true
			}
		}
	}
	return false
}

// InferLongCacheWrite attributes all cache writes to the TTL that the request
// specified, for servers that report no breakdown.
func (d *Draft) InferLongCacheWrite() {
	if d.request.LongCache {
		d.Usage.LongCacheWrite = d.Usage.CacheWrite
	}
}

// JoinDetail formats a refusal's category and explanation. Either may be empty.
func JoinDetail(category, explanation string) string {
	if category == "" || explanation == "" {
		return category + explanation
	}
	return category + ": " + explanation
}
