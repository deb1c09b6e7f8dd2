package search

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/test/testenv"
)

func createTree(t testing.TB, files map[string]string) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	testenv.WriteFiles(t, root, files)
	return root
}

func listFiles(t testing.TB, tree Tree) (paths []string) {
	for entry := range tree.Files(t.Context()) {
		paths = append(paths, entry.Rel)
	}
	return paths
}

// runProgram runs program without any configuration and returns its stdout. Exit code 1, for no
// match, is not a failure.
func runProgram(t *testing.T, dir, program string, args ...string) string {
	cmd := exec.Command(testenv.RequireProgram(t, program), args...)
	cmd.Dir = dir
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("%s %q: %v", program, args, err)
	}
	return string(out)
}

type inputGenerator struct{ *rand.Rand }

func newGenerator(seed uint64) inputGenerator { return inputGenerator{rand.New(rand.NewPCG(seed, 0))} }

func (d inputGenerator) pickOne(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d inputGenerator) generateText(wordCount int, extraChoices ...string) string {
	var out strings.Builder
	choices := append([]string{"foo", "Bar", "baz", "FOO", "kiss", "x", "_", "42", "7", " ", " ", "\t", "(", ".", "-", "\n", "\n"}, extraChoices...)
	for range wordCount {
		out.WriteString(d.pickOne(choices...))
	}
	return out.String()
}

func (d inputGenerator) generatePattern(depth int, extraChoices ...string) string {
	if depth == 0 {
		return d.pickOne(append(extraChoices, "foo", "Bar", "ba[rz]", "kiss", "x", "_", "42", `\(`, `\.`, " ", `\d`, `\w`, `[A-Z]`, `[^a-z]`, ".")...)
	}
	a := d.generatePattern(depth-1, extraChoices...)
	b := d.generatePattern(d.IntN(depth), extraChoices...)
	return d.pickOne(a+b, a+b, a+b, "(?:"+a+"|"+b+")", "("+a+")+"+b, a+"(?:"+b+")?", a+"(?:"+b+")*", "(?:"+a+"){2,3}", a+`\b`, `\b`+a)
}

func (d inputGenerator) addAnchors(pattern string) string {
	return d.pickOne("", "", "", "^") + pattern + d.pickOne("", "", "", "$")
}

// runGrep returns the results of q in ripgrep's output format.
func runGrep(t *testing.T, root string, q Query) string {
	var out strings.Builder
	q.MaxLines = 1 << 30
	for m := range Grep(t.Context(), Tree{Root: root}.Files(t.Context()), q) {
		switch {
		case m.Err != nil:
			fmt.Fprintf(&out, "%s: %v\n", m.Rel, m.Err)
		case q.Mode == ModeNames:
			fmt.Fprintln(&out, m.Rel)
		case q.Mode == ModeCounts:
			fmt.Fprintf(&out, "%s:%d\n", m.Rel, m.Count)
		}
		for _, line := range m.Lines {
			separator := map[bool]string{false: ":", true: "-"}[line.IsContext]
			fmt.Fprint(&out, m.Rel, separator, line.Number, separator, line.Text, "\n")
		}
	}
	return out.String()
}

func mustCompile(t testing.TB, expr string, ignoreCase, multiline bool) *Pattern {
	p, err := Compile(expr, ignoreCase, multiline)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestGrepMatchesRipgrep(t *testing.T) {
	d := newGenerator(1)
	files := map[string]string{"large": d.generateText(50_000) + "\n"} // several chunks
	for i := range 40 {
		files[fmt.Sprintf("d%d/f%02d", i%3, i)] = d.generateText(d.IntN(80)) + "x"
	}
	root := createTree(t, files)
	for range 120 {
		expr := d.addAnchors(d.generatePattern(1 + d.IntN(3)))
		ignoreCase := d.IntN(3) == 0
		q := Query{Pattern: mustCompile(t, expr, ignoreCase, false), Mode: Mode(d.IntN(3))}
		args := []string{"--sort=path", "--no-context-separator", "-n", "-e", expr, map[bool]string{false: "-s", true: "-i"}[ignoreCase]}
		switch {
		case q.Mode != ModeLines:
			args = append(args, []string{"-l", "-c"}[q.Mode])
		case d.IntN(4) == 0:
			q.OnlyMatching = true
			args = append(args, "-o")
		default:
			q.Before = d.IntN(4)
			q.After = d.IntN(4)
			args = append(args, fmt.Sprint("-B", q.Before), fmt.Sprint("-A", q.After))
		}
		actual := runGrep(t, root, q)
		expected := runProgram(t, root, "rg", args...)
		if actual != expected {
			at := 0
			for at < min(len(actual), len(expected)) && actual[at] == expected[at] {
				at++
			}
			t.Fatalf("rg %q:\nexpected %.200q\n  actual %.200q", args, expected[max(at-60, 0):], actual[max(at-60, 0):])
		}
	}
}

func TestMatcherMatchesRegexp(t *testing.T) {
	d := newGenerator(2)
	for range 3000 {
		expr := d.pickOne("", "(?i)") + d.addAnchors(d.generatePattern(d.IntN(4), "é", "ſ", `\s`, `\pL`, `\B`, "[éü]", `\x{FFFD}`, "(?:)", "(?i:k)"))
		text := d.generateText(d.IntN(120), "é", "É", "\u212aiſſ", "日", "\xff")
		var expected, actual []string
		re := regexp.MustCompile(expr)
		for line := range strings.Lines(text) {
			if re.MatchString(strings.TrimSuffix(line, "\n")) {
				expected = append(expected, line)
			}
		}
		m := mustCompile(t, expr, false, false).newMatcher()
		for remainingText := []byte(text); ; {
			at := m.findFirstLine(remainingText)
			if at < 0 {
				break
			}
			startOffset := findLineStart(remainingText, at)
			to := findLineEnd(remainingText, at)
			actual = append(actual, string(remainingText[startOffset:to]))
			remainingText = remainingText[to:]
		}
		if !slices.Equal(actual, expected) {
			t.Fatalf("%q in %q:\nexpected %q\n  actual %q", expr, text, expected, actual)
		}
		multiline := mustCompile(t, expr, false, true)
		expectedMatch := multiline.exactRegexp.MatchString(text)
		if actualMatch := multiline.newMatcher().matchesAnywhere([]byte(text)); actualMatch != expectedMatch {
			t.Fatalf("multiline %q in %q: expected %t, actual %t", expr, text, expectedMatch, actualMatch)
		}
	}
}

func TestDFAStateCacheIsBounded(t *testing.T) {
	d := newGenerator(3)
	var text []byte
	for range 30_000 {
		text = append(text, d.pickOne("a", "b")...)
	}
	text = append(text, "a"+strings.Repeat("b", 22)+"c"...)
	m := mustCompile(t, `a[ab]{22}c`, false, false).newMatcher()
	if at := m.dfa.findMatch(text); at != len(text) {
		t.Errorf("match offset: expected %d, actual %d", len(text), at)
	}
	if len(m.dfa.states) > maxDFASize/1000 {
		t.Errorf("state count: expected <= %d, actual %d", maxDFASize/1000, len(m.dfa.states))
	}
}

func TestGrepHandlesEncodingsAndLineEndings(t *testing.T) {
	root := createTree(t, map[string]string{
		"binary": "\x00\nend\n", "bom": "\xef\xbb\xbfend", "crlf": "a\r\nend\r\n", "empty": "", "utf16": "\xff\xfee\x00n\x00d\x00\r\x00\n\x00",
		"wide": strings.Repeat("x", 3*chunkSize) + "\nend",
	})
	const expected = "binary: binary\nbom:1:end\ncrlf:2:end\nutf16:1:end\nwide:2:end\n"
	for _, multiline := range []bool{false, true} {
		if actual := runGrep(t, root, Query{Pattern: mustCompile(t, "^end$", false, multiline), Mode: ModeLines}); actual != expected {
			t.Errorf("multiline %v: expected %q, actual %q", multiline, expected, actual)
		}
	}
	const expectedWithCR = "binary: binary\ncrlf\nutf16\n"
	for _, expr := range []string{`\r$`, `d\r\n`} {
		if actual := runGrep(t, root, Query{Pattern: mustCompile(t, expr, false, false)}); actual != expectedWithCR {
			t.Errorf("%s: expected %q, actual %q", expr, expectedWithCR, actual)
		}
	}
}

func TestMultilineMatchesSpanLines(t *testing.T) {
	root := createTree(t, map[string]string{"f": "0\na {\n1\n} b {\n}\n5\n6\n"})
	q := Query{Pattern: mustCompile(t, `\{.*?\}|^$`, false, true), Mode: ModeLines, After: 1}
	expected := "f:2:a {\nf:3:1\nf:4:} b {\nf:5:}\nf-6-5\n"
	if actual := runGrep(t, root, q); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
	q.After = 0
	q.OnlyMatching = true
	expected = "f:2:{\nf:3:1\nf:4:}\nf:4:{\nf:5:}\n"
	if actual := runGrep(t, root, q); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestWalkMatchesGit(t *testing.T) {
	d := newGenerator(4)
	part := func() string { return d.pickOne("a", "b", "c.log", "d.go") }
	for range 25 {
		rules := func() (text string) {
			for range d.IntN(5) {
				text += d.pickOne("", "", "!") + d.pickOne("", "", "/", "**/", part()+"/", "*/") +
					d.pickOne(part(), part(), "*.log", "[ab]", "?", "f*", "a/**") + d.pickOne("", "", "/") + d.pickOne("\n", "\r\n", " \n")
			}
			return text
		}
		files := map[string]string{".git/HEAD": "ref: refs/heads/main\n", ".git/objects/x": "", ".git/refs/x": "", ".git/info/exclude": rules(), ".gitignore": rules()}
		for range 12 {
			dir := filepath.Join(part(), d.pickOne("", part()), d.pickOne("", part()))
			files[filepath.Join(dir, d.pickOne("f", "g.log", "h"))] = ""
			files[filepath.Join(dir, d.pickOne(".gitignore", "h"))] = rules()
		}
		root := createTree(t, files)
		actual := listFiles(t, Tree{Root: root})
		expected := strings.Fields(runProgram(t, root, "git", "ls-files", "-o", "--exclude-standard"))
		slices.Sort(actual)
		if !slices.Equal(actual, expected) {
			t.Fatalf("in %q\nexpected %q\n  actual %q", files, expected, actual)
		}
	}
}

func TestWalkAppliesRulesFromOutsideRoot(t *testing.T) {
	repoRoot := createTree(t, map[string]string{
		"home/.gitconfig": "[Core]\r\n\texcludesfile = ~/mine ; why\r\n", "home/mine": "*.mine",
		"main/.git/info/exclude": "*.local", "main/.git/worktrees/w/commondir": "../..\n",
		".gitignore": "kept", "w/.git": "gitdir: ../main/.git/worktrees/w\n", "w/.gitignore": "*.log\nvendor/\n",
		"w/src/kept": "", "w/src/a.log": "", "w/src/a.mine": "", "w/src/a.local": "", "w/src/vendor/[x]/lib": "",
		"w/src/nested/.git/HEAD": "", "w/src/nested/b.log": "",
	})
	for root, expected := range map[string]string{"w/src": "kept nested/b.log", "w/src/vendor/[x]": "lib"} {
		if actual := listFiles(t, Tree{Root: filepath.Join(repoRoot, root), User: git.User{Home: filepath.Join(repoRoot, "home")}}); strings.Join(actual, " ") != expected {
			t.Errorf("%s: expected %q, actual %q", root, expected, actual)
		}
	}
}

func TestListingIsBoundedAndMarksTruncation(t *testing.T) {
	files := map[string]string{".gitignore": "out", "out/x": "", "go.mod": "", "a b": "", "cmd/app/main.go": "", ".github/x": ""}
	expected := "cmd/ \"a b\" go.mod .github/ .gitignore\ncmd/: app/\ncmd/app/: main.go"
	if actual := (Tree{Root: createTree(t, files)}).FormatListing(600); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
	for i := range 500 {
		files[fmt.Sprint("file", i)] = ""
	}
	actual := Tree{Root: createTree(t, files)}.FormatListing(600)
	if len(actual) > 600 {
		t.Errorf("size: expected <= 600 bytes, actual %d", len(actual))
	}
	if !strings.HasSuffix(actual, " …") {
		t.Errorf("expected a trailing truncation mark, actual %q", actual)
	}
	if strings.Contains(actual, "out") {
		t.Errorf("expected no ignored directory, actual %q", actual)
	}
}
