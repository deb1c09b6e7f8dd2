//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/bench/internal/harness"
	"github.com/errand/errand/llm/llmtest"
)

// agentKind determines the scenarios that an agent runs in.
type agentKind int

const (
	kindErrand agentKind = iota
	kindPeer
	// kindSearchBaseline is ripgrep, the baseline for the Grep tool.
	kindSearchBaseline
	// kindAlternateFrontend is errand through a frontend other than the CLI.
	kindAlternateFrontend
)

// frontendSet is a bit set of errand's frontends.
type frontendSet int

const (
	frontendCLI frontendSet = 1 << iota
	frontendTwoWay
	frontendServer
	frontendSDK
	frontendTerminal

	allHeadless = frontendCLI | frontendTwoWay | frontendServer | frontendSDK
)

// agent describes how to install a program, configure its API endpoint and call its tools.
type agent struct {
	name     string
	kind     agentKind
	frontend frontendSet
	// npmPackage or condaPackage is the versioned package. programGlob and sizeGlob are relative to
	// the installation directory.
	npmPackage, condaPackage string
	programGlob, sizeGlob    string

	args []string
	// {URL} in env and config is replaced with the model server's URL. configPath is relative to HOME.
	env                []string
	configPath, config string
	// shellTool and readTool each contain a tool name and a format string that builds the tool's
	// arguments from a command or a path.
	shellTool, readTool [2]string
}

const (
	dummyKey   = "sk-ant-REDACTED"
	benchModel = "anthropic/claude-sonnet-5-5"
)

func listAgents() []*agent {
	anthropic := []string{"ANTHROPIC_BASE_URL={URL}", "ANTHROPIC_API_KEY=" + dummyKey}
	errand := agent{
		name: "errand", kind: kindErrand, frontend: frontendCLI, programGlob: "errand", sizeGlob: "errand",
		args: []string{"-p", "--model", benchModel},
		env: append([]string{
			"OLLAMA_HOST={URL}", "OPENAI_BASE_URL={URL}/v1", "GOOGLE_GEMINI_BASE_URL={URL}", "DEEPSEEK_BASE_URL={URL}/v1",
			"OPENAI_API_KEY=" + dummyKey, "GEMINI_API_KEY=" + dummyKey, "DEEPSEEK_API_KEY=" + dummyKey, "TERM=xterm-256color",
		}, anthropic...),
		shellTool: [2]string{"Bash", `{"command":%q}`}, readTool: [2]string{"Read", `{"file_path":%q}`},
	}
	claude := agent{
		name: "claude", kind: kindPeer, npmPackage: "@anthropic-ai/claude-code@2.1.361",
		programGlob: "node_modules/@anthropic-ai/claude-code-linux-*/claude", sizeGlob: "node_modules",
		args:      []string{"--model", "claude-sonnet-5-5", "--dangerously-skip-permissions", "-p"},
		env:       append([]string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}, anthropic...),
		shellTool: errand.shellTool, readTool: errand.readTool,
	}
	return []*agent{
		&errand,
		errand.withExtraArgs("errand-landlock", "--settings", `{"sandbox":{"tier":"landlock"}}`),
		errand.withFrontend("two-way", frontendTwoWay, "errand", []string{"--input-format=stream-json", "--output-format=stream-json", "--model", benchModel}),
		errand.withFrontend("server", frontendServer, "errand", []string{"serve", "--listen", "0", "--model", benchModel}),
		errand.withFrontend(sdkProgram, frontendSDK, sdkProgram, []string{"--model", benchModel}),
		&claude,
		claude.withExtraArgs("claude-bare", "--bare"),
		{
			name: "codex", kind: kindPeer, npmPackage: "@openai/codex@0.182.0",
			programGlob: "node_modules/@openai/codex-linux-*/vendor/*/bin/codex", sizeGlob: "node_modules",
			args:       []string{"exec", "--json", "-m", "gpt-5.5", "--dangerously-bypass-approvals-and-sandbox"},
			env:        []string{"BENCH_KEY=" + dummyKey},
			configPath: ".codex/config.toml",
			config: `model_provider = "bench"
model_providers.bench = { name = "bench", base_url = "{URL}/v1", env_key = "BENCH_KEY", wire_api = "responses" }
features = { plugins = false, apps = false }
analytics = { enabled = false }
`,
			shellTool: [2]string{"exec_command", `{"cmd":%q}`}, readTool: [2]string{"exec_command", `{"cmd":"cat %s"}`},
		},
		{
			name: "pi", kind: kindPeer, npmPackage: harness.PiPackage,
			programGlob: "node_modules/.bin/pi", sizeGlob: "node_modules",
			args:       []string{"--provider", "anthropic", "--model", "claude-sonnet-4-6", "-p"},
			env:        append([]string{"PI_OFFLINE=1"}, anthropic...),
			configPath: ".pi/agent/models.json", config: `{"providers":{"anthropic":{"baseUrl":"{URL}"}}}`,
			shellTool: [2]string{"bash", `{"command":%q}`}, readTool: [2]string{"read", `{"path":%q}`},
		},
		{
			name: "crush", kind: kindPeer, condaPackage: "crush=0.46.1",
			programGlob: "bin/crush", sizeGlob: "bin/crush",
			args:       []string{"run", "--quiet"},
			env:        []string{"CRUSH_DISABLE_METRICS=1"},
			configPath: ".config/crush/crush.json",
			config: `{"options":{"disable_default_providers":true,"disable_provider_auto_update":true},
"providers":{"bench":{"type":"openai-compat","base_url":"{URL}/v1","api_key":"` + dummyKey + `",
"models":[{"id":"scripted","name":"scripted","context_window":1000000,"default_max_tokens":8192}]}}}`,
			shellTool: [2]string{"bash", `{"command":%q,"description":"run"}`}, readTool: [2]string{"view", `{"file_path":%q}`},
		},
		{name: "ripgrep", kind: kindSearchBaseline, condaPackage: "ripgrep=15.2.0", programGlob: "bin/rg"},
	}
}

func (a agent) withExtraArgs(name string, args ...string) *agent {
	a.name = name
	a.args = slices.Concat(a.args, args)
	return &a
}

// withArgs returns a copy of the agent whose arguments are replaced with args.
func (a agent) withArgs(args ...string) *agent {
	a.args = args
	return &a
}

func (a agent) withFrontend(name string, frontend frontendSet, program string, args []string) *agent {
	a.name = name
	a.kind = kindAlternateFrontend
	a.frontend = frontend
	a.programGlob = program
	a.args = args
	return &a
}

// getAgent returns the agent called name, even if -agents excludes it. The name must exist.
func getAgent(name string) *agent {
	agents := listAgents()
	return agents[slices.Index(harness.ListNames(agents), name)]
}

func (a *agent) isErrand() bool { return a.kind == kindErrand || a.kind == kindAlternateFrontend }

func (a *agent) String() string { return a.name }

func (a *agent) newToolCall(tool [2]string, arg string) llmtest.Step {
	return llmtest.Call(tool[0], fmt.Sprintf(tool[1], arg))
}

// writeConfig writes the agent's configuration file under home, if it has one, with url as the
// endpoint.
func (a *agent) writeConfig(home, url string) error {
	if a.config == "" {
		return nil
	}
	return harness.WriteFile(filepath.Join(home, a.configPath), strings.ReplaceAll(a.config, "{URL}", url))
}

// getPackageID returns the peer's package name and version. Each version has its own installation
// directory, so an older installation is never reported as a newer version.
func (a *agent) getPackageID() string {
	return strings.ReplaceAll(a.npmPackage+a.condaPackage, "=", "@")
}

func (a *agent) getInstallDir(b *benchmark) string {
	if a.isErrand() {
		return b.scratchDir
	}
	return filepath.Join(b.peersDir, path.Base(a.getPackageID()))
}

// findFile returns the first installed file that matches pattern, or "".
func (a *agent) findFile(b *benchmark, pattern string) string {
	root := a.getInstallDir(b)
	if found, _ := fs.Glob(os.DirFS(root), pattern); len(found) > 0 {
		return filepath.Join(root, found[0])
	}
	return ""
}

func (a *agent) install(b *benchmark) error {
	if a.findFile(b, a.programGlob) != "" {
		return nil
	}
	if a.isErrand() {
		return fmt.Errorf("binary %s not found in %s", a.programGlob, a.getInstallDir(b))
	}
	fmt.Fprintf(os.Stderr, "installing %s…\n", a.getPackageID())
	dir := a.getInstallDir(b)
	if a.npmPackage != "" {
		return harness.InstallNPM(dir, a.npmPackage)
	}
	return harness.RunQuietly(exec.Command("micromamba", "create", "--yes", "--prefix", dir, "--channel", "conda-forge", a.condaPackage))
}
