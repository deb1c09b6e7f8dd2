//go:build linux

package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"
)

// listCommandFeatures returns the features that are not a single headless run: subcommands and the
// terminal UI.
func listCommandFeatures() []feature {
	return []feature{
		{"terminal-answer", "Terminal UI, an answer of %d KB", 5, frontendCLI, func(s *fixture, n int) { s.useTerminal().reply = generateText(n) + defaultAnswer }},
		{"terminal-edits", "Terminal UI, %d edits", 10, frontendCLI, func(s *fixture, n int) { s.useTerminal().addEdits(n, 5) }},
		{"tasks", "`batch` of %d tasks, 4 concurrent", 8, frontendCLI, func(s *fixture, n int) {
			o, err := s.bench.runBatch(s.agent, batchTrial{taskCount: n, jobs: 4, turn: newWriteTurn(s.agent)})
			s.elapsed = o.wallTime
			s.err = err
		}},
		{"undo", "`undo` of %d files", 20, frontendCLI, func(s *fixture, n int) {
			for i := range n {
				s.addFile(i, 5)
			}
			s.runSetupTrial(s.addCall("Bash", "seven", `{"command":"sed -i s/7/seven/ *.txt && cat 0.txt"}`).trial)
			s.elapsed = s.timeSubcommand(fmt.Sprintf("Restored %d.txt", n-1), "undo")
			s.postcondition = "git diff --quiet"
		}},
		{"list", "`sessions list` of %d", 50, frontendCLI | frontendServer, func(s *fixture, n int) {
			id := s.addSessions(n, 10)
			if s.agent.frontend == frontendServer {
				s.elapsed = s.timeGet(id, fmt.Sprint("/v1/sessions?limit=", n))
			} else {
				s.elapsed = s.timeSubcommand(id, "sessions", "list", "--json", fmt.Sprint("--limit=", n))
			}
		}},
		{"show", "`sessions show`, %d turns", 50, frontendCLI, func(s *fixture, n int) { s.timeSessionCommand(n, "show") }},
		{"show-markdown", "`sessions show`, %d turns as Markdown", 50, frontendCLI, func(s *fixture, n int) { s.timeSessionCommand(n, "show", "--format=markdown") }},
		{"show-html", "`sessions show`, %d turns as HTML", 50, frontendCLI, func(s *fixture, n int) { s.timeSessionCommand(n, "show", "--format=html") }},
		{"export", "`sessions export`, %d turns", 50, frontendCLI, func(s *fixture, n int) { s.timeSessionCommand(n, "export") }},
		{"import", "`sessions import`, %d turns", 50, frontendCLI, func(s *fixture, n int) {
			id, err := saveSessions(filepath.Join(s.home, "other"), s.dir, 1, n)
			s.recordError(err)
			s.elapsed = s.timeSubcommand(id, "sessions", "import", filepath.Join(s.home, "other/.local/state/errand/sessions", id+".jsonl"))
		}},
		{"rm", "`sessions rm`, one of %d", 50, frontendCLI, func(s *fixture, n int) {
			id := s.addSessions(n, 10)
			s.elapsed = s.timeSubcommand("", "sessions", "rm", id)
			s.postcondition = "! test -e ~/.local/state/errand/sessions/" + id + ".jsonl"
		}},
		{"judge", "`permissions check` under %d rules", 20, frontendCLI | frontendSDK, func(s *fixture, n int) {
			s.writeSettings(`"permissions":{"allow":[%s]}`, joinNumbered(n, `"Bash(tool%d *)"`, ","))
			if s.agent.frontend == frontendSDK && s.ensureRepository() {
				s.elapsed, s.err = timeCommand(s.newAgentCommand(s.agent.withArgs("--judge", "tool9 go"), unreachableURL), "tool9 *")
			} else {
				s.elapsed = s.timeSubcommand("tool9 *", "permissions", "check", "tool9 go")
			}
		}},
		{"approve", "`approve`, one of %d", 5, frontendCLI, func(s *fixture, n int) {
			key, ids := s.addCommands(n).requireApprovals()
			if len(ids) > 0 {
				s.elapsed = s.timeSubcommand(ids[0], "approve", ids[0], "--key", key)
				s.postcondition = "ls .errand/records/*/*.sig"
			}
		}},
		{"memory-list", "`memory` of %d notes", 10, frontendCLI, func(s *fixture, n int) {
			s.elapsed = s.addNotes(n).timeSubcommand(fmt.Sprintf("Note %d ", n-1), "memory")
		}},
		{"memory-reject", "`memory reject`, with %d notes", 10, frontendCLI, func(s *fixture, n int) {
			s.runSetupTrial(s.addNotes(n).addCall("ProposeNote", "", `{"text":"Builds are slow."}`).trial)
			for _, id := range s.listDir(".errand/proposals") {
				s.elapsed = s.timeSubcommand("", "memory", "reject", strings.TrimSuffix(id, filepath.Ext(id)))
			}
			s.postcondition = "! grep -rq slow .errand"
		}},
		{"models", "`models`, with %d custom models", 10, frontendCLI, func(s *fixture, n int) {
			s.writeSettings(`"providers":{"corp":{"baseUrl":%q,"models":[%s]}}`, unreachableURL, joinNumbered(n, `"m%d"`, ","))
			s.elapsed = s.timeSubcommand(fmt.Sprint("corp/m", n-1), "models")
		}},
		{"doctor", "`doctor`, %d rules", 20, frontendCLI, func(s *fixture, n int) {
			s.elapsed = s.writeSettings(`"permissions":{"deny":[%s]}`, joinNumbered(n, `"Bash(tool%d *)"`, ",")).timeSubcommand("settings.json", "doctor")
		}},
		{"trust", "`trust`, a project of %d rules", 20, frontendCLI, func(s *fixture, n int) {
			s.files[".errand/settings.json"] = `{"permissions":{"allow":[` + joinNumbered(n, `"Bash(tool%d *)"`, ",") + `]}}`
			s.elapsed = s.timeSubcommand("", "trust")
			s.timeSubcommand("tool9 *", "permissions", "check", "tool9 go")
		}},
		{"login", "`login`, then `logout`", 0, frontendCLI, func(s *fixture, _ int) {
			s.input = dummyKey
			s.postcondition = "! grep -rq " + dummyKey + " ~"
			s.elapsed = s.timeSubcommand("groq", "login", "groq") + s.timeSubcommand("groq", "logout", "groq")
		}},
		{"help", "`--help`", 0, frontendCLI, func(s *fixture, _ int) { s.elapsed = s.timeSubcommand("--check", "--help") }},
		{"completion", "Completing a flag", 0, frontendCLI, func(s *fixture, _ int) { s.elapsed = s.timeSubcommand("--check", "__complete", "--che") }},
		{"shell-integration", "`shell-integration install`, a %d KB file", 5, frontendCLI, func(s *fixture, n int) {
			s.writeHomeFile(".bashrc", strings.ReplaceAll(generateText(n), "Line", "# Line"))
			s.elapsed = s.timeSubcommand("", "shell-integration", "install", "bash")
			s.postcondition = "grep -q errand ~/.bashrc"
		}},
	}
}

func (s *fixture) useTerminal() *fixture {
	s.agent = s.agent.withFrontend("terminal", frontendTerminal, "errand", []string{"--model", benchModel, "--permission-mode=sandboxed"})
	return s
}

func (s *fixture) timeSessionCommand(turns int, args ...string) {
	s.addSessions(1, turns)
	s.elapsed = s.timeSubcommand(fmt.Sprint(turns-1, ".txt"), append([]string{"sessions"}, args...)...)
}

// timeGet starts a server and measures a GET request for path. The response must contain expectedText.
func (s *fixture) timeGet(expectedText, path string) time.Duration {
	if !s.ensureRepository() {
		return 0
	}
	server, err := startServer(s.newAgentCommand(s.agent, unreachableURL))
	s.recordError(err)
	if err != nil {
		return 0
	}
	defer server.stop()
	startTime := time.Now()
	body, err := server.fetchBody(http.MethodGet, path, nil)
	elapsed := time.Since(startTime)
	s.recordError(err)
	s.recordError(verifyContains(path, string(body), expectedText))
	return elapsed
}
