package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
)

func prefixLines(text string) string { return "  | " + strings.ReplaceAll(text, "\n", "\n  | ") + "\n" }

// printEscaped prints text for the user to review. It replaces invisible and layout-changing
// characters, such as escape sequences and bidirectional marks, with their code points.
func (a *app) printEscaped(text string) error {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "<%U>", r)
		}
	}
	text = out.String()
	if !isTerminal(a.stdout) {
		text = sanitize.Log(text)
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}

// promptForLine reads a line from the terminal in raw mode. It restores the terminal on return, or when ctx is canceled.
func (a *app) promptForLine(ctx context.Context, prompt string, readLine func(*term.Terminal) (string, error)) (string, error) {
	savedState, err := term.MakeRaw(int(a.stdin.Fd()))
	if err != nil {
		return "", err
	}
	restoreTerminal := func() { _ = term.Restore(int(a.stdin.Fd()), savedState) }
	defer restoreTerminal()
	defer context.AfterFunc(ctx, restoreTerminal)()
	line, err := readLine(term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stderr}, prompt))
	if err != nil {
		fmt.Fprint(a.stderr, "\r\n")
		return "", agent.Fail(agent.Interrupted, "the prompt was canceled; no changes were made")
	}
	return line, nil
}

// requireConfirmation returns an error unless the user enters "y" or "yes".
func (a *app) requireConfirmation(ctx context.Context, question string) error {
	answer, err := a.promptForLine(ctx, question+" [y/N] ", (*term.Terminal).ReadLine)
	answer = strings.ToLower(strings.TrimSpace(answer))
	if err == nil && answer != "y" && answer != "yes" {
		return agent.Fail(agent.DuringExecution, "not confirmed; no changes were made")
	}
	return err
}

// promptForSecret is like promptForLine, with echo disabled.
func (a *app) promptForSecret(ctx context.Context, prompt string) (string, error) {
	return a.promptForLine(ctx, prompt, func(t *term.Terminal) (string, error) { return t.ReadPassword(prompt) })
}
