package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/llm"
)

const (
	// maxSearchResults bounds the definitions that the hint for an unknown name lists.
	maxSearchResults = 20
	// shortDescriptionLength applies to agents and to search results.
	shortDescriptionLength = 250
)

// getListingLimit returns the maximum size in bytes of one listing: 5% of a
// context window of windowTokens, which is zero if unknown.
func getListingLimit(windowTokens int) int {
	const assumedWindow, largestCountedWindow = 64_000, 200_000
	return min(cmp.Or(windowTokens, assumedWindow), largestCountedWindow) * llm.BytesPerToken / 20
}

// AgentListing returns one line per agent for the description of a tool,
// shortened to suit a context window of windowTokens (zero if unknown).
func (p *Project) AgentListing(windowTokens int) string {
	return formatListing(p.Agents, "\n", shortDescriptionLength, getListingLimit(windowTokens))
}

// formatListing lists definitions in at most maxBytes, each after linePrefix. It
// shortens the descriptions first, then omits them, and then omits names.
func formatListing[D definitionHolder](definitions []D, linePrefix string, descriptionLength, maxBytes int) string {
	const minDescriptionLength = 50
	for ; descriptionLength >= minDescriptionLength; descriptionLength = descriptionLength * 3 / 4 {
		if listing := formatLines(definitions, linePrefix, descriptionLength); len(listing) <= maxBytes {
			return listing
		}
	}
	listing := fmt.Sprintf("\nThe %d entries exceed the listing limit. Pass keywords as the name to search. Names include:", len(definitions))
	for _, name := range listNames(definitions) {
		if len(listing)+len(" ")+len(name) > maxBytes {
			break
		}
		listing += " " + name
	}
	return listing
}

func formatLines[D definitionHolder](definitions []D, linePrefix string, descriptionLength int) string {
	var lines strings.Builder
	for _, entry := range definitions {
		fmt.Fprintf(&lines, "%s%s: %s", linePrefix, entry.base().Name, sanitize.Line(entry.base().Description, descriptionLength))
	}
	return lines.String()
}

func listNames[D definitionHolder](definitions []D) (names []string) {
	for _, entry := range definitions {
		names = append(names, entry.base().Name)
	}
	return names
}

// formatHint ends the error for an unknown name. With too many definitions to
// list, it treats query as keywords and lists the best matches.
func formatHint[D definitionHolder](definitions []D, query string) string {
	names := listNames(definitions)
	if len(definitions) <= maxSearchResults {
		return suggest.FormatHint(query, names)
	}
	matches := searchDefinitions(definitions, query)
	if len(matches) > 0 {
		topMatches := matches[:min(len(matches), maxSearchResults)]
		return fmt.Sprintf("the best %d of %d keyword matches are:%s", len(topMatches), len(matches), formatLines(topMatches, "\n- ", shortDescriptionLength))
	}
	if nearestMatch := suggest.FindNearest(query, names); nearestMatch != "" {
		return "did you mean " + nearestMatch + "?"
	}
	return fmt.Sprintf("none of the %d names and descriptions matches; try other keywords", len(definitions))
}

// searchDefinitions returns the definitions whose name or description contains a
// word of query, ignoring case. Those that contain more words come first.
func searchDefinitions[D definitionHolder](definitions []D, query string) (matches []D) {
	keywords := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return strings.ContainsRune(" \t\n,-_:/", r) })
	matchCounts := map[*definition]int{}
	for _, entry := range definitions {
		text := strings.ToLower(entry.base().Name + " " + entry.base().Description)
		for _, keyword := range keywords {
			if strings.Contains(text, keyword) {
				matchCounts[entry.base()]++
			}
		}
		if matchCounts[entry.base()] > 0 {
			matches = append(matches, entry)
		}
	}
	slices.SortStableFunc(matches, func(a, b D) int { return matchCounts[b.base()] - matchCounts[a.base()] })
	return matches
}
