package nofollow

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/base/pathutil"
)

func TestOpenRejectsSymlinkInAnyComponent(t *testing.T) {
	dir, err := pathutil.Canonicalize(t.TempDir())
	joinPath := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(err, Mkdir(joinPath("dir")), os.WriteFile(joinPath("dir/file"), nil, 0o600),
		os.Symlink("dir", joinPath("alias")), os.Symlink("file", joinPath("dir/link")), os.Symlink("loop", joinPath("loop"))); err != nil {
		t.Fatal(err)
	}
	for _, open := range []func(string, int, uint32) (int, error){openNoFollow, openByComponent} {
		for name, isAllowed := range map[string]bool{"dir/file": true, "alias/file": false, "dir/link": false} {
			fd, err := open(joinPath(name), unix.O_RDONLY, 0)
			if (err == nil) != isAllowed {
				t.Errorf("%s: expected success = %t, actual error %v", name, isAllowed, err)
			}
			if err == nil {
				unix.Close(fd)
			}
		}
	}
	for name, expected := range map[string]string{"alias/link": joinPath("dir/file"), "alias/new/file": joinPath("dir/new/file"), "loop": ""} {
		if actual, _ := pathutil.ResolveChecked(joinPath(name)); actual != expected {
			t.Errorf("ResolveChecked(%s): expected %q, actual %q", name, expected, actual)
		}
	}
}
