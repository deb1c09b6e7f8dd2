//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/llm/llmtest"
)

func listRunFeatures() []feature {
	return slices.Concat(listIOFeatures(), listModelFeatures(), listToolFeatures(), listExtensionFeatures(), listPermissionFeatures(), listWorkspaceFeatures())
}

func listIOFeatures() []feature {
	return []feature{
		{"answer", "Answer of %d KB", 20, allHeadless, func(s *fixture, n int) { s.reply = generateText(n) + defaultAnswer }},
		{"input", "Input of %d KB", 50, allHeadless, func(s *fixture, n int) {
			s.input = generateText(n) + endMarker
			s.inFirstRequest = endMarker
		}},
		{"stored-input", "Input of %d MB, exceeding the context window", 5, frontendCLI | frontendSDK, func(s *fixture, n int) {
			s.input = generateText(1000 * n)
			s.inFirstRequest = "exceeds the inline limit"
		}},
		{"attachment", "Attached image of %d KB", 200, allHeadless &^ frontendServer, func(s *fixture, n int) {
			s.imagePath = s.writeHomeFile("noise.png", s.generateNoisePNG(n))
			s.inFirstRequest = "[media] image/png"
		}},
		{"mentions", "%d `@path` mentions", 5, allHeadless &^ frontendServer, func(s *fixture, n int) {
			for i := range n {
				s.inFirstRequest = s.addFile(i, 5)
			}
			s.prompt = joinNumbered(n, "@%d.txt", " ")
		}},
		{"system", "System prompt of %d KB", 10, allHeadless, func(s *fixture, n int) {
			s.addFlags("--append-system-prompt=" + generateText(n) + endMarker).inFirstRequest = endMarker
		}},
		{"prompts", "%d prompts, an edit in each", 5, allHeadless, func(s *fixture, n int) {
			s.addEdit(0, 5).followUps = n - 1
			for i := range s.followUps {
				s.addTurn(llmtest.Say(defaultAnswer), defaultPrompt).addEdit(i+1, 5)
			}
		}},
		{"schema", "`--json-schema`, %d items, one retry", 100, allHeadless, func(s *fixture, n int) {
			s.addFlags(`--json-schema={"type":"object","properties":{"items":{"type":"array","items":{"type":"object","required":["serial"]}}}}`)
			s.addTurn(llmtest.Say(`{"items":[{}]}`), "serial").reply = `{"items":[` + joinNumbered(n, `{"serial":%d,"text":"`+defaultAnswer+`"}`, ",") + `]}`
		}},
		{"json", "`--json`, %d reads", 10, frontendCLI, func(s *fixture, n int) { s.addReads(n, 5).addFlags("--json").inOutput = `"num_turns"` }},
		{"events", "Events of %d reads", 10, allHeadless &^ frontendTwoWay, func(s *fixture, n int) {
			s.addReads(n, 5).addFlags("--output-format=events").inOutput = "tool_result"
		}},
		{"partial", "`stream-json`, %d KB as partial messages", 20, frontendCLI | frontendTwoWay, func(s *fixture, n int) {
			s.addFlags("--output-format=stream-json", "--include-partial-messages")
			s.reply = generateText(n) + defaultAnswer
			s.inOutput = "stream_event"
		}},
		{"verbose", "`--verbose`, %d reads", 10, frontendCLI, func(s *fixture, n int) { s.addReads(n, 5).addFlags("--verbose").inOutput = "9.txt" }},
		{"transcript", "`--transcript` of %d reads", 10, frontendCLI | frontendTwoWay, func(s *fixture, n int) {
			s.addReads(n, 5).addFlags("--transcript=" + filepath.Join(s.home, "out")).postcondition = fmt.Sprintf("grep -q 'End of %d' ~/out", n-1)
		}},
		{"debug", "Debug log of %d reads", 10, allHeadless, func(s *fixture, n int) {
			s.addReads(n, 5)
			if s.agent.frontend == frontendServer {
				s.addFlags("--debug").postcondition = "find $TMPDIR -name 'errand-debug-*' -size +0 -print -delete | grep -q ."
			} else {
				s.addFlags("--debug-file=" + filepath.Join(s.home, "log")).postcondition = "test -s ~/log"
			}
		}},
		{"give-up", "GiveUp after %d edits", 5, allHeadless, func(s *fixture, n int) {
			s.addEdits(n, 5).expectFailure("error_blocked", llmtest.Call("GiveUp", `{"reason":"It cannot be done."}`))
		}},
		{"interrupt", "Interrupt latency, %d running commands", 2, allHeadless, func(s *fixture, n int) {
			s.addBackgroundCommands(n).expectFailure(subtypeInterrupted, llmtest.Say(defaultAnswer).Break(llmtest.StallBefore))
		}},
	}
}

func listModelFeatures() []feature {
	overloaded := llmtest.Status(529).Header("Retry-After-Ms", "1")
	return []feature{
		{"reads", "%d reads of 5 KB", 10, allHeadless, func(s *fixture, n int) { s.addReadsWithAPI(llmtest.Anthropic, benchModel, n) }},
		{"responses", "%d reads, Responses API", 10, allHeadless, func(s *fixture, n int) { s.addReadsWithAPI(llmtest.Responses, "openai", n) }},
		{"chat", "%d reads, Chat API", 10, allHeadless, func(s *fixture, n int) { s.addReadsWithAPI(llmtest.Chat, "deepseek", n) }},
		{"gemini", "%d reads, Gemini API", 10, allHeadless, func(s *fixture, n int) { s.addReadsWithAPI(llmtest.Gemini, "google", n) }},
		{"ollama", "%d reads, Ollama's API", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"contextWindow":131072`).addReads(n, 3).addFlags("--model=ollama/scripted").api = llmtest.Ollama
		}},
		{"text-calls", "%d calls written as text", 10, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.addTurn(llmtest.Say(fmt.Sprintf(`<tool_call>{"name":"read_file","arguments":{"path":"%d.txt"}}</tool_call>`, i)), s.addFile(i, 1))
			}
			s.writeSettings(`"contextWindow":131072`).addFlags("--model=ollama/scripted")
		}},
		{"reasoning", "%d turns with 2 KB of reasoning", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"reasoning":"high"`).addReads(n, 1).inLastRequest = endMarker
			for i, t := range s.turns {
				s.turns[i].reply = t.reply.Think(generateText(2) + endMarker)
			}
		}},
		{"retries", "%d retries, each after 1 ms", 5, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.addTurn(overloaded).addRead(i, 1)
			}
		}},
		{"fallback", "Fallback after %d reads", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"fallbackModel":"openai"`).addReads(n, 5).addTurn(overloaded).addTurn(overloaded).api = llmtest.Responses
		}},
		{"compaction", "%d reads of 20 KB, compacting", 10, allHeadless, func(s *fixture, n int) { s.writeSettings(`"contextWindow":32000`).addReads(n, 20).compacts = true }},
		{"budget", "%d reads, until the budget warning", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"maxTurns":%d,"budget":{"cost":100,"time":10}`, n+1).addReads(n, 1).inLastRequest = "Remaining turns"
		}},
		{"subagents", "%d subagents, `--model auto`", 3, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.addCall("Agent", "LGTM", `{"subagent_type":"explore","prompt":"%s %d"}`, subagentPrompt, i)
			}
			s.addFlags("--model=auto").postcondition = "grep -q haiku ~/.local/state/errand/sessions/*.jsonl"
		}},
		{"advisor", "Advisor on %d edits", 5, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"advisor":"anthropic/claude-opus-5-5"`).addEdits(n, 5).addCall("Advisor", "LGTM", `{}`)
		}},
	}
}

func listToolFeatures() []feature {
	return []feature{
		{"bash", "%d commands", 10, allHeadless, func(s *fixture, n int) { s.addCommands(n) }},
		{"output", "A command that prints %d MB", 2, allHeadless, func(s *fixture, n int) {
			s.addCall("Bash", "7654322", `{"command":"yes 'a line of a log' | head -c %d000000; echo $((1 + 7654321))"}`, n)
		}},
		{"background", "%d background commands", 2, allHeadless, func(s *fixture, n int) { s.addBackgroundCommands(n) }},
		{"change", "A command that writes, %d× Go's runtime", 1, allHeadless, func(s *fixture, n int) { s.useGoRepository(n).addWriteCommand() }},
		{"parallel", "%d reads in one reply", 10, allHeadless, func(s *fixture, n int) {
			reply := llmtest.Say("Reading.")
			lastLines := []string{}
			for i := range n {
				reply = reply.Call("Read", fmt.Sprintf(`{"file_path":"%d.txt"}`, i))
				lastLines = append(lastLines, s.addFile(i, 5))
			}
			s.addTurn(reply, lastLines...)
		}},
		{"image", "Read of a %d KB image", 200, allHeadless, func(s *fixture, n int) {
			s.addCall("Read", "[media] image/png", `{"file_path":"noise.png"}`).files["noise.png"] = s.generateNoisePNG(n)
		}},
		{"pdf", "Read of a %d KB PDF", 500, allHeadless, func(s *fixture, n int) {
			s.addCall("Read", "[media] application/pdf", `{"file_path":"paper.pdf"}`).files["paper.pdf"] = "%PDF-1.7\n" + s.generateNoisePNG(n) + "\n%%EOF\n"
		}},
		{"write", "Write of %d KB", 20, allHeadless, func(s *fixture, n int) {
			s.addCall("Write", "new.txt", `{"file_path":"new.txt","content":%q}`, generateText(n)).postcondition = "test -s new.txt"
		}},
		{"edit", "Edit in a file of %d KB", 50, allHeadless, func(s *fixture, n int) { s.addEdit(0, n) }},
		{"edits", "%d edits", 10, allHeadless, func(s *fixture, n int) { s.addEdits(n, 5) }},
		{"apply-patch", "ApplyPatch of %d files", 10, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.addFile(i, 5)
			}
			patch := "*** Begin Patch\n" + joinNumbered(n, "*** Update File: %[1]d.txt\n@@\n-End of %[1]d.\n+Patched.\n", "") + "*** End Patch"
			s.addCall("ApplyPatch", "0.txt", `{"input":%q}`, patch).addFlags("--model=openai").postcondition = fmt.Sprintf("grep -q Patched %d.txt", n-1)
		}},
		{"glob", "Glob, %d× Go's runtime", 1, allHeadless, func(s *fixture, n int) {
			s.useGoRepository(n).addCall("Glob", "map_benchmark_test.go", `{"pattern":"**/map_b*_test.go"}`)
		}},
		{"search", "Grep, %d× Go's runtime", 1, allHeadless, func(s *fixture, n int) {
			s.useGoRepository(n).addCall("Grep", "func GOMAXPROCS", `{"pattern":"func GOMAX\\w+","output_mode":"content"}`)
		}},
		{"lsp", "5 LSP queries, %d× Go's runtime", 1, allHeadless, func(s *fixture, n int) {
			program := filepath.Join(s.bench.scratchDir, lspProgram)
			s.useGoRepository(n).writeSettings(`"lsp":{"gopls":{"command":%q}},"sandbox":{"allowRead":[%[1]q]}`, program)
			for _, name := range []string{"chan", "debug", "panic", "proc", "slice"} {
				s.addCall("LSP", name+".go:2:", `{"operation":"goToDefinition","filePath":%q,"query":"runtime"}`, filepath.Join(s.bench.scratchDir, getRuntimeDir(n > 1), name+".go"))
			}
		}},
		{"fetch", "WebFetch of %d KB", 50, allHeadless, func(s *fixture, n int) {
			url := s.serveText("<!doctype html><h1>Title</h1><p>" + strings.ReplaceAll(generateText(n), "\n", " <a href=/more>More</a><p>"))
			s.writeSettings(`"permissions":{"allow":["WebFetch(domain:127.0.0.1)"]}`).addCall("WebFetch", "# Title", `{"url":%q}`, url)
		}},
		{"web-search", "%d web searches", 3, allHeadless, func(s *fixture, n int) {
			url := s.serveText(`{"results":[` + joinNumbered(20, `{"title":"Hit %[1]d","url":"https://example.com/%[1]d","content":"Words."}`, ",") + `]}`)
			for i := range n {
				s.addCall("WebSearch", "Hit 7", `{"query":"topic %d"}`, i)
			}
			s.writeSettings(`"webSearch":{"backend":"searxng","url":%q},"permissions":{"allow":["WebSearch"]}`, url)
		}},
	}
}

func listExtensionFeatures() []feature {
	const mcpSettings = `"mcpServers":{"maths":{%q:%q}},"permissions":{"allow":["mcp__maths"]}`
	return []feature{
		{"instructions", "AGENTS.md of %d KB", 10, allHeadless, func(s *fixture, n int) {
			s.files["AGENTS.md"] = generateText(n) + endMarker
			s.inFirstRequest = endMarker
		}},
		{"nested", "AGENTS.md in each of %d directories", 5, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.files[fmt.Sprint(i, "/AGENTS.md")] = generateText(1) + endMarker
				s.files[fmt.Sprint(i, "/code")] = generateText(1)
				s.addCall("Read", endMarker, `{"file_path":"%d/code"}`, i)
			}
		}},
		{"skills", "One of %d skills", 10, allHeadless, func(s *fixture, n int) {
			s.addDefinitions(n, ".claude/skills/job%d/SKILL.md").addCall("Skill", endMarker, `{"skill":"job0"}`)
		}},
		{"slash", "One of %d `/commands`", 10, allHeadless &^ frontendServer, func(s *fixture, n int) {
			s.addDefinitions(n, ".claude/commands/job%d.md")
			s.prompt = "/job0"
			s.inFirstRequest = endMarker
		}},
		{"agents", "`--agent`, one of %d", 5, allHeadless, func(s *fixture, n int) {
			s.addDefinitions(n, ".claude/agents/job%d.md").addFlags("--agent=job0").inFirstRequest = endMarker
		}},
		{"bare", "`--bare` without persistence, %d skills", 10, allHeadless, func(s *fixture, n int) {
			s.addDefinitions(n, ".claude/skills/job%d/SKILL.md").writeSettings("broken").addFlags("--bare", "--no-session-persistence").postcondition = "! ls ~/.local/state/errand/sessions/*.jsonl"
		}},
		{"hooks", "%d commands, each with a hook", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"hooks":{"PreToolUse":[{"hooks":[{"command":%q}]}]}`, "echo '"+hookOutput+"'").addHookedCommands(n)
		}},
		{"callbacks", "%d commands, each with a callback", 10, frontendTwoWay | frontendSDK, func(s *fixture, n int) { s.addHookedCommands(n).host = roleHook }},
		{"custom-tools", "%d calls of a host-defined tool", 10, frontendTwoWay | frontendSDK, func(s *fixture, n int) {
			s.host = roleTool
			s.writeSettings(`"permissions":{"allow":["mcp__host"]}`).addSumCalls(hostTool, n)
		}},
		{"mcp", "%d MCP calls over HTTP", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(mcpSettings, "url", s.serveHandler(newSumHandler(1))).addSumCalls("mcp__maths__add0", n)
		}},
		{"mcp-stdio", "%d MCP calls over stdio", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(mcpSettings, "command", filepath.Join(s.bench.scratchDir, mcpProgram)).addSumCalls("mcp__maths__add0", n)
		}},
		{"mcp-search", "Search among %d MCP tools", 50, allHeadless, func(s *fixture, n int) {
			s.writeSettings(mcpSettings, "url", s.serveHandler(newSumHandler(n))).addCall("MCPSearch", "mcp__maths__add47", `{"query":"kind 47"}`)
			s.addCall("MCPCall", "7654322", `{"name":"mcp__maths__add47","arguments":{"a":1,"b":7654321}}`)
		}},
	}
}

func listPermissionFeatures() []feature {
	return []feature{
		{"rules", "10 commands under %d deny rules", 20, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"permissions":{"deny":[%s]}`, joinNumbered(n/2, `"Bash(tool%[1]d *)","Read(**/private%[1]d/**)"`, ","))
			s.addCommands(10).addDeniedCall("Bash", "Bash(tool9 *)", `{"command":"tool9 go"}`)
		}},
		{"policy", "10 commands under a policy of %d rules", 20, allHeadless, func(s *fixture, n int) {
			policy := s.writeHomeFile("policy.json", `{"requireIntent":true,"deny":[`+joinNumbered(n, `"Bash(tool%d *)"`, ",")+`]}`)
			s.addFlags("--policy="+policy, "--intent=OPS-7").addCommands(10).addDeniedCall("Bash", "Bash(tool9 *)", `{"command":"tool9 go"}`)
		}},
		{"questions", "%d commands, each with a permission prompt", 10, allHeadless, func(s *fixture, n int) {
			s.addCommands(n).addFlags("--ask=Bash").host = rolePermissionPrompts
			if s.agent.frontend == frontendCLI {
				s.addFlags("--auto")
			}
		}},
		{"approvals", "%d signed commands", 2, allHeadless, func(s *fixture, n int) {
			key, ids := s.addCommands(n).requireApprovals()
			for _, id := range ids {
				s.timeSubcommand(id, "approve", id, "--key", key)
			}
		}},
		{"memory-notes", "%d notes of team memory, one proposed", 10, allHeadless, func(s *fixture, n int) {
			s.addNotes(n).addCall("ProposeNote", "", `{"text":"Builds are slow."}`)
			s.inFirstRequest = fmt.Sprintf("Note %d ", n-1)
			s.postcondition = "grep -rq slow .errand/proposals"
		}},
		{"overlap", "An edit while another run locks %d files", 10, allHeadless, func(s *fixture, n int) {
			s.addEdit(n, 5).startLockingAgent(n)
			s.addDeniedCall("Edit", "conflicts with the active run", `{"file_path":"0.txt","old_string":"seven","new_string":"eight"}`)
		}},
		{"masking", "Masking %d secrets in 10 reads", 10, allHeadless, func(s *fixture, n int) {
			s.files[".env"] = joinNumbered(n, "TOKEN_%[1]d=live-4eC39HqLyjWD%[1]dx", "\n")
			for i := range 10 {
				s.files[fmt.Sprint(i, ".log")] = fmt.Sprintf("%sleaked live-4eC39HqLyjWD%dx", generateText(20), i)
				s.addCall("Read", "leaked [masked secret]", `{"file_path":"%d.log"}`, i)
			}
		}},
		{"add-dir", "A command in each of %d `--add-dir`", 2, allHeadless, func(s *fixture, n int) {
			for i := range n {
				dir := filepath.Dir(s.writeHomeFile(fmt.Sprint("lib", i, "/code"), endMarker))
				s.addFlags("--add-dir="+dir).addCall("Bash", endMarker, `{"command":"cat %s/code"}`, dir)
			}
		}},
		{"allow-net", "`--allow-net`, a download of %d MB", 2, allHeadless, func(s *fixture, n int) {
			url := s.serveText(strings.Repeat("x", n*1e6+7))
			s.addFlags("--allow-net="+strings.TrimPrefix(url, "http://")).addCall("Bash", fmt.Sprint(n*1e6+7), `{"command":"curl -sS --noproxy '' %s | wc -c"}`, url)
		}},
		{"unsandboxed", "%d commands with the sandbox disabled", 10, allHeadless, func(s *fixture, n int) {
			s.writeSettings(`"sandbox":{"enabled":false}`).addCommands(n-1).addCall("Bash", endMarker, `{"command":"sh %s"}`, "run.sh")
			s.files["run.sh"] = "cat " + s.writeHomeFile(".ssh/closed", endMarker)
		}},
	}
}

func listWorkspaceFeatures() []feature {
	return []feature{
		{"check", "`--check` × %d", 1, allHeadless, func(s *fixture, n int) {
			for i := range n {
				s.addFlags(fmt.Sprint("--check=cp made.txt checked", i)).postcondition = fmt.Sprint("test -s checked", i)
			}
			s.addWriteCommand()
		}},
		{"attempts", "`--attempts` %d", 3, allHeadless &^ frontendServer, func(s *fixture, n int) {
			s.addWriteCommand().addFlags(fmt.Sprint("--attempts=", n), "--check=test -s made.txt")
			s.attemptCount = n
			s.postcondition = "test -s made.txt"
		}},
		{"patch", "`--patch` of %d edits", 10, allHeadless &^ frontendServer, func(s *fixture, n int) {
			s.addEdits(n, 5).addFlags("--patch=" + filepath.Join(s.home, "patch")).postcondition = "git apply -R ~/patch && git diff --quiet"
		}},
		{"worktree", "`--worktree`, %d× Go's runtime", 1, allHeadless, func(s *fixture, n int) {
			s.useGoRepository(n).addWriteCommand().addFlags("--worktree")
			s.postcondition = `b=$(git branch --list 'errand/*' --format '%(refname:short)') && git show $b:made.txt && git branch -D $b`
		}},
		{"record", "`--record` of %d commands", 10, allHeadless &^ frontendServer, func(s *fixture, n int) {
			s.addCommands(n).addFlags("--record=" + filepath.Join(s.home, "tape")).postcondition = "grep -q " + answerMarker + " ~/tape"
		}},
		{"replay", "`--replay` of %d commands", 10, allHeadless &^ frontendServer, func(s *fixture, n int) {
			recordingPath := filepath.Join(s.home, "tape")
			s.runSetupTrial(trial{turns: s.addCommands(n - 1).addWriteCommand().turns, flags: []string{"--record=" + recordingPath}})
			s.timeSubcommand("made.txt", "undo")
			s.addFlags("--replay=" + recordingPath)
			s.offline = true
			s.postcondition = "test -s made.txt"
		}},
		{"resume", "Resuming %d turns", 50, allHeadless, func(s *fixture, n int) { s.addFlags("--resume=" + s.addSessions(1, n)) }},
		{"fork", "Forking %d turns", 50, allHeadless, func(s *fixture, n int) {
			s.addFlags("--resume="+s.addSessions(1, n), "--fork").postcondition = "grep -q fork_of ~/.local/state/errand/sessions/*.jsonl"
		}},
	}
}

// addDefinitions adds count skill, command or agent files. path is a format string that takes the
// file's index.
func (s *fixture) addDefinitions(count int, path string) *fixture {
	for i := range count {
		s.files[fmt.Sprintf(path, i)] = fmt.Sprintf("---\ndescription: Does job %d.\n---\n%s%s", i, generateText(2), endMarker)
	}
	return s
}

func (s *fixture) addBackgroundCommands(commands int) *fixture {
	for i := range commands {
		s.addCall("Bash", "background", `{"command":"sleep 60%d","run_in_background":true}`, i)
	}
	return s
}

func (s *fixture) addHookedCommands(commands int) *fixture {
	for i := range commands {
		s.addCall("Bash", hookNote, `{"command":"echo %d"}`, i)
	}
	return s
}

func (s *fixture) addNotes(count int) *fixture {
	for i := range count {
		s.files[fmt.Sprintf(".errand/memory/note%03d.md", i)] = fmt.Sprintf("Note %d says how this team works.\n", i)
	}
	return s
}
