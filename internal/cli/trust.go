package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/config/project"
)

func (a *app) newTrustCommand() *cobra.Command {
	var revoke bool
	cmd := &cobra.Command{
		Use:     "trust [DIR]",
		Short:   "Trust a workspace, which enables its hooks, servers and allow rules",
		Example: "  errand trust\n  errand trust --revoke ~/src/old-project",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				a.flags.Dir = a.flags.resolvePath(args[0])
			}
			root, err := a.findWorkspaceRoot()
			switch {
			case err != nil:
				return err
			case revoke:
				return a.revokeTrust(root)
			}
			return a.grantTrust(root)
		},
	}
	addLocalFlags(cmd, []flagDef{{"revoke", "", "", "Revoke trust in the workspace", bindBool(&revoke)}})
	a.addFlags(cmd, "cwd")
	return cmd
}

func (a *app) grantTrust(root string) error {
	var enabledSettings []string
	if t, err := a.loadEffectiveConfig(); err != nil {
		a.console.Warn(err.Error())
	} else {
		enabledSettings = listIgnoredUntilTrusted(t)
	}
	if err := a.getUserDirs().Trust(root); err != nil {
		return fmt.Errorf("cannot save the trust record (%w); set %s=1 to trust the workspace for one run", err, config.TrustVariable)
	}
	statusMessage := strings.Join(append([]string{"Trusted " + root}, enabledSettings...), "\n  now in effect: ")
	_, err := fmt.Fprintln(a.stdout, sanitize.Log(statusMessage))
	return err
}

// listIgnoredUntilTrusted returns the project configuration that a run ignores while the workspace is untrusted.
func listIgnoredUntilTrusted(t *effective.Configuration) []string {
	p := project.Load(project.Options{Root: t.Root, Cwd: t.Dir, UseProject: t.UseProject, NoInstructions: true, Trusted: t.Trusted})
	return slices.Concat(t.Ignored, p.Ignored)
}

func (a *app) revokeTrust(root string) error {
	wasTrusted, err := a.getUserDirs().RevokeTrust(root)
	if err != nil {
		return err
	}
	statusMessage := "No longer trusted: "
	if !wasTrusted {
		statusMessage = "Was not trusted: "
	}
	_, err = fmt.Fprintln(a.stdout, sanitize.Log(statusMessage+root))
	return err
}

// buildTrustPrompt returns the items for the terminal UI's trust prompt, and a callback that saves
// the response. A refusal is cached until the list of items changes.
func buildTrustPrompt(t *effective.Configuration) (items []string, saveResponse func(bool) error) {
	ignoredSettings := listIgnoredUntilTrusted(t)
	declinedPath := filepath.Join(t.Dirs.State, "declined", fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, t.Root, ignoredSettings))))
	if _, err := os.Stat(declinedPath); err == nil || t.Dirs.State == "" {
		return nil, nil
	}
	return ignoredSettings, func(isTrusted bool) error {
		if isTrusted {
			return t.Dirs.Trust(t.Root)
		}
		if err := os.MkdirAll(filepath.Dir(declinedPath), 0o700); err != nil {
			return err
		}
		return os.WriteFile(declinedPath, nil, 0o600)
	}
}
