package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/internal/frontend/tui"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func editCall(oldText, newText string) llmtest.Step {
	return llmtest.Call("Edit", map[string]string{"file_path": "a.txt", "old_string": oldText, "new_string": newText})
}

func bashCall(command string) llmtest.Step {
	return llmtest.Call("Bash", map[string]string{"command": command})
}

func TestTerminalSharesSessionsWithHeadlessRuns(t *testing.T) {
	f := newParallelFixture(t)
	server := f.serveModel(llmtest.Anthropic, llmtest.Say("apples noted"), llmtest.Say("pears noted"), llmtest.Say("it was apples"),
		llmtest.Say("plums noted"), llmtest.Say("it was plums"))
	f.runErrand(0, "-p", "remember apples")
	f.runErrand(0, "-p", "remember pears")
	p := newPane(f)
	p.enterLine("errand --resume")
	p.waitForScreen(`❯ remember pears.*\n  remember apples`)
	p.enterLine("app")
	p.waitForIdle(`› remember apples\n\napples noted`)
	p.enterLine("which fruit?")
	p.waitForIdle("it was apples")
	assertContains(t, "request of the resumed session", server.Requests()[2].Text(), "apples noted")
	assertNotContains(t, "request of the resumed session", server.Requests()[2].Text(), "pears")

	p.enterLine("/clear")
	p.enterLine("remember plums")
	p.waitForIdle("plums noted")
	p.enterLine("/exit")
	id := f.compileRegexp(`errand --resume (\S+)$`).FindStringSubmatch(p.waitForShellPrompt())[1]
	f.runErrand(0, "-p", "which fruit?", "--resume", id)
	assertContains(t, "request of the headless run", server.Requests()[4].Text(), "plums noted")
	assertNotContains(t, "request of the headless run", server.Requests()[4].Text(), "apples")
}

func TestTerminalPromptsForEdits(t *testing.T) {
	f := newParallelFixture(t)
	f.writeFile("a.txt", "one\n")
	f.serveModel(llmtest.Anthropic, llmtest.Call("Read", map[string]string{"file_path": "a.txt"}),
		editCall("one", "refused"), editCall("one", "two"), editCall("two", "three"), editCall("three", "four"), llmtest.Say("all done"))
	p := newPane(f)
	p.enterLine("errand count up")
	p.waitForScreen(`│ -one\n  │ \+refused\n\nAllow`)
	if screen := p.captureScreen("-e"); !f.compileRegexp(`\[31m\S*-one\s*\n.*\[32m\S*\+refused`).MatchString(screen) {
		t.Errorf("expected a red and green diff, actual %q", screen)
	}
	p.answerPrompt("n")
	p.waitForScreen(`└ denied(?s:.*)\+two\n\nAllow`)
	f.assertFileContent("a.txt", "one\n")
	p.answerPrompt("y")
	p.waitForScreen(`└ allowed once(?s:.*)\+three\n\nAllow`)
	f.assertFileContent("a.txt", "two\n")
	p.answerPrompt("a")
	p.waitForIdle(`\+four\n\nall done`)
	f.assertFileContent("a.txt", "four\n")
}

func TestTerminalShowsFullCommandAndIgnoresTypeAhead(t *testing.T) {
	f := newParallelFixture(t)
	typingDone := make(chan struct{})
	longCommand := "touch first" + strings.Repeat("\necho filler", 60) + "\ntouch " + strings.Repeat("x", 150) + "-last"
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		select {
		case <-typingDone:
		case <-r.Context().Done():
		}
		return bashCall(longCommand)
	}))
	p := newPane(f)
	p.enterLine("errand go")
	p.waitForScreen("waiting for the model")
	p.enterLine("y")
	p.typeText("y")
	p.waitForScreen(`next: y\n\n› y$`)
	close(typingDone)
	screen := p.waitForScreen(`(?s)\$ touch first.*x-last\n.*scroll\s+up.*then enter`)
	assertEqual(t, "command lines on the screen", strings.Count(screen, "echo filler"), 60)
	p.pressKeys("Enter", "e", "s", "Enter", "!")
	p.assertNoMatch(p.waitForScreen(`^› yes!$`), "❯|allowed")
	p.pressKeys("Escape")
	p.waitForScreen(`Interrupted\.\n\n› y\n  yes!\n`)
	if _, err := os.Stat(f.resolvePath("first")); err == nil {
		t.Error("the command ran without approval")
	}
}

func TestTerminalPromptsForInteractiveOnlyAction(t *testing.T) {
	f := newParallelFixture(t)
	f.writeFile("esptool", "#!/bin/sh\necho pretended\n")
	f.requireNoError(os.Chmod(f.resolvePath("esptool"), 0o755))
	f.serveModel(llmtest.Anthropic, bashCall("./esptool write_flash 0 app.bin"), llmtest.Say("flashed"))
	p := newPane(f)
	p.enterLine("errand --godmode flash it")
	p.assertNoMatch(p.waitForScreen(`(?s)It flashes hardware.*y/n or`), "always")
	p.answerPrompt("y")
	p.waitForIdle(`└ pretended\n\nflashed`)
}

func TestTerminalEscInterrupts(t *testing.T) {
	f := newParallelFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Say("half of this reply arrives").Break("stall-inside"), bashCall("sleep 600"), llmtest.Say("still here"))
	p := newPane(f)
	p.enterLine("errand --allow Bash talk")
	p.waitForScreen(`^half`)
	p.pressKeys("Escape")
	p.waitForIdle(`^half.*\n\nInterrupted`)
	p.enterLine("wait")
	p.waitForScreen(`esc interrupts · Bash`)
	p.pressKeys("Escape", "Escape")
	p.waitForIdle(`● Bash sleep 600\n(?s:.*)Interrupted`)
	p.enterLine("hello?")
	p.waitForIdle("still here")
}

func TestTerminalDoesNotDuplicateLongParagraph(t *testing.T) {
	f := newParallelFixture(t)
	var paragraph strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&paragraph, "w%d ", i)
	}
	f.serveModel(llmtest.Anthropic, llmtest.Say(paragraph.String()).Break("stall-inside"))
	p := newPane(f)
	p.enterLine("errand talk")
	p.waitForScreen(`w600\b`)
	p.pressKeys("Escape")
	p.assertNoMatch(p.waitForIdle(`^w0 (?s:.*)Interrupted`), `(?s)w500\b.*w500\b|interrupts`)
}

func TestTerminalPasteHistoryAndResize(t *testing.T) {
	f := newParallelFixture(t)
	longLine := strings.Repeat("word ", 19) + "end"
	f.serveModel(llmtest.Anthropic, llmtest.Say("got it"), llmtest.Say(longLine))
	p := newPane(f)
	p.enterLine("errand")
	p.waitForScreen(`supervise\z`)
	p.pasteText("first\n\t日本語\n/exit\n")
	p.typeText("typed")
	p.pressKeys("C-j")
	p.enterLine("last")
	p.waitForIdle("got it")
	const expectedPrompt = "first\n\t日本語\n/exit\ntyped\nlast"
	f.assertLastPrompt(expectedPrompt)

	p.typeText(longLine)
	p.waitForScreen(`^› (word ){14}word\n  (word ){4}end\n`)
	p.runTmux("resize-window", "-x", "40", "-y", "20")
	p.waitForScreen(`^› (word ){6}word\n  (word ){6}word\n  (word ){5}end\n.+\z`)
	p.pressKeys("C-u", "Up", "Enter")
	screen := p.waitForIdle(`^(word ){7}word\n(word ){7}word\n(word ){3}end`)
	f.assertLastPrompt(expectedPrompt)
	p.assertNoMatch(screen, `tokens(?s:.*)›|interrupts`)
}

func TestTerminalIsRestoredOnEveryExit(t *testing.T) {
	for _, exit := range []struct {
		keys, signal string
		code         int
	}{
		{keys: "C-d"}, {keys: "C-c C-c"},
		{signal: "TERM", code: 143}, {signal: "INT", code: 130}, {signal: "HUP", code: 129}, {signal: "QUIT", code: 131},
	} {
		t.Run(exit.keys+exit.signal, func(t *testing.T) {
			f := newParallelFixture(t)
			f.serveModel(llmtest.Anthropic, bashCall("touch x"))
			// Unlike interactive bash, this shell neither configures nor restores the terminal.
			f.writeFile("~/run.sh", `stty -g >~/before; sh -c 'echo $$ >~/pid; exec errand go'; code=$?; stty -g >~/after; echo "exit $code"; cat -v`)
			p := newPane(f)
			p.enterLine("sh ~/run.sh")
			p.waitForScreen("then enter")
			if exit.signal == "" {
				p.pressKeys(strings.Fields(exit.keys)...)
			} else {
				p.runTmux("run-shell", "kill -"+exit.signal+" "+f.readFile("~/pid"))
			}
			p.assertNoMatch(p.waitForScreen(fmt.Sprintf(`^exit %d\z`, exit.code)), "then enter")
			f.assertFileContent("~/after", f.readFile("~/before"))
			p.pasteText("plain\n")
			p.waitForScreen(`^plain\nplain\z`) // bracketed paste mode would add escape sequences
			assertEqual(t, "cursor_flag", p.runTmux("display", "-p", "#{cursor_flag}"), "1\n")
		})
	}
}

// The test binary runs the terminal UI with an injected panic.
func TestTerminalIsRestoredAfterAPanic(t *testing.T) {
	if os.Getenv("PLANTED_PANIC") != "" {
		terminal := tui.Terminal{In: os.Stdin, Out: os.Stdout, UntrustedSettings: []string{"hooks"}, OnTrustDecision: func(bool) error { panic("planted") }} //nolint:forbidigo // as main would
		_, err := terminal.Run(t.Context())
		t.Fatal(err)
	}
	f := newParallelFixture(t)
	self, err := os.Executable()
	f.requireNoError(err)
	f.writeFile("~/run.sh", `stty -g >~/before; PLANTED_PANIC=1 "`+self+`" -test.run=`+t.Name()+`; stty -g >~/after; echo ended`)
	p := newPane(f)
	p.enterLine("sh ~/run.sh")
	p.answerPrompt("y")
	p.waitForScreen(`(?s)^panic: planted.*^ended$`)
	f.assertFileContent("~/after", f.readFile("~/before"))
}

func TestTerminalExitsOnHangup(t *testing.T) {
	f := newParallelFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Say("half of this reply arrives").Break("stall-inside"), llmtest.Say("resumed"))
	p := newPane(f)
	p.enterLine("errand talk")
	p.waitForScreen("^half")
	p.pressKeys("C-z")
	p.waitForScreen(`Stopped.*\nready>\z`)
	p.enterLine("fg")
	p.waitForScreen(`(?s)fg.*esc interrupts`)
	p.runTmux("new-window", "cat", ";", "kill-window", "-t", ":0")
	// The session is locked until the errand process exits.
	if !waitUntil(testTimeout, func() bool { return f.newProcess("-c", "-p", "go on").start().waitForExit() == 0 }) {
		t.Error("errand did not exit after its terminal was closed")
	}
}

func TestTerminalPromptsForLoginOnFirstStart(t *testing.T) {
	f := newParallelFixture(t)
	server := f.serveModel(llmtest.Anthropic, llmtest.Say("welcome"), llmtest.Say("smaller"), llmtest.Say("again"))
	f.setenv("ANTHROPIC_API_KEY", "")
	f.setenv("ERRAND_MODEL", "")
	p := newPane(f)
	p.enterLine("errand hello")
	login := func() {
		p.waitForScreen(`(?s)which provider.*cancels\z`)
		p.enterLine("anthropic")
		p.waitForScreen(`(?s)API key for anthropic.*cancels\z`)
		p.pasteText(server.Key)
		p.waitForScreen("••••")
		p.pressKeys("Enter")
	}
	login()
	p.waitForIdle("welcome")
	p.enterLine("/model")
	p.waitForScreen("Which model")
	p.enterLine("haiku")
	p.enterLine("and now?")
	p.waitForIdle("smaller")
	model := server.Requests()[1].Model
	assertContains(t, "requested model", model, "haiku")
	assertContains(t, "user settings", f.readFile("~/.config/errand/settings.json"), model)
	p.enterLine("/login")
	login()
	p.enterLine("once more")
	p.assertNoMatch(p.waitForIdle("again"), server.Key)
	lastRequest := server.Requests()[2]
	assertContains(t, "request after the second login", lastRequest.Text(), "welcome")
	assertContains(t, "model after the second login", lastRequest.Model, "haiku")
}

func TestTerminalAsksForTrustOnce(t *testing.T) {
	for letter, mode := range map[string]string{"y": "accept-edits", "n": "supervise"} {
		t.Run(letter, func(t *testing.T) {
			f := newParallelFixture(t)
			f.serveModel(llmtest.Anthropic)
			f.writeFile(".errand/settings.json", `{"permissionMode": "accept-edits"}`)
			p := newPane(f)
			p.enterLine("errand")
			p.waitForScreen(`(?s)permissionMode.*Trust this project`)
			p.answerPrompt(letter)
			p.waitForScreen(mode + `\z`)
			p.pressKeys("C-d")
			p.waitForShellPrompt()
			p.enterLine("errand")
			p.waitForScreen(`(?s)ready> errand.*ready> errand.*` + mode + `\z`)
		})
	}
}

func TestTerminalCommandsSkillsAndEscaping(t *testing.T) {
	f := newParallelFixture(t)
	f.writeFile(".errand/skills/greet/SKILL.md", "---\ndescription: greets\n---\nGreet $ARGUMENTS warmly")
	f.serveModel(llmtest.Anthropic, bashCall("touch x"), llmtest.Say("\x1b]2;stolen\a\x1b[2J\x1b[31m**hi**"))
	p := newPane(f)
	p.enterLine("NO_COLOR=1 errand")
	p.waitForScreen(`supervise\z`)
	p.enterLine("/help")
	p.enterLine("/modle")
	p.waitForIdle(`(?s)/greet +skill.*unknown command /modle(?-s)`)
	p.enterLine("/mode plan")
	p.waitForScreen(`· plan\z`)
	p.pressKeys("/gr", "Tab", "Ann", "Enter")
	p.waitForIdle(`└ denied(?s:.*)␛\]2;stolen␇␛\[2J␛\[31m\*\*hi`)
	assertContains(t, "skill prompt", f.servers[0].Requests()[0].NewText(), "Greet Ann warmly")
	p.assertNoMatch(p.captureScreen("-e"), "\x1b")
	p.assertNoMatch(p.runTmux("display", "-p", "#{pane_title}"), "stolen")
}

func TestChatPromptsForPermissionOnTerminal(t *testing.T) {
	f := newParallelFixture(t)
	f.serveModel(llmtest.Anthropic, bashCall("echo 1 >a.txt"), bashCall("echo 2 >a.txt"), llmtest.Say("done"), llmtest.Status(400))
	p := newPane(f)
	p.enterLine(`errand chat; echo "exit $?"`)
	p.waitForScreen(`›\z`)
	p.pasteText("go\ny\n")
	p.waitForScreen(`\$ echo 1 >a.txt\n(?s:.*)Your answer:\z`)
	p.enterLine("yes")
	p.waitForScreen(`\$ echo 2 >a.txt\n(?s:.*)Your answer:\z`)
	p.enterLine("n")
	p.waitForScreen(`^done\n(?s:.*)›\z`)
	f.assertFileContent("a.txt", "1\n")
	f.assertLastPrompt("y")
	p.pressKeys("C-d")
	p.waitForScreen("^exit 1$")
}

func TestTerminalPreservesBudgetAfterClear(t *testing.T) {
	f := newParallelFixture(t)
	f.writeFile(".errand/settings.json", `{"budget":{"tokens":1000}}`)
	f.serveModel(llmtest.Anthropic, llmtest.Say("spent").Usage(llm.Usage{Input: 2000}))
	p := newPane(f)
	p.enterLine("errand hello")
	p.waitForIdle("spent")
	p.enterLine("/clear")
	p.enterLine("again")
	p.waitForScreen(`› again\n(?s:.*)limit`)
}

func TestHeadlessRunPrintsSummaryOnTerminal(t *testing.T) {
	f := newParallelFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Call("Write", map[string]string{"file_path": "a.txt", "content": "a"}), llmtest.Say("written"), llmtest.Say("again"))
	p := newPane(f)
	p.enterLine("true | errand -p write")
	p.waitForScreen(`(?s)the pipe on stdin was empty.*^written\nerrand: changed a.txt · [\d.]+k tokens, \$[\d.]+\nready>\z`)
	p.enterLine("errand -p more </dev/null")
	p.assertNoMatch(p.waitForScreen(`^again\nerrand: [\d.]+k tokens, \$[\d.]+\nready>\z`), `(?s)was empty.*was empty`)
}

func TestTerminalSuggestsUndoCommand(t *testing.T) {
	f := newParallelFixture(t)
	f.serveModel(llmtest.Anthropic)
	p := newPane(f)
	p.enterLine("errand")
	p.waitForIdle("/help")
	p.enterLine("/undo")
	p.waitForIdle("quit with /exit, then run errand undo")
	p.enterLine("/exit")
	p.waitForShellPrompt()
}
