package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// timelineEntry is one item of a report's timeline. All output formats render the same entries.
type timelineEntry struct {
	kind entryKind
	time time.Time
	// label is the entry's title, subject is a one-line summary, and
	// annotation is its cost or duration.
	label, subject, annotation string
	// errorStatus is "failed", "denied", "no result" or empty. denialReason is set for a denied call.
	errorStatus, denialReason string
	args, body, diff          string
	media                     []*llm.Media
}

type entryKind string

const (
	markEntry    entryKind = "mark"
	promptEntry  entryKind = "prompt"
	replyEntry   entryKind = "reply"
	noteEntry    entryKind = "note"
	callEntry    entryKind = "call"
	outcomeEntry entryKind = "outcome"
)

// buildTimeline returns entries for all records, including steps removed by compaction.
// A tool call and its result form one entry.
func (l *Log) buildTimeline() []*timelineEntry {
	var entries []*timelineEntry
	pendingCalls := map[string]*timelineEntry{}
	for i, r := range l.records {
		var added []*timelineEntry
		switch {
		case r.Header != nil && r.Header.ForkOf != "":
			added = append(added, newRunEntry("Fork of "+r.Header.ForkOf, r.Header.Run))
		case r.Header != nil:
			added = append(added, newRunEntry("Started", r.Header.Run))
		case r.Run != nil:
			added = append(added, newRunEntry("Resumed", *r.Run))
		case r.Compaction != nil:
			added = append(added, r.Compaction.newTimelineEntry())
		case r.Spend != nil:
			added = append(added, &timelineEntry{kind: markEntry, label: "Request", subject: joinNonEmpty(r.Spend.Purpose, r.Spend.Model), annotation: formatUsage(r.Spend.Usage, r.Spend.CostUSD)})
		case r.Outcome != nil:
			added = append(added, r.Outcome.newTimelineEntry())
		case r.Step == nil:
		case r.Step.Message.Role == llm.Assistant:
			added = r.Step.buildReplyEntries(pendingCalls)
		case r.Step.Message.Role == llm.Tool:
			call := pendingCalls[r.Step.Message.CallID]
			if call == nil {
				call = &timelineEntry{kind: callEntry, label: r.Step.Message.CallName}
				added = append(added, call)
			}
			delete(pendingCalls, r.Step.Message.CallID)
			call.setToolResult(r.Step, r.Time.Sub(l.records[i-1].Time))
		default:
			added = append(added, newUserEntry(r.Step.Message))
		}
		for _, e := range added {
			e.time = r.Time
		}
		entries = append(entries, added...)
	}
	return entries
}

func newRunEntry(label string, run Run) *timelineEntry {
	return &timelineEntry{kind: markEntry, label: label, subject: joinNonEmpty(run.Model, run.Cwd, run.Intent)}
}

func newUserEntry(message *llm.Message) *timelineEntry {
	e := &timelineEntry{kind: promptEntry, label: "Prompt", body: extractText(message), media: extractMedia(message)}
	if message.Note {
		e.kind = noteEntry
		e.label = "Note"
		e.subject = sanitize.Line(e.body, subjectWidth)
	}
	return e
}

func (s *Step) buildReplyEntries(pendingCalls map[string]*timelineEntry) (entries []*timelineEntry) {
	for _, block := range s.Message.Blocks {
		if block.Type == llm.ThinkingBlock && strings.TrimSpace(block.Text) != "" {
			entries = append(entries, &timelineEntry{kind: noteEntry, label: "Thinking", subject: sanitize.Line(block.Text, subjectWidth), body: block.Text})
		}
	}
	entries = append(entries, &timelineEntry{kind: replyEntry, label: "Reply", subject: s.Model, annotation: formatUsage(s.Usage, s.CostUSD), body: s.Message.Text()})
	for _, call := range s.Message.Calls() {
		e := &timelineEntry{kind: callEntry, label: call.Name, subject: sanitize.Line(tools.ExtractSubject(call.Name, call.Args), subjectWidth), args: call.Args, errorStatus: "no result"}
		var indentedJSON bytes.Buffer
		if len(call.Args) < maxIndentBytes && json.Indent(&indentedJSON, []byte(call.Args), "", "  ") == nil {
			e.args = indentedJSON.String()
		}
		pendingCalls[call.ID] = e
		entries = append(entries, e)
	}
	return entries
}

func (e *timelineEntry) setToolResult(step *Step, elapsed time.Duration) {
	e.body = extractText(step.Message)
	e.media = extractMedia(step.Message)
	e.diff = step.Diff
	e.denialReason = step.Denial
	e.errorStatus = ""
	switch {
	case step.Denial != "":
		e.errorStatus = "denied"
	case step.Message.Failed:
		e.errorStatus = "failed"
	}
	if elapsed >= time.Second {
		e.annotation = formatDuration(elapsed)
	}
}

func (c *compactionRecord) newTimelineEntry() *timelineEntry {
	e := &timelineEntry{kind: noteEntry, label: "Compacted", subject: "later requests use a compacted history"}
	for _, segment := range c.History {
		if segment.Message != nil && segment.Message.Role == llm.User {
			e.body += extractText(segment.Message) + "\n"
		}
	}
	return e
}

func (o *Outcome) newTimelineEntry() *timelineEntry {
	e := &timelineEntry{kind: outcomeEntry, label: "Ended", subject: o.String()}
	if o.ExitCode != 0 {
		e.errorStatus = "failed"
	}
	lines := append([]string{}, o.Errors...)
	for _, check := range o.Checks {
		lines = append(lines, fmt.Sprintf("check `%s`: exit %d", check.Command, check.ExitCode))
	}
	e.body = strings.Join(lines, "\n")
	return e
}

func (o *Outcome) String() string { return fmt.Sprintf("%s (exit %d)", o.Subtype, o.ExitCode) }

const (
	subjectWidth = 160
	// maxIndentBytes bounds the JSON to indent, since the output is quadratic in the nesting depth.
	maxIndentBytes = 8 << 10
)

func extractText(message *llm.Message) string {
	var parts []string
	for _, block := range message.Blocks {
		switch block.Type {
		case llm.TextBlock:
			parts = append(parts, block.Text)
		case llm.MediaBlock:
			parts = append(parts, fmt.Sprintf("[%s, %d bytes]", joinNonEmpty(block.Media.Name, block.Media.MIME), len(block.Media.Data)))
		}
	}
	return strings.Join(parts, "\n")
}

func extractMedia(message *llm.Message) (media []*llm.Media) {
	for _, block := range message.Blocks {
		if block.Type == llm.MediaBlock {
			media = append(media, block.Media)
		}
	}
	return media
}

func (l *Log) formatTitle() string {
	for _, r := range l.records {
		if r.Step != nil && r.Step.Message.Role == llm.User && !r.Step.Message.Note {
			return sanitize.Line(extractText(r.Step.Message), 100)
		}
	}
	return "(no prompt)"
}

var colorPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) })

// sanitizeOutput removes ANSI color sequences from text, normalizes CRLF, and escapes
// other control characters.
func sanitizeOutput(text string) string {
	if strings.Contains(text, "\x1b[") {
		text = colorPattern().ReplaceAllString(text, "")
	}
	return sanitize.Text(strings.ReplaceAll(text, "\r\n", "\n"))
}

func joinNonEmpty(parts ...string) (nonEmptyParts string) {
	for _, part := range parts {
		if nonEmptyParts != "" && part != "" {
			nonEmptyParts += " · "
		}
		nonEmptyParts += part
	}
	return nonEmptyParts
}
