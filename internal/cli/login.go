package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/model/catalog"
)

const maxKeySize = 16 << 10

func (a *app) newLoginCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "login [PROVIDER]",
		Short:   "Store a provider's API key, read from the terminal or stdin",
		Example: "  errand login anthropic\n  pass show openai | errand login openai",
		Args:    cobra.MaximumNArgs(1), SuggestFor: []string{"auth"}, ValidArgsFunction: a.completeProviders,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.runLogin(cmd.Context(), strings.Join(args, ""))
		},
	}
}

func (a *app) runLogin(ctx context.Context, name string) error {
	t, err := a.loadEffectiveConfig()
	if err != nil {
		return err
	}
	resolver := t.Resolver()
	resolver.Keys = nil // Ignore stored keys, so that KeySource names only environment variables.
	provider, err := a.selectLoginProvider(ctx, resolver, name)
	if err != nil {
		return err
	}
	key, err := a.readKey(ctx, provider.Name)
	if err != nil {
		return err
	}
	path, err := t.Dirs.SaveKey(provider.Name, key)
	if err != nil {
		return fmt.Errorf("nothing was stored: %w", err)
	}
	if provider.KeySource != "" {
		a.console.Warn(provider.KeySource + " is set, and overrides the stored key")
	}
	// The key may be intended for a --base-url, so it is not sent to the provider for verification.
	_, err = fmt.Fprintf(a.stdout, "Stored the API key for %s in %s\nThe API key has not been verified; run errand doctor to verify the one that a run would use\n", provider.Name, path)
	return err
}

func (a *app) selectLoginProvider(ctx context.Context, resolver *catalog.Resolver, name string) (provider catalog.ProviderInfo, err error) {
	providers := resolver.Providers()
	names := listProviderNames(providers)
	if name == "" && isTerminal(a.stdin) {
		fmt.Fprintln(a.stderr, "Providers:", strings.Join(names, ", "))
		name, err = a.promptForLine(ctx, "Provider: ", (*term.Terminal).ReadLine)
		if err != nil {
			return provider, err
		}
	}
	name = strings.TrimSpace(name)
	if i := slices.IndexFunc(names, func(knownProviders string) bool { return strings.EqualFold(knownProviders, name) }); i >= 0 {
		return providers[i], nil
	}
	// The error omits name, because it may be an API key.
	return provider, newUsageError("login requires a provider name as its argument and reads the API key from stdin; %s", suggest.FormatHint(name, names))
}

func listProviderNames(providers []catalog.ProviderInfo) (names []string) {
	for _, p := range providers {
		names = append(names, p.Name)
	}
	return names
}

func (a *app) readKey(ctx context.Context, provider string) (string, error) {
	if isTerminal(a.stdin) {
		return a.promptForSecret(ctx, "API key for "+provider+" (not shown): ")
	}
	key, err := io.ReadAll(io.LimitReader(textfile.NewReader(a.stdin), maxKeySize+1))
	if len(key) > maxKeySize {
		return "", newUsageError("stdin exceeds %d KiB; pass only the API key", maxKeySize>>10)
	}
	return string(key), err
}

func (a *app) newLogoutCommand() *cobra.Command {
	var deleteAll bool
	cmd := &cobra.Command{
		Use:   "logout [PROVIDER]",
		Short: "Delete a stored API key",
		Args:  cobra.MaximumNArgs(1),
		RunE:  func(_ *cobra.Command, names []string) error { return a.runLogout(names, deleteAll) },

		ValidArgsFunction: a.completeStoredKeys,
	}
	addLocalFlags(cmd, []flagDef{{"all", "", "", "Delete every stored key", bindBool(&deleteAll)}})
	return cmd
}

func (a *app) runLogout(names []string, deleteAll bool) error {
	dirs := a.getUserDirs()
	keys, readErr := dirs.Keys()
	storedProviders := slices.Sorted(maps.Keys(keys))
	switch {
	case len(names) > 0 && deleteAll:
		return newUsageError("pass a provider or --all, not both")
	case len(names) > 0:
		readErr = nil // A corrupt key file can still be deleted by name.
	case len(storedProviders) > 1 && !deleteAll:
		return newUsageError("API keys are stored for %s; specify a provider, or pass --all", strings.Join(storedProviders, ", "))
	default:
		names = storedProviders
	}
	var statusMessage strings.Builder
	for _, name := range names {
		keyExisted, err := dirs.RemoveKey(name)
		switch {
		case err != nil:
			return err
		case keyExisted:
			fmt.Fprintln(&statusMessage, "Deleted the API key for", name)
		case len(storedProviders) > 0:
			return newUsageError("no API key is stored for that provider; %s", suggest.FormatHint(name, storedProviders))
		}
	}
	if readErr != nil {
		return readErr
	}
	_, err := fmt.Fprint(a.stdout, cmp.Or(statusMessage.String(), "No API key is stored\n"))
	return err
}
