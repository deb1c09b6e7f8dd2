package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/llm"
)

// transcript renders events to the scrollback, as blocks separated by blank lines.
type transcript struct {
	screen *screen

	mu   sync.Mutex
	info errand.Info
	mode string
	// pendingCalls maps the ID of each tool call that has no result yet to its description.
	pendingCalls map[string]string
	// promptedDiffs maps the ID of each pending call that had a permission prompt to the diff that was
	// shown.
	promptedDiffs map[string]string

	renderer    markdownRenderer
	partialLine strings.Builder
	// replyStarted reports whether the current reply has rows in the scrollback.
	replyStarted bool
	// blankLinePending reports whether a blank line is deferred until the next non-blank row.
	blankLinePending bool

	tokenCount  int
	costUSD     float64
	costUnknown bool
}

func (t *transcript) printBlock(rows ...string) {
	t.screen.printRows(append([]string{""}, rows...)...)
}

// printMessage prints text, a message from errand, as a block in style s.
func (t *transcript) printMessage(s sgrStyle, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.printMessageLocked(s, text)
}

func (t *transcript) printMessageLocked(s sgrStyle, text string) {
	t.printBlock(t.screen.currentOptions().wrapWords("", s, sanitizeText(text))...)
}

func (t *transcript) printPrompt(text string) {
	const maxRows = 20
	l := t.screen.currentOptions()
	t.printBlock(l.limitRows(l.wrapWords(l.applyStyle(styleCyan, promptPrefix), styleBold, sanitizeText(strings.TrimSpace(text))), maxRows)...)
}

// setAgentInfo sets the model, sandbox and permission mode that the status line shows.
func (t *transcript) setAgentInfo(info errand.Info, mode string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.info = info
	t.mode = mode
	t.showStatus()
}

func (t *transcript) showStatus() {
	parts := []string{cmp.Or(t.info.Model, "no model"), t.mode}
	if t.tokenCount > 0 {
		cost := session.FormatCost(&t.costUSD)
		if t.costUnknown {
			cost = "cost unknown"
		}
		parts = append(parts, fmt.Sprintf("%.1fk tokens", float64(t.tokenCount)/1000), cost)
	}
	if t.info.Sandbox == "off" || t.info.Sandbox == "none" {
		parts = append(parts, "no sandbox")
	}
	status := sanitizeLine(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · "))
	t.screen.updateModel(func(m *inputModel) { m.status = status })
}

func (t *transcript) setActivity(activity string) {
	activity = sanitizeLine(activity)
	t.screen.updateModel(func(m *inputModel) { m.activity = activity })
}

func (t *transcript) handleEvent(event errand.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.(type) {
	case errand.Usage:
		t.tokenCount += e.Usage.Total()
		t.costUSD += *cmp.Or(e.CostUSD, new(0.0))
		t.costUnknown = t.costUnknown || e.CostUSD == nil
		t.showStatus()
	case errand.ToolCall:
		t.pendingCalls[e.Subagent()+e.ID] = formatToolCall(t.info.Dir, e.Name, e.Input)
		t.setActivity(t.pendingCalls[e.Subagent()+e.ID])
	case errand.ToolProgress:
		t.setActivity(e.Name + ": " + e.Text)
	case errand.ToolResult:
		t.printToolResult(e)
	case errand.Notice:
		if e.Kind == agent.Progress {
			t.setActivity(e.Text)
		} else if e.Text != "" {
			t.printMessageLocked(styleYellow, e.Text)
		}
	default:
		if event.Subagent() == "" {
			t.handleMainAgentEvent(event)
		}
	}
}

// handleMainAgentEvent renders the event types that are not shown for subagents.
func (t *transcript) handleMainAgentEvent(event errand.Event) {
	switch e := event.(type) {
	case errand.TurnStart:
		t.info.Model = e.Model
		t.showStatus()
		t.setActivity("waiting for the model")
	case errand.TextDelta:
		if e.Thinking {
			t.setActivity("thinking")
		} else {
			t.appendReplyText(e.Text)
		}
	case errand.AssistantMessage:
		if !t.replyStarted && t.partialLine.Len() == 0 && len(t.renderer.tableLines) == 0 {
			t.appendReplyText(e.Text) // the reply was not streamed
		}
		t.endReply()
	case errand.Retry:
		t.endReply()
		t.printMessageLocked(styleYellow, fmt.Sprintf("Retry %d of %d in %s: %s", e.Attempt, e.MaxRetries, time.Duration(e.DelayMS)*time.Millisecond, e.Error))
	case errand.Compacted:
		t.printMessageLocked(styleDim, fmt.Sprintf("Compacted the history from about %d tokens to %d tokens.", e.TokensBefore, e.TokensAfter))
	case errand.Done:
		t.endReply()
		clear(t.pendingCalls)
	}
}

// appendReplyText prints the complete lines of the reply to the scrollback, and previews the
// incomplete line below them.
func (t *transcript) appendReplyText(text string) {
	var rows []string
	l := t.screen.currentOptions()
	if end := strings.LastIndexByte(text, '\n'); end >= 0 {
		for line := range strings.Lines(sanitizeText(t.partialLine.String() + text[:end+1])) {
			rows = append(rows, t.renderer.renderLine(l, strings.TrimSuffix(line, "\n"))...)
		}
		t.partialLine.Reset()
		text = text[end+1:]
	}
	t.partialLine.WriteString(text)
	t.commitRows(rows)
}

func (t *transcript) endReply() {
	if t.partialLine.Len() > 0 {
		t.appendReplyText("\n")
	}
	t.commitRows(t.renderer.flushTable(t.screen.currentOptions()))
	t.renderer = markdownRenderer{}
	t.replyStarted = false
	t.blankLinePending = false
}

// commitRows prints rows of the reply to the scrollback, omitting a leading or trailing blank row, and
// updates the preview.
func (t *transcript) commitRows(rows []string) {
	var finalRows []string
	for _, row := range rows {
		if strings.TrimSpace(row) == "" && t.renderer.fence == "" && !t.blankLinePending {
			t.blankLinePending = true
			continue
		}
		if t.blankLinePending || !t.replyStarted {
			finalRows = append(finalRows, "")
		}
		finalRows = append(finalRows, row)
		t.replyStarted = true
		t.blankLinePending = false
	}
	partialLine := t.partialLine.String()
	state := t.renderer
	needsBlankLine := t.blankLinePending || !t.replyStarted
	partialLine = partialLine[max(len(partialLine)-layoutWindowBytes, 0):]
	t.screen.updateModel(func(m *inputModel) {
		m.renderPending = nil
		if partialLine != "" || len(state.tableLines) > 0 {
			m.activity = "writing"
			m.renderPending = func(l renderOptions) []string { return renderPreview(l, state, partialLine, needsBlankLine) }
		}
	})
	t.screen.printRows(finalRows...)
}

// renderPreview renders the buffered table rows and partialLine as if the reply ended
// there.
func renderPreview(l renderOptions, state markdownRenderer, partialLine string, needsBlankLine bool) (rows []string) {
	if needsBlankLine {
		rows = []string{""}
	}
	state.tableLines = slices.Clone(state.tableLines[max(len(state.tableLines)-l.height, 0):])
	if partialLine != "" {
		rows = append(rows, state.renderLine(l, sanitizeText(partialLine))...)
	}
	return append(rows, state.flushTable(l)...)
}

// printProposedCall prints a tool call that requires approval, and returns the number of rows in its
// body.
func (t *transcript) printProposedCall(q errand.Question) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.screen.currentOptions()
	rows := l.renderProposedCall(q)
	t.printBlock(append([]string{l.renderCallRow(styleYellow, sanitizeLine(q.Name))}, rows...)...)
	t.promptedDiffs[q.Subagent+q.ID] = q.Diff
	return len(rows)
}

// printDecision prints text as the last row of the block that printProposedCall started.
func (t *transcript) printDecision(s sgrStyle, text string) {
	l := t.screen.currentOptions()
	t.screen.printRows(l.applyStyle(styleDim, "  └ ") + l.applyStyle(s, text))
}

// printToolResult prints a tool call and its result. A subagent's call is printed only if it has a
// diff or was denied.
func (t *transcript) printToolResult(e errand.ToolResult) {
	l := t.screen.currentOptions()
	description := t.pendingCalls[e.Subagent()+e.ID]
	delete(t.pendingCalls, e.Subagent()+e.ID)
	outcome := styleGreen
	if e.Failed {
		outcome = styleRed
	}
	shownDiff, wasPrompted := t.promptedDiffs[e.Subagent()+e.ID]
	delete(t.promptedDiffs, e.Subagent()+e.ID)
	switch {
	case wasPrompted && (e.Denial != nil || e.Diff != "" && e.Diff == shownDiff): // already shown by the permission prompt
	case e.Subagent() == "" || e.Diff != "" || e.Denial != nil:
		t.printBlock(append([]string{l.renderCallRow(outcome, description)}, l.renderToolResult(e)...)...)
	}
}

// replayHistory prints the messages in history and returns the user's prompts.
func (t *transcript) replayHistory(history []*llm.Message) (prompts []string) {
	for _, message := range history {
		switch {
		case message.Note:
		case message.Role == llm.User:
			prompts = append(prompts, message.Text())
			t.printPrompt(message.Text())
		case message.Role == llm.Tool:
			t.handleEvent(errand.ToolResult{ID: message.CallID, Name: message.CallName, Text: message.Text(), Failed: message.Failed})
		default:
			t.handleEvent(errand.AssistantMessage{Text: message.Text()})
			for _, call := range message.Calls() {
				t.handleEvent(errand.ToolCall{ID: call.ID, Name: call.Name, Input: call.Input()})
			}
		}
	}
	return prompts
}
