package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/workspace/snapshot"
)

const (
	ansiDim       = "\x1b[2m"
	ansiRed       = "\x1b[31m"
	ansiYellow    = "\x1b[33m"
	ansiReset     = "\x1b[0m"
	ansiEraseLine = "\r\x1b[K"

	summaryWidth = 160
)

// Console is the Printer for stderr. It ignores write errors, so that a closed stderr does not fail
// the run.
type Console struct {
	W io.Writer
	// Width is the terminal width in columns, or zero if W is not a terminal.
	Width   int
	Color   bool
	Verbose bool
	// Groups wraps verbose output in collapsible GitHub Actions log groups. Warnings are printed outside
	// the groups.
	Groups bool

	groupOpen    bool
	statusLine   string
	lastToolCall errand.ToolCall
	// pendingAnswer buffers the incomplete last line of the answer, so that each line is sanitized as a
	// unit.
	pendingAnswer strings.Builder
	// pendingReasoning is the incomplete last line of the model's reasoning.
	pendingReasoning string
	turn             int
	// thinking reports whether the status line says that the model is reasoning.
	thinking   bool
	tokenCount int
	costUSD    float64
}

// Init implements Printer.
func (c *Console) Init(info errand.Info) error {
	c.printMessage(ansiDim, fmt.Sprintf("errand: %s in %s, session %s", info.Model, info.Dir, info.SessionID))
	return nil
}

// Warn prints text as a warning, with the prefix "errand: ".
func (c *Console) Warn(text string) { c.printMessage(ansiYellow, "errand: "+text) }

// Event implements Printer.
func (c *Console) Event(event errand.Event) error {
	switch e := event.(type) {
	case errand.TurnStart:
		c.turn = e.Turn
		c.showTurnStatus(false)
	case errand.TextDelta:
		if e.Subagent() == "" {
			c.handleDelta(e)
		}
	case errand.AssistantMessage:
		c.flushStream()
	case errand.ToolCall:
		c.printDetail("> " + FormatToolCall(e.Name, e.Input))
		c.showActivity(FormatToolCall(e.Name, e.Input))
		c.lastToolCall = e
	case errand.ToolProgress:
		call := e.Name
		if e.ID == c.lastToolCall.ID {
			call = sanitize.Line(FormatToolCall(e.Name, c.lastToolCall.Input), max(c.Width/2, 1))
		}
		c.showActivity(call + " · " + e.Text)
	case errand.ToolResult:
		if e.Denial == nil {
			c.printDetail("  " + sanitize.Line(e.Text, summaryWidth))
		}
	case errand.ToolDenied:
		c.Warn(e.Message)
	case errand.Retry:
		c.flushStream()
		c.Warn(fmt.Sprintf("retry %d of %d in %s: %s", e.Attempt, e.MaxRetries, time.Duration(e.DelayMS)*time.Millisecond, e.Error))
	case errand.Compacted:
		c.printDetail(fmt.Sprintf("compacted the history from about %d tokens to %d tokens", e.TokensBefore, e.TokensAfter))
	case errand.Usage:
		c.tokenCount += e.Usage.Total()
		c.costUSD += *cmp.Or(e.CostUSD, new(0.0))
	case errand.Notice:
		if e.Kind == agent.Progress {
			c.setStatusLine(e.Text)
		} else if e.Text != "" {
			c.Warn(e.Text)
		}
	}
	return nil
}

// Clear flushes buffered text, closes the log group and erases the status line. Call it before other
// code writes to the terminal.
func (c *Console) Clear() {
	c.flushStream()
	c.setGroupOpen(false)
	c.setStatusLine("")
}

// Result implements Printer. If the run failed, it prints the failure as the last line: as text on a
// terminal, and as JSON otherwise.
func (c *Console) Result(result errand.Result) error {
	c.Clear()
	switch failure := result.Failure(); {
	case failure == nil:
	case c.Width > 0:
		c.printMessage(ansiRed, "errand: "+failure.Message)
	default:
		_ = NewLines(c.W).Write(Kind{Type: "fatal"}, failure)
	}
	return nil
}

// PrintSummary prints the changed files, token count and cost. It prints nothing unless W is a terminal.
func (c *Console) PrintSummary(result errand.Result) {
	if c.Width == 0 || c.tokenCount == 0 {
		return
	}
	summary := c.formatUsage()
	if len(result.FilesChanged) > 0 {
		summary = "changed " + snapshot.FormatNames(result.FilesChanged) + " · " + summary
	}
	c.printMessage(ansiDim, "errand: "+summary)
}

func (c *Console) handleDelta(delta errand.TextDelta) {
	if delta.Thinking != c.thinking {
		c.flushStream()
		c.showTurnStatus(delta.Thinking)
	}
	switch {
	case !c.Verbose:
	case delta.Thinking:
		c.streamReasoning(delta.Text)
	default:
		c.streamAnswer(delta.Text)
	}
}

func (c *Console) showTurnStatus(isThinking bool) {
	c.thinking = isThinking
	activity := fmt.Sprintf("turn %d", c.turn)
	if isThinking {
		activity += " · thinking"
	}
	c.showActivity(activity)
}

func (c *Console) streamAnswer(text string) {
	end := strings.LastIndexByte(text, '\n')
	if end >= 0 {
		c.printProgress("", c.pendingAnswer.String()+text[:end])
		c.pendingAnswer.Reset()
	}
	c.pendingAnswer.WriteString(text[end+1:])
}

// flushStream prints the incomplete last line of the reasoning or the answer, and
// removes the thinking indicator from the status line.
func (c *Console) flushStream() {
	c.flushReasoning()
	if c.thinking {
		c.showTurnStatus(false)
	}
	if c.pendingAnswer.Len() > 0 {
		c.streamAnswer("\n")
	}
}

func (c *Console) printDetail(text string) {
	if c.Verbose {
		c.printProgress(ansiDim, text)
	}
}

func (c *Console) printProgress(color, text string) {
	c.setGroupOpen(c.Groups)
	c.writeLine(color, text)
}

func (c *Console) printMessage(color, text string) {
	c.setGroupOpen(false)
	c.writeLine(color, text)
}

func (c *Console) setGroupOpen(isOpen bool) {
	switch {
	case isOpen && !c.groupOpen:
		_, _ = io.WriteString(c.W, "::group::errand progress\n")
	case !isOpen && c.groupOpen:
		_, _ = io.WriteString(c.W, "::endgroup::\n")
	}
	c.groupOpen = isOpen
}

func (c *Console) writeLine(color, text string) {
	line := c.colorize(color, sanitize.Log(text)) + "\n"
	if c.statusLine != "" {
		line = ansiEraseLine + line + c.statusLine
	}
	_, _ = io.WriteString(c.W, line)
}

func (c *Console) showActivity(activity string) { c.setStatusLine(c.formatUsage() + " · " + activity) }

func (c *Console) formatUsage() string {
	usage := fmt.Sprintf("%.1fk tokens", float64(c.tokenCount)/1000)
	if c.costUSD > 0 {
		usage += ", " + session.FormatCost(&c.costUSD)
	}
	return usage
}

func (c *Console) setStatusLine(status string) {
	if c.Width < 2 || status == "" && c.statusLine == "" {
		return
	}
	c.statusLine = c.colorize(ansiDim, sanitize.Line(status, c.Width-1))
	_, _ = io.WriteString(c.W, ansiEraseLine+c.statusLine)
}

func (c *Console) colorize(color, text string) string {
	if !c.Color || color == "" || text == "" {
		return text
	}
	return color + text + ansiReset
}

// FormatToolCall formats a tool call as one line: the tool name and the subject argument from input.
func FormatToolCall(name string, input json.RawMessage) string {
	return sanitize.Line(name+" "+tools.ExtractSubject(name, string(input)), summaryWidth)
}
