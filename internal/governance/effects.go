package governance

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/tool"
)

// callEffects lists the commands that a call is known to run and the files that it is known to
// modify. Uncertain effects are omitted, because these checks apply even without a policy.
type callEffects struct {
	commands [][]string
	// writes holds real paths. removes is the subset that is deleted.
	writes, removes []string
}

func (g *Enforcer) analyzeEffects(call Call) (effects callEffects) {
	for _, need := range call.Accesses {
		switch need.Kind {
		case tool.Write:
			effects.addFiles(shellanalysis.File{Path: need.Target, Use: shellanalysis.Write})
		case tool.Exec:
			script := shellanalysis.Analyze(need.Target, g.Shell)
			effects.addFiles(script.Redirects...)
			for _, command := range script.Commands {
				effects.commands = append(effects.commands, command.NormalizedArgs)
				effects.addFiles(command.Files...)
			}
		}
	}
	slices.Sort(effects.writes)
	effects.writes = slices.Compact(effects.writes)
	return effects
}

func (e *callEffects) addFiles(files ...shellanalysis.File) {
	for _, file := range files {
		if file.Use < shellanalysis.Write || !filepath.IsAbs(file.Path) {
			continue
		}
		path := filepath.Clean(file.Path)
		name := ""
		if known, _, hasUnknown := strings.Cut(path, shellanalysis.Unknown); hasUnknown {
			path = filepath.Dir(known + "x") // use the longest known directory prefix
			file.Use = shellanalysis.Write
		} else if file.Use == shellanalysis.Remove { // removal affects a symlink, not its target
			path, name = filepath.Split(path)
		}
		resolvedPath, _ := pathutil.ResolveChecked(filepath.Clean(path))
		path = filepath.Join(cmp.Or(resolvedPath, path), name)
		e.writes = append(e.writes, path)
		if file.Use == shellanalysis.Remove {
			e.removes = append(e.removes, path)
		}
	}
}

// modifiesPath reports whether the call modifies protectedPath or a file under it. It ignores
// letter case, as some file systems do.
func (e callEffects) modifiesPath(protectedPath string) bool {
	within := func(path string) bool {
		return pathutil.IsWithin(strings.ToLower(path), strings.ToLower(protectedPath))
	}
	if parent := filepath.Dir(protectedPath); filepath.Base(parent) == ".errand" && slices.Contains(e.removes, parent) {
		if _, err := os.Lstat(protectedPath); err == nil {
			return true
		}
	}
	return slices.ContainsFunc(e.writes, within)
}

// switchesCommit reports whether the call runs a git command that can check out committed changes to team memory.
func (e callEffects) switchesCommit() bool {
	return slices.ContainsFunc(e.commands, func(commandArgs []string) bool {
		return len(commandArgs) > 1 && commandArgs[0] == "git" && slices.Contains([]string{"checkout", "switch", "pull", "merge", "rebase", "reset", "bisect", "stash"}, commandArgs[1])
	})
}
