package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/permission"
)

func (a *app) newPermissionsCommand() *cobra.Command {
	var asJSON bool
	checkCommand := &cobra.Command{
		Use:   "check CALL",
		Short: "Print the decision (allow, ask or deny) for a tool call, and the matching rule",
		Example: `  errand permissions check 'git push origin main'
  errand permissions check 'Read(.env)' --allow 'Read(.env)'
  errand permissions check 'Edit(src/main.go)' --permission-mode plan --json`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, callArgs []string) error {
			if len(callArgs) > 1 && slices.ContainsFunc(callArgs, isRuleList) {
				return newUsageError("the arguments %q mix a rule with other text; join rules with commas, and quote CALL as one argument", callArgs)
			}
			options := a.flags.Options
			options.Observe = func(event errand.Event) { _ = a.console.Event(event) } // Prints warnings, such as for an untrusted project.
			decision, err := errand.Judge(cmd.Context(), strings.Join(callArgs, " "), options)
			if err != nil {
				return err
			}
			return a.printDecision(decision, asJSON)
		},
	}
	addLocalFlags(checkCommand, []flagDef{{"json", "", "", "Print the decision as a JSON object", bindBool(&asJSON)}})
	a.addFlags(checkCommand, "permission-mode", "allow", "ask", "deny", "auto", "godmode", "sandbox", "unsandboxed",
		"cwd", "add-dir", "agent", "settings", "bare", "policy")

	cmd := &cobra.Command{Use: "permissions COMMAND", Short: "Test permission rules without calling a model"}
	cmd.AddCommand(checkCommand)
	return cmd
}

func (a *app) printDecision(d permission.Decision, asJSON bool) error {
	if d.Unanswered {
		d.Verdict = permission.Ask
	}
	if !asJSON {
		_, err := fmt.Fprintf(a.stdout, "%s: %s\n", d.Verdict, sanitize.Log(d.Grounds()))
		return err
	}
	return a.printJSON(struct {
		Verdict     permission.Verdict `json:"verdict"`
		Subject     string             `json:"subject"`
		Rule        string             `json:"rule"`
		Source      string             `json:"source"`
		Reason      string             `json:"reason,omitempty"`
		Flag        string             `json:"flag,omitempty"`
		ReadOnly    bool               `json:"read_only"`
		Unsandboxed bool               `json:"unsandboxed"`
	}{d.Verdict, d.Subject, d.Rule, d.Source, d.Reason, d.Flag, d.ReadOnly, d.Unsandboxed})
}
