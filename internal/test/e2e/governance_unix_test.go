//go:build unix

package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// runInteractive runs errand on a pseudo-terminal. exchange alternates expected output and the input to type after it.
func (f *fixture) runInteractive(code int, args []string, exchange ...string) {
	f.t.Helper()
	terminal, line, err := pty.Open()
	f.requireNoError(err)
	defer terminal.Close()
	defer line.Close()
	r := f.newProcess(args...)
	r.Stdin = line
	r.Stdout = line
	r.Stderr = line
	go func() { _, _ = io.Copy(&r.stdout, terminal) }()
	r.start()
	for i := 0; i < len(exchange); i += 2 {
		r.waitFor(exchange[i], func() bool { return strings.Contains(r.stdout.String(), exchange[i]) })
		_, err = io.WriteString(terminal, exchange[i+1])
		f.requireNoError(err)
	}
	r.expectExit(code)
}

func TestApprovingWithAPassphrase(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.runShell(`ssh-keygen -q -p -a 1 -N 'open sesame' -f ~/ann`)
	args := []string{"approve", g.assertDenied("has 0 of 1", deployCommand), "--key", g.resolvePath("~/ann")}
	if r := g.runErrand(1, args...); !strings.Contains(r.stderr.String(), "has a passphrase") {
		t.Errorf("stderr: expected a passphrase error, actual %q", r.stderr.String())
	}
	g.runInteractive(1, args, "[y/N]", "\r")
	g.runInteractive(1, args, "[y/N]", "y\r", "Passphrase", "wrong\r")
	g.assertDenied("has 0 of 1", deployCommand)
	g.runInteractive(0, args, deployCommand, "", "[y/N]", "y\r", "Passphrase", "open sesame\r")
	g.assertAllowed(deployCommand)
}

func TestNoteIsLoadedOnlyAfterAcceptance(t *testing.T) {
	t.Parallel()
	const note = "The tests need make generate first."
	f := newFixture(t)
	f.requireNoError(os.MkdirAll(f.resolvePath(".errand/memory"), 0o755))
	server := f.serveModel(llmtest.Anthropic, llmtest.Call("ProposeNote", map[string]string{"text": note}), llmtest.Say("hi").Always())
	isRead := func() bool {
		f.runErrand(0, "-p", "hello")
		requests := server.Requests()
		return strings.Contains(requests[len(requests)-1].Text(), note)
	}
	f.runErrand(0, "-p", "learn")
	id := strings.Fields(f.runErrand(0, "memory").stdout.String())[1]
	f.runErrand(1, "memory", "accept", id)
	f.runInteractive(1, []string{"memory", "accept", id}, "[y/N]", "n\r")
	if isRead() {
		t.Fatal("the prompt contains a note that was not accepted")
	}
	f.runInteractive(0, []string{"memory", "accept", id}, note, "", "[y/N]", "y\r")
	assertEqual(t, "memory list", f.runErrand(0, "memory", "list").stdout.String(), "accepted  "+id+"  "+note+"\n")
	assertEqual(t, "the prompt contains the accepted note", isRead(), true)
}

func TestSystemPolicyCannotBeOverridden(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "unshare")
	testenv.RequireProgram(t, "mount")
	if out, err := exec.Command("unshare", "-rm", "true").CombinedOutput(); err != nil {
		t.Skipf("mount namespaces are unavailable: %s", out)
	}
	f := newFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Say("hi"))
	// The bind mount over /etc is private to the errand process.
	underPolicy := func(code int, expected string, flags ...string) {
		t.Helper()
		r := f.newProcess(append([]string{"-p", "hello", "--json"}, flags...)...)
		r.Args = append([]string{"unshare", "-rm", "--propagation", "private", "sh", "-c", `mount --bind "$0" /etc && exec "$@"`, f.resolvePath("~/etc")}, r.Args...)
		r.Path, _ = exec.LookPath("unshare")
		assertContains(t, "stdout", r.start().expectExit(code).stdout.String(), expected)
	}
	f.writeFile("~/etc/errand/policy.json", `{"requireIntent": true}`)
	f.writeFile("lax.json", `{"requireIntent": false}`)
	f.writeFile(".errand/policy.json", `{"requireIntent": false}`)
	underPolicy(1, "/etc/errand/policy.json requires --intent", "--bare", "--godmode", "--policy", "lax.json")
	underPolicy(0, `"intent":"OPS-7"`, "--intent", "OPS-7")
	f.writeFile("~/etc/errand/policy.json", `{"requireIntent": `)
	underPolicy(1, "/etc/errand/policy.json:", "--intent", "OPS-7")
}
