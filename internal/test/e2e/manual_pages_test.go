package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

const repositoryRoot = "../../.."

// manualPage is a Markdown file, split into fenced code blocks and prose.
type manualPage struct {
	path, prose string
	blocks      []codeBlock
}

type codeBlock struct {
	// location is PAGE:LINE.
	location, language, text string
}

func (b codeBlock) isJSON() bool { return b.language == "json" || b.language == "jsonc" }

func readManual(t *testing.T) (pages []manualPage) {
	paths, _ := filepath.Glob(repositoryRoot + "/docs/*.md")
	if len(paths) == 0 {
		t.Fatal("expected at least one page in docs/, found none")
	}
	for _, path := range append(paths, repositoryRoot+"/README.md", repositoryRoot+"/CHANGELOG.md", repositoryRoot+"/CONTRIBUTING.md", repositoryRoot+"/examples/README.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) manualPage {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	page := manualPage{path: path}
	var openBlock *codeBlock
	for i, line := range slices.Collect(strings.Lines(string(data))) {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && openBlock == nil:
			openBlock = &codeBlock{location: fmt.Sprintf("%s:%d", filepath.Base(path), i+1), language: language}
		case fence:
			page.blocks = append(page.blocks, *openBlock)
			openBlock = nil
		case openBlock != nil:
			openBlock.text += line
		default:
			page.prose += line
		}
	}
	if openBlock != nil {
		t.Fatalf("the code block at %s has no closing fence", openBlock.location)
	}
	return page
}

// listAnchors returns the anchors that GitHub generates for the page's headings.
func (p manualPage) listAnchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestManualLinksResolve(t *testing.T) {
	code := regexp.MustCompile("`[^`]*`")
	link := regexp.MustCompile(`\]\(([^)\s]+)\)`)
	for _, page := range readManual(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page.prose, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page.path
			if file != "" {
				target = filepath.Join(filepath.Dir(page.path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.path, file)
			} else if anchor != "" && !slices.Contains(readPage(t, target).listAnchors(), anchor) {
				t.Errorf("%s links to %s, but that heading does not exist", page.path, match[1])
			}
		}
	}
}

func TestManualJSONLoads(t *testing.T) {
	for _, page := range readManual(t) {
		for _, block := range page.blocks {
			if block.isJSON() {
				t.Run(block.location, func(t *testing.T) { validateJSONExample(newParallelFixture(t), block.text) })
			}
		}
	}
}

func validateJSONExample(f *fixture, text string) {
	f.serveModel(llmtest.Anthropic, llmtest.Say("hi").Always())
	f.writeFile("example.json", text)
	switch {
	case strings.HasPrefix(text, `{"type":`): // JSON Lines of the two-way protocol
		for line := range strings.Lines(text) {
			if !json.Valid([]byte(line)) {
				f.fatalf("expected valid JSON, actual %s", line)
			}
		}
	case strings.Contains(text, "policy.json"):
		f.runErrand(0, "-p", "hello", "--policy", "example.json", "--intent", "OPS-7")
	default:
		f.setenv("TRACKER_TOKEN", "a-token-for-the-tracker")
		// errand doctor starts no hook or server. The sandbox is disabled because the example's tier may be unavailable.
		r := f.newProcess("doctor", "--settings", "example.json", "--settings", `{"sandbox":{"enabled":false}}`).start().expectExit(0)
		if r.stderr.String() != "" {
			f.fatalf("expected no warning from the settings, actual %s", r.stderr.String())
		}
	}
}

// Inline commands often contain placeholders, so only their subcommands and flags are checked.
func TestManualInlineCommandsExist(t *testing.T) {
	f := newParallelFixture(t)
	subcommand := regexp.MustCompile(`^errand( [a-z][a-z-]*)*`)
	checkedCommands := map[string]bool{}
	for _, page := range readManual(t) {
		for _, match := range regexp.MustCompile("`(errand [^`]*)`").FindAllStringSubmatch(page.prose, -1) {
			words := strings.Fields(subcommand.FindString(match[1]))[1:]
			flags := regexp.MustCompile(` --?[a-zA-Z][\w-]*`).FindAllString(match[1], -1)
			if key := fmt.Sprint(words, flags); !checkedCommands[key] {
				checkedCommands[key] = true
				help := f.runErrand(0, append(words, "--help")...).stdout.String()
				_, usage, _ := strings.Cut(help, "Usage: ")
				usage, _, _ = strings.Cut(usage, "\n")
				// Words after the subcommand are valid only if it accepts arguments.
				path := subcommand.FindString(usage)
				if namedCommand := subcommand.FindString(match[1]); namedCommand != path && (path == "errand" || path == usage) {
					t.Errorf("%s: %s is not a command", page.path, namedCommand)
				}
				for _, flag := range flags {
					if flag != " --help" && !regexp.MustCompile(flag+`[ ,]`).MatchString(help) {
						t.Errorf("%s: the help for `%s` does not list%s", page.path, match[1], flag)
					}
				}
			}
		}
	}
}

// The names are listed independently of the flag table, so that removing one fails the test.
func TestEveryFlagAliasIsAccepted(t *testing.T) {
	for _, flag := range []struct{ names, value, extraArgs string }{
		{"-f --file --system-prompt-file --append-system-prompt-file", "notes.txt", ""},
		{"--input-format --output-format", "text", ""},
		{"--system-prompt --system --append-system-prompt --intent", "text", ""},
		{"-C --cwd --add-dir", ".", ""},
		{"--no-agents-md --json --verbose --debug --auto --fail-on-denied --no-session-persistence --no-mcp --bare --worktree", "", ""},
		{"--include-partial-messages --replay-user-messages", "", "--output-format stream-json"},
		{"--format", "json", ""},
		{"--json-schema", `{"type":"object"}`, ""},
		{"--transcript --patch --record", "out", ""},
		{"-m --model --fallback-model --advisor", "opus", ""},
		{"--base-url --backend", "$ANTHROPIC_BASE_URL", "-m anthropic/claude-sonnet-5-5"},
		{"--reasoning --effort", "off low medium high xhigh max", ""},
		{"--max-tokens --context-window", "32000", ""},
		{"--temperature --max-turns --max-cost --max-budget-usd --max-time", "1", ""},
		{"--agent --permission-mode --mode", "plan", ""},
		{"--allow --allowed-tools --allowedTools --deny --disallowed-tools --disallowedTools --ask --unsandboxed", "Bash(ls)", ""},
		{"--godmode --dangerously-skip-permissions --yes --tools -c --continue", "", ""},
		{"--tools", "Read,Grep", ""},
		{"--sandbox", "on off", ""},
		{"--allow-net", "example.com localhost:8080 registries all", ""},
		{"--pass-env", "NPM_TOKEN", ""},
		{"-r --resume --session", "$EARLIER", ""},
		{"--fork --fork-session", "", "-c"},
		{"--session-id", "22222222-2222-4222-8222-222222222222", ""},
		{"--settings --config", "{}", ""},
		{"--mcp-config", `{"mcpServers":{}}`, ""},
		{"--check", "true", ""},
		{"--attempts", "2", "--check true"},
		{"--replay", "earlier.jsonl", ""},
		{"--policy", "policy.json", ""},
	} {
		t.Run(strings.Fields(flag.names)[0], func(t *testing.T) {
			f := newParallelFixture(t)
			f.serveModel(llmtest.Anthropic, llmtest.Say("{}").Always())
			f.setenv("ERRAND_API_KEY", f.secrets[0])
			f.setenv("EARLIER", "11111111-1111-4111-8111-111111111111")
			f.writeFile("notes.txt", "a note")
			f.writeFile("policy.json", `{"deny":["Bash(ls)"]}`)
			f.gitInit(f.workDir)
			f.runErrand(0, "-p", "hello", "--session-id", lookupEnv(f.env, "EARLIER"), "--record", "earlier.jsonl")
			for flagName := range strings.FieldsSeq(flag.names) {
				for value := range strings.SplitSeq(flag.value, " ") {
					line := os.Expand(flagName+" "+value+" "+flag.extraArgs, func(name string) string { return lookupEnv(f.env, name) })
					f.runErrand(0, append([]string{"-p", "hello"}, strings.Fields(line)...)...)
				}
			}
		})
	}
}
