package filetool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestEditToolsPreserveEncodingAndLineEndings(t *testing.T) {
	for name, file := range map[string]struct{ before, after string }{
		"lf":       {"é\nold\nz\n", "é\nnéw\nmore\nz\n"},
		"crlf":     {"é\r\nold\r\nz\r\n", "é\r\nnéw\r\nmore\r\nz\r\n"},
		"mixed":    {"é\nold\r\nz\n", "é\nnéw\r\nmore\r\nz\n"},
		"bom":      {"\xef\xbb\xbfé\nold\nz\n", "\xef\xbb\xbfé\nnéw\nmore\nz\n"},
		"utf-16be": {"\xfe\xff\x00\xe9\x00\n\x00o\x00l\x00d\x00\n\x00z\x00\n", "\xfe\xff\x00\xe9\x00\n\x00n\x00\xe9\x00w\x00\n\x00m\x00o\x00r\x00e\x00\n\x00z\x00\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, fileMap{"edit": file.before, "write": file.before, "patch": file.before})
			w.callTool(w.Edit(), newEditArgs("edit", "é\nold\nz", "é\nnéw\nmore\nz"))
			w.callTool(w.ApplyPatch(), newPatchArgs("*** Update File: patch\n é\n-old\n+néw\n+more\n z"))
			w.callTool(w.Read(), toolArgs{"file_path": "write"})
			w.callTool(w.Write(), toolArgs{"file_path": "write", "content": "é\nnéw\nmore\nz\n"})
			w.assertFiles(fileMap{"edit": file.after, "write": file.after, "patch": file.after})
		})
	}
}

func TestEditPreservesUnmatchedBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	fragments := []string{"a", " ", "\n", "\r\n", "\r", "é", "\xe9", "\x81", "\x9d", "\ufffd"}
	randomText := func() (text string) {
		for range rng.IntN(12) {
			text += fragments[rng.IntN(len(fragments))]
		}
		return text
	}
	w := newFixture(t, nil)
	for range 300 {
		head := randomText()
		middle := randomText()
		tail := randomText()
		w.writeFile("f", head+"old"+middle+"old"+tail)
		w.callTool(w.Edit(), toolArgs{"file_path": "f", "old_string": "old", "new_string": "newer", "replace_all": true})
		w.assertFiles(fileMap{"f": head + "newer" + middle + "newer" + tail})
	}
}

func TestEditToleratesWhitespaceDifferences(t *testing.T) {
	for name, c := range map[string]struct{ file, oldText, new, expected string }{
		"spaces for tabs": {"\tif a {\n\t\tb()\n\t}\n", "    if a {\n        b()\n    }", "    if a {\n        for {\n            b()\n        }\n    }",
			"\tif a {\n\t\tfor {\n\t\t\tb()\n\t\t}\n\t}\n"},
		"no indentation":       {"    if a:\n        b\n", "if a:\n    b", "if a:\n    if c:\n        b\nd", "    if a:\n        if c:\n            b\n    d\n"},
		"smaller indent width": {"if a:\n    b\n", "if a:\n  b", "if a:\n  if c:\n    b", "if a:\n    if c:\n        b\n"},
		"tabs for spaces":      {"a:\n  b\n", "a:\n\tb", "a:\n\tb:\n\t\tc", "a:\n  b:\n    c\n"},
		"dedent":               {"\t\tb\n", "        b", "        b\n    c", "\t\tb\n\tc\n"},
		"from mid-line":        {"  a \n  b\n", "a\n  b", "c\n  b\n  d", "  c\n  b\n  d\n"},
		"alignment":            {"x   = 1 \r\nyyy = 2", "x = 1\nyyy = 2\n", "x = 1\nyyy = 3\n", "x   = 1 \r\nyyy = 3"},
		"a removed line":       {"a\n\tb \nc\n", "  b\n", "", "a\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, fileMap{"f": c.file})
			w.assertResultContains(w.Edit(), newEditArgs("f", c.oldText, c.new), "whitespace differed")
			w.assertFiles(fileMap{"f": c.expected})
		})
	}
}

func TestEditRejectsAmbiguousOrInvalidInput(t *testing.T) {
	files := fileMap{"f": "first\nif ready:\n\tstart(engine)\nstop(engine)\n\tx = 1\n\tx = 1\n", "binary": "a\x00", "invalid-utf16": "\xff\xfea\x00b"}
	w := newFixture(t, files)
	w.assertResultContains(w.Edit(), newEditArgs("f", "x = 1", "y"), "more than once (lines 5, 6)")
	w.assertResultContains(w.Edit(), newEditArgs("f", "x  = 1", "y"), "only in whitespace (lines 5, 6)")
	w.assertResultContains(w.Edit(), newEditArgs("f", "start(motor)", "y"), "closest text:\n2\tif ready:\n3\t\tstart(engine)\n")
	w.assertResultContains(w.Edit(), newEditArgs("f", "if ready:\n  start(engine)\n  stop(engine)", "y"), "closest text") // the nesting differs
	w.assertResultContains(w.Edit(), newEditArgs("f", "qqq", "y"), "no similar text")
	w.assertResultContains(w.Edit(), newEditArgs("f", "  \n ", "y"), "not in the file")
	w.assertResultContains(w.Edit(), newEditArgs("f", "first", "first"), "is a no-op")
	w.assertResultContains(w.Edit(), newEditArgs("f", "", "y"), "old_string is empty")
	w.assertResultContains(w.Edit(), newEditArgs("binary", "a", "b"), "binary file")
	w.assertResultContains(w.Edit(), newEditArgs("invalid-utf16", "a", "b"), "not valid UTF-16")
	w.assertFiles(files)
}

func TestWriteRequiresCompleteRead(t *testing.T) {
	w := newFixture(t, fileMap{"f": "a\nb\nc\n", "empty": ""})
	writeArgs := toolArgs{"file_path": "f", "content": "new"}
	w.assertResultContains(w.Write(), writeArgs, "have not read it")
	w.assertResultContains(w.ApplyPatch(), newPatchArgs("*** Add File: f\n+new"), "have not read it")
	w.assertResult(w.Edit(), newEditArgs("f", "a", "A"), "Edited f at line 1.")
	w.assertResultContains(w.Write(), writeArgs, "have not read it")
	w.callTool(w.Read(), toolArgs{"file_path": "f", "offset": 3})
	w.callTool(w.Read(), toolArgs{"file_path": "f", "limit": 1})
	w.assertResultContains(w.Write(), writeArgs, "Read from offset 2")
	w.callTool(w.Read(), toolArgs{"file_path": "f", "offset": 2})
	w.writeFile("f", "someone else's work")
	w.assertResultContains(w.Write(), writeArgs, "has changed since")
	w.callTool(w.Read(), toolArgs{"file_path": "f"})
	w.callTool(w.Edit(), newEditArgs("f", "work", "play"))
	w.assertResult(w.Write(), writeArgs, "Updated f.")
	w.assertResult(w.Write(), toolArgs{"file_path": "empty", "content": "x"}, "Updated empty.")
	w.assertResult(w.Write(), toolArgs{"file_path": "a/b/new", "content": "x"}, "Created a/b/new.")
	w.assertResult(w.Write(), toolArgs{"file_path": "a/b/new", "content": "y"}, "Updated a/b/new.")
	w.assertFiles(fileMap{"f": "new", "empty": "x", "a/b/new": "y"})
}

func TestTruncatedLineCountsAsUnread(t *testing.T) {
	w := newFixture(t, fileMap{"f": "a\n" + strings.Repeat("b", 2*maxLineSize)})
	w.callTool(w.Read(), toolArgs{"file_path": "f"})
	w.assertResultContains(w.Write(), toolArgs{"file_path": "f", "content": ""}, "Read from offset 2")
	w.callTool(w.Read(), toolArgs{"file_path": "f", "offset": 2, "limit": 1})
	w.assertResult(w.Write(), toolArgs{"file_path": "f", "content": ""}, "Updated f.")
}

func TestPreviewReturnsDiffWithoutWriting(t *testing.T) {
	w := newFixture(t, fileMap{"f": "a\nb\n"})
	action, err := w.prepareTool(w.Edit(), newEditArgs("f", "b", "c"))
	w.requireNoError(err)
	preview := action.Preview()
	w.assertFiles(fileMap{"f": "a\nb\n"})
	result, err := w.runTool(w.Edit(), newEditArgs("f", "b", "c"))
	w.requireNoError(err)
	const expected = "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
	if preview != expected {
		t.Errorf("preview: expected %q, actual %q", expected, preview)
	}
	if result.Diff != expected {
		t.Errorf("diff: expected %q, actual %q", expected, result.Diff)
	}
}

func TestConcurrentEditsAreAllApplied(t *testing.T) {
	w := newFixture(t, fileMap{"f": "0 1 2 3 4 5 6 7"})
	var workers sync.WaitGroup
	for i := range 8 {
		workers.Go(func() { w.callTool(w.Edit(), newEditArgs("f", fmt.Sprint(i), "x")) })
	}
	workers.Wait()
	w.assertFiles(fileMap{"f": "x x x x x x x x"})
}

func TestApplyPatch(t *testing.T) {
	w := newFixture(t, fileMap{"f": "def a():\n    pass\n\ndef b():\n    pass\nend\nend", "gone": "x", "from": "\tone\n", "redo": "old\r\n"})
	w.assertResult(w.ApplyPatch(), toolArgs{"input": strings.ReplaceAll("```\n"+`*** Begin Patch
*** Update File: f
@@ def a():
+    """Doc."""
@@ def b(
-    pass
+    return 1

@@
-end
+END
*** End of File
*** Add File: new/file
+a

+b
*** Delete File: gone
*** Update File: from
*** Move to: sub/to
@@ -1 +1 @@
-  one
+  two
*** Delete File: redo
*** Add File: redo
+new
*** End Patch`+"\n```", "\n", "\r\n")}, "Updated f.\nCreated new/file.\nDeleted gone.\nMoved from to sub/to.\nUpdated redo.")
	w.assertFiles(fileMap{
		"f":        "def a():\n    \"\"\"Doc.\"\"\"\n    pass\n\ndef b():\n    return 1\nend\nEND",
		"new/file": "a\n\nb\n", "sub/to": "\ttwo\n", "redo": "new\r\n",
	})
}

func TestApplyPatchIsAtomic(t *testing.T) {
	files := fileMap{"a": "one\n", "b": "one\ntwo\n", "c": "x", "d": "x"}
	w := newFixture(t, files)
	w.ValidateChange = func(_, newContent []byte) error {
		if bytes.Contains(newContent, []byte("MASK")) {
			return errors.New("contains the mask")
		}
		return nil
	}
	const validSections = "*** Update File: a\n*** Move to: moved/a\n-one\n+1\n*** Delete File: c\n*** Add File: made/deep/e\n+e\n"
	for bad, expected := range map[string]string{
		"*** Update File: b\n-twos\n+2":              "hunk 1: lines not found; copy from the closest text",
		"*** Update File: b\n-two\n+2\n@@\n-one\n+1": "sort hunks",
		"*** Update File: b\n one":                   "the section is a no-op",
		"*** Update File: b\none":                    "start with a space, - or +",
		"*** Update File: b\n*** Move to: d":         "d exists",
		"*** Update File: a\n+more":                  "duplicate section",
		"*** Delete File: none":                      "does not exist",
		"*** Add File: secret\n+x":                   "denied",
		"*** Add File: e\n+MASK":                     "e: contains the mask",
		"*** Add File: made/deep/e/f\n+x":            "not a directory", // detected only during the commit
	} {
		w.assertResultContains(w.ApplyPatch(), newPatchArgs(validSections+bad), expected)
		w.assertFiles(files)
	}
	w.assertResultContains(w.ApplyPatch(), toolArgs{"input": "*** Begin Patch\n" + validSections}, "resend the complete patch")
	if entries, _ := os.ReadDir(w.Dir); len(entries) != len(files) {
		t.Errorf("expected %d entries, actual %v", len(files), entries)
	}
}

func FuzzEditAndPatch(f *testing.F) {
	f.Add("a\r\n\tb\nc", "  b\nc", "  d\n", "@@ a\n-b\n+d\n@@\n+e")
	f.Fuzz(func(t *testing.T, text, oldText, replacement, hunks string) {
		doc, err := newDocument([]byte(text))
		if err != nil || oldText == "" {
			return
		}
		if data, _ := doc.encoding.Encode(doc.applyEdits(nil)); string(data) != text {
			t.Fatalf("round trip: expected %q, actual %q", text, data)
		}
		if edits, _, err := findEdits(doc.text, oldText, replacement, false); err == nil {
			doc.applyEdits(edits)
		}
		if sections, err := parsePatch("*** Begin Patch\n*** Update File: f\n" + hunks + "\n*** End Patch"); err == nil {
			if edits, err := locateHunks(indexLines(doc.text), sections[0].hunks); err == nil {
				doc.applyEdits(edits)
			}
		}
	})
}
