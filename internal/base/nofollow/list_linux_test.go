package nofollow

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/test/testenv"
)

func TestListMatchesReadDir(t *testing.T) {
	files := map[string]string{"dir/file": "", "link": "-> dir"}
	for i := range 300 { // enough entries for several getdents calls
		files[fmt.Sprint(strings.Repeat("é", i%100), i)] = ""
	}
	dir, _ := pathutil.Canonicalize(t.TempDir())
	testenv.WriteFiles(t, dir, files)
	actual := map[string]fs.FileMode{}
	expected := map[string]fs.FileMode{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		expected[filepath.Join(dir, entry.Name())] = entry.Type()
	}
	recordEntry := func(path string, fileType fs.FileMode) bool {
		actual[path] = fileType
		return true
	}
	if err := ListDir(dir, recordEntry); err != nil {
		t.Fatal(err)
	}
	if len(actual) != len(files) {
		t.Errorf("entry count: expected %d, actual %d", len(files), len(actual))
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("entries: expected %v, actual %v", expected, actual)
	}
	if err := ListDir(filepath.Join(dir, "link"), recordEntry); err == nil {
		t.Error("List on a symlink: expected an error, actual nil")
	}
}

func TestShortReadOfProcFileIsNotEOF(t *testing.T) {
	var opener Opener
	defer opener.Close()
	file, err := opener.Open(fmt.Sprintf("/proc/%d/smaps", os.Getpid()))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	n, err := io.ReadFull(file, make([]byte, 16<<20))
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error: expected %v, actual %v", io.ErrUnexpectedEOF, err)
	}
	if n <= 4096 {
		t.Errorf("bytes read: expected > 4096, actual %d", n)
	}
}
