package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/shellanalysis"
)

// SelectScriptLauncher returns the launcher for a shell script. If script writes a user file under ~, HOME is
// the real home directory, where the write either persists or fails. In the private home
// directory, the write would succeed and be discarded after the run.
func (s *Sandbox) SelectScriptLauncher(script string) process.Launcher {
	if !strings.Contains(script, "~") && !strings.Contains(script, "HOME") && !strings.Contains(script, "cd") {
		return s
	}
	const home = "/\x01home" // a sentinel that only ~ expands to
	analysis := shellanalysis.Analyze(script, shellanalysis.Env{Dir: s.config.Dir, Home: home})
	files := analysis.Redirects
	for _, command := range analysis.Commands {
		files = append(files, command.Files...)
	}
	for _, file := range files {
		if name, inHome := pathutil.RelativeTo(home, file.Path); inHome && s.needsRealHome(name, file.Use) {
			return realHomeLauncher{s}
		}
	}
	return s
}

func (s *Sandbox) needsRealHome(name string, use shellanalysis.Use) bool {
	top, _, isNested := strings.Cut(name, "/")
	writes := use >= shellanalysis.Write
	switch {
	case name == ".": // as in mv notes.txt ~
		return writes
	case !isUserFile(top):
		return writes && name != ".gitconfig" && pathutil.IsWithinAny(filepath.Join(s.config.Home, name), slices.Concat(s.config.Roots, s.config.AllowWrite))
	case pathutil.Exists(filepath.Join(s.config.Home, top)):
		return writes && !isNested // the link in the private home directory handles every operation except replacement
	}
	return writes || use == shellanalysis.UnknownUse
}

// isUserFile reports whether the home directory entry name is a user file, as opposed to tool
// state.
func isUserFile(name string) bool {
	return name != "" && name[0] != '.' && name != "go" && name != "Library" || slices.Contains([]string{".bashrc", ".zshrc", ".ssh", ".aws"}, name)
}

type realHomeLauncher struct{ *Sandbox }

func (r realHomeLauncher) Start(spec process.Spec) (process.Process, error) {
	r.Prepare()
	r.mu.Lock()
	private := r.paths.getPrivateHomeDir()
	r.mu.Unlock()
	// The user's configuration files remain hidden, so point tools to the copies.
	spec.Env = append(slices.Clip(spec.Env), "HOME="+r.config.Home, "GIT_CONFIG_GLOBAL="+private+"/.gitconfig", "NPM_CONFIG_USERCONFIG="+private+"/.npmrc",
		"XDG_CONFIG_HOME="+private+"/.config", "XDG_CACHE_HOME="+private+"/.cache")
	return r.Sandbox.Start(spec)
}

// explainTemporaryHomeFiles returns a hint for each user file that a command created in the
// private home directory. Each file is reported once.
func (s *Sandbox) explainTemporaryHomeFiles() (hints []string) {
	entries, _ := os.ReadDir(s.paths.getPrivateHomeDir())
	for _, entry := range entries {
		name := entry.Name()
		if entry.Type() != fs.ModeSymlink && isUserFile(name) && !slices.Contains(s.reportedHomeFiles, name) {
			s.reportedHomeFiles = append(s.reportedHomeFiles, name)
			hints = append(hints, fmt.Sprintf("sandbox: ~/%s is in a temporary home that is deleted after the run; to keep it, create it in the workspace, or by its full path %s",
				name, filepath.Join(s.config.Home, name)))
		}
	}
	return hints
}
