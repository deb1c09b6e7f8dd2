//go:build linux || darwin

package filetool

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand/tool"
)

func TestEditPreservesModeOwnerAndLinks(t *testing.T) {
	w := newFixture(t, fileMap{"script": "old", "linked": "old", "shared": "old, and long"})
	w.requireNoError(os.Chmod(w.joinPath("script"), 0o750))
	if os.Getuid() == 0 {
		w.requireNoError(os.Chown(w.joinPath("script"), 1234, 1234))
	}
	infoBefore, _ := os.Stat(w.joinPath("script"))
	w.requireNoError(os.Symlink("linked", w.joinPath("link")))
	w.requireNoError(os.Symlink("sub/made", w.joinPath("dangling")))
	w.requireNoError(os.Link(w.joinPath("shared"), w.joinPath("hardlink")))
	w.callTool(w.Edit(), newEditArgs("script", "old", "new"))
	w.callTool(w.Edit(), newEditArgs("link", "old", "new"))
	w.callTool(w.Edit(), newEditArgs("hardlink", "old, and long", "new"))
	w.callTool(w.Write(), toolArgs{"file_path": "dangling", "content": "new"})
	w.assertResultContains(w.ApplyPatch(), newPatchArgs("*** Delete File: link\n*** Add File: link\n+x"), "duplicate section")
	w.assertResult(w.ApplyPatch(), newPatchArgs("*** Delete File: link"), "Deleted link.")
	w.assertFiles(fileMap{"script": "new", "linked": "new", "shared": "new", "hardlink": "new", "sub/made": "new"})
	infoAfter, _ := os.Stat(w.joinPath("script"))
	if infoAfter.Mode() != 0o750 {
		t.Errorf("mode: expected 0750, actual %#o", infoAfter.Mode())
	}
	expectedUID := infoBefore.Sys().(*syscall.Stat_t).Uid
	if actual := infoAfter.Sys().(*syscall.Stat_t).Uid; actual != expectedUID {
		t.Errorf("UID: expected %d, actual %d", expectedUID, actual)
	}
}

func TestFailedWritePreservesContent(t *testing.T) {
	w := newFixture(t, fileMap{"f": "old", "g": "old"})
	file, err := os.OpenFile(w.joinPath("g"), os.O_WRONLY, 0)
	w.requireNoError(err)
	defer file.Close()
	var limit syscall.Rlimit
	w.requireNoError(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	w.requireNoError(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	defer func() { w.requireNoError(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()

	largeContent := strings.Repeat("x", 2<<20)
	w.assertResultContains(w.Edit(), newEditArgs("f", "old", largeContent), "file too large")
	w.assertResultContains(w.Write(), toolArgs{"file_path": "new", "content": largeContent}, "file too large")
	if overwriteInPlace(file, []byte("old"), []byte(largeContent)) == nil {
		t.Error("overwriteInPlace: expected an error, actual nil")
	}
	w.assertFiles(fileMap{"f": "old", "g": "old"})
}

func TestPipesAndDevicesAreRejectedWithoutBlocking(t *testing.T) {
	w := newFixture(t, fileMap{"f": "hit"})
	w.requireNoError(syscall.Mkfifo(w.joinPath("pipe"), 0o600))
	w.requireNoError(syscall.Mkfifo(w.joinPath(".gitignore"), 0o600))
	for _, name := range []string{"pipe", os.DevNull} {
		for _, t := range []tool.Tool{w.Read(), w.Write(), w.Grep()} {
			w.assertResultContains(t, toolArgs{"file_path": name, "content": "x", "path": name, "pattern": "x"}, "pipe, socket or device")
		}
	}
	w.assertResult(w.Grep(), toolArgs{"pattern": "hit"}, "f")
}

func TestGigabyteLineUsesBoundedMemory(t *testing.T) {
	w := newFixture(t, fileMap{"huge": strings.Repeat("x", 1<<20)})
	w.requireNoError(os.Truncate(w.joinPath("huge"), 1<<30))
	var statsBefore, statsAfter runtime.MemStats
	runtime.ReadMemStats(&statsBefore)
	w.assertResultContains(w.Read(), toolArgs{"file_path": "huge"}, "[cut: the line is over 1 MiB")
	w.assertResultContains(w.Edit(), newEditArgs("huge", "x", "y"), "exceeds the limit of 32 MiB")
	runtime.ReadMemStats(&statsAfter)
	if statsAfter.TotalAlloc-statsBefore.TotalAlloc > 1<<20 {
		t.Errorf("allocated bytes: expected <= 1 MiB, actual %d", statsAfter.TotalAlloc-statsBefore.TotalAlloc)
	}
	w.assertResultContains(w.Grep(), toolArgs{"pattern": "y"}, "huge: a line exceeds the limit of 32 MiB")
}

func TestSymlinksCannotBypassAuthorization(t *testing.T) {
	w := newFixture(t, fileMap{"secret/f": "hit", "dir/f": "plain"})
	w.requireNoError(os.Symlink("secret", w.joinPath("alias")))
	w.requireNoError(os.Symlink("secret/f", w.joinPath("file")))
	w.assertResult(w.Read(), toolArgs{"file_path": "alias/f"}, "error: denied")
	w.assertResult(w.Write(), toolArgs{"file_path": "alias/new/f", "content": ""}, "error: denied")
	w.assertResultContains(w.Grep(), toolArgs{"pattern": "hit"}, "No matches.")

	swapSymlink := func(_, _ []byte) error {
		w.requireNoError(os.Rename(w.joinPath("dir"), w.joinPath("was")))
		return os.Symlink("secret", w.joinPath("dir"))
	}
	readAction, err := w.prepareTool(w.Read(), toolArgs{"file_path": "dir/f"})
	w.requireNoError(err)
	w.ValidateChange = swapSymlink // runs immediately before the write
	w.assertResultContains(w.Edit(), newEditArgs("dir/f", "plain", "changed"), "error: dir/f: ")
	if result, err := readAction.Run(t.Context(), &tool.Call{Gate: w}); err == nil {
		t.Errorf("Read through a symlink created after authorization: expected an error, actual %q", result.Text)
	}
	w.assertFiles(fileMap{"secret/f": "hit", "was/f": "plain"})
}
