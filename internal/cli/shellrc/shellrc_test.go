package shellrc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func createBashrc(t *testing.T, text string) Shell {
	t.Helper()
	s := Shell{"bash", bashHandler, filepath.Join(t.TempDir(), ".bashrc")}
	writeFile(t, s.File, text)
	return s
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o640); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, s Shell) string {
	t.Helper()
	data, err := os.ReadFile(s.File)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func assertChanged(t *testing.T, operation func() (bool, error), expected bool) {
	t.Helper()
	actual, err := operation()
	if err != nil {
		t.Fatalf("expected no error, actual %v", err)
	}
	if actual != expected {
		t.Fatalf("changed: expected %v, actual %v", expected, actual)
	}
}

func assertContents(t *testing.T, s Shell, expected string) {
	t.Helper()
	if actual := readFile(t, s); actual != expected {
		t.Errorf("file contents: expected %q, actual %q", expected, actual)
	}
}

func TestUninstallRestoresEveryByte(t *testing.T) {
	for _, text := range []string{"", "\n", "a", "a\n", "a\n\n\n", "a\r\n", "\ufeffa\n", "caf\xe9\n", "echo '" + beginMarker + "'\n"} {
		s := createBashrc(t, text)
		assertChanged(t, s.Install, true)
		assertChanged(t, s.Install, false)
		installedText := readFile(t, s)
		if !strings.HasPrefix(installedText, text) {
			t.Errorf("expected prefix %q, actual contents %q", text, installedText)
		}
		if count := strings.Count(installedText, bashHandler); count != 1 {
			t.Errorf("%q: expected 1 handler, actual %d", text, count)
		}
		assertChanged(t, s.Uninstall, true)
		assertChanged(t, s.Uninstall, false)
		assertContents(t, s, text)
	}
}

func TestUpdateAndUninstallPreserveAppendedLines(t *testing.T) {
	for _, text := range []string{"a", "a\n"} {
		s := createBashrc(t, text)
		outdatedText := Shell{Handler: "older\n", File: s.File}
		assertChanged(t, outdatedText.Install, true)
		writeFile(t, s.File, readFile(t, s)+"b\n")
		assertChanged(t, s.Install, true)
		assertChanged(t, s.Uninstall, true)
		assertContents(t, s, "a\nb\n")
	}
}

func TestInstallPreservesSymlinkAndMode(t *testing.T) {
	target := createBashrc(t, "a\n")
	stateBefore, _ := os.Stat(target.File)
	s := Shell{Handler: bashHandler, File: filepath.Join(t.TempDir(), "link")}
	if err := os.Symlink(target.File, s.File); err != nil {
		t.Skip(err)
	}
	assertChanged(t, s.Install, true)
	if actual := readFile(t, target); !strings.Contains(actual, bashHandler) {
		t.Errorf("expected the symlink target to contain the handler, actual %q", actual)
	}
	if stateAfter, _ := os.Stat(target.File); stateAfter.Mode() != stateBefore.Mode() {
		t.Errorf("mode: expected %v, actual %v", stateBefore.Mode(), stateAfter.Mode())
	}
}

func TestUnterminatedBlockIsNotModified(t *testing.T) {
	text := beginMarker + "\nuser content\n"
	s := createBashrc(t, text)
	for _, operation := range []func() (bool, error){s.Install, s.Uninstall} {
		if _, err := operation(); err == nil {
			t.Error("expected an error, actual nil")
		}
		assertContents(t, s, text)
	}
}
