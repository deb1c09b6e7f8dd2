package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/model/catalog"
)

func (a *app) newModelsCommand() *cobra.Command {
	var includeAll, asJSON, onlyDefault bool
	cmd := &cobra.Command{
		Use:     "models [WORD...]",
		Short:   "List available models and their prices",
		Example: "  errand models\n  errand models --all claude opus",
		RunE: func(cmd *cobra.Command, searchTerms []string) error {
			t, err := a.loadEffectiveConfig()
			if err != nil {
				return err
			}
			if onlyDefault {
				return a.printDefaultModel(cmd.Context(), t.Resolver())
			}
			entries, err := findModels(cmd.Context(), t.Resolver(), includeAll, searchTerms)
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(entries)
			}
			return a.printModels(entries)
		},
	}
	addLocalFlags(cmd, []flagDef{
		{"all", "", "", "Include providers without an API key", bindBool(&includeAll)},
		{"json", "", "", "Print a JSON array", bindBool(&asJSON)},
		{"default", "", "", "Print only the model that a run would use", bindBool(&onlyDefault)},
	})
	a.addFlags(cmd, "base-url", "settings", "bare", "cwd")
	return cmd
}

// findModels returns the models whose names contain every element of searchTerms, ignoring case.
func findModels(ctx context.Context, resolver *catalog.Resolver, includeAll bool, searchTerms []string) ([]catalog.Entry, error) {
	entries, err := resolver.List(ctx, includeAll)
	if err != nil {
		return nil, catalog.ToFailure(ctx, err)
	}
	entries = slices.DeleteFunc(entries, func(entry catalog.Entry) bool {
		return slices.ContainsFunc(searchTerms, func(searchTerm string) bool {
			return !strings.Contains(strings.ToLower(entry.Name), strings.ToLower(searchTerm))
		})
	})
	if len(entries) == 0 {
		hint := "--all includes providers without an API key"
		if includeAll {
			hint = "--model accepts any provider/model, including unlisted ones"
		}
		return nil, agent.Fail(agent.NoModels, "no model matches %q; %s", strings.Join(searchTerms, " "), hint)
	}
	return entries, nil
}

// listModelNames returns model names for completions and suggestions, or nil if listing fails.
func listModelNames(ctx context.Context, resolver *catalog.Resolver) (names []string) {
	entries, _ := resolver.List(ctx, false)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func (a *app) printDefaultModel(ctx context.Context, resolver *catalog.Resolver) error {
	name, err := resolver.Name(ctx, resolver.Main)
	if err != nil {
		return catalog.ToFailure(ctx, err)
	}
	_, err = fmt.Fprintln(a.stdout, sanitize.Text(name))
	return err
}

func (a *app) printModels(entries []catalog.Entry) error {
	const maxNameLength = 200
	out := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "MODEL\tWINDOW\t$/M IN\t$/M OUT")
	for _, entry := range entries {
		contextWindow := "?"
		input := "?"
		output := "?"
		if entry.Window > 0 {
			contextWindow = strconv.Itoa(entry.Window/1000) + "k"
		}
		if price := entry.Price; price != nil {
			input = fmt.Sprintf("%g", price.Input)
			output = fmt.Sprintf("%g", price.Output)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", sanitize.Line(entry.Name, maxNameLength), contextWindow, input, output)
	}
	return out.Flush()
}
