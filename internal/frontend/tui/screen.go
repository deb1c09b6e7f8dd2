package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/term"
)

// errQuit is the context's cancellation cause when the user exits.
var errQuit = errors.New("quit")

// screen is a synchronous interface to the bubbletea program. Its methods print to the scrollback, or
// update the model and block until the user responds.
type screen struct {
	program *tea.Program
	out     io.Writer
	options atomic.Pointer[renderOptions]
	ended   chan struct{}

	mu       sync.Mutex
	isClosed bool
}

// openScreen starts the bubbletea program on in and out. It calls stop when the user quits or the
// program fails. The caller must call close.
func openScreen(in, out *os.File, env []string, color bool, stop context.CancelCauseFunc) *screen {
	s := &screen{out: out, ended: make(chan struct{})}
	initialOptions := renderOptions{width: 80, height: 24, color: color}
	if width, height, err := term.GetSize(int(out.Fd())); err == nil && width > 0 {
		initialOptions.width = width
		initialOptions.height = height
	}
	s.options.Store(&initialOptions)
	m := &inputModel{renderOptions: initialOptions, onResize: func(l renderOptions) { s.options.Store(&l) }, onQuit: func() { stop(errQuit) }}
	// Set the color profile explicitly, because bubbletea's detection would start a subprocess.
	s.program = tea.NewProgram(m, tea.WithInput(in), tea.WithOutput(out), tea.WithEnvironment(env),
		tea.WithColorProfile(colorprofile.ANSI), tea.WithoutSignalHandler())
	go func() {
		defer close(s.ended)
		if _, err := s.program.Run(); err != nil {
			stop(fmt.Errorf("terminal UI failed: %w", err))
		}
	}()
	return s
}

// close stops the program and restores the terminal state. The conversation remains in the scrollback.
func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.program.Send(updateMsg(func(m *inputModel) tea.Cmd { m.isClosed = true; return tea.Quit }))
	<-s.ended
	s.isClosed = true
}

func (s *screen) currentOptions() renderOptions { return *s.options.Load() }

func (s *screen) updateModel(mutateModel func(*inputModel)) {
	s.program.Send(updateMsg(func(m *inputModel) tea.Cmd { mutateModel(m); return nil }))
}

// printRows appends rows, which must be sanitized, to the scrollback.
func (s *screen) printRows(rows ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch text := strings.Join(rows, "\n"); {
	case len(rows) == 0:
	case s.isClosed:
		fmt.Fprintln(s.out, text)
	default:
		s.program.Println(cmp.Or(text, " ")) // Println ignores an empty string
		s.updateModel(func(m *inputModel) { m.redrawToggle = !m.redrawToggle })
	}
}

// readPrompt waits for the user's next prompt.
func (s *screen) readPrompt(ctx context.Context) (string, bool) {
	line := make(chan string, 1)
	s.updateModel(func(m *inputModel) { m.promptReceiver = line })
	select {
	case text := <-line:
		return text, true
	case <-ctx.Done():
		return "", false
	}
}

// showDialog displays d and blocks until it closes or ctx is canceled. It reports whether the user
// answered.
func (s *screen) showDialog(ctx context.Context, d *dialog) bool {
	d.done = make(chan bool, 1)
	if d.kind != pickerDialog {
		d.selectedIndex = -1
	}
	s.program.Send(updateMsg(func(m *inputModel) tea.Cmd {
		m.dialog = d
		if d.kind != confirmDialog {
			return nil
		}
		return scheduleCallback(AnswerDelay, func() { d.delayElapsed = true })
	}))
	select {
	case isAnswered := <-d.done:
		return isAnswered
	case <-ctx.Done():
		s.updateModel(func(m *inputModel) { m.dialog = nil })
		return false
	}
}

// startSpinner shows a spinner labeled with activity until done is called. Pressing Esc cancels the
// returned context.
func (s *screen) startSpinner(ctx context.Context, activity string) (_ context.Context, done func()) {
	ctx, interrupt := context.WithCancel(ctx)
	s.updateModel(func(m *inputModel) {
		m.interrupt = interrupt
		m.activityStart = time.Now()
		m.activity = activity
	})
	return ctx, func() {
		interrupt()
		s.updateModel(func(m *inputModel) { m.interrupt = nil })
	}
}
