package filetool

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/textfile"
)

func TestUnknownEncodingAcceptsOnlyASCIIChanges(t *testing.T) {
	const windows1251 = "\xcf\xf0\xe8\xe2\xe5\xf2\r\nold\r\n" // "Привет"
	files := fileMap{"edit": windows1251, "patch": windows1251, "write": windows1251}
	w := newFixture(t, files)
	w.callTool(w.Read(), toolArgs{"file_path": "write"})

	const cause = ": the file is not valid UTF-8 and has no BOM"
	w.assertResultContains(w.Edit(), newEditArgs("edit", "old", "é"), "edit: cannot encode 'é'"+cause)
	w.assertResultContains(w.ApplyPatch(), newPatchArgs("*** Update File: patch\n-old\n+é"), "patch: cannot encode 'é'"+cause)
	w.assertResultContains(w.Write(), toolArgs{"file_path": "write", "content": "é"}, "write: cannot encode 'é'"+cause)
	// Text copied from Read has U+FFFD in place of each invalid byte.
	w.assertResultContains(w.Edit(), newEditArgs("edit", "\ufffd\nold", "new"), cause)
	w.assertResultContains(w.Write(), toolArgs{"file_path": "write", "content": "\ufffd\nnew\n"}, cause)
	w.assertFiles(files)

	w.callTool(w.Edit(), newEditArgs("edit", "old", "new\nline"))
	w.callTool(w.ApplyPatch(), newPatchArgs("*** Update File: patch\n-old\n+new\n+line"))
	w.callTool(w.Write(), toolArgs{"file_path": "write", "content": "new\n"})
	const expected = "\xcf\xf0\xe8\xe2\xe5\xf2\r\nnew\r\nline\r\n"
	w.assertFiles(fileMap{"edit": expected, "patch": expected, "write": "new\r\n"})
}

func TestGrepMatchesTheTextThatReadShows(t *testing.T) {
	lateNUL := "café\n" + strings.Repeat("x", textfile.SniffSize) + "\x00"
	for name, test := range map[string]struct{ content, firstLine string }{
		"windows-1252":       {"caf\xe9\n", "caf\ufffd"},
		"truncated-sequence": {"a\xe2\x82 b\n", "a\ufffd\ufffd b"},
		"bom-invalid-byte":   {"\xef\xbb\xbfcafé\xe2\x82\n", "café\ufffd\ufffd"},
		"utf-16le":           {"\xff\xfec\x00a\x00f\x00\xe9\x00", "café"},
		"utf-16be-nul":       {"\xfe\xff\x00c\x00a\x00f\x00\xe9\x00\n\x00\x00", "café"},
		"late-nul":           {lateNUL, "café"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, fileMap{name: test.content})
			w.assertResultContains(w.Read(), toolArgs{"file_path": name, "limit": 1}, "1\t"+test.firstLine)
			w.assertResult(w.Grep(), toolArgs{"pattern": "^" + test.firstLine + "$", "output_mode": "content"}, name+"\n1:"+test.firstLine)
		})
	}
}
