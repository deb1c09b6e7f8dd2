//go:build unix

package fileutil

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWriteDurableReplacesContentAndSetsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	requireNoError(t, WriteAtomic(path, []byte("old content"), 0o600))
	requireNoError(t, WriteDurable(path, []byte("new"), 0o666))
	actual, err := os.ReadFile(path)
	requireNoError(t, err)
	if string(actual) != "new" {
		t.Errorf("content: expected %q, actual %q", "new", actual)
	}
	if mode := Lstat(path).Mode; mode != 0o666 {
		t.Errorf("mode: expected 0666, actual %#o", mode)
	}
}

func TestFailedWriteRemovesTheTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "directory")
	requireNoError(t, os.Mkdir(path, 0o700))
	if err := WriteAtomic(path, []byte("data"), 0o600); err == nil {
		t.Error("writing over a directory: expected an error, actual nil")
	}
	entries, err := os.ReadDir(dir)
	requireNoError(t, err)
	if len(entries) != 1 {
		t.Errorf("expected 1 entry, actual %v", entries)
	}
}
