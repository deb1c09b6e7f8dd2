package lsp

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/process"
)

// ServerConfig is an entry of the "lsp" setting. An entry with the name of a built-in server
// overrides only the fields that it sets.
type ServerConfig struct {
	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Extensions lists the file extensions that the server handles, such as ".go".
	Extensions []string `json:"extensions,omitempty"`
	// InitializationOptions is passed to the server unchanged.
	InitializationOptions json.RawMessage `json:"initializationOptions,omitempty"`
	Disabled              bool            `json:"disabled,omitempty"`
}

// serverDefinition describes a built-in or user-defined server.
type serverDefinition struct {
	name string
	ServerConfig
	// isUnusable, if not nil, reports whether the executable at path has the expected name but is
	// not a language server.
	isUnusable func(path string, env []string) bool
	// lacksIndex is set if the server searches only open documents.
	lacksIndex bool
}

// isInstalled reports whether the command is on PATH. A command with a directory is assumed to
// exist, so that a wrong path produces an error.
func (k serverDefinition) isInstalled(env []string) bool {
	if filepath.Base(k.Command) != k.Command {
		return true
	}
	path, err := process.LookPath(env, k.Command)
	return err == nil && (k.isUnusable == nil || !k.isUnusable(path, env))
}

func findSiblingProgram(path, program string) (string, bool) {
	found, err := exec.LookPath(filepath.Join(filepath.Dir(path), program))
	return found, err == nil
}

// isLegacyTypeScriptCompiler detects tsc before TypeScript 7 by the tsserver in the same
// directory.
func isLegacyTypeScriptCompiler(path string, _ []string) bool {
	_, hasTSServer := findSiblingProgram(path, "tsserver")
	return hasTSServer
}

// isUnbackedRustupProxy reports whether path is a rustup proxy for a program that no toolchain
// provides.
func isUnbackedRustupProxy(path string, env []string) bool {
	rustup, _ := findSiblingProgram(path, "rustup")
	manager, _ := os.Stat(rustup)
	program, _ := os.Stat(path)
	if !os.SameFile(manager, program) {
		return false
	}
	user := cmp.Or(process.Getenv(env, "HOME"), process.Getenv(env, "USERPROFILE"))
	home := cmp.Or(process.Getenv(env, "RUSTUP_HOME"), filepath.Join(user, ".rustup"))
	installedPaths, _ := fs.Glob(os.DirFS(home), "toolchains/*/bin/"+filepath.Base(path))
	return len(installedPaths) == 0
}

// listBuiltInServers returns the built-in servers in order of preference.
func listBuiltInServers() []serverDefinition {
	server := func(name, command, extensions string) serverDefinition {
		argv := strings.Fields(command)
		return serverDefinition{name: name, Command: argv[0], Args: argv[1:], Extensions: strings.Fields(extensions)}
	}
	gopls := server("gopls", "gopls", ".go")
	gopls.InitializationOptions = json.RawMessage(`{"pullDiagnostics":true,"symbolScope":"workspace"}`)
	const scripts = ".ts .tsx .mts .cts .js .jsx .mjs .cjs"
	tsc := server("tsc", "tsc --lsp --stdio", scripts)
	tsc.isUnusable = isLegacyTypeScriptCompiler
	typescript := server("typescript", "typescript-language-server --stdio", scripts)
	typescript.InitializationOptions = json.RawMessage(`{"disableAutomaticTypingAcquisition":true}`) // Type acquisition runs npm install.
	rust := server("rust-analyzer", "rust-analyzer", ".rs")
	rust.isUnusable = isUnbackedRustupProxy
	clangd := server("clangd", "clangd --background-index=false", ".c .h .cc .cpp .cxx .hpp .hh") // The index would be written into the project.
	clangd.lacksIndex = true
	return []serverDefinition{
		gopls,
		server("pyright", "pyright-langserver --stdio", ".py .pyi"),
		server("pylsp", "pylsp", ".py .pyi"),
		tsc,
		typescript,
		rust,
		clangd,
	}
}

// mergeServerConfigs returns the enabled servers: user-defined ones first, then the built-in ones
// with the overrides in configs.
func mergeServerConfigs(configs map[string]ServerConfig) []serverDefinition {
	var userDefined []serverDefinition
	servers := listBuiltInServers()
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		config := configs[name]
		i := slices.IndexFunc(servers, func(k serverDefinition) bool { return k.name == name })
		if i < 0 {
			config.Command = cmp.Or(config.Command, name)
			userDefined = append(userDefined, serverDefinition{name: name, ServerConfig: config})
			continue
		}
		base := servers[i].ServerConfig
		config.Command = cmp.Or(config.Command, base.Command)
		if config.Args == nil {
			config.Args = base.Args
		} else {
			servers[i].lacksIndex = false
		}
		if config.Extensions == nil {
			config.Extensions = base.Extensions
		}
		if config.InitializationOptions == nil {
			config.InitializationOptions = base.InitializationOptions
		}
		servers[i].ServerConfig = config
	}
	return slices.DeleteFunc(append(userDefined, servers...), func(k serverDefinition) bool { return k.Disabled })
}

func (c ServerConfig) handlesFile(path string) bool {
	extension := strings.TrimPrefix(filepath.Ext(path), ".")
	return slices.ContainsFunc(c.Extensions, func(e string) bool { return strings.EqualFold(strings.TrimLeft(e, "*."), extension) })
}

// isManifest reports whether path is a project configuration file that servers read.
func isManifest(path string) bool {
	switch filepath.Base(path) {
	case "go.mod", "go.sum", "go.work", "pyproject.toml", "pyrightconfig.json", "package.json", "tsconfig.json", "Cargo.toml", "compile_commands.json":
		return true
	}
	return false
}

func detectLanguageID(path string) string {
	switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); extension {
	case "py", "pyi":
		return "python"
	case "ts", "mts", "cts":
		return "typescript"
	case "tsx":
		return "typescriptreact"
	case "js", "mjs", "cjs":
		return "javascript"
	case "jsx":
		return "javascriptreact"
	case "rs":
		return "rust"
	case "rb":
		return "ruby"
	case "cs":
		return "csharp"
	case "kt":
		return "kotlin"
	case "h", "cc", "cxx", "hpp", "hh":
		return "cpp"
	default:
		return extension
	}
}
