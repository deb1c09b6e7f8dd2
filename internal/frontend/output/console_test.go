package output

import (
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestStatusLine(t *testing.T) {
	renderStatus := func(console *Console) string {
		var out strings.Builder
		console.W = &out
		_ = console.Event(errand.ToolCall{Name: "Bash", Input: []byte(`{"command":"\u001b[2Jmake a very long target"}`)})
		console.Warn("warning")
		_ = console.Result(errand.Result{})
		return out.String()
	}
	if actual := renderStatus(&Console{}); actual != "errand: warning\n" {
		t.Errorf("without a terminal: expected only the warning, got %q", actual)
	}
	// The status line is drawn, redrawn below the warning, and erased at the end.
	segments := strings.Split(renderStatus(&Console{Width: 30}), ansiEraseLine)
	if len(segments) != 4 {
		t.Fatalf("expected 4 segments between erase sequences, got %q", segments)
	}
	status := segments[1]
	if expected := "errand: warning\n" + status; segments[2] != expected {
		t.Errorf("redraw: expected %q, got %q", expected, segments[2])
	}
	if segments[3] != "" {
		t.Errorf("expected no output after the last erase sequence, got %q", segments[3])
	}
	if len([]rune(status)) >= 30 {
		t.Errorf("expected a status line shorter than 30 columns, got %q", status)
	}
	if !strings.Contains(status, "Bash") {
		t.Errorf("expected a status line containing Bash, got %q", status)
	}
	if strings.Contains(status, "\x1b") {
		t.Errorf("expected a status line without escape sequences, got %q", status)
	}
	if actual := renderStatus(&Console{Width: 30, Color: true}); !strings.Contains(actual, ansiYellow+"errand: warning"+ansiReset) {
		t.Errorf("with color: expected a yellow warning, got %q", actual)
	}
}

func TestDescribeShowsExecutedArgument(t *testing.T) {
	for input, expected := range map[string]string{
		`{"command":"rm a","Command":"ls"}`: "Bash rm a",
		`{"command":1,"reason":"why"}`:      "Bash why",
		`{"Command":"ls"}`:                  `Bash {"Command":"ls"}`,
	} {
		if actual := FormatToolCall("Bash", []byte(input)); actual != expected {
			t.Errorf("Describe(%s): expected %q, got %q", input, expected, actual)
		}
	}
}

func TestStatusLineShowsCallWithProgress(t *testing.T) {
	var out strings.Builder
	console := &Console{W: &out, Width: 80}
	_ = console.Event(errand.ToolCall{ID: "1", Name: "Bash", Input: []byte(`{"command":"make"}`)})
	_ = console.Event(errand.ToolProgress{ID: "1", Name: "Bash", Text: "2s linking", Elapsed: 2})
	if expected := " · Bash make · 2s linking"; !strings.HasSuffix(out.String(), expected) {
		t.Errorf("expected suffix %q, got %q", expected, out.String())
	}
}
