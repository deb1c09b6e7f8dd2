package wire

import (
	"cmp"
	"unicode"

	"github.com/errand/errand/llm"
)

const (
	// maxReplyBytes bounds the memory of a reply, whatever its token limit. It is
	// several times the largest output limit of any model.
	maxReplyBytes = 16 << 20
	// blockOverheadBytes is the memory that is charged for each block.
	blockOverheadBytes = 256

	// The weights from which tokens are estimated. A token is four characters, or
	// sixteen of a run of one space or punctuation character.
	tokenWeight     = 16
	characterWeight = tokenWeight / llm.BytesPerToken
	repeatWeight    = 1
)

// outputMeter measures a reply while it streams.
type outputMeter struct {
	// reportedTokens is the server's latest output count, and unreportedWeight
	// is the weight of the text that arrived after that count.
	reportedTokens   int
	unreportedWeight int
	previousRune     rune
	// opaqueBytes counts the retained data that is not text, such as signatures.
	opaqueBytes int
}

// addText counts characters instead of bytes, and gives repeated whitespace and
// punctuation a lower weight, so that text with many bytes per token is not
// overestimated.
func (m *outputMeter) addText(text string) {
	for _, r := range text {
		if r == m.previousRune && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			m.unreportedWeight += repeatWeight
		} else {
			m.unreportedWeight += characterWeight
		}
		m.previousRune = r
	}
}

// recordReportedTokens replaces the estimate when the server's count has increased.
func (m *outputMeter) recordReportedTokens(tokenCount int) {
	if tokenCount > m.reportedTokens {
		m.reportedTokens = tokenCount
		m.unreportedWeight = 0
	}
}

func (m *outputMeter) tokenCount() int { return m.reportedTokens + m.unreportedWeight/tokenWeight }

// CountOpaque records byteCount bytes that a decoder retains outside the text of
// a block. They count as progress and toward the memory limit, but not as tokens.
func (d *Draft) CountOpaque(byteCount int) { d.meter.opaqueBytes += byteCount }

// contentSize increases with every event that carries content.
func (d *Draft) contentSize() int {
	return d.writtenBytes + d.meter.opaqueBytes + d.meter.reportedTokens
}

func (d *Draft) exceedsMemoryLimit() bool {
	return d.writtenBytes+d.meter.opaqueBytes+len(d.Blocks)*blockOverheadBytes > maxReplyBytes
}

// ExceedsTokenLimit reports whether the output is over the request's AbortAfterTokens.
func (d *Draft) ExceedsTokenLimit() bool {
	return d.meter.tokenCount() > cmp.Or(d.request.AbortAfterTokens, maxReplyBytes/llm.BytesPerToken)
}
