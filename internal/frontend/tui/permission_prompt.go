package tui

import (
	"context"
	"fmt"
	"strings"

	"github.com/errand/errand"
)

// listAnswerOptions returns the possible answers to the permission prompt q.
func listAnswerOptions(q errand.Question) []dialogOption {
	options := []dialogOption{{"yes", "allow it once"}}
	if len(q.Suggestions) > 0 {
		var rules []string
		for _, rule := range q.Suggestions {
			rules = append(rules, rule.String())
		}
		options = append(options, dialogOption{"always", sanitizeText("allow " + strings.Join(rules, ", ") + " for this session")})
	}
	return append(options, dialogOption{"no", "deny it and continue the run"})
}

func formatPromptTitle(q errand.Question) string {
	qualifier := "this"
	if q.Subagent != "" {
		qualifier = "a subagent's"
	}
	return sanitizeText(fmt.Sprintf("Allow %s %s call? It %s.", qualifier, q.Name, strings.TrimSuffix(q.Reason, ".")))
}

// FormatPermissionPrompt formats the permission prompt q as sanitized plain text, wrapped to width columns, for
// line-oriented interfaces.
func FormatPermissionPrompt(q errand.Question, width int) string {
	l := renderOptions{width: width}
	rows := append(l.renderProposedCall(q), l.wrapWords("", styleNormal, formatPromptTitle(q))...)
	for _, o := range listAnswerOptions(q) {
		rows = append(rows, l.wrapWords(l.renderOptionName(o, len("always"), false), styleNormal, o.description)...)
	}
	return strings.Join(rows, "\n")
}

// ParseAnswer parses input, such as "y", as an answer to q. If input matches no option, ok is false.
func ParseAnswer(q errand.Question, input string) (permit errand.Permit, ok bool) {
	for _, o := range listAnswerOptions(q) {
		if isAbbreviation(strings.TrimSpace(input), o.name) {
			if o.name == "always" {
				permit.Rules = q.Suggestions
			}
			permit.Allow = o.name != "no"
			return permit, true
		}
	}
	return permit, false
}

// canUseTool prints the complete tool call to the scrollback, and then shows a permission prompt.
func (t *Terminal) canUseTool(ctx context.Context, q errand.Question) (errand.Permit, error) {
	if err := ctx.Err(); err != nil {
		return errand.Permit{}, err
	}
	d := &dialog{kind: confirmDialog, title: formatPromptTitle(q), options: listAnswerOptions(q)}
	l := t.screen.currentOptions()
	const footerRows = 5
	rows := t.transcript.printProposedCall(q)
	if rows+len(d.renderRows(l))+footerRows > l.height {
		d.title += fmt.Sprintf(" The call has %d lines; scroll up to see all of them.", rows)
	}
	if !t.screen.showDialog(ctx, d) {
		t.screen.updateModel(func(m *inputModel) { m.handleEscape() }) // also cancel the concurrent tool calls
		t.transcript.printDecision(styleYellow, "not answered")
		return errand.Permit{Interrupt: true, Message: "the user interrupted"}, nil
	}
	permit, _ := ParseAnswer(q, d.options[d.selectedIndex].name)
	switch {
	case !permit.Allow:
		t.transcript.printDecision(styleYellow, "denied")
	case permit.Rules == nil:
		t.transcript.printDecision(styleGreen, "allowed once")
	default:
		t.transcript.printDecision(styleGreen, "allowed for this session")
	}
	return permit, nil
}
