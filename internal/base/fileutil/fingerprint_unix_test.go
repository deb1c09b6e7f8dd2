//go:build unix

package fileutil

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand/errand/internal/base/pathutil"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFingerprintIsIndependentOfHowItIsTaken(t *testing.T) {
	dir := pathutil.ResolveIfExists(t.TempDir())
	path := filepath.Join(dir, "file")
	requireNoError(t, os.WriteFile(path, []byte("abc"), 0o600))
	file, err := os.Open(path)
	requireNoError(t, err)
	defer file.Close()
	parent := OpenDir(dir)
	defer parent.Close()

	expected := Lstat(path)
	if expected.Size != 3 {
		t.Errorf("Size: expected 3, actual %d", expected.Size)
	}
	for name, actual := range map[string]Fingerprint{"Fstat": Fstat(file), "Dir.Lstat": parent.Lstat("file")} {
		if actual != expected {
			t.Errorf("%s: expected %+v, actual %+v", name, expected, actual)
		}
	}
	if actual := parent.Lstat("missing"); actual.Exists() {
		t.Errorf("missing file: expected the zero value, actual %+v", actual)
	}
}

func TestSameContentIgnoresChmodAndDetectsReplacement(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	modTime := time.Unix(1_000_000, 0)
	for _, name := range []string{path, path + ".new"} {
		requireNoError(t, os.WriteFile(name, []byte("abc"), 0o600))
		requireNoError(t, os.Chtimes(name, modTime, modTime))
	}
	originalFingerprint := Lstat(path)
	requireNoError(t, os.Chmod(path, 0o700))
	if !Lstat(path).SameContent(originalFingerprint) {
		t.Error("SameContent after chmod: expected true, actual false")
	}
	requireNoError(t, os.Rename(path+".new", path))
	if Lstat(path).SameContent(originalFingerprint) {
		t.Error("SameContent after a rename over the file: expected false, actual true")
	}
}
