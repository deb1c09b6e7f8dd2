package session

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

func TestReports(t *testing.T) {
	log := must(Store{}.Read("testdata/v1.jsonl"))
	for name, c := range map[string]struct {
		writeReport                             func(io.Writer) error
		requiredSubstrings, forbiddenSubstrings []string
	}{
		"text": {log.WriteText, []string{
			"Cost: $0.0271 · Tokens: 6,995 · Time: 17s · Turns: 3 · Tool calls: 4 · Denied: 1",
			"Bash git push origin main · DENIED · Bash(git push *)", "│ --- FAIL: Test", `│ \::error::`, "│ +\t\ttotal +=",
		}, []string{"\x1b", "##["}},
		"markdown": {log.WriteMarkdown, []string{
			"| openai/gpt-5 | 2 | 2,800 | 0 | 0 | 105 | $0.0045 |", "````text\n--- FAIL", "exit code 1\n````\n", "```diff\n--- a/cart", `Bash(git push \*)`,
		}, []string{"\x1b"}},
		"html": {log.WriteHTML, []string{
			"&lt;/pre&gt;&lt;script&gt;", `<span class="add">+`, "<small>Bash(git push *)</small>", "<dd>$0.0271</dd>", "default-src 'none'", `src="data:image/gif;base64,R0lG`,
		}, []string{"\x1b", "<script", "<img src=x", "http:", "https:", "%!"}},
	} {
		var out strings.Builder
		mustSucceed(c.writeReport(&out))
		for _, substring := range c.requiredSubstrings {
			if !strings.Contains(out.String(), substring) {
				t.Errorf("%s: expected substring %q, actual:\n%s", name, substring, &out)
			}
		}
		for _, substring := range c.forbiddenSubstrings {
			if strings.Contains(out.String(), substring) {
				t.Errorf("%s: expected no substring %q, actual:\n%s", name, substring, &out)
			}
		}
	}
}

func TestEveryFieldIsEscaped(t *testing.T) {
	data := readFixture()
	for _, key := range []string{"cwd", "model", "intent", "text", "name", "mime", "args", "call_name", "diff", "denial", "purpose", "subtype", "command"} {
		data = bytes.ReplaceAll(data, []byte(`"`+key+`":"`), []byte(`"`+key+`":"\"><script>\u001b`))
	}
	data = bytes.ReplaceAll(data, []byte(`":["`), []byte(`":["<script>\u001b`))
	log := must(parseLog("hostile", data, (*Log).addRecord))
	var page, rest strings.Builder
	mustSucceed(log.WriteHTML(&page))
	mustSucceed(log.WriteText(&rest))
	mustSucceed(log.WriteMarkdown(&rest))
	if strings.Contains(page.String(), "<script") {
		t.Errorf("expected no script tag, actual:\n%s", &page)
	}
	if output := page.String() + rest.String(); strings.Contains(output, "\x1b") {
		t.Errorf("expected no ESC character, actual %q", output)
	}
}

func TestUnknownPriceIsReportedAsUnknown(t *testing.T) {
	log := must(parseLog("unpriced", bytes.Replace(readFixture(), []byte(`,"cost_usd":0.0087`), nil, 1), (*Log).addRecord))
	if line := log.computeTotals().formatSummaryLine(); !strings.HasPrefix(line, "Cost: unknown") {
		t.Errorf(`expected prefix "Cost: unknown", actual %q`, line)
	}
}
