package tui

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand"
)

var (
	enterKey = tea.KeyPressMsg{Code: tea.KeyEnter}
	upKey    = tea.KeyPressMsg{Code: tea.KeyUp}
	downKey  = tea.KeyPressMsg{Code: tea.KeyDown}
)

func newCtrlKey(r rune) tea.KeyPressMsg { return tea.KeyPressMsg{Code: r, Mod: tea.ModCtrl} }

// sendInput sends each string in input to m as key presses, and any other value as a message.
func sendInput(m *inputModel, input ...any) {
	for _, item := range input {
		text, ok := item.(string)
		if !ok {
			m.Update(item)
		}
		for _, r := range text {
			m.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
}

func newModel() *inputModel {
	return &inputModel{width: 24, height: 12, onResize: func(renderOptions) {}, onQuit: func() {}}
}

func TestConfirmDialogIgnoresTypeAhead(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []any
		answer, draft string
	}{
		"a letter":               {nil, []any{"y", enterKey}, "yes", ""},
		"a word":                 {nil, []any{"No", enterKey}, "no", ""},
		"arrows":                 {[]any{"draft"}, []any{downKey, enterKey}, "yes", "draft"},
		"enter alone":            {nil, []any{enterKey}, "", ""},
		"all typed ahead":        {[]any{"y", enterKey, downKey, enterKey}, []any{enterKey}, "", "y"},
		"partly typed ahead":     {[]any{"y"}, []any{"es", enterKey}, "", "yes"},
		"a sentence":             {nil, []any{"you say y", enterKey}, "", "you say y"},
		"typing after arrows":    {nil, []any{downKey, "hm", enterKey}, "", "hm"},
		"retyped after clearing": {[]any{"x"}, []any{newCtrlKey('u'), "y", enterKey}, "yes", ""},
	} {
		m := newModel()
		d := &dialog{kind: confirmDialog, options: listAnswerOptions(errand.Question{}), selectedIndex: -1, done: make(chan bool, 1)}
		m.dialog = d
		sendInput(m, c.before...)
		d.delayElapsed = true
		sendInput(m, c.after...)
		var answer string
		if len(d.done) > 0 {
			answer = d.options[d.selectedIndex].name
		}
		if answer != c.answer {
			t.Errorf("%s: expected answer %q, got %q", name, c.answer, answer)
		}
		if m.draft.text != c.draft {
			t.Errorf("%s: expected draft %q, got %q", name, c.draft, m.draft.text)
		}
		if len(m.queue) > 0 {
			t.Errorf("%s: expected an empty queue, got %q", name, m.queue)
		}
	}
}

func TestEditorKeyBindings(t *testing.T) {
	backspace := tea.KeyPressMsg{Code: tea.KeyBackspace}
	for expected, input := range map[string][]any{
		"two one !": {"one two", newCtrlKey('w'), newCtrlKey('a'), newCtrlKey('y'), " ", newCtrlKey('e'), "!"},
		"a":         {tea.PasteMsg{Content: "a👨‍👩‍👧e\u0301"}, backspace, backspace},
		"a\nb":      {`a\`, enterKey, "b"},
		"x\ny\nz":   {tea.PasteMsg{Content: "x\r\ny\rz"}},
		"ab!c\nde":  {"abc", newCtrlKey('j'), "de", upKey, "!"},
		"first":     {"first", enterKey, "second", enterKey, upKey, upKey, upKey},
		"unsent":    {"sent", enterKey, "unsent", upKey, downKey, downKey},
		"canceled!": {"canceled", newCtrlKey('c'), upKey, "!"},
	} {
		m := newModel()
		sendInput(m, input...)
		if m.draft.text != expected {
			t.Errorf("expected %q, got %q", expected, m.draft.text)
		}
	}
}

func TestViewFitsTerminalForRandomInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	inputs := []any{
		"word ", "日本語", "e\u0301", upKey, downKey, enterKey, newCtrlKey('j'), newCtrlKey('a'), newCtrlKey('b'), newCtrlKey('b'), newCtrlKey('f'), newCtrlKey('h'), newCtrlKey('k'), newCtrlKey('w'),
		tea.PasteMsg{Content: "\x1b[2J\t\u202e" + strings.Repeat("é", 30)}, tea.PasteMsg{Content: strings.Repeat("long 語", 700)},
		tea.WindowSizeMsg{Width: 12, Height: 3}, tea.WindowSizeMsg{Width: 50, Height: 20},
	}
	m := newModel()
	for range 600 {
		sendInput(m, inputs[rng.IntN(len(inputs))])
		view := m.View()
		rows := strings.Split(view.Content, "\n")
		if len(rows) > m.height {
			t.Fatalf("expected at most %d rows, got %q", m.height, rows)
		}
		if view.Cursor.Y >= len(rows) || view.Cursor.X >= m.width {
			t.Fatalf("expected the cursor within %dx%d, got %v", m.width, len(rows), view.Cursor.Position)
		}
		if !utf8.ValidString(m.draft.text) {
			t.Fatalf("expected a valid UTF-8 draft, got %q", m.draft.text)
		}
		for _, row := range rows {
			if ansi.StringWidth(row) > m.width {
				t.Fatalf("expected a row of at most %d columns, got %q", m.width, row)
			}
			if strings.ContainsAny(row, "\x1b\t\u202e") {
				t.Fatalf("expected a row without control characters, got %q", row)
			}
		}
	}
}

func TestMarkdown(t *testing.T) {
	for text, expected := range map[string]string{
		"## A `b`":                        "A b",
		"**bold `code`**, *it* and `*x*`": "bold code, it and\n*x*",
		"a*b*c 2 * 3 * 4":                 "a*b*c 2 * 3 * 4",
		"__init__ a**b**c":                "__init__ a**b**c",
		"*.go and *.md":                   "*.go and *.md",
		"- one two three four five":       "• one two three four\n  five",
		"````\n```\n- **x**\n````\n- y":   "````\n```\n- **x**\n````\n• y",
		"|a|bb|\n|-|-|\n|ccc|d|":          "a    bb\n───  ──\nccc  d",
		"|too wide for|the narrow screen": "|too wide for|the narrow screen",
	} {
		var m markdownRenderer
		var rows []string
		l := renderOptions{width: 21, color: true}
		for line := range strings.SplitSeq(text, "\n") {
			rows = append(rows, m.renderLine(l, line)...)
		}
		if actual := ansi.Strip(strings.Join(append(rows, m.flushTable(l)...), "\n")); actual != expected {
			t.Errorf("%q: expected %q, got %q", text, expected, actual)
		}
	}
}

func TestRenderProposedCallShowsAllContent(t *testing.T) {
	for _, c := range []struct{ name, input, diff, expected string }{
		{"Bash", `{"command":"ls","Command":"rm x","command":"rm y"}`, "", "$ ls|Command: rm x|$ rm y|"},
		{"Bash", `{"command":"a\r\nb\u202ec\u001b[8md"}`, "", "$ a␍|b\ufffdc␛[8md|"},
		{"Write", `{"content":"whole"}`, "--- a/f\n+++ b/f\n+wh\n[9 bytes omitted]\n", "f|+wh|[9 bytes omitted]|content: whole|"},
		{"Edit", `{}`, "--- a/f\n+++ b/f\n--- a/g\n+++ b/g\n", "f|--- a/g|+++ b/g|"},
	} {
		rows := renderOptions{width: 80}.renderProposedCall(errand.Question{Name: c.name, Input: json.RawMessage(c.input), Diff: c.diff, DiffTruncated: c.name == "Write"})
		if actual := strings.ReplaceAll(strings.Join(rows, "|")+"|", "  │ ", ""); actual != c.expected {
			t.Errorf("%s: expected %q, got %q", c.input, c.expected, actual)
		}
	}
}
