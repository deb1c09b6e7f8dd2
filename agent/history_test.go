package agent

import (
	"testing"

	"github.com/errand/errand/llm"
)

func TestIndirectUsageDoesNotMeasureContext(t *testing.T) {
	history := NewHistory(nil)
	message := &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks("text")}
	history.appendReply(&llm.Reply{Message: message, Usage: llm.Usage{Input: 1000}})
	history.appendReply(&llm.Reply{Message: message, Usage: llm.Usage{Input: 3000}, Indirect: true})
	if history.measuredTokens != 1000 {
		t.Errorf("measuredTokens: expected 1000, actual %d", history.measuredTokens)
	}
}
