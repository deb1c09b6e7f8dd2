package permission

import (
	"fmt"
	"strings"

	"github.com/errand/errand/internal/base/suggest"
)

// Mode determines the verdict on calls that match no rule.
type Mode string

// The modes, from least to most permissive.
const (
	Plan         Mode = "plan"         // allows reads and read-only commands; denies other calls
	DontAsk      Mode = "dont-ask"     // like Plan, but a hook can approve other calls
	Supervise    Mode = "supervise"    // like Plan, but prompts for other calls
	AcceptEdits  Mode = "accept-edits" // also allows edits in the workspace
	Sandboxed    Mode = "sandboxed"    // also allows any command that is not dangerous
	Unsupervised Mode = "unsupervised" // allows every call that matches no deny or ask rule
)

// Modes returns the modes, from least to most permissive.
func Modes() []Mode {
	return []Mode{Plan, DontAsk, Supervise, AcceptEdits, Sandboxed, Unsupervised}
}

// ParseMode parses a mode name or alias, ignoring case, dashes and underscores.
func ParseMode(name string) (Mode, error) {
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.TrimSpace(name))) {
	case "plan", "readonly":
		return Plan, nil
	case "dontask":
		return DontAsk, nil
	case "supervise", "default", "manual":
		return Supervise, nil
	case "acceptedits", "autoedit":
		return AcceptEdits, nil
	case "sandboxed", "auto":
		return Sandboxed, nil
	case "unsupervised", "bypasspermissions", "godmode":
		return Unsupervised, nil
	}
	var names []string
	for _, mode := range Modes() {
		names = append(names, string(mode))
	}
	return "", fmt.Errorf("unknown permission mode %q; %s", name, suggest.FormatHint(name, names))
}

// UnmarshalText parses text with [ParseMode].
func (m *Mode) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMode(string(text))
	return err
}

// ClaudeName is the mode's name in Claude Code's protocol and hook input.
func (m Mode) ClaudeName() string {
	switch m {
	case DontAsk:
		return "dontAsk"
	case Supervise:
		return "default"
	case AcceptEdits:
		return "acceptEdits"
	case Sandboxed:
		return "auto"
	case Unsupervised:
		return "bypassPermissions"
	}
	return string(m)
}

// allowsEdits reports whether the mode allows workspace edits without approval.
func (m Mode) allowsEdits() bool { return m == AcceptEdits || m == Sandboxed || m == Unsupervised }
