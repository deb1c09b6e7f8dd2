package textfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/textfile"
)

func TestReadDecodesByBOM(t *testing.T) {
	for name, encodedData := range map[string]string{
		"utf-8":     "hé",
		"utf-8 bom": "\xef\xbb\xbfhé",
		"utf-16le":  "\xff\xfeh\x00\xe9\x00",
		"utf-16be":  "\xfe\xff\x00h\x00\xe9",
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(encodedData), 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := textfile.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		if string(text) != "hé" {
			t.Errorf("%s: expected %q, actual %q", name, "hé", text)
		}
	}
}

func TestReadRejectsOversizedAndNonRegularFiles(t *testing.T) {
	oversizedPath := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(oversizedPath, make([]byte, textfile.MaxSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, expected := range map[string]string{oversizedPath: "exceeds the size limit", t.TempDir(): "not a regular file"} {
		if _, err := textfile.Read(path); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected an error containing %q, actual %v", path, expected, err)
		}
	}
}
