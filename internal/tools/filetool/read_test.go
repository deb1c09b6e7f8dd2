package filetool

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"
)

func encodePNG(width int) string {
	var out bytes.Buffer
	_ = png.Encode(&out, image.NewGray(image.Rect(0, 0, width, 1)))
	return out.String()
}

func TestReadGrepAndLoadDecodeAlike(t *testing.T) {
	files := fileMap{
		"lf": "café\nb\n", "no-final-newline": "café\nb", "crlf": "café\r\nb\r\n", "bom": "\xef\xbb\xbfcafé\nb\n",
		"utf16": "\xff\xfec\x00a\x00f\x00\xe9\x00\r\x00\n\x00b\x00", "utf16be": "\xfe\xff\x00c\x00a\x00f\x00\xe9\x00\n\x00b",
	}
	w := newFixture(t, files)
	for name := range files {
		w.assertResult(w.Read(), toolArgs{"file_path": name}, "1\tcafé\n2\tb")
		w.assertResult(w.Grep(), toolArgs{"path": name, "pattern": "^café$"}, name+"\n1:café")
		if text, _, err := LoadAttachment(w.joinPath(name)); !strings.HasPrefix(text, "café") {
			t.Errorf("Load(%s): expected the prefix café, actual %q, error %v", name, text, err)
		}
	}
}

func TestReadReportsTruncation(t *testing.T) {
	w := newFixture(t, fileMap{
		"short": "a\nb\nc", "empty": "", "wide": strings.Repeat("日", 1000) + "\nb", "long": strings.Repeat(strings.Repeat("x", 99)+"\n", 1000),
		"binary": "\x00\x01", "dir/sub/a": "", "dir/b": "", "dir/secret": "",
	})
	w.assertResult(w.Read(), toolArgs{"file_path": "short", "offset": 2, "limit": 1}, "2\tb\n[the file (5 bytes) goes on; Read from offset 3]")
	w.assertResult(w.Read(), toolArgs{"file_path": "short", "offset": 4}, "error: short: offset 4 is past the end; the file has 3 lines")
	w.assertResult(w.Read(), toolArgs{"file_path": "empty"}, "[empty file]")
	w.assertResult(w.Read(), toolArgs{"file_path": "wide"}, "1\t"+strings.Repeat("日", 666)+"… [cut: the line has 3000 bytes; limit 1 shows more]\n2\tb")
	w.assertResultContains(w.Read(), toolArgs{"file_path": "wide", "limit": 1}, strings.Repeat("日", 1000))
	w.assertResultContains(w.Read(), toolArgs{"file_path": "long"}, "goes on; Read from offset 475]")
	w.assertResultContains(w.Read(), toolArgs{"file_path": "binary"}, "error: binary is a binary file of 2 bytes")
	w.assertResult(w.Read(), toolArgs{"file_path": w.joinPath("dir")}, "b\nsub/")
}

func TestReadSuggestsOnlyVisiblePaths(t *testing.T) {
	w := newFixture(t, fileMap{"src/parser.go": "", "secret/ledger.txt": ""})
	w.assertResult(w.Read(), toolArgs{"file_path": "Parsers.go"}, "error: Parsers.go does not exist; did you mean src/parser.go?")
	w.assertResultContains(w.Edit(), newEditArgs("lib/parser.go", "a", "b"), "did you mean src/parser.go?")
	w.assertResultContains(w.Read(), toolArgs{"file_path": "ledger.txt"}, "use Glob")
}

func TestReadAttachesOnlyValidMedia(t *testing.T) {
	w := newFixture(t, fileMap{
		"shot": encodePNG(10), "paper.pdf": "%PDF-1.4\n", "cut.png": encodePNG(10)[:20],
	})
	for name, mime := range map[string]string{"shot": "image/png", "paper.pdf": "application/pdf"} {
		result, err := w.runTool(w.Read(), toolArgs{"file_path": name})
		_, attachment, _ := LoadAttachment(w.joinPath(name))
		w.requireNoError(err)
		if len(result.Media) != 1 || result.Media[0].MIME != mime {
			t.Errorf("Read(%s): expected one %s attachment, actual %v", name, mime, result)
		}
		if attachment == nil || attachment.MIME != mime {
			t.Errorf("Load(%s): expected %s, actual %v", name, mime, attachment)
		}
	}
	for name, expected := range map[string]string{"cut.png": "corrupt"} {
		w.assertResultContains(w.Read(), toolArgs{"file_path": name}, expected)
	}
}

func TestGrepAndGlob(t *testing.T) {
	w := newFixture(t, fileMap{
		".gitignore": "out/", "out/gen.go": "hit", "a.go": "one\nHit hit\nthree\n", "src/b.ts": "hit\nhit\n", "src/deep/c.go": "hit",
		"app/[id]/page.tsx": "route",
		"secret.go":         "hit", "src/secret/d.go": "hit", "logo": "\x00hit", "min.js": strings.Repeat("日", 999) + "needle" + strings.Repeat("日", 999),
	})
	grep := func(in toolArgs, expected string) {
		t.Helper()
		if in["pattern"] == nil {
			in["pattern"] = "hit"
		}
		w.assertResult(w.Grep(), in, expected)
	}
	grep(toolArgs{}, "a.go\nsrc/b.ts\nsrc/deep/c.go")
	grep(toolArgs{"output_mode": "count", "path": "src"}, "src/b.ts:2\nsrc/deep/c.go:1")
	grep(toolArgs{"-C": 1, "glob": "a.*"}, "a.go\n1-one\n2:Hit hit\n3-three")
	grep(toolArgs{"-o": true, "-i": true, "-n": false, "path": "a.go"}, "a.go\nHit\nhit")
	grep(toolArgs{"glob": "*.{go,ts}, !deep/"}, "a.go\nsrc/b.ts")
	grep(toolArgs{"glob": "src/deep/"}, "src/deep/c.go")
	grep(toolArgs{"glob": w.joinPath("src/*.ts")}, "src/b.ts")
	grep(toolArgs{"pattern": "route", "glob": "app/[id]/*"}, "app/[id]/page.tsx")
	w.assertResultContains(w.Grep(), toolArgs{"pattern": `one\|three`}, `use | and \b`)
	grep(toolArgs{"type": "typescript"}, "src/b.ts")
	grep(toolArgs{"path": "out"}, "out/gen.go")
	grep(toolArgs{"output_mode": "content", "offset": 2, "head_limit": 1}, "src/b.ts\n2:hit\n[more results; continue at offset 3]")
	grep(toolArgs{"pattern": `one\nH`, "multiline": true}, "a.go")
	grep(toolArgs{"pattern": `one$\n^H`}, "a.go")
	grep(toolArgs{"pattern": `one.H`, "multiline": true}, "a.go")
	grep(toolArgs{"pattern": `one.H|no\nsuch`}, "No matches."+ignoredHint)
	grep(toolArgs{"path": "logo"}, "No matches.\n[could not search 1 path; first error: logo: binary]")
	grep(toolArgs{"pattern": "needle", "path": "min.js"}, "min.js\n1:[…]"+strings.Repeat("日", 33)+"needle"+strings.Repeat("日", 98)+"[…]")
	w.assertResultContains(w.Grep(), toolArgs{"pattern": "f("}, `put \ before`)

	for pattern, expected := range map[string]string{
		"*.go": "a.go\nsrc/deep/c.go", "./*.go": "a.go", "src/*": "src/b.ts", "**/*.{ts,js}": "min.js\nsrc/b.ts", "out/**": "out/gen.go",
		"app/[id]/*.tsx": "app/[id]/page.tsx", "[ab].go": "a.go",
		w.joinPath("src/**/*.go"): "src/deep/c.go", "src/secret/*": "error: denied", "none/*": "No files match: directory none does not exist.",
	} {
		w.assertResult(w.Glob(), toolArgs{"pattern": pattern}, expected)
	}
	listing := w.FormatListing(w.Hidden)
	if !strings.Contains(listing, "a.go") {
		t.Errorf("expected a listing with a.go, actual %q", listing)
	}
	if strings.Contains(listing, "secret") {
		t.Errorf("expected a listing without hidden paths, actual %q", listing)
	}
}

func TestGrepPagesCoverAllResults(t *testing.T) {
	files := fileMap{}
	expected := ""
	for i := range 100 {
		files[fmt.Sprintf("f%02d", i)] = "x\nx\nx\n"
		expected += fmt.Sprintf("f%02d\n1:x\n2:x\n3:x\n", i)
	}
	w := newFixture(t, files)
	actual := ""
	for offset := 0; offset < 300; offset += 30 {
		text := w.callTool(w.Grep(), toolArgs{"pattern": "x", "output_mode": "content", "offset": offset, "head_limit": 30})
		text, hasMore := strings.CutSuffix(text, fmt.Sprintf("\n[more results; continue at offset %d]", offset+30))
		actual += text + "\n"
		if hasMore != (offset < 270) {
			t.Errorf("offset %d: has next page: expected %t, actual %t", offset, offset < 270, hasMore)
		}
	}
	if actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func BenchmarkRead20KB(b *testing.B) {
	w := newFixture(b, fileMap{"f": strings.Repeat(strings.Repeat("x", 39)+"\n", 500)})
	readTool := w.Read()
	for b.Loop() {
		_, err := w.runTool(readTool, toolArgs{"file_path": "f"})
		w.requireNoError(err)
	}
}
