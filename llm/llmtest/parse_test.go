package llmtest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func TestParse(t *testing.T) {
	const script = `# A comment.
say only for b
	task b
status 429 Slow down
	times 2
say "two\nlines"
  think hm
  call Read {"a":
  stop max_tokens
  usage 1 2 3

say "quoted" at first
	when a
	always
`
	expectedReplies := []string{
		"HTTP 429: Slow down", "HTTP 429: Slow down",
		`"two\nlines" [{call_1 Read {"a":}] max_tokens 3`,
		`"\"quoted\" at first" [] end_turn 0`, `"\"quoted\" at first" [] end_turn 0`,
	}
	for name, text := range map[string]string{
		"clean":        script,
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(script, "\n", " \r\n"),
		"uppercase":    strings.NewReplacer("say", "SAY", "max_tokens", "Max_Tokens").Replace(script),
	} {
		steps, err := llmtest.Parse(text)
		if err != nil {
			t.Fatal(name, err)
		}
		provider := llmtest.NewProvider(steps...)
		for i, expected := range expectedReplies {
			reply, err := provider.Stream(t.Context(), newRequest("a"), nil)
			actual := fmt.Sprint(err)
			if err == nil {
				actual = fmt.Sprintf("%q %v %s %d", reply.Message.Text(), reply.Message.Calls(), reply.Stop, reply.Usage.CacheRead)
			}
			if actual != expected {
				t.Errorf("%s, request %d: expected %s, got %s", name, i+1, expected, actual)
			}
		}
		if provider.Remaining() != 1 {
			t.Errorf("%s: expected 1 remaining step, got %d", name, provider.Remaining())
		}
	}
}

func TestParseErrorIncludesLineNumber(t *testing.T) {
	for _, line := range []string{"sya hi", "call", "stop now", "break it", "usage 1", "usage 1 2 x", "status 200", "fail badly", "header x", "times 0", "when (", "after"} {
		if _, err := llmtest.Parse("say hi\n" + line); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%s: expected an error for line 2, got %v", line, err)
		}
	}
}

func TestAfterDelaysResponse(t *testing.T) {
	barrierPath := filepath.Join(t.TempDir(), "go")
	steps, _ := llmtest.Parse("say hi\n after " + barrierPath)
	go func() { _ = os.WriteFile(barrierPath, nil, 0o644) }()
	_, err := llmtest.NewProvider(steps...).Stream(t.Context(), newRequest("a"), func(llm.Delta) {
		if _, err := os.Stat(barrierPath); err != nil {
			t.Errorf("expected the file to exist before the first delta, got %v", err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
