package output

import (
	"strings"
	"testing"

	"github.com/errand/errand"
)

func newReasoningDelta(text string) errand.Event { return errand.TextDelta{Text: text, Thinking: true} }

// renderEvents sends events to console and returns what it wrote for them.
func renderEvents(t *testing.T, console *Console, events ...errand.Event) string {
	t.Helper()
	var stderr strings.Builder
	console.W = &stderr
	for _, event := range events {
		if err := console.Event(event); err != nil {
			t.Fatalf("Event(%#v): %v", event, err)
		}
	}
	return stderr.String()
}

func TestVerboseConsoleStreamsReasoning(t *testing.T) {
	type events = []errand.Event
	for _, test := range []struct {
		name     string
		events   events
		expected string
	}{
		{"complete lines", events{newReasoningDelta("one\r"), newReasoningDelta("\n\ntwo\nthr")}, "thinking: one\nthinking: two\n"},
		{
			"alternating with the answer",
			events{newReasoningDelta("one"), errand.TextDelta{Text: "answer"}, newReasoningDelta("two"), errand.AssistantMessage{}},
			"thinking: one\nanswer\nthinking: two\n",
		},
		{
			"long line without a newline",
			events{newReasoningDelta(strings.Repeat("abcdef ", 10)), newReasoningDelta(strings.Repeat("abcdef ", 10))},
			"thinking:" + strings.Repeat(" abcdef", 14) + "\n",
		},
		{"long line without a space", events{newReasoningDelta(strings.Repeat("考", 150))}, "thinking: " + strings.Repeat("考", 100) + "\n"},
		{
			"control sequences across deltas",
			events{newReasoningDelta("\x1b"), newReasoningDelta("[2J #"), newReasoningDelta("#[error]a\rb\n::error::c\n")},
			"thinking: ␛[2J ##\\[error]a␍b\nthinking: ::error::c\n",
		},
		{
			"retry",
			events{newReasoningDelta("one"), errand.Retry{Attempt: 1, MaxRetries: 2, Error: "reset"}, newReasoningDelta("two\n")},
			"thinking: one\nerrand: retry 1 of 2 in 0s: reset\nthinking: two\n",
		},
		{"subagent", events{errand.TextDelta{Parent: "call1", Text: "one\n", Thinking: true}}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			if actual := renderEvents(t, &Console{Verbose: true}, test.events...); actual != test.expected {
				t.Errorf("expected %q, got %q", test.expected, actual)
			}
		})
	}
}

func TestReasoningIsDimmed(t *testing.T) {
	actual := renderEvents(t, &Console{Verbose: true, Color: true}, newReasoningDelta("one"), errand.TextDelta{Text: "answer\n"})
	if expected := ansiDim + "thinking: one" + ansiReset + "\nanswer\n"; actual != expected {
		t.Errorf("expected %q, got %q", expected, actual)
	}
}

func TestReasoningWrapsAtTerminalWidth(t *testing.T) {
	actual := renderEvents(t, &Console{Verbose: true, Width: 40}, newReasoningDelta(strings.Repeat("word ", 8)))
	if expected := ansiEraseLine + "thinking:" + strings.Repeat(" word", 6) + "\n"; !strings.Contains(actual, expected) {
		t.Errorf("expected output containing %q, got %q", expected, actual)
	}
}

func TestStatusLineReportsThinking(t *testing.T) {
	console := &Console{Width: 80}
	renderEvents(t, console, errand.TurnStart{Turn: 2})
	actual := renderEvents(t, console, newReasoningDelta("one\n"), newReasoningDelta("two\n"))
	if expected := ansiEraseLine + "0.0k tokens · turn 2 · thinking"; actual != expected {
		t.Errorf("while reasoning: expected %q, got %q", expected, actual)
	}
	actual = renderEvents(t, console, errand.TextDelta{Text: "answer\n"})
	if expected := ansiEraseLine + "0.0k tokens · turn 2"; !strings.HasSuffix(actual, expected) {
		t.Errorf("while answering: expected suffix %q, got %q", expected, actual)
	}
	if actual := renderEvents(t, &Console{}, newReasoningDelta("one\n"), errand.AssistantMessage{}); actual != "" {
		t.Errorf("without a terminal: expected no output, got %q", actual)
	}
}
