package session

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/llm"
)

// Version is the format version that this release writes, and the newest that it reads.
const Version = 1

// logRecord is one line of a session file. Time and exactly one other field are set.
type logRecord struct {
	Header     *headerRecord     `json:"session,omitempty"`
	Run        *Run              `json:"run,omitempty"`
	Step       *Step             `json:"step,omitempty"`
	Compaction *compactionRecord `json:"compaction,omitempty"`
	Spend      *UsageRecord      `json:"spend,omitempty"`
	Outcome    *Outcome          `json:"outcome,omitempty"`
	Input      *inputRecord      `json:"input,omitempty"`
	Time       time.Time         `json:"time"`
}

// headerRecord is the first record of a session file.
type headerRecord struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Run
	ForkOf string `json:"fork_of,omitempty"`
}

// Run records the working directory, model and intent with which a run starts.
type Run struct {
	Cwd    string `json:"cwd"`
	Model  string `json:"model,omitempty"`
	Intent string `json:"intent,omitempty"`
}

// Step is a conversation message with the metadata shown in reports.
type Step struct {
	Message *llm.Message `json:"message"`
	// Model, Usage and CostUSD are set for an assistant message. CostUSD is nil if the price is unknown.
	Model   string    `json:"model,omitempty"`
	Usage   llm.Usage `json:"usage,omitzero"`
	CostUSD *float64  `json:"cost_usd,omitempty"`
	// Diff and Denial are set for a tool result. Denial is the rule or reason that denied the call.
	Diff   string `json:"diff,omitempty"`
	Denial string `json:"denial,omitempty"`
}

// UsageRecord records the usage of a model request that is not part of the main conversation.
type UsageRecord struct {
	// Purpose is the request type, such as "subagent", "advisor" or "summary".
	Purpose string    `json:"purpose,omitempty"`
	Model   string    `json:"model"`
	Usage   llm.Usage `json:"usage"`
	CostUSD *float64  `json:"cost_usd,omitempty"`
}

// Outcome is the result of a run.
type Outcome struct {
	Subtype      string   `json:"subtype"`
	ExitCode     int      `json:"exit_code"`
	Errors       []string `json:"errors,omitempty"`
	CostUSD      *float64 `json:"cost_usd,omitempty"`
	FilesChanged []string `json:"files_changed,omitempty"`
	Checks       []Check  `json:"checks,omitempty"`
	// Answer is saved only if it differs from the last message, as after a follow-up prompt from errand.
	Answer string `json:"answer,omitempty"`
}

// Check is the last result of a verification command.
type Check struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
}

// compactionRecord replaces the history with the concatenation of its segments.
type compactionRecord struct {
	History []historySegment `json:"history"`
}

// historySegment is either a new message, or the index range [from, to) of the previous history.
type historySegment struct {
	Keep    *[2]int      `json:"keep,omitempty"`
	Message *llm.Message `json:"message,omitempty"`
}

// quoteOpaque returns message with each block's opaque data encoded as a JSON string.
// Embedding it as raw JSON would normalize its whitespace and escapes, and
// providers require the exact bytes.
func quoteOpaque(message *llm.Message) *llm.Message {
	if !slices.ContainsFunc(message.Blocks, func(b llm.Block) bool { return len(b.Opaque) > 0 }) {
		return message
	}
	blocks := slices.Clone(message.Blocks)
	for i, block := range blocks {
		if len(block.Opaque) > 0 {
			blocks[i].Opaque, _ = json.Marshal(string(block.Opaque)) // marshaling a string cannot fail
		}
	}
	return message.With(blocks)
}

// restoreMessage reverses quoteOpaque in place, and validates the role and blocks of message.
func restoreMessage(message *llm.Message) error {
	if message == nil {
		return errors.New("the required field message is missing")
	}
	if role := message.Role; role != llm.User && role != llm.Assistant && role != llm.Tool {
		return fmt.Errorf("unknown role %q", role)
	}
	for i, block := range message.Blocks {
		if block.Type == llm.CallBlock && block.Call == nil || block.Type == llm.MediaBlock && block.Media == nil {
			return fmt.Errorf("a %s block is empty", block.Type)
		}
		if len(block.Opaque) > 0 {
			var opaque string
			if err := json.Unmarshal(block.Opaque, &opaque); err != nil {
				return fmt.Errorf("opaque data: %w", err)
			}
			message.Blocks[i].Opaque = json.RawMessage(opaque)
		}
	}
	return nil
}

// encodeLine encodes the record as JSON with a trailing newline.
func (r *logRecord) encodeLine() ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	return line.Bytes(), err
}

// newCompaction returns the compaction that transforms oldHistory into newHistory.
func newCompaction(oldHistory, newHistory []*llm.Message) *compactionRecord {
	index := make(map[*llm.Message]int, len(oldHistory))
	for i, message := range oldHistory {
		index[message] = i
	}
	var pieces []historySegment
	var keptRange *[2]int
	for _, message := range newHistory {
		i, isRetained := index[message]
		delete(index, message) // applyTo accepts at most len(before) retained messages
		switch {
		case !isRetained:
			keptRange = nil
			pieces = append(pieces, historySegment{Message: quoteOpaque(message)})
		case keptRange != nil && keptRange[1] == i:
			keptRange[1]++
		default:
			keptRange = &[2]int{i, i + 1}
			pieces = append(pieces, historySegment{Keep: keptRange})
		}
	}
	return &compactionRecord{History: pieces}
}

// applyTo returns the history that results from compacting oldHistory. It is the inverse of newCompaction.
func (c *compactionRecord) applyTo(oldHistory []*llm.Message) (newHistory []*llm.Message, err error) {
	retainedCount := 0
	for _, segment := range c.History {
		if segment.Keep == nil {
			if err := restoreMessage(segment.Message); err != nil {
				return nil, err
			}
			newHistory = append(newHistory, segment.Message)
			continue
		}
		startIndex := segment.Keep[0]
		endIndex := segment.Keep[1]
		retainedCount += endIndex - startIndex
		if startIndex < 0 || startIndex > endIndex || endIndex > len(oldHistory) || retainedCount > len(oldHistory) {
			return nil, fmt.Errorf("compaction range [%d, %d) is invalid for a history of %d messages", startIndex, endIndex, len(oldHistory))
		}
		newHistory = append(newHistory, oldHistory[startIndex:endIndex]...)
	}
	return newHistory, nil
}
