package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

// AnswerDelay is how long a permission prompt is displayed before it accepts an answer. Earlier keystrokes
// are treated as type-ahead.
const AnswerDelay = 400 * time.Millisecond

type dialogKind int

const (
	// pickerDialog is a list of options that typed text filters.
	pickerDialog dialogKind = iota
	// confirmDialog has no default option, and accepts only an answer typed after the input delay.
	confirmDialog
	// secretDialog reads text with masked echo.
	secretDialog
)

// dialogOption is a row of a dialog. Both fields must be sanitized.
type dialogOption struct{ name, description string }

// dialog is a modal prompt that blocks the caller until the user answers or cancels it.
type dialog struct {
	kind    dialogKind
	title   string
	options []dialogOption
	// selectedIndex is an index into options, or -1.
	selectedIndex int
	// input contains a picker's filter or the secret. Text typed in a confirmDialog goes to the prompt
	// draft instead, so that it is kept if it is not an answer.
	input editor
	// delayElapsed reports whether the dialog accepts answers yet.
	delayElapsed bool
	// draftTypedAfterDelay reports whether the entire draft was typed after the input delay.
	draftTypedAfterDelay bool
	// done receives true if the user answers, and false if the user cancels.
	done chan bool
}

// handleKey applies key and reports whether it submits the dialog.
func (d *dialog) handleKey(key tea.KeyPressMsg, draft *editor, width int) bool {
	switch key.String() {
	case "enter":
		if d.kind == confirmDialog && d.selectedIndex >= 0 && d.findTypedOption(draft) >= 0 {
			draft.setText("")
		}
		return d.selectedIndex >= 0 || d.kind == secretDialog
	case "up", "ctrl+p", "shift+tab":
		d.moveSelection(-1)
	case "down", "ctrl+n", "tab":
		d.moveSelection(1)
	default:
		d.applyEdit(draft, func(e *editor) { e.handleKey(key, width) })
	}
	return false
}

func (d *dialog) applyEdit(draft *editor, change func(*editor)) {
	d.selectedIndex = -1
	if d.kind == confirmDialog {
		d.draftTypedAfterDelay = d.draftTypedAfterDelay || d.delayElapsed && draft.text == ""
		change(draft)
		d.selectedIndex = d.findTypedOption(draft)
		return
	}
	change(&d.input)
	if visibleIndexes := d.filterOptions(); len(visibleIndexes) > 0 {
		d.selectedIndex = visibleIndexes[0]
	}
}

// findTypedOption returns the index of the option whose name starts with the draft text, or -1.
func (d *dialog) findTypedOption(draft *editor) int {
	return slices.IndexFunc(d.options, func(o dialogOption) bool { return d.draftTypedAfterDelay && isAbbreviation(draft.text, o.name) })
}

func isAbbreviation(input, word string) bool {
	return input != "" && strings.HasPrefix(word, strings.ToLower(input))
}

func (d *dialog) moveSelection(step int) {
	visibleIndexes := d.filterOptions()
	if len(visibleIndexes) == 0 || d.kind == confirmDialog && !d.delayElapsed {
		return
	}
	index := slices.Index(visibleIndexes, d.selectedIndex)
	if index < 0 && step < 0 {
		index = 0
	}
	d.selectedIndex = visibleIndexes[(index+step+len(visibleIndexes))%len(visibleIndexes)]
}

// filterOptions returns the indexes of the options that contain every word of the filter.
func (d *dialog) filterOptions() (visibleIndexes []int) {
	searchTerms := strings.Fields(strings.ToLower(d.input.text))
	for i, o := range d.options {
		text := strings.ToLower(o.name + " " + o.description)
		if !slices.ContainsFunc(searchTerms, func(searchTerm string) bool { return !strings.Contains(text, searchTerm) }) {
			visibleIndexes = append(visibleIndexes, i)
		}
	}
	return visibleIndexes
}

func (d *dialog) renderRows(l renderOptions) []string {
	rows := l.wrapWords("", styleBold, d.title)
	visibleIndexes := d.filterOptions()
	if d.kind == confirmDialog {
		// Wrap instead of truncating, because an option can list the rules that it adds.
		for i, o := range d.options {
			rows = append(rows, l.wrapWords(l.renderOptionName(o, len("always"), i == d.selectedIndex), styleDim, o.description)...)
		}
		return rows
	}
	height := max(min(l.height-9, 10), 1)
	firstRow := computeScrollOffset(slices.Index(visibleIndexes, d.selectedIndex), len(visibleIndexes), height)
	column := measureNameColumn(l, d.options)
	for _, i := range visibleIndexes[firstRow:min(firstRow+height, len(visibleIndexes))] {
		rows = append(rows, l.renderOptionRow(d.options[i], column, i == d.selectedIndex))
	}
	switch {
	case d.kind == pickerDialog && len(visibleIndexes) == 0:
		rows = append(rows, l.applyStyle(styleDim, "  no matches"))
	case len(visibleIndexes) > height:
		rows = append(rows, l.applyStyle(styleDim, fmt.Sprintf("  … and %d more", len(visibleIndexes)-height)))
	}
	return rows
}

func (d *dialog) formatKeyHint() string {
	switch {
	case d.kind == secretDialog:
		return "enter saves · esc cancels"
	case d.kind == pickerDialog:
		return "type to filter · ↑↓ and enter choose · esc cancels"
	case !d.delayElapsed:
		return ""
	}
	var letters []string
	for _, o := range d.options {
		letters = append(letters, o.name[:1])
	}
	return strings.Join(letters, "/") + " or ↑↓, then enter · esc stops"
}

func measureNameColumn(l renderOptions, options []dialogOption) (cellCount int) {
	for _, o := range options {
		cellCount = max(cellCount, ansi.StringWidth(o.name))
	}
	return min(cellCount, l.width*11/20)
}

func (l renderOptions) renderOptionRow(o dialogOption, column int, isSelected bool) string {
	return l.truncateRow(l.renderOptionName(o, column, isSelected) + l.applyStyle(styleDim, o.description))
}

func (l renderOptions) renderOptionName(o dialogOption, column int, isSelected bool) string {
	name := ansi.Truncate(o.name, column, "…")
	name += strings.Repeat(" ", max(column-ansi.StringWidth(name), 0)+2)
	if isSelected {
		return l.applyStyle(styleCyan, "❯ "+name)
	}
	return "  " + name
}
