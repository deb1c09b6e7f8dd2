package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadNamedRejectsInvalidUTF8(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tasks.jsonl")
	if err := os.WriteFile(path, []byte("\ufffd is a character\ncaf\xe9 is not\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFileOrPipe(path); err == nil || !strings.Contains(err.Error(), "invalid UTF-8 on line 2") {
		t.Errorf(`expected an error containing "invalid UTF-8 on line 2", actual %v`, err)
	}
}
