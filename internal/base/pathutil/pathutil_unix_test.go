//go:build unix

package pathutil_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
)

func TestResolveReturnsThePathThatAWriteCreates(t *testing.T) {
	dir := pathutil.ResolveIfExists(t.TempDir())
	if err := os.MkdirAll(dir+"/deep/er", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"down": "deep/er", "dangling": "down/../made", "absolute": dir + "/down/new", "chain": "dangling"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"plain", "down/file", "down/../beside", "dangling", "absolute", "chain"} {
		path := dir + "/" + name
		actual := pathutil.Resolve(path)
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		expected := pathutil.ResolveIfExists(path)
		if actual != expected {
			t.Errorf("Resolve(%s): expected %s, actual %s", name, expected, actual)
		}
		if err := os.Remove(expected); err != nil {
			t.Fatal(err)
		}
	}
	if actual := pathutil.ResolveParent(dir + "/down/../../chain"); actual != dir+"/chain" {
		t.Errorf("ResolveParent: expected %s/chain, actual %s", dir, actual)
	}
}

func TestWithin(t *testing.T) {
	for pair, expected := range map[[2]string]bool{
		{"/a/b", "/a"}: true, {"/a", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/a", "/a/b"}: false, {"/a", ""}: false,
	} {
		if actual := pathutil.IsWithin(pair[0], pair[1]); actual != expected {
			t.Errorf("Within(%q, %q): expected %t, actual %t", pair[0], pair[1], expected, actual)
		}
	}
}
