package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
)

const (
	spinnerFrames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	frameInterval = 100 * time.Millisecond
	maxEditorRows = 10
	promptPrefix  = "› "
)

// inputModel is the bubbletea model for the bottom rows of the terminal, the only region that is
// redrawn. It handles input and rendering, and does not depend on the agent.
type inputModel struct {
	renderOptions
	onResize func(renderOptions)
	onQuit   func()

	draft    editor
	commands []dialogOption
	// queue contains the prompts that were submitted while errand was busy.
	queue []string
	// promptReceiver is non-nil while errand waits for a prompt.
	promptReceiver chan<- string
	dialog         *dialog

	// interrupt cancels the current operation. It is nil while errand is idle.
	interrupt     func()
	activityStart time.Time
	activity      string
	// renderPending renders the part of the reply that is not yet in the scrollback.
	renderPending func(renderOptions) []string
	status        string

	// redrawToggle is flipped to make an invisible change to the view. After printing, bubbletea
	// restores the cursor position only if the view has changed.
	redrawToggle                     bool
	isTicking, quitPending, isClosed bool
}

// updateMsg is a message that modifies the model on the bubbletea goroutine.
type updateMsg func(*inputModel) tea.Cmd

func (m *inputModel) Init() tea.Cmd { return nil }

func (m *inputModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case updateMsg:
		cmd = msg(m)
	case tea.WindowSizeMsg:
		m.width = msg.Width
		m.height = msg.Height
		m.onResize(m.renderOptions)
	case tea.PasteMsg:
		if m.dialog == nil {
			m.draft.insertText(msg.Content)
		} else {
			m.dialog.applyEdit(&m.draft, func(e *editor) { e.insertText(msg.Content) })
		}
	case tea.KeyPressMsg:
		cmd = m.handleKey(msg)
	}
	if m.promptReceiver != nil && len(m.queue) > 0 {
		m.promptReceiver <- m.queue[0]
		m.promptReceiver = nil
		m.queue = m.queue[1:]
	}
	if m.interrupt != nil && m.dialog == nil && !m.isTicking {
		m.isTicking = true
		cmd = tea.Batch(cmd, scheduleCallback(frameInterval, func() { m.isTicking = false }))
	}
	return m, cmd
}

func scheduleCallback(delay time.Duration, callback func()) tea.Cmd {
	return tea.Tick(delay, func(time.Time) tea.Msg { return updateMsg(func(*inputModel) tea.Cmd { callback(); return nil }) })
}

func (m *inputModel) handleKey(key tea.KeyPressMsg) tea.Cmd {
	name := key.String()
	quitPending := m.quitPending
	m.quitPending = false
	switch {
	case name == "ctrl+c" && quitPending, name == "ctrl+d" && m.draft.text == "":
		m.onQuit()
	case name == "ctrl+c":
		m.quitPending = true
		if m.interrupt == nil && m.dialog == nil {
			m.draft.takeText()
		}
		m.handleEscape()
	case name == "esc", name == "alt+esc": // two quick Esc presses are decoded as alt+esc
		m.handleEscape()
	case name == "ctrl+z":
		return tea.Suspend
	case name == "ctrl+l":
		return tea.ClearScreen
	case m.dialog != nil:
		if m.dialog.handleKey(key, &m.draft, m.availableWidth(2)) {
			m.endDialog(true)
		}
	case name == "tab":
		if found := m.listCompletions(); len(found) > 0 {
			m.draft.setText(found[0].name + " ")
		}
	case name == "enter":
		m.handleEnter()
	default:
		m.draft.handleKey(key, m.availableWidth(2))
	}
	return nil
}

func (m *inputModel) handleEnter() {
	e := &m.draft
	if strings.HasSuffix(e.text[:e.cursor], `\`) {
		e.deleteRange(e.cursor-1, e.cursor)
		e.insertText("\n")
		return
	}
	text := e.takeText()
	if strings.TrimSpace(text) != "" {
		m.queue = append(m.queue, text)
	}
}

// handleEscape cancels the open dialog or the current operation, and moves the queued prompts back to
// the draft.
func (m *inputModel) handleEscape() {
	if len(m.queue) > 0 {
		m.draft.setText(strings.TrimSuffix(strings.Join(append(m.queue, m.draft.text), "\n"), "\n"))
		m.queue = nil
	}
	if m.dialog != nil {
		m.endDialog(false)
	} else if m.interrupt != nil {
		m.interrupt()
	}
}

func (m *inputModel) endDialog(isAnswered bool) {
	m.dialog.done <- isAnswered
	m.dialog = nil
}

func (m *inputModel) listCompletions() []dialogOption {
	if m.dialog != nil || !strings.HasPrefix(m.draft.text, "/") {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(m.commands), func(o dialogOption) bool { return !strings.HasPrefix(o.name, m.draft.text) })
}

// View implements tea.Model. It draws no full-width separator, because narrowing the terminal would
// wrap the separator and leave stale rows.
func (m *inputModel) View() tea.View {
	if m.isClosed {
		return tea.NewView("")
	}
	input, x, y := m.renderInput()
	rowsAbove := m.renderAboveInput()
	rowsBelow := m.renderFooter()
	// Leave the top row unused: tmux copies the screen to the scrollback when an erase starts at that row.
	availableRows := max(m.height-1-len(input)-len(rowsBelow), 0)
	rowsAbove = rowsAbove[max(len(rowsAbove)-availableRows, 0):]
	view := tea.NewView(strings.Join(slices.Concat(rowsAbove, input, rowsBelow), "\n"))
	if m.redrawToggle {
		view.Content += "\x1b[m"
	}
	view.Cursor = tea.NewCursor(x, len(rowsAbove)+y)
	return view
}

func (m *inputModel) renderAboveInput() (rows []string) {
	if m.dialog != nil {
		return slices.Concat([]string{""}, m.dialog.renderRows(m.renderOptions), []string{""})
	}
	if m.renderPending != nil {
		for _, row := range m.renderPending(m.renderOptions) {
			rows = append(rows, m.truncateRow(row))
		}
	}
	if m.interrupt != nil {
		frames := []rune(spinnerFrames)
		elapsed := time.Since(m.activityStart)
		frame := string(frames[int(elapsed/frameInterval)%len(frames)])
		rows = append(rows, "", m.truncateRow(m.applyStyle(styleCyan, frame)+m.applyStyle(styleDim, fmt.Sprintf(" %s · esc interrupts · ", elapsed.Truncate(time.Second)))+m.activity))
	}
	for _, text := range m.queue {
		rows = append(rows, m.truncateRow(m.applyStyle(styleDim, "  next: "+sanitizeLine(text))))
	}
	return append(rows, "")
}

func (m *inputModel) renderInput() (rows []string, x, y int) {
	e := &m.draft
	switch d := m.dialog; {
	case d == nil, d.kind == confirmDialog:
	case d.kind == secretDialog:
		e = &editor{}
		e.setText(strings.Repeat("•", min(len(d.input.text), m.availableWidth(2))))
	default:
		e = &d.input
	}
	rows, x, y = e.renderRows(m.availableWidth(2), max(min(maxEditorRows, m.height/2), 1))
	prefix := m.applyStyle(styleCyan, promptPrefix)
	for i, row := range rows {
		rows[i] = prefix + row
		prefix = "  "
	}
	return rows, x + 2, y
}

func (m *inputModel) renderFooter() (rows []string) {
	footer := m.status
	switch found := m.listCompletions(); {
	case m.quitPending:
		footer = "ctrl-c again quits"
	case m.dialog != nil:
		footer = m.dialog.formatKeyHint()
	case len(found) > 0:
		for _, o := range found[:min(len(found), max(m.height/3, 1))] {
			rows = append(rows, m.renderOptionRow(o, measureNameColumn(m.renderOptions, found), false))
		}
		return rows
	}
	return []string{m.truncateRow(m.applyStyle(styleDim, "  "+footer))}
}
