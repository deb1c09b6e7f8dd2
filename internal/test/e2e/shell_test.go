package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

type testShell struct {
	name, rc string
	// setUp sets the prompt, and handler defines a user's command-not-found handler.
	setUp, handler, completion string
	// status expands to the last exit status. hook runs an unknown command before each prompt, and loop runs one twice.
	status, hook, loop string
}

func forEachShell(t *testing.T, test func(*testing.T, *fixture, testShell)) {
	for _, shell := range []testShell{
		{
			"bash", "~/.bashrc", "PS1='ready> '\n", `command_not_found_handle() { echo "earlier: $1"; return 127; }`,
			". /usr/share/bash-completion/bash_completion; source <(errand completion bash)", "$?", "PROMPT_COMMAND='in-hook now'", "for i in 1 2; do in-loop now; done",
		},
		{
			"zsh", "~/.zshrc", "PS1='ready> '\n", `command_not_found_handler() { echo "earlier: $1"; return 127 }`,
			"autoload -U compinit; compinit -u; source <(errand completion zsh)", "$?", "precmd() { in-hook now }", "for i in 1 2; do in-loop now; done",
		},
		{
			"fish", "~/.config/fish/config.fish", "function fish_prompt; echo -n 'ready> '; end; set -g fish_autosuggestion_enabled 0\n",
			`function fish_command_not_found; echo "earlier: $argv[1]"; end`,
			"errand completion fish | source", "$status", "function hook --on-event fish_prompt; in-hook now; end", "for i in 1 2; in-loop now; end",
		},
	} {
		t.Run(shell.name, func(t *testing.T) {
			f := newParallelFixture(t)
			testenv.RequireProgram(t, shell.name)
			// Without this directory, fish starts a process that parses all man pages.
			f.writeFile("~/.local/share/fish/generated_completions/.keep", "")
			test(t, f, shell)
		})
	}
}

// runLine types a line and waits for the next prompt.
func (p *tmuxPane) runLine(line string) string {
	p.t.Helper()
	promptCount := strings.Count(p.captureScreen(), "ready>")
	p.enterLine(line)
	return p.waitForScreen(fmt.Sprintf(`(?s)(ready>.*){%d}^ready>\z`, promptCount))
}

func TestShellSendsUnknownCommandsAsText(t *testing.T) {
	forEachShell(t, func(t *testing.T, f *fixture, shell testShell) {
		server := f.serveModel(llmtest.Anthropic, llmtest.Say("an answer"), llmtest.Say("an answer"), bashCall("touch changed"), llmtest.Say("no").Always())
		f.writeFile(shell.rc, shell.setUp)
		f.writeFile("notes.txt", "private notes")
		f.runErrand(0, "shell-integration", "install", shell.name)
		p := newPane(f, shell.name, "-i")

		p.runLine(`explain "it's" '$(touch pwned)' '"q"' '\n' --godmode -n @notes.txt /review '%s'`)
		f.assertLastPrompt(`explain it's $(touch pwned) "q" \n --godmode -n @notes.txt /review %s`)
		p.runLine(`echo "status ` + shell.status + `"`)
		p.waitForScreen(`^an answer\n(?s:.*)^status 127$`)
		p.runLine(`--version`)
		f.assertLastPrompt("--version")
		p.runLine("please change something")
		for _, name := range []string{"pwned", "changed"} {
			if _, err := os.Stat(f.resolvePath(name)); err == nil {
				t.Errorf("expected %s not to exist", name)
			}
		}
		assertNotContains(t, "first request", server.Requests()[0].Text(), "private notes")
	})
}

func TestShellDelegatesToPreviousHandler(t *testing.T) {
	forEachShell(t, func(t *testing.T, f *fixture, shell testShell) {
		server := f.serveModel(llmtest.Anthropic, llmtest.Say("an answer"))
		f.writeFile(shell.rc, shell.setUp+shell.handler)
		f.writeFile("script", "in-script now\n")
		f.runErrand(0, "shell-integration", "install", shell.name)
		f.writeFile(shell.rc, f.readFile(shell.rc)+"in-rc now\n")
		p := newPane(f, shell.name, "-i")
		for _, line := range []string{
			"source " + shell.rc, "lone", "source ./script", shell.name + " script", shell.name + " -i script", shell.name + " -i -c 'in-string now'",
			"./missing now", "echo $(in-substitution now)", "echo secret | in-pipe now", shell.loop,
			"ERRAND_FROM_SHELL=1 " + shell.name + " -i", "from-errand now", "exit", shell.hook,
		} {
			if screen := p.runLine(line); len(server.Requests()) > 0 {
				t.Fatalf("expected no model request for %s; screen:\n%s", line, screen)
			}
		}
		p.waitForScreen(`(?s)earlier: in-rc.*earlier: lone.*earlier: in-script.*earlier: in-string.*earlier: from-errand.*earlier: in-hook`)
		p.runLine("a real question")
		f.assertLastPrompt("a real question")
	})
}

func TestShellIsNotTriggeredByErrandsOwnCommands(t *testing.T) {
	forEachShell(t, func(t *testing.T, f *fixture, shell testShell) {
		server := f.serveModel(llmtest.Anthropic, bashCall("echo 'unknown words' | "+shell.name+" -i; "+shell.name+" -i -c 'unknown words'"), llmtest.Say("done"))
		f.writeFile(shell.rc, shell.setUp+shell.handler)
		f.runErrand(0, "shell-integration", "install", shell.name)
		newPane(f, shell.name, "-i").runLine("errand -p go --godmode")
		requests := server.Requests()
		assertEqual(t, "request count", len(requests), 2)
		assertContains(t, "Bash result", requests[len(requests)-1].NewText(), "earlier: unknown")
	})
}

func TestShellCompletion(t *testing.T) {
	forEachShell(t, func(t *testing.T, f *fixture, shell testShell) {
		if _, err := os.Stat("/usr/share/bash-completion/bash_completion"); err != nil && shell.name == "bash" {
			testenv.SkipUnavailable(t, "bash-completion is not installed")
		}
		f.writeFile(shell.rc, shell.setUp+shell.completion)
		p := newPane(f, shell.name, "-i")
		for typedInput, expectedCompletion := range map[string]string{
			"errand sess":                       "errand sessions",
			"errand -p --max-tu":                "errand -p --max-turns",
			"errand --permission-mode acc":      "errand --permission-mode accept-edits",
			"errand chat --reasoning xh":        "errand chat --reasoning xhigh",
			"errand shell-integration print zs": "errand shell-integration print zsh",
		} {
			p.typeText(typedInput)
			p.pressKeys("Tab")
			p.waitForScreen(`^ready> ` + expectedCompletion + `\z`)
			p.pressKeys("C-u")
			p.waitForShellPrompt()
		}
	})
}
