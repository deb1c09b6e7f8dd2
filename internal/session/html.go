package session

import (
	"bufio"
	_ "embed" // for the style sheet
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/tool"
)

//go:embed report.css
var reportCSS string

// htmlWriter writes escaped HTML. It avoids html/template, which calls methods by
// reflection and thereby disables the linker's dead code elimination for methods.
type htmlWriter struct{ *bufio.Writer }

// trustedHTML is a trusted HTML literal. Session data must never be converted to this type.
type trustedHTML string

// writeEscaped writes format with its %s verbs replaced by the HTML-escaped texts.
func (p htmlWriter) writeEscaped(format trustedHTML, texts ...string) {
	escapedArgs := make([]any, len(texts))
	for i, text := range texts {
		escapedArgs[i] = html.EscapeString(sanitizeOutput(text))
	}
	fmt.Fprintf(p, string(format), escapedArgs...)
}

// WriteHTML writes the session to w as a self-contained page, without scripts or external resources.
func (l *Log) WriteHTML(w io.Writer) error {
	p := htmlWriter{bufio.NewWriter(w)}
	totals := l.computeTotals()
	entries := l.buildTimeline()
	p.writeEscaped(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>errand: %s</title>
`, l.formatTitle())
	fmt.Fprintf(p, "<style>\n%s</style>\n<main>\n", reportCSS)
	p.writeHeader(l, totals)
	if answer := findFinalAnswer(totals.outcome, entries); answer != "" {
		p.writeEscaped(`<h2>Answer</h2><div class="card prose">%s</div>`+"\n", strings.TrimSpace(answer))
	}
	p.writeOverview(totals, entries)
	p.writeEscaped("<h2>Timeline</h2>\n<ol class=\"timeline\">\n")
	for i, e := range entries {
		p.writeEntry(formatAnchorID(i), e)
	}
	p.writeEscaped("</ol>\n</main>\n</html>\n")
	return p.Flush()
}

func formatAnchorID(i int) string { return fmt.Sprintf("step-%d", i+1) }

func (p htmlWriter) writeHeader(l *Log, totals *sessionTotals) {
	class := "warn"
	status := totals.formatStatus()
	if outcome := totals.outcome; outcome != nil {
		class = selectBadgeClass(outcome.ExitCode)
		status = outcome.String()
	}
	p.writeEscaped(`<header><span class="badge %s">%s</span><h1>%s</h1><p>%s<br>%s</p></header>`+"\n", class, status, l.formatTitle(),
		joinNonEmpty(l.Last.Model, l.Last.Cwd, l.Last.Intent), joinNonEmpty("Session "+l.ID, l.records[0].Time.UTC().Format("2006-01-02 15:04 UTC")))
	p.writeEscaped(`<dl class="metrics">`)
	for _, metric := range totals.formatMetrics() {
		p.writeEscaped(`<div><dt>%s</dt><dd>%s</dd></div>`, metric[0], metric[1])
	}
	p.writeEscaped("</dl>\n")
}

func selectBadgeClass(exitCode int) string {
	if exitCode == 0 {
		return "success"
	}
	return "error"
}

// findFinalAnswer returns the answer in outcome, or else the last reply if no call or prompt follows it.
func findFinalAnswer(outcome *Outcome, entries []*timelineEntry) string {
	if outcome != nil && outcome.Answer != "" {
		return outcome.Answer
	}
	for _, e := range slices.Backward(entries) {
		switch e.kind {
		case replyEntry:
			return e.body
		case callEntry, promptEntry:
			return ""
		}
	}
	return ""
}

func (p htmlWriter) writeOverview(totals *sessionTotals, entries []*timelineEntry) {
	writeSection := func(title string, count int, items func()) {
		if count > 0 {
			p.writeEscaped(`<h2>%s</h2><ul class="card">`, title)
			items()
			p.writeEscaped("</ul>\n")
		}
	}
	if outcome := totals.outcome; outcome != nil {
		writeSection("Errors", len(outcome.Errors), func() {
			for _, text := range outcome.Errors {
				p.writeEscaped(`<li class="prose">%s</li>`, text)
			}
		})
		writeSection("Checks", len(outcome.Checks), func() {
			for _, check := range outcome.Checks {
				p.writeEscaped(`<li><span class="badge %s">exit %s</span> <code>%s</code></li>`, selectBadgeClass(check.ExitCode), formatThousands(check.ExitCode), check.Command)
			}
		})
	}
	writeSection("Denied", totals.denialCount, func() {
		for i, e := range entries {
			if e.denialReason != "" {
				p.writeEscaped(`<li><a href="#%s">%s</a> <code>%s</code> <br><small>%s</small></li>`, formatAnchorID(i), e.label, e.subject, e.denialReason)
			}
		}
	})
	writeSection("Files changed", len(totals.files), func() {
		for _, file := range totals.files {
			p.writeEscaped(`<li><code>%s</code></li>`, file)
		}
	})
	p.writeEscaped(`<h2>Cost</h2><div class="card"><table>`)
	cell := trustedHTML(`<th>%s</th>`)
	for _, row := range totals.formatUsageTable() {
		p.writeEscaped("<tr>")
		for _, text := range row {
			p.writeEscaped(cell, text)
		}
		p.writeEscaped("</tr>")
		cell = `<td>%s</td>`
	}
	p.writeEscaped("</table></div>\n")
}

func (p htmlWriter) writeEntry(id string, e *timelineEntry) {
	p.writeEscaped(`<li id="%s" class="%s"><a class="time" href="#%s">%s</a>`, id, string(e.kind), id, e.time.UTC().Format(time.TimeOnly))
	if e.kind != callEntry && e.kind != noteEntry {
		p.writeEscaped(`<div><div class="head">`)
		p.writeHeading(e)
		p.writeEscaped(`</div>`)
		if body := strings.TrimSpace(e.body); body != "" {
			p.writeEscaped(`<div class="prose">%s</div>`, body)
		}
		p.writeImages(e)
		p.writeEscaped("</div></li>\n")
		return
	}
	openingTag := trustedHTML(`<details>`)
	if e.errorStatus != "" || e.diff != "" {
		openingTag = `<details open>`
	}
	p.writeEscaped(openingTag + `<summary class="head">`)
	p.writeHeading(e)
	p.writeEscaped(`</summary>`)
	if e.args != "" {
		p.writeEscaped(`<details class="args"><summary>Arguments</summary><pre>%s</pre></details>`, tool.Clip(e.args, htmlLimit))
	}
	p.writeDiff(tool.Clip(e.diff, htmlLimit))
	if e.body != "" {
		p.writeEscaped("<pre>\n%s</pre>", e.truncateBody(htmlLimit))
	}
	p.writeImages(e)
	p.writeEscaped("</details></li>\n")
}

func (p htmlWriter) writeHeading(e *timelineEntry) {
	p.writeEscaped(`<b>%s</b><span class="subject">%s</span>`, e.label, e.subject)
	switch e.errorStatus {
	case "":
	case "failed":
		p.writeEscaped(`<span class="badge error">failed</span>`)
	default:
		p.writeEscaped(`<span class="badge warn">%s</span>`, e.errorStatus)
	}
	p.writeEscaped(`<small>%s</small>`, e.annotation)
}

func (p htmlWriter) writeDiff(diff string) {
	if diff == "" {
		return
	}
	p.writeEscaped(`<pre class="diff">`)
	for line := range strings.Lines(diff) {
		class := ""
		switch {
		case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "@@"):
			class = "meta"
		case line[0] == '+':
			class = "add"
		case line[0] == '-':
			class = "del"
		}
		p.writeEscaped(`<span class="%s">%s</span>`, class, line)
	}
	p.writeEscaped(`</pre>`)
}

func (p htmlWriter) writeImages(e *timelineEntry) {
	for _, media := range e.media {
		switch media.MIME {
		case "image/png", "image/jpeg", "image/gif", "image/webp":
			p.writeEscaped(`<img alt="%s" src="data:%s;base64,%s">`, media.Name, media.MIME, base64.StdEncoding.EncodeToString(media.Data))
		}
	}
}
