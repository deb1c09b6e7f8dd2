package worktree

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// NewRelocator returns a function that applies [pathutil.Relocate] to text such as a permission rule, in
// which ~ may represent home.
func NewRelocator(home, sourceRoot, targetRoot string) func(text string) string {
	return func(text string) string {
		if name, isInside := pathutil.RelativeTo(home, sourceRoot); isInside {
			text = pathutil.Relocate(text, "~/"+name, "/"+sourceRoot)
		}
		return pathutil.Relocate(text, sourceRoot, targetRoot)
	}
}

// RelocateEnv returns a copy of env in which PWD and the program and package search paths refer to
// the directory to instead of from.
func RelocateEnv(env []string, sourceRoot, targetRoot string) []string {
	env = slices.Clone(env)
	for i, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains([]string{"PATH", "PWD", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH"}, name) {
			env[i] = pathutil.Relocate(entry, sourceRoot, targetRoot)
		}
	}
	return env
}
