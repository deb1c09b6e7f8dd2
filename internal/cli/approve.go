package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/governance/approval"
)

func (a *app) newApproveCommand() *cobra.Command {
	var key string
	lifetime := 24 * time.Hour
	cmd := &cobra.Command{
		Use:   "approve [ID]",
		Short: "Show an action that requires approval under a policy, and sign it with an SSH key",
		Example: `  errand approve                     # list pending actions
  errand approve 3f9a1c0b7d2e4f68    # show one
  errand approve 3f9a1c0b7d2e4f68 --key ~/.ssh/id_ed25519 --expires 1h`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, err := a.findWorkspaceRoot()
			if err != nil {
				return err
			}
			records := approval.Open(root, a.getUserDirs().State)
			switch isSigning := cmd.Flags().Changed("key"); {
			case isSigning && key == "":
				return newUsageError("--key is empty; pass the path of an SSH key")
			case isSigning && len(args) == 0:
				return newUsageError("--key requires the ID of the action to sign; run errand approve to list pending actions")
			case len(args) == 0:
				return a.listRequests(records.ListRequests())
			}
			request, err := records.LoadRequest(args[0])
			if errors.Is(err, approval.ErrNoRequest) {
				return newUsageError("no pending action %q in %s; run errand approve to list pending actions", args[0], filepath.Join(root, approval.Dir))
			}
			if err != nil {
				return err
			}
			if err := a.printEscaped(describeAction(request.Action)); err != nil || key == "" {
				return err
			}
			return a.signRequest(cmd.Context(), records, request, a.flags.resolvePath(key), lifetime)
		},
	}
	addLocalFlags(cmd, []flagDef{
		{"key", "", "PATH", "Sign with this private key, or with the ssh-agent key that matches this public key", bindString(&key)},
		{"expires", "", "TIME", "Time until an unused approval expires (default 24h)", bindParsed(&lifetime, parseLifetime)},
	})
	a.addFlags(cmd, "cwd")
	return cmd
}

func parseLifetime(value string) (time.Duration, error) {
	lifetime, err := time.ParseDuration(value)
	if err != nil || lifetime <= 0 {
		return 0, fmt.Errorf("must be a positive duration, such as 30m or 72h, got %q", value)
	}
	return lifetime, nil
}

func (a *app) listRequests(requests []approval.Request) error {
	var list strings.Builder
	for _, request := range requests {
		fmt.Fprintf(&list, "%s  %s\n", request.Action.ID(), sanitize.Line(request.Action.Tool+" "+string(request.Action.Arguments), 100))
	}
	return a.printEscaped(cmp.Or(list.String(), "No pending actions\n"))
}

// describeAction formats every field that a signature covers. Each value is quoted or
// line-prefixed, so that it cannot be mistaken for another field.
func describeAction(action approval.Action) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Action      %s\nRepository  %q\nDirectory   %q\nIntent      %q\nTool        %q\n", action.ID(), action.Repository, action.Directory, action.Intent, action.Tool)
	if action.Unmasked != "" {
		fmt.Fprintf(&text, "Secrets     masked below; the unmasked arguments have the SHA-256 %q\n", action.Unmasked)
	}
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(action.Arguments, &arguments) // Arguments is canonical JSON, so decoding cannot fail.
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		var value string
		if rawValue := arguments[name]; rawValue[0] == '"' && json.Unmarshal(rawValue, &value) == nil {
			fmt.Fprintf(&text, "Argument    %q\n%s", name, prefixLines(value))
		} else {
			fmt.Fprintf(&text, "Argument    %q = %s\n", name, rawValue)
		}
	}
	return text.String()
}

// signRequest signs request.Action as it was displayed, even if the request file has changed since.
func (a *app) signRequest(ctx context.Context, records approval.Records, request approval.Request, key string, lifetime time.Duration) error {
	var keyring approval.Keyring
	if socket := a.getenv("SSH_AUTH_SOCK"); socket != "" {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", socket); err == nil {
			defer conn.Close()
			keyring.Agent = conn
		}
	}
	if isTerminal(a.stdin) {
		if err := a.requireConfirmation(ctx, "Sign this action?"); err != nil {
			return err
		}
		keyring.Passphrase = func() (string, error) {
			return a.promptForSecret(ctx, "Passphrase for "+sanitize.Line(key, 200)+": ")
		}
	}
	signer, err := keyring.LoadSigner(key)
	if err != nil {
		return fmt.Errorf("nothing was signed: %w", err)
	}
	expiresAt := time.Now().Add(lifetime).Truncate(time.Second)
	path, err := records.Sign(request.Action, signer, expiresAt)
	if err != nil {
		return err
	}
	fingerprint := ssh.FingerprintSHA256(signer.PublicKey())
	if !slices.Contains(request.Signers, fingerprint) {
		a.console.Warn("the policy did not list " + fingerprint + " for this action, so this signature will be ignored")
	}
	return a.printEscaped(fmt.Sprintf("Signed by %s, for one call until %s\nRecord: %s\n", fingerprint, expiresAt.Format(time.RFC3339), path))
}
