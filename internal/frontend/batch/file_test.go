package batch

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func writeTempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tasks.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func acceptTask(*Task) error { return nil }

func TestReadAcceptsEncodingsAndLineEndings(t *testing.T) {
	const a, b = `{"id":"1","prompt":"fix é","check":"make"}`, `{"id":"b","prompt":"p","cwd":"web","model":"opus","check":["x","y"]}`
	expected := []Task{{ID: "1", Prompt: "fix é", Checks: []string{"make"}}, {ID: "b", Prompt: "p", Cwd: "web", Model: "opus", Checks: []string{"x", "y"}}}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	for name, text := range map[string]string{
		"clean":            a + "\n" + b + "\n",
		"no final newline": a + "\n" + b,
		"BOM and CRLF":     "\ufeff" + a + "\r\n" + b + "\r\n",
		"CR":               a + "\r" + b + "\r",
		"concatenated":     "\ufeff" + a + "\n\ufeff" + b,
		"blank lines":      "\n \t\n  " + a + " \n\r\n" + b + "\n\n",
		"UTF-16":           utf16,
		"exported":         `{"Check":["make"], "ID": 1, "Prompt":"fix \u00e9","model":null}` + "\n" + b,
	} {
		if actual, err := ReadTasks(writeTempFile(t, text), acceptTask); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: expected %+v, got %+v (error %v)", name, expected, actual, err)
		}
	}
}

func TestReadErrorsIncludeLineNumber(t *testing.T) {
	for line, expected := range map[string]string{
		`{"id":"a","prompt":"again"}`:              `duplicate id "a", first defined on line 1`,
		`{"id":"b","promt":"p"}`:                   `unknown key "promt"; did you mean prompt?`,
		`{"id":"b","prompt":"p","Prompt":"q"}`:     `duplicate key "prompt"`,
		`{"id":"b","prompt":"p"`:                   "unexpected end",
		`{"id":"b","prompt":"p"}{"id":"c"}`:        "each line must be one object",
		`[{"id":"b","prompt":"p"}]`:                "jq -c",
		`null`:                                     "each line must be one object",
		`{"prompt":"p"}`:                           `"id" is required`,
		`{"id":"b\nc","prompt":"p"}`:               "one line",
		`{"id":"b","prompt":" "}`:                  `"prompt" is required`,
		`{"id":"b","prompt":["p"]}`:                "must be a string",
		`{"id":"b","prompt":"p","check":""}`:       "would always pass",
		`{"id":"b","prompt":"p","check":{"a":1}}`:  "list of commands",
		`{"id":"b","prompt":"p","check":["a",42]}`: "list of commands",
	} {
		tasks, err := ReadTasks(writeTempFile(t, `{"id":"a","prompt":"p"}`+"\r\n\r\n"+line), acceptTask)
		if tasks != nil || err == nil || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected no tasks and an error on line 3 containing %q, got %v", line, expected, err)
		}
	}
	if _, err := ReadTasks(writeTempFile(t, "\n"), acceptTask); err == nil {
		t.Error("expected an error for a file without tasks, got nil")
	}
}

func TestSlug(t *testing.T) {
	for id, expected := range map[string]string{"Fix #12": "fix-12", "../../x.lock": "x-lock", "--force": "force", "@{": "task", "日本": "task"} {
		if actual := (Task{ID: id}).Slug(); actual != expected {
			t.Errorf("%q: expected %q, got %q", id, expected, actual)
		}
	}
}
