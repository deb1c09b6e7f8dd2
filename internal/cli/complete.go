package cli

import (
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/session"
)

// getFlagCompletion returns the dynamic completion function for the named flag, or nil if it has none.
func (a *app) getFlagCompletion(name string) cobra.CompletionFunc {
	switch name {
	case "model", "fallback-model", "advisor":
		return a.completeModels
	case "resume":
		return a.completeSessions
	case "cwd", "add-dir":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return nil
}

// completeSessions lists recent session IDs. The shell falls back to file names if none matches the prefix.
func (a *app) completeSessions(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	const maxSessions = 20
	dir, err := a.resolveWorkingDir()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	found, err := session.Store{Dir: a.getUserDirs().State}.List(dir, maxSessions)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var ids []string
	for _, s := range found {
		ids = append(ids, cobra.CompletionWithDesc(s.ID, sanitize.Line(s.Title, 60)))
	}
	return filterShellSafe(ids), cobra.ShellCompDirectiveKeepOrder
}

func (a *app) completeModels(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	t, err := resolveEffectiveConfig(a.flags.Options)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return filterShellSafe(listModelNames(cmd.Context(), t.Resolver())), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeProviders(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	t, err := resolveEffectiveConfig(a.flags.Options)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return filterShellSafe(listProviderNames(t.Resolver().Providers())), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeStoredKeys(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	keys, _ := a.getUserDirs().Keys() // Unreadable keys are omitted.
	return filterShellSafe(slices.Sorted(maps.Keys(keys))), cobra.ShellCompDirectiveNoFileComp
}

// shellSafeCompletion matches a completion without shell metacharacters, optionally followed by a description.
var shellSafeCompletion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./:@+-]+(\t|$)`) })

// filterShellSafe removes the completions that bash would expand. Model names come from a server and are untrusted.
func filterShellSafe(completions []string) []string {
	return slices.DeleteFunc(completions, func(c string) bool { return !shellSafeCompletion().MatchString(c) })
}
