package permission

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/base/shellquote"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
)

// Source describes where rules were defined.
type Source struct {
	// Name is shown with every decision: a flag such as "--deny", or a file.
	Name string
	// Root is the base directory of a pattern such as /src/**. The default
	// is the working directory.
	Root string
	// Lenient skips rules for unknown tools, for settings files that are
	// shared with other agents.
	Lenient bool
	// Tools lists the custom tool names that are valid in addition to the built-in ones.
	Tools []string
}

// Rule matches a tool, or a subset of its calls. Create one with [ParseRules].
type Rule struct {
	Tool string
	// Pattern is the text in parentheses. An empty pattern matches every call.
	Pattern string
	Source  Source
}

// NewReadRule returns the rule that matches reads of absolutePath or of anything below it.
func NewReadRule(absolutePath string, source Source) Rule {
	return Rule{Tool: tools.Read, Pattern: "/" + shellanalysis.Escape(filepath.ToSlash(absolutePath), globMetacharacters), Source: source}
}

// String formats the rule in the syntax that [ParseRules] accepts.
func (r Rule) String() string {
	if r.Pattern == "" {
		return r.Tool
	}
	return r.Tool + "(" + r.Pattern + ")"
}

// ErrUnknownTool is wrapped by errors that report an unrecognized tool name.
var ErrUnknownTool = errors.New("unknown tool")

// ParseRules parses a list of rules separated by commas or whitespace outside parentheses,
// such as "Read, Bash(git log *)".
func ParseRules(text string, source Source) ([]Rule, error) {
	var rules []Rule
	for {
		text = strings.TrimLeftFunc(text, isSeparator)
		if text == "" {
			return rules, nil
		}
		end, isBalanced := findRuleEnd(text)
		rule, err := parseRule(text[:end], source)
		// Other agents store commands unescaped, one rule per string.
		if err == nil && !isBalanced && !source.Lenient {
			err = errors.New(`a rule must end with its matching closing parenthesis; escape an unbalanced one as \( or \)`)
		}
		switch {
		case err == nil:
			rules = append(rules, rule)
		case !source.Lenient || !errors.Is(err, ErrUnknownTool):
			return nil, fmt.Errorf("rule %q: %w%s", text[:end], err, formatCommandHint(text, err))
		}
		text = text[end:]
	}
}

// formatCommandHint suggests a Bash rule if text appears to be a shell command, such as "git push".
func formatCommandHint(text string, err error) string {
	command, _, _ := strings.Cut(text, ",")
	if !errors.Is(err, ErrUnknownTool) || !unicode.IsLower(rune(text[0])) || strings.Contains(command, "(") {
		return ""
	}
	return fmt.Sprintf("; for a command, write %s", shellquote.Quote("Bash("+strings.TrimRight(command, " *")+" *)"))
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// findRuleEnd returns the index of the first separator outside parentheses, and reports
// whether the preceding rule is balanced and ends at its closing parenthesis.
func findRuleEnd(text string) (end int, isBalanced bool) {
	depth := 0
	closeIndex := -1
	for end = 0; end < len(text); {
		r, size := utf8.DecodeRuneInString(text[end:])
		if depth == 0 && isSeparator(r) {
			break
		}
		switch isEscaped := depth > 0 && text[end-1] == '\\'; {
		case r == '(' && !isEscaped:
			depth++
		case r == ')' && !isEscaped && depth > 0:
			depth--
			if depth == 0 && closeIndex < 0 {
				closeIndex = end + 1
			}
		}
		end += size
	}
	return end, depth == 0 && (closeIndex < 0 || closeIndex == end)
}

func parseRule(text string, source Source) (Rule, error) {
	// A rule pasted from a web page may contain invisible characters and never match.
	for _, r := range text {
		if r > unicode.MaxASCII && !unicode.IsPrint(r) {
			return Rule{}, fmt.Errorf("contains the invisible character %U; replace it with an ASCII space or *", r)
		}
	}
	name, remainder, hasPattern := strings.Cut(text, "(")
	pattern, isClosed := strings.CutSuffix(remainder, ")")
	switch {
	case name == "":
		return Rule{}, errors.New("a tool name must immediately precede the parenthesis, as in Bash(git log *)")
	case hasPattern && !isClosed:
		return Rule{}, errors.New("a rule must end with a closing parenthesis")
	}
	name, err := ToolName(name, source.Tools...)
	if err != nil {
		return Rule{}, err
	}
	rule := Rule{Tool: name, Pattern: strings.TrimSpace(pattern), Source: source}
	if hasPattern && rule.Pattern == "" {
		return Rule{}, fmt.Errorf("the pattern must not be empty; use %s without parentheses to match every call", name)
	}
	if strings.HasSuffix(rule.Pattern, `\`) && !source.Lenient {
		return Rule{}, errors.New("the pattern must not end with a backslash")
	}
	if rule.Pattern == "*" {
		rule.Pattern = ""
	}
	return rule, rule.validatePattern()
}

func (r Rule) validatePattern() error {
	if r.Pattern == "" {
		return nil
	}
	switch tools.RuleFamily(r.Tool) {
	case tools.Bash, tools.Agent, tools.Skill:
		if strings.TrimSuffix(r.Pattern, ":*") == "" {
			return errors.New("a prefix is required before :*, as in Bash(npm:*)")
		}
	case tools.Read, tools.Edit:
		if !doublestar.ValidatePattern(r.Pattern) {
			return errors.New("the path is not a valid glob; check for an unclosed [ or {")
		}
	case tools.WebFetch:
		host, ok := strings.CutPrefix(r.Pattern, "domain:")
		host = strings.TrimSpace(host)
		if !ok || host == "" || strings.ContainsAny(host, "/ @") {
			return errors.New("the pattern must be a host without a scheme or path, as in WebFetch(domain:example.com)")
		}
	default:
		return fmt.Errorf("tool %s takes no pattern; remove the parentheses", r.Tool)
	}
	return nil
}

// ToolNames lists the built-in tools.
func ToolNames() []string {
	names := tools.SelectNames(func(spec tools.Spec) bool { return !spec.Implicit })
	slices.Sort(names)
	return names
}

// ToolName returns the canonical name of a built-in, MCP or custom tool. name may be
// an alias or differ in case. For an unrecognized name the error wraps [ErrUnknownTool].
func ToolName(name string, customNames ...string) (string, error) {
	knownNames := slices.Concat(customNames, ToolNames())
	server, isMCP := strings.CutPrefix(name, tools.MCPPrefix)
	if slices.Contains(knownNames, name) || isMCP && server != "" && !strings.Contains(server, ")") {
		return name, nil
	}
	for _, candidate := range knownNames {
		if strings.EqualFold(name, candidate) {
			return candidate, nil
		}
	}
	if canonicalName, found := tools.ResolveAlias(name); found {
		return canonicalName, nil
	}
	return "", fmt.Errorf("%w %q; %s", ErrUnknownTool, name, suggest.FormatHint(name, append(knownNames, "mcp__SERVER__TOOL")))
}
