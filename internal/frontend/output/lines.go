package output

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/sanitize"
)

// SchemaVersion is the version of the JSON Schemas for the output lines. It is incremented only for a
// backward-incompatible change.
const SchemaVersion = 1

// Lines writes JSON Lines, with one Write call per line. It is safe for concurrent use.
type Lines struct {
	mu  sync.Mutex
	w   io.Writer
	buf bytes.Buffer
	err error
}

// NewLines returns a JSON Lines writer that writes to w.
func NewLines(w io.Writer) *Lines { return &Lines{w: w} }

// Write merges the fields of parts, which must be structs, into one JSON object and writes it. After
// an error, every later call writes nothing and returns that error.
func (l *Lines) Write(parts ...any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	l.buf.Reset()
	encoder := json.NewEncoder(&l.buf)
	encoder.SetEscapeHTML(false)
	for _, part := range parts {
		start := l.buf.Len()
		l.err = encoder.Encode(part)
		if l.err != nil {
			return l.err
		}
		// Remove the closing brace, and replace the opening brace of each part after the first with a comma.
		l.buf.Truncate(l.buf.Len() - len("}\n"))
		if start > 0 {
			l.buf.Bytes()[start] = ','
			l.buf.Truncate(len(bytes.TrimSuffix(l.buf.Bytes(), []byte(","))))
		}
	}
	l.buf.WriteString("}\n")
	_, l.err = l.w.Write(sanitize.JSON(l.buf.Bytes()))
	return l.err
}

// Kind contains the type fields that start every line.
type Kind struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype,omitempty"`
}

// ResultLine is a Result plus the fields that exist only in its JSON encoding.
type ResultLine struct {
	Type string `json:"type"`
	errand.Result
	// Cost is an alias of total_cost_usd, for scripts that read cost_usd.
	Cost *float64 `json:"cost_usd"`
}

// NewResultLine returns the output line for result.
func NewResultLine(result errand.Result) ResultLine {
	return ResultLine{Type: "result", Result: result, Cost: result.CostUSD}
}

// InitLine is the body of the first line of a stream.
type InitLine struct {
	errand.Info
	SchemaVersion int `json:"schema_version"`
}
