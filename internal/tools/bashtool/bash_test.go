//go:build unix

package bashtool

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/tool"
)

func newShell(t *testing.T, path string) *Shell {
	dir := t.TempDir()
	tempDir := t.TempDir()
	host := process.NewHost([]string{"PATH=" + path})
	t.Cleanup(func() { _ = host.Close() })
	return &Shell{Dir: dir, HostLauncher: host, TempDir: func() (string, error) { return tempDir, nil }}
}

func callTool(t *testing.T, s *Shell, c *tool.Call, in bashArgs) tool.Result {
	t.Helper()
	args, _ := json.Marshal(in)
	action, err := s.Tool().Prepare(args)
	if err != nil {
		t.Fatal(err)
	}
	result, err := action.Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestResults(t *testing.T) {
	s := newShell(t, os.Getenv("PATH"))
	for _, tc := range []struct {
		in       bashArgs
		expected string
		failed   bool
	}{
		{bashArgs{Command: "cd /"}, "(no output)", false},
		{bashArgs{Command: "pwd"}, s.Dir, false},
		{bashArgs{Command: "echo a; echo b >&2; exit 3"}, "a\nb\n[exit code 3]", true},
		{bashArgs{Command: "cat; echo read", Timeout: 1e300}, "read", false},
		{bashArgs{Command: "sleep 60 & echo left"}, "left", false},
		{bashArgs{Command: `printf 'a\377b'`}, "a\uFFFDb", false},
		{bashArgs{Command: "wc -c <<'E' | tr -d ' '\n" + strings.Repeat("é$", 100_000) + "\nE\nenv | grep -c ERRAND_SCRIPT; true"}, "300001\n0", false},
		{bashArgs{Command: "sleep 60", Timeout: 20}, "[timed out after 20ms: set a longer timeout (in ms), or use run_in_background]", true},
	} {
		actual := callTool(t, s, &tool.Call{}, tc.in)
		if actual.Text != tc.expected {
			t.Errorf("%.40q: Text: expected %q, actual %q", tc.in.Command, tc.expected, actual.Text)
		}
		if actual.Failed != tc.failed {
			t.Errorf("%.40q: Failed: expected %t, actual %t", tc.in.Command, tc.failed, actual.Failed)
		}
	}
}

func TestArguments(t *testing.T) {
	bash := new(Shell).Tool()
	if size := len(bash.Description) + len(bash.Schema); size >= 650 {
		t.Errorf("definition size: expected < 650 bytes, actual %d", size)
	}
	action, err := bash.Prepare([]byte(`{"command":"ls","description":"List"}`))
	if err != nil {
		t.Fatal(err)
	}
	if expected := (tool.Access{Kind: tool.Exec, Target: "ls"}); action.Needs[0] != expected {
		t.Errorf("access: expected %v, actual %v", expected, action.Needs[0])
	}
	for _, args := range []string{`{}`, `{"command":" "}`, `{"command":"a\u0000"}`, `{"command":"a","timeout":-1}`} {
		if _, err := bash.Prepare([]byte(args)); err == nil {
			t.Errorf("%s: expected an error, actual nil", args)
		}
	}
}

func TestFallsBackToSh(t *testing.T) {
	bin := t.TempDir()
	if err := os.Symlink(testenv.RequireProgram(t, "sh"), filepath.Join(bin, "sh")); err != nil {
		t.Fatal(err)
	}
	if actual := callTool(t, newShell(t, bin), &tool.Call{}, bashArgs{Command: "echo $0"}); actual.Text != "sh" {
		t.Errorf("$0: expected sh, actual %q", actual.Text)
	}
}

func TestCancellationIsNotATimeout(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	outcome, err := newShell(t, os.Getenv("PATH")).Run(ctx, Script{Text: "sleep 60", Timeout: time.Hour})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error: expected %v, actual %v", context.DeadlineExceeded, err)
	}
	if outcome.TimedOut != 0 {
		t.Errorf("TimedOut: expected 0, actual %v", outcome.TimedOut)
	}
}

func TestBackground(t *testing.T) {
	s := newShell(t, os.Getenv("PATH"))
	startMessage := callTool(t, s, &tool.Call{}, bashArgs{Command: "echo up; sleep 60", Background: true}).Text
	found := regexp.MustCompile(`go to (.*)\. To stop it: (.*)`).FindStringSubmatch(startMessage)
	waitForLog := func(text string) string {
		return "until grep -q '" + text + "' " + found[1] + "; do sleep 0.01; done; "
	}
	actual := callTool(t, s, &tool.Call{}, bashArgs{Command: waitForLog("up") + found[2] + "; " + waitForLog("exit") + "cat " + found[1], Timeout: 30e3})
	if expected := "up\n\n[exit code 143]"; actual.Text != expected {
		t.Errorf("log: expected %q, actual %q", expected, actual.Text)
	}
}

func TestLargeOutputIsTruncated(t *testing.T) {
	s := newShell(t, os.Getenv("PATH"))
	var statsBefore, statsAfter runtime.MemStats
	runtime.ReadMemStats(&statsBefore)
	actual := callTool(t, s, &tool.Call{}, bashArgs{Command: "echo first; yes | head -c 200000000; echo last"}).Text
	runtime.ReadMemStats(&statsAfter)
	if allocatedBytes := statsAfter.TotalAlloc - statsBefore.TotalAlloc; allocatedBytes > 2<<20 {
		t.Errorf("allocated bytes: expected <= 2 MiB, actual %d", allocatedBytes)
	}
	for _, pattern := range []string{`\Afirst\n`, `y\nlast\z`, `200000011 bytes`} {
		if !regexp.MustCompile(pattern).MatchString(actual) {
			t.Errorf("expected output matching %s, actual %q", pattern, actual)
		}
	}
	if len(actual) > 25<<10 {
		t.Errorf("output size: expected <= 25 KiB, actual %d bytes", len(actual))
	}
	for range 2 * maxSavedFiles {
		callTool(t, s, &tool.Call{}, bashArgs{Command: "seq 20000"})
	}
	tempDir, _ := s.TempDir()
	if files, _ := os.ReadDir(tempDir); len(files) != maxSavedFiles {
		t.Errorf("saved files: expected %d, actual %d", maxSavedFiles, len(files))
	}
}

func TestBackgroundLogIsCapped(t *testing.T) {
	file, _ := os.Create(filepath.Join(t.TempDir(), "log"))
	defer file.Close()
	log := &truncatingLog{file: file}
	for range 20 {
		_, _ = log.Write(make([]byte, 1<<20))
	}
	if info, _ := file.Stat(); info.Size() > maxOutputFileSize {
		t.Errorf("log size: expected <= %d, actual %d", maxOutputFileSize, info.Size())
	}
}

func TestTruncationSplitsNoRuneOrSecret(t *testing.T) {
	secret := strings.Repeat("Q", 41)
	s := &Shell{Mask: func(text string) string { return strings.ReplaceAll(text, secret, "*") }}
	for _, unit := range []string{"世😀é", "<" + secret + ">"} {
		for _, size := range []int{bufferSize - 3000, bufferSize + 1, 10 * bufferSize} {
			for shift := range len(unit) {
				text := strings.Repeat("x", shift) + strings.Repeat(unit, size/len(unit)) + strings.Repeat("x", shift)
				c := &outputCapture{shell: s}
				for chunk := 1000 + shift*7000; text != ""; text = text[min(chunk, len(text)):] {
					_, _ = c.Write([]byte(text[:min(chunk, len(text))]))
				}
				if actual := c.finishOutput(); strings.ContainsAny(actual, "Q\uFFFD") || !utf8.ValidString(actual) {
					t.Fatalf("%q, size %d, shift %d: expected no partial secret or rune, actual %q", unit, size, shift, actual)
				}
			}
		}
	}
}

func TestProgressShowsTheLastCompleteLine(t *testing.T) {
	c := &outputCapture{shell: &Shell{Mask: strings.ToUpper}}
	_, _ = c.Write([]byte("one\n10%\r20%  two\nhalf a secr"))
	updates := make(chan string, 1000)
	defer c.startProgress(func(text string) { updates <- text }, time.Millisecond)()
	if actual := <-updates; !strings.HasSuffix(actual, "s 20%  TWO") {
		t.Errorf("expected the suffix %q, actual %q", "s 20%  TWO", actual)
	}
}

type fakeSandbox struct {
	*process.Host
	permitCount int
}

func (f *fakeSandbox) SelectScriptLauncher(string) process.Launcher { return f }
func (*fakeSandbox) ExplainDenials(string, bool) []string           { return []string{"pass --allow-net"} }
func (f *fakeSandbox) AllowProtectedChanges() func()                { return func() { f.permitCount++ } }

func TestSandboxChoiceAndHints(t *testing.T) {
	s := newShell(t, os.Getenv("PATH"))
	sandbox := &fakeSandbox{Host: process.NewHost([]string{"WHERE=inside"})}
	defer sandbox.Close()
	s.Sandbox = sandbox
	var notices []string
	c := &tool.Call{OnNotice: func(text string) { notices = append(notices, text) }}
	const expected = "inside\n[pass --allow-net]"
	if actual := callTool(t, s, c, bashArgs{Command: "echo $WHERE"}).Text; actual != expected {
		t.Errorf("sandboxed output: expected %q, actual %q", expected, actual)
	}
	if len(notices) != 1 {
		t.Errorf("expected 1 notice, actual %q", notices)
	}
	c.Unsandboxed = true
	if actual := callTool(t, s, c, bashArgs{Command: "echo ${WHERE-outside}"}).Text; actual != "outside" {
		t.Errorf("unsandboxed output: expected outside, actual %q", actual)
	}
	if sandbox.permitCount != 1 {
		t.Errorf("Permit calls: expected 1, actual %d", sandbox.permitCount)
	}
}
