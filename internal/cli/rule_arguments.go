package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/permission"
)

// This file decides where the values of --allow, --deny, --ask and --tools end:
//
//	The flag takes its value and each following argument that is a valid rule.
//	The remaining arguments are the prompt. An argument that could be either is
//	a usage error.
//
// Similarity to a rule only ever produces that error. It never assigns an argument.

// acceptsRuleList reports whether the flag with the given --name takes several rules or tool names.
func acceptsRuleList(name string) bool {
	return name == "--allow" || name == "--deny" || name == "--ask" || name == "--tools"
}

// countLeadingRules returns the number of leading elements of args that are valid rules.
func countLeadingRules(args []string) int {
	for i, arg := range args {
		if !isRuleList(arg) {
			return i
		}
	}
	return len(args)
}

// checkRuleListEnd returns a usage error if the end of flag's rule list is ambiguous. extraRules are the
// arguments consumed after its first value, and promptArgs those that remain before the next flag.
func checkRuleListEnd(flag string, extraRules, promptArgs []string) error {
	if len(promptArgs) == 0 {
		return nil
	}
	// "--deny Bash Edti": the prompt's first argument may be a misspelled rule.
	if resemblesRuleList(promptArgs[0]) {
		return newAmbiguousArgumentError(flag, promptArgs[0])
	}
	// "--deny Bash rm Edit": a valid rule would become part of the prompt.
	if i := slices.IndexFunc(promptArgs, isRuleList); i >= 0 {
		return newAmbiguousArgumentError(flag, promptArgs[i])
	}
	// "--deny Bash Write a poem": the last rule may be the first word of an unquoted prompt.
	if len(extraRules) > 0 && isUnquotedWord(promptArgs[0]) {
		if lastRule := extraRules[len(extraRules)-1]; isLowercaseWord(lastRule[1:]) {
			return newAmbiguousArgumentError(flag, lastRule)
		}
	}
	return nil
}

func newAmbiguousArgumentError(flag, arg string) error {
	var detail string
	if _, err := permission.ParseRules(arg, permission.Source{}); err != nil {
		detail = fmt.Sprintf(" (%v)", err)
	}
	return newUsageError("%s: %q could be a rule or part of the prompt; join rules with commas, and put -- before the prompt%s", flag, arg, detail)
}

// isRuleList reports whether arg consists of one or more valid rules. A bare
// lowercase name, such as "edit", does not qualify.
func isRuleList(arg string) bool {
	rules, err := permission.ParseRules(arg, permission.Source{})
	return err == nil && len(rules) > 0 && !slices.ContainsFunc(splitRules(arg), isLowercaseWord)
}

// resemblesRuleList reports whether arg resembles one rule, or is a list of such
// elements of which at least one names a tool.
func resemblesRuleList(arg string) bool {
	elements := splitRules(arg)
	if slices.ContainsFunc(elements, func(element string) bool { return !resemblesRule(element) }) {
		return false
	}
	return len(elements) == 1 || slices.ContainsFunc(elements, namesTool)
}

// ruleSyntax matches a capitalized name, or any name followed by a parenthesis.
var ruleSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([A-Z][a-z]\w*$|[\w-]*\()`) })

// resemblesRule reports whether element has a parenthesized pattern, or is a
// capitalized name, a tool name in any case, or a misspelled tool name.
func resemblesRule(element string) bool {
	if ruleSyntax().MatchString(element) || namesTool(element) {
		return true
	}
	// A typo adds at most one letter, so README is not a misspelling of Read.
	nearestName := suggest.FindNearest(element, permission.ToolNames())
	return nearestName != "" && len(element) <= len(nearestName)+1
}

func namesTool(rule string) bool {
	name, _, _ := strings.Cut(rule, "(")
	_, err := permission.ToolName(name)
	return err == nil
}

func isLowercaseWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < 'a' || r > 'z' })
}

// isUnquotedWord reports whether arg is a single word. Non-Latin text counts as a
// complete prompt, because some writing systems use no spaces. "-" denotes stdin.
func isUnquotedWord(arg string) bool {
	return arg != "-" && !strings.ContainsFunc(arg, func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxLatin1 })
}

var ruleElement = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:\([^)]*\)?|[^\s,(])+`) })

// splitRules splits text at commas and whitespace outside parentheses.
func splitRules(text string) []string { return ruleElement().FindAllString(text, -1) }
