package agent

import (
	"fmt"
	"slices"

	"github.com/errand/errand/llm"
)

// The media of one request stays within the strictest limits of the major APIs.
const (
	maxMediaCount = 50
	maxMediaBytes = 15_000_000 // 20 MB in base64
)

// mediaPosition locates a media block in the history.
type mediaPosition struct {
	messageIndex, blockIndex int
	byteCount                int
}

// listRemovableMedia returns the history's media, oldest first. The media of the
// current prompt is not removable: without it the model would answer a different task.
func (l *Loop) listRemovableMedia() (positions []mediaPosition) {
	for messageIndex, message := range l.History.messages {
		for blockIndex, block := range message.Blocks {
			if block.Media != nil && !slices.Contains(l.prompt, message) {
				positions = append(positions, mediaPosition{messageIndex, blockIndex, len(block.Media.Data)})
			}
		}
	}
	return positions
}

// enforceMediaLimits removes the oldest media once the history exceeds
// maxMediaCount or maxMediaBytes. Removal invalidates the cache, so media that
// the model has already received is removed down to half of the limits. The
// newest item always stays.
func (l *Loop) enforceMediaLimits() {
	count, byteCount := measureMedia(l.History.messages)
	exceedsLimits := func(divisor int) bool { return count > maxMediaCount/divisor || byteCount > maxMediaBytes/divisor }
	if !exceedsLimits(1) {
		return
	}
	positions := l.listRemovableMedia()
	lastReplyIndex := findLastReply(l.History.messages)
	removeCount := 0
	for ; removeCount < len(positions)-1; removeCount++ {
		position := positions[removeCount]
		wasSent := position.messageIndex < lastReplyIndex
		if !exceedsLimits(2) || !wasSent && !exceedsLimits(1) {
			break
		}
		count--
		byteCount -= position.byteCount
	}
	if removeCount > 0 {
		l.removeMedia(positions[:removeCount], "the request exceeded the attachment limit")
	}
}

func measureMedia(messages []*llm.Message) (count, byteCount int) {
	for _, message := range messages {
		for _, block := range message.Blocks {
			if block.Media != nil {
				count++
				byteCount += len(block.Media.Data)
			}
		}
	}
	return count, byteCount
}

// removeOldestMedia removes the older half of the removable media after
// requestErr, and reports whether there was any. Errors do not distinguish too
// many items from an invalid one reliably; repeated halving resolves both.
func (l *Loop) removeOldestMedia(requestErr *llm.Error) bool {
	positions := l.listRemovableMedia()
	if len(positions) == 0 {
		return false
	}
	removeCount := (len(positions) + 1) / 2
	l.Emit(Notice{Scope: l.Scope, Kind: Warning, Text: fmt.Sprintf(
		"removed the oldest %d of %d images and PDFs after %s rejected the request: %v", removeCount, len(positions), l.Model.Name, requestErr)})
	l.removeMedia(positions[:removeCount], "the server rejected it")
	return true
}

// removeMedia replaces the media at positions with placeholders that give reason.
func (l *Loop) removeMedia(positions []mediaPosition, reason string) {
	messages := slices.Clone(l.History.messages)
	for _, position := range positions {
		message := messages[position.messageIndex]
		blocks := slices.Clone(message.Blocks)
		blocks[position.blockIndex] = newMediaPlaceholder(blocks[position.blockIndex].Media, reason)
		messages[position.messageIndex] = message.With(blocks)
	}
	l.replaceHistory("trim", messages)
}

// withoutMedia returns m with each media block replaced by a placeholder that gives reason.
func withoutMedia(m *llm.Message, reason string) *llm.Message {
	if !slices.ContainsFunc(m.Blocks, func(block llm.Block) bool { return block.Media != nil }) {
		return m
	}
	blocks := slices.Clone(m.Blocks)
	for i, block := range blocks {
		if block.Media != nil {
			blocks[i] = newMediaPlaceholder(block.Media, reason)
		}
	}
	return m.With(blocks)
}

func newMediaPlaceholder(media *llm.Media, reason string) llm.Block {
	return llm.Text(fmt.Sprintf("\n[The %s %s is omitted: %s.]", media.MIME, media.Name, reason))
}
