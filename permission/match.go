package permission

import (
	"cmp"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
)

// ruleMatcher is a rule compiled against one gate's directories.
type ruleMatcher struct {
	Rule
	toolFamily   string
	verdict      Verdict
	textPatterns []string // command, name or host patterns, with wildcards
	globs        []pathGlob
	grantID      *int // identifies temporary rules that are revoked together
}

// wildcard represents * in a compiled pattern. It equals the placeholder for unknown
// text in a command, so that only * matches such text.
const wildcard = shellanalysis.Unknown

// pathGlob matches the paths under base whose leading components match pattern.
// An empty pattern matches every path under base.
type pathGlob struct{ baseDir, pattern string }

func (s *sharedState) compileRules(rules []Rule, verdict Verdict) []ruleMatcher {
	matchers := make([]ruleMatcher, len(rules))
	for i, rule := range rules {
		m := ruleMatcher{Rule: rule, toolFamily: tools.RuleFamily(rule.Tool), verdict: verdict}
		switch {
		case rule.Pattern == "":
		case m.toolFamily == tools.Read, m.toolFamily == tools.Edit:
			m.globs = s.compileGlobs(rule, verdict != Allow)
		case m.toolFamily == tools.WebFetch:
			m.textPatterns = []string{strings.ReplaceAll(normalizeHost(strings.TrimPrefix(rule.Pattern, "domain:")), "*", wildcard)}
		default:
			m.textPatterns = compileCommandPattern(rule.Pattern)
		}
		matchers[i] = m
	}
	return matchers
}

// appliesToTool reports whether the rule applies to the named tool.
func (m *ruleMatcher) appliesToTool(name string) bool {
	server, isMCP := strings.CutPrefix(m.Tool, tools.MCPPrefix)
	switch {
	case !isMCP:
		return m.Tool == name || m.Tool == tools.Edit && tools.RuleFamily(name) == tools.Edit
	case strings.Contains(server, "*"):
		return matchText(strings.ReplaceAll(m.Tool, "*", wildcard), name)
	}
	return m.Tool == name || !strings.Contains(server, "__") && strings.HasPrefix(name, m.Tool+"__")
}

// compileCommandPattern compiles a command pattern. A pattern that ends in " *"
// yields a second form that matches the command without arguments.
func compileCommandPattern(pattern string) []string {
	if prefix, ok := strings.CutSuffix(pattern, ":*"); ok {
		pattern = strings.TrimSpace(prefix) + " *"
	}
	text := strings.NewReplacer(`\*`, "*", `\(`, "(", `\)`, ")", "*", wildcard).Replace(pattern)
	if commandPrefix, ok := strings.CutSuffix(text, " "+wildcard); ok {
		return []string{text, commandPrefix}
	}
	return []string{text}
}

// escapeCommand returns a pattern that matches exactly text.
func escapeCommand(text string) string { return shellanalysis.Escape(text, "*()") }

func (m *ruleMatcher) matchesText(text string) bool {
	return slices.ContainsFunc(m.textPatterns, func(pattern string) bool { return matchText(pattern, text) })
}

// couldMatchText reports whether text matches for some value of its unknown parts.
func (m *ruleMatcher) couldMatchText(text string) bool {
	if shellanalysis.IsKnown(text) {
		return false
	}
	knownWords := strings.Join(slices.DeleteFunc(strings.Split(text, " "), func(word string) bool { return strings.Trim(word, wildcard) == "" }), " ")
	return m.matchesText(knownWords) || slices.ContainsFunc(m.textPatterns, func(pattern string) bool {
		if shellanalysis.IsKnown(pattern) {
			return matchText(text, pattern) || matchText(knownWords, pattern)
		}
		// Both strings contain a wildcard, so only their literal prefixes and suffixes can conflict.
		patternStart, patternEnd := splitKnownAffixes(pattern)
		start, end := splitKnownAffixes(text)
		return (strings.HasPrefix(start, patternStart) || strings.HasPrefix(patternStart, start)) &&
			(strings.HasSuffix(end, patternEnd) || strings.HasSuffix(patternEnd, end))
	})
}

// splitKnownAffixes returns the text before the first wildcard and after the last.
func splitKnownAffixes(text string) (start, end string) {
	start, _, _ = strings.Cut(text, wildcard)
	return start, text[strings.LastIndex(text, wildcard)+1:]
}

func matchText(pattern, text string) bool {
	start, remainder, hasWildcard := strings.Cut(pattern, wildcard)
	if !hasWildcard {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, start)
	for ok {
		var segment string
		segment, remainder, hasWildcard = strings.Cut(remainder, wildcard)
		if !hasWildcard {
			return strings.HasSuffix(text, segment)
		}
		_, text, ok = strings.Cut(text, segment)
	}
	return false
}

func normalizeHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
}

func (m *ruleMatcher) matchesHost(host, port string) bool {
	return m.matchesText(host) || m.matchesText("["+host+"]") || m.matchesText(net.JoinHostPort(host, port))
}

// compileGlobs compiles the path pattern of rule into absolute globs. If the pattern is ambiguous
// and isRestriction is set (a deny or ask rule), it returns every interpretation.
func (s *sharedState) compileGlobs(rule Rule, isRestriction bool) []pathGlob {
	pattern := strings.TrimSuffix(rule.Pattern, "/")
	root := cmp.Or(rule.Source.Root, s.config.Cwd)
	baseDirs := []string{s.config.Cwd}
	workspaceRelative := true
	switch {
	case strings.HasPrefix(rule.Pattern, "//"):
		baseDirs = []string{"/"}
		workspaceRelative = false
	case pathutil.HasHomePrefix(pattern):
		baseDirs = []string{cmp.Or(s.config.Home, "/~")}
		pattern = pattern[1:]
		workspaceRelative = false
	case strings.HasPrefix(rule.Pattern, "/"):
		baseDirs = []string{root}
		// Also interpret the pattern as an absolute path, unless that would match the entire workspace.
		if absoluteGlob := anchorGlob("/", pattern); isRestriction && (!pathutil.IsWithin(s.config.Cwd, absoluteGlob.baseDir) || absoluteGlob.pattern != "" && absoluteGlob.baseDir == s.config.Cwd) {
			baseDirs = append(baseDirs, "/")
		}
	default:
		if !strings.Contains(pattern, "/") && pattern != "." && pattern != ".." {
			pattern = "**/" + pattern
		}
		if isRestriction {
			baseDirs = slices.Concat(baseDirs, s.config.Roots)
		}
	}
	var globs []pathGlob
	for _, dir := range baseDirs {
		unresolvedGlob := anchorGlob(dir, pattern)
		// Symlinks in the repository must not extend the scope of an allow rule.
		resolvedGlob := anchorGlob(pathutil.Resolve(dir), pattern)
		if isRestriction || !workspaceRelative {
			resolvedGlob.baseDir = pathutil.Resolve(resolvedGlob.baseDir)
		}
		for _, g := range []pathGlob{unresolvedGlob, resolvedGlob} {
			if !slices.Contains(globs, g) {
				globs = append(globs, g)
			}
		}
	}
	return globs
}

const globMetacharacters = `*?[]{}()\`

// anchorGlob returns a glob whose base is dir joined with the literal leading components of pattern.
func anchorGlob(dir, pattern string) pathGlob {
	for pattern != "" {
		name, remainder, _ := strings.Cut(pattern, "/")
		literal := shellanalysis.Unescape(name, globMetacharacters)
		if strings.ContainsAny(name, "*?[{") && shellanalysis.Escape(literal, globMetacharacters) != name {
			break
		}
		if filepath.VolumeName(literal) != "" {
			dir = ""
			literal += `\`
		}
		dir = filepath.Join(dir, literal)
		pattern = remainder
	}
	if pattern == "**" {
		pattern = ""
	}
	return pathGlob{dir, pattern}
}

// matchesPath reports whether a glob of m matches path. Deny and ask rules ignore
// case and Unicode normalization, as some file systems do.
func (m *ruleMatcher) matchesPath(path string) bool {
	for _, g := range m.globs {
		if g.matchesPath(path, m.verdict != Allow) {
			return true
		}
	}
	return false
}

func (g pathGlob) matchesPath(path string, ignoreCase bool) bool {
	if ignoreCase {
		path = norm.NFC.String(path)
		g = pathGlob{norm.NFC.String(g.baseDir), norm.NFC.String(g.pattern)}
	}
	remainder, ok := cutDirPrefix(path, g.baseDir, ignoreCase)
	if !ok || g.pattern == "" {
		return ok
	}
	pattern := g.pattern
	if ignoreCase {
		pattern = strings.ToLower(pattern)
		remainder = strings.ToLower(remainder)
	}
	// Fast path for **/name, the most common pattern, which searches match against every file.
	if name, ok := strings.CutPrefix(pattern, "**/"); ok && !strings.Contains(name, "/") {
		for part := range strings.SplitSeq(remainder, "/") {
			if part != "" && doublestar.MatchUnvalidated(name, part) {
				return true
			}
		}
		return false
	}
	return remainder != "" && (doublestar.MatchUnvalidated(pattern, remainder) || doublestar.MatchUnvalidated(pattern+"/**", remainder))
}

// cutDirPrefix returns the clean path relative to dir, with forward slashes. ok is false if it is outside dir.
func cutDirPrefix(path, dir string, ignoreCase bool) (remainder string, ok bool) {
	if ignoreCase && len(path) >= len(dir) && strings.EqualFold(path[:len(dir)], dir) {
		dir = path[:len(dir)]
	}
	if !pathutil.IsWithin(path, dir) {
		return "", false
	}
	return strings.TrimPrefix(filepath.ToSlash(path[len(dir):]), "/"), true
}
