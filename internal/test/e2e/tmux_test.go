package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
)

// tmuxPane is a terminal running a shell, on a tmux server private to the test.
type tmuxPane struct {
	*fixture
	socket string
}

// newPane starts a shell, which must prompt with "ready>". The default is bash --norc.
func newPane(f *fixture, shell ...string) *tmuxPane {
	f.t.Helper()
	testenv.RequireProgram(f.t, "tmux")
	if shell == nil {
		shell = []string{"env", "PS1=ready> ", "bash", "--norc"}
	}
	p := &tmuxPane{f, filepath.Join(f.createTempDir(), "tmux")}
	p.runTmux(append([]string{"new-session", "-d", "-x", "80", "-y", "24", "-c", f.workDir}, shell...)...)
	f.t.Cleanup(func() {
		p.runTmux("kill-server")
		if err := f.checkRejections(); err != nil {
			f.t.Error(err)
		}
	})
	p.waitForShellPrompt()
	return p
}

func newParallelFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t)
}

func (p *tmuxPane) runTmux(args ...string) string {
	p.t.Helper()
	cmd := exec.Command("tmux", slices.Concat([]string{"-u", "-f", "/dev/null", "-S", p.socket}, args)...)
	cmd.Env = p.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.fatalf("tmux %q: %v: %s", args, err, out)
	}
	return string(out)
}

func (p *tmuxPane) pressKeys(keys ...string) { p.runTmux(append([]string{"send-keys"}, keys...)...) }

func (p *tmuxPane) typeText(text string) { p.pressKeys("-l", "--", text) }

func (p *tmuxPane) enterLine(line string) {
	p.typeText(line)
	p.pressKeys("Enter")
}

func (p *tmuxPane) pasteText(text string) {
	p.writeFile("~/pasted", text)
	p.runTmux("load-buffer", p.resolvePath("~/pasted"), ";", "paste-buffer", "-p")
}

// captureScreen returns the scrollback and the screen, with surrounding whitespace trimmed.
func (p *tmuxPane) captureScreen(flags ...string) string {
	return strings.TrimSpace(p.runTmux(append([]string{"capture-pane", "-p", "-S", "-"}, flags...)...))
}

// waitForScreen waits until the screen matches pattern, and returns the screen.
func (p *tmuxPane) waitForScreen(pattern string) (screen string) {
	p.t.Helper()
	re := p.compileRegexp(pattern)
	if !waitUntil(testTimeout, func() bool { screen = p.captureScreen(); return re.MatchString(screen) }) {
		p.fatalf("timed out waiting for %s; screen:\n%s", pattern, screen)
	}
	return screen
}

func (p *tmuxPane) waitForShellPrompt() string {
	p.t.Helper()
	return p.waitForScreen(`^ready>\z`)
}

// waitForIdle waits until errand has printed output matching lastOutput, followed by its input prompt.
func (p *tmuxPane) waitForIdle(lastOutput string) string {
	p.t.Helper()
	return p.waitForScreen(lastOutput + `.*\n\n›\n.+\z`)
}

// answerPrompt waits until a permission prompt accepts input, and submits letter.
func (p *tmuxPane) answerPrompt(letter string) {
	p.t.Helper()
	p.waitForScreen(`then enter · esc stops\z`)
	p.typeText(letter)
	p.waitForScreen(`^❯ ` + letter)
	p.pressKeys("Enter")
}

func (p *tmuxPane) assertNoMatch(screen, pattern string) {
	p.t.Helper()
	if p.compileRegexp(pattern).MatchString(screen) {
		p.fatalf("expected no match for %s; screen:\n%s", pattern, screen)
	}
}

// assertLastPrompt asserts that the last request to the most recent server ends with expected.
func (f *fixture) assertLastPrompt(expected string) {
	f.t.Helper()
	requests := f.servers[len(f.servers)-1].Requests()
	if len(requests) == 0 {
		f.fatalf("expected a request ending with %q, actual no requests", expected)
	}
	if actual := strings.TrimSpace(requests[len(requests)-1].NewText()); !strings.HasSuffix(actual, expected) {
		f.fatalf("last request: expected suffix %q, actual %q", expected, actual)
	}
}

func (f *fixture) assertFileContent(name, expected string) {
	f.t.Helper()
	if actual := f.readFile(name); actual != expected {
		f.fatalf("content of %s: expected %q, actual %q", name, expected, actual)
	}
}
