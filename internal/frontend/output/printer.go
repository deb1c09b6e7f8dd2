// Package output renders a run's events: the four stdout formats, and the human-readable messages on
// stderr.
package output

import (
	"errors"
	"io"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/sanitize"
)

// Printer renders one output format. Init is not called if the run fails to start, and Event can be
// called before Init. Result is called last.
type Printer interface {
	Init(errand.Info) error
	Event(errand.Event) error
	Result(errand.Result) error
}

// resultOnlyPrinter provides no-op Init and Event methods for printers that write only the result.
type resultOnlyPrinter struct{}

func (resultOnlyPrinter) Init(errand.Info) error   { return nil }
func (resultOnlyPrinter) Event(errand.Event) error { return nil }

// Text prints the final answer.
type Text struct {
	resultOnlyPrinter
	W io.Writer
	// InCI escapes the workflow commands that a CI runner would execute from the output.
	InCI bool
}

// Result implements Printer.
func (t Text) Result(result errand.Result) error {
	var answer string
	switch {
	case result.StructuredOutput != nil:
		answer = string(sanitize.JSON(result.StructuredOutput))
	case result.Text == "":
		return nil
	case t.InCI:
		answer = sanitize.Log(result.Text)
	default:
		answer = sanitize.Text(result.Text)
	}
	if answer[len(answer)-1] != '\n' {
		answer += "\n"
	}
	_, err := io.WriteString(t.W, answer)
	return err
}

// JSON prints the result as one object.
type JSON struct {
	resultOnlyPrinter
	Lines *Lines
}

// Result implements Printer.
func (j JSON) Result(result errand.Result) error { return j.Lines.Write(NewResultLine(result)) }

// Events prints errand's own events between an init line and the result.
type Events struct {
	Lines *Lines
}

// Init implements Printer.
func (e Events) Init(info errand.Info) error {
	return e.Lines.Write(Kind{Type: "init"}, InitLine{info, SchemaVersion})
}

// Event implements Printer.
func (e Events) Event(event errand.Event) error {
	return e.Lines.Write(Kind{Type: event.Type()}, event)
}

// Result implements Printer.
func (e Events) Result(result errand.Result) error { return e.Lines.Write(NewResultLine(result)) }

// NewInitFirstPrinter wraps printer so that events emitted during start-up or between prompts are buffered until
// the next init line is written. It is safe for concurrent use.
func NewInitFirstPrinter(printer Printer) Printer { return &initFirstPrinter{Printer: printer} }

type initFirstPrinter struct {
	Printer

	mu             sync.Mutex
	bufferedEvents []errand.Event
	initWritten    bool
}

func (p *initFirstPrinter) Init(info errand.Info) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.Printer.Init(info); err != nil {
		return err
	}
	return p.flushEvents()
}

func (p *initFirstPrinter) Event(event errand.Event) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.initWritten {
		return p.Printer.Event(event)
	}
	p.bufferedEvents = append(p.bufferedEvents, event)
	return nil
}

func (p *initFirstPrinter) Result(result errand.Result) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.flushEvents(); err != nil {
		return err
	}
	p.initWritten = false
	return p.Printer.Result(result)
}

func (p *initFirstPrinter) flushEvents() error {
	events := p.bufferedEvents
	p.bufferedEvents = nil
	p.initWritten = true
	for _, event := range events {
		if err := p.Printer.Event(event); err != nil {
			return err
		}
	}
	return nil
}

// NewTeePrinter returns a Printer that forwards each call to primary and secondary, even if primary fails.
func NewTeePrinter(primary, secondary Printer) Printer { return teePrinter{primary, secondary} }

type teePrinter [2]Printer

func (b teePrinter) Init(info errand.Info) error {
	return errors.Join(b[0].Init(info), b[1].Init(info))
}

func (b teePrinter) Event(event errand.Event) error {
	return errors.Join(b[0].Event(event), b[1].Event(event))
}

func (b teePrinter) Result(result errand.Result) error {
	return errors.Join(b[0].Result(result), b[1].Result(result))
}
