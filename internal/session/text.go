package session

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/tool"
)

// Truncation limits: the bytes of a tool result or note in each format, and the width of a heading.
const (
	textLimit     = 800
	markdownLimit = 4 << 10
	htmlLimit     = 256 << 10
	lineWidth     = 400
)

// WriteText writes the session to w as plain text, for a terminal or a log.
func (l *Log) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	totals := l.computeTotals()
	fmt.Fprintf(out, "Session %s: %s\n%s\n", l.ID, sanitize.Log(sanitize.Line(totals.formatStatus(), lineWidth)), totals.formatSummaryLine())
	writeBlock := func(text string) {
		for line := range strings.Lines(sanitizeOutput(strings.TrimRight(text, "\r\n"))) {
			fmt.Fprintln(out, strings.TrimRight("    │ "+sanitize.Log(line), " \n"))
		}
	}
	for _, e := range l.buildTimeline() {
		if e.kind != callEntry {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s %s\n", e.time.UTC().Format(time.TimeOnly), sanitize.Log(sanitize.Line(e.formatHeading(), lineWidth)))
		if e.kind != noteEntry {
			writeBlock(e.truncateBody(textLimit))
			writeBlock(e.diff)
		}
	}
	if len(totals.files) > 0 {
		fmt.Fprintln(out, "\nFiles changed")
		writeBlock(strings.Join(totals.files, "\n"))
	}
	return out.Flush()
}

// WriteMarkdown writes the session to w as Markdown, for a pull request or a CI job summary.
func (l *Log) WriteMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	totals := l.computeTotals()
	fmt.Fprintf(out, "# %s\n\n**%s** · session `%s`\n\n%s\n\n", escapeMarkdown(l.formatTitle()), escapeMarkdown(totals.formatStatus()), l.ID, totals.formatSummaryLine())
	for i, row := range totals.formatUsageTable() {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", escapeMarkdown(cell))
		}
		fmt.Fprintln(out, "|")
		if i == 0 {
			fmt.Fprintln(out, "|---"+strings.Repeat("|--:", len(row)-1)+"|")
		}
	}
	if len(totals.files) > 0 {
		fmt.Fprint(out, "\n## Files changed\n", formatCodeBlock("text", strings.Join(totals.files, "\n")))
	}
	fmt.Fprintln(out, "\n## Timeline")
	for _, e := range l.buildTimeline() {
		fmt.Fprintf(out, "\n`%s` **%s** %s\n", e.time.UTC().Format(time.TimeOnly), escapeMarkdown(e.label), escapeMarkdown(e.formatDetails()))
		if e.kind != noteEntry {
			fmt.Fprint(out, formatCodeBlock("text", e.truncateBody(markdownLimit)), formatCodeBlock("diff", e.diff))
		}
	}
	return out.Flush()
}

func (t *sessionTotals) formatSummaryLine() (line string) {
	for _, metric := range t.formatMetrics() {
		line = joinNonEmpty(line, metric[0]+": "+metric[1])
	}
	return line
}

func (e *timelineEntry) formatHeading() string { return e.label + " " + e.formatDetails() }

func (e *timelineEntry) formatDetails() string {
	if e.kind == outcomeEntry {
		return e.subject
	}
	return joinNonEmpty(e.subject, strings.ToUpper(e.errorStatus), e.denialReason, e.annotation)
}

// truncateBody returns the body truncated to limit bytes. Prompts and replies are not truncated.
func (e *timelineEntry) truncateBody(limit int) string {
	if e.kind == promptEntry || e.kind == replyEntry {
		return e.body
	}
	return tool.Clip(e.body, limit)
}

// escapeMarkdown returns text as one line of Markdown, escaped so that it contains no tags, links or mentions.
func escapeMarkdown(text string) string {
	var out strings.Builder
	for _, r := range sanitize.Line(text, lineWidth) {
		if strings.ContainsRune("\\`*_[]<>&|~#@:", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

func formatCodeBlock(language, text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return "\n" + sanitize.Fence(language, sanitizeOutput(strings.TrimRight(text, "\r\n"))) + "\n"
}
