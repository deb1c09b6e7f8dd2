package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/sandbox"
)

// reportSection is one topic of the doctor report and its output lines.
type reportSection struct {
	topic string
	lines []string
}

func (a *app) newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Print the effective configuration, verify the API key, and fail if a run could not start",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.runDoctor(cmd.Context()) },

		SuggestFor: []string{"config", "mcp"},
	}
	a.addFlags(cmd, "cwd", "model", "base-url", "settings", "mcp-config", "bare", "policy")
	return cmd
}

// runDoctor prints the complete report, and returns an error if a run could not start.
func (a *app) runDoctor(ctx context.Context) error {
	t, err := a.loadEffectiveConfig()
	if err != nil {
		return err
	}
	c := t.Config
	resolver := t.Resolver()
	model, modelErr := describeModel(ctx, resolver, c.Budget)
	tier, tierErr := describeSandbox(c.Sandbox)
	out := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, section := range []reportSection{
		{"errand", []string{fmt.Sprintf("%s, %s/%s", errand.Version, runtime.GOOS, runtime.GOARCH)}},
		{"model", model},
		{"keys", describeKeys(resolver)},
		{"sandbox", tier},
		{"workspace", describeTrust(c)},
		{"settings", describeFiles(c)},
		{"sessions", []string{cmp.Or(c.Dirs.State, "not saved, because HOME is not set")}},
	} {
		if len(section.lines) == 0 {
			section.lines = []string{"none"}
		}
		for _, line := range section.lines {
			fmt.Fprintf(out, "%s\t%s\n", section.topic, sanitize.Log(line))
			section.topic = ""
		}
	}
	return cmp.Or(out.Flush(), modelErr, tierErr)
}

func describeModel(ctx context.Context, resolver *catalog.Resolver, budget config.Budget) ([]string, error) {
	name, err := resolver.Name(ctx, resolver.Main)
	if err != nil {
		return []string{"none: " + err.Error()}, catalog.ToFailure(ctx, err)
	}
	isKeyValid, err := resolver.ValidateKey(ctx, name)
	switch {
	case err != nil:
		return []string{name, err.Error()}, catalog.ToFailure(ctx, err)
	case strings.HasPrefix(name, "local/"):
		return []string{name + ", served by a local process that each run starts"}, nil
	}
	model, err := resolver.Resolve(ctx, resolver.Main)
	if err != nil {
		return nil, err
	}
	if model.Window > 0 {
		name += fmt.Sprintf(", context window of %d tokens", model.Window)
	}
	keyStatus := "API key not verified: none is set, or the provider has no free endpoint to verify it"
	if isKeyValid {
		keyStatus = "the provider accepts the API key"
	}
	if model.Price != nil {
		return []string{name + fmt.Sprintf(", $%g input and $%g output per million tokens", model.Price.Input, model.Price.Output), keyStatus}, nil
	}
	if budget.Cost > 0 || budget.PerPrompt.Cost > 0 {
		err = newUsageError(`the settings define a cost limit, but %s has no known price; add it under "prices", or use budget.tokens`, model.Name)
	}
	lines := []string{name + ", price unknown", keyStatus}
	if suggestion := suggest.FindNearest(model.Name, listModelNames(ctx, resolver)); suggestion != "" && suggestion != model.Name {
		lines = append(lines, "the model is not in the catalog; did you mean "+suggestion+"?")
	}
	return lines, err
}

func describeKeys(resolver *catalog.Resolver) (lines []string) {
	for _, provider := range resolver.Providers() {
		if provider.KeySource != "" {
			lines = append(lines, provider.Name+": "+provider.KeySource)
		}
	}
	return lines
}

func describeSandbox(settings sandbox.Settings) ([]string, error) {
	if settings.Enabled != nil && !*settings.Enabled {
		return []string{"off, by the setting sandbox.enabled"}, nil
	}
	tier, err := sandbox.DetectTier(settings.Tier)
	if err != nil {
		return []string{err.Error()}, agent.Fail(agent.InvalidConfig, "%v", err)
	}
	lines := []string{string(tier)}
	if runtime.GOOS == "linux" {
		for _, otherTier := range []sandbox.Tier{sandbox.Namespaces, sandbox.Landlock} {
			if err := otherTier.CheckAvailable(); err != nil {
				lines = append(lines, fmt.Sprintf("%s unavailable: %v", otherTier, err))
			}
		}
	}
	if len(settings.AllowNet) > 0 {
		lines = append(lines, "allowed hosts: "+strings.Join(settings.AllowNet, ", "))
	}
	return lines, nil
}

func describeTrust(c *config.Config) []string {
	if c.Trusted {
		return []string{c.Root, "trusted"}
	}
	return []string{c.Root, "not trusted, so project settings can only add restrictions; run errand trust to apply them all"}
}

func describeFiles(c *config.Config) (lines []string) {
	for _, file := range c.Files {
		line := fmt.Sprintf("%s (%s)", file.Name, file.Kind)
		if len(file.Ignored) > 0 {
			line += "; ignored until trusted: " + strings.Join(file.Ignored, ", ")
		}
		lines = append(lines, line)
	}
	return lines
}
