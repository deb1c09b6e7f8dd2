package sanitize_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/sanitize"
)

func TestLog(t *testing.T) {
	for text, expected := range map[string]string{
		"a\tb\r\nc é":            "a\tb\r\nc é",
		"\x1b]52;c;eA==\a":       "␛]52;c;eA==␇",
		"over\rwritten":          "over␍written",
		"c1 \u009b2J \xff":       "c1 \uFFFD2J \uFFFD",
		"ok\n  ::error::forged":  "ok\n  \\::error::forged",
		"see ##[add-mask]x":      `see ##\[add-mask]x`,
		"##vso[task.complete]":   `##vso\[task.complete]`,
		"std::vector<T>::size()": "std::vector<T>::size()",
	} {
		if actual := sanitize.Log(text); actual != expected {
			t.Errorf("Log(%q): expected %q, actual %q", text, expected, actual)
		}
	}
}

func TestLine(t *testing.T) {
	const expected = "one twö␛…"
	if actual := sanitize.Line("one\n  twö\x1b three", 9); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestJSONPreservesValue(t *testing.T) {
	const value = "##[error] \u009b \x7f © \x1b"
	data, _ := json.Marshal(value)
	data = sanitize.JSON(data)
	var decodedValue string
	if err := json.Unmarshal(data, &decodedValue); err != nil {
		t.Fatal(err)
	}
	if decodedValue != value {
		t.Errorf("decoded value: expected %q, actual %q", value, decodedValue)
	}
	text := string(data)
	if actual := sanitize.Log(text); actual != text {
		t.Errorf("Log of sanitized JSON: expected %s, actual %s", text, actual)
	}
	if !strings.Contains(text, "©") {
		t.Errorf("expected an unescaped ©, actual %s", text)
	}
}
