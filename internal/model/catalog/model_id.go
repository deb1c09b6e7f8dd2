package catalog

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// lookupWithAliases finds the row of id, of id without its snapshot date, or of
// the model that the vendor serves under that alias.
func lookupWithAliases(provider, id string) (modelInfo, bool) {
	if f, ok := lookupModel(provider, id); ok {
		return f, true
	}
	undatedID := trimSnapshotDate(id)
	if f, ok := lookupModel(provider, undatedID); ok {
		return f, true
	}
	return lookupModel(provider, undatedID+"-sol") // OpenAI serves "gpt-5.6" as "gpt-5.6-sol".
}

// trimSnapshotDate removes a suffix such as "-2026-03-05", "-20251001" or "@20251001".
func trimSnapshotDate(id string) string {
	id, _, _ = strings.Cut(id, "@")
	for _, layout := range []string{"-2006-01-02", "-20060102"} {
		start := max(len(id)-len(layout), 0)
		if _, err := time.Parse(layout, id[start:]); err == nil {
			return id[:start]
		}
	}
	return id
}

func isBedrockARN(id string) bool {
	return strings.HasPrefix(id, "arn:aws") && strings.Contains(id, ":bedrock:")
}

// trimBedrockARN returns the resource id of an ARN. For a foundation model or a
// system inference profile, that is the model id.
func trimBedrockARN(id string) string {
	if _, resource, ok := strings.CutLast(id, "/"); ok && isBedrockARN(id) {
		return resource
	}
	return id
}

// toVendorModelID converts the id that a gateway or a cloud gives a model, such as
// "anthropic/claude-opus-4.5" or "eu.anthropic.claude-opus-4-6-v1", to the vendor's.
func toVendorModelID(id string) string {
	if _, name, ok := strings.CutLast(id, "/"); ok {
		id = name
	}
	if _, name, ok := strings.Cut(id, "anthropic."); ok {
		id, _, _ = strings.Cut(name, "-v")
	}
	if strings.HasPrefix(id, "claude-") {
		id = strings.ReplaceAll(id, ".", "-")
	}
	return id
}

// findNewestModel returns the provider's model id that matches pattern with the
// highest version. In pattern, "*" stands for a version number. A pattern without
// "*", or without a match, is returned unchanged.
func findNewestModel(provider, pattern string) string {
	if ids := listModelVersions(provider, pattern); len(ids) > 0 {
		return ids[0]
	}
	return pattern
}

// listModelVersions returns the provider's model ids that match pattern, newest
// first. It returns nil for a pattern without "*".
func listModelVersions(provider, pattern string) (ids []string) {
	prefix, suffix, isPattern := strings.Cut(pattern, "*")
	if !isPattern {
		return nil
	}
	parseIDVersion := func(id string) []int { return parseVersion(strings.TrimSuffix(id[len(prefix):], suffix)) }
	rowPrefix := "\n" + provider + "/" + prefix
	// The table is sorted, so the rows that have the prefix are adjacent.
	for rows := modelTable[max(strings.Index(modelTable, rowPrefix), 0):]; strings.HasPrefix(rows, rowPrefix); {
		remainder, _, _ := strings.Cut(rows[len(rowPrefix):], "\t")
		if id := prefix + remainder; strings.HasSuffix(remainder, suffix) && parseIDVersion(id) != nil {
			ids = append(ids, id)
		}
		rows = rows[1+strings.IndexByte(rows[1:], '\n'):]
	}
	slices.SortStableFunc(ids, func(a, b string) int { return slices.Compare(parseIDVersion(b), parseIDVersion(a)) })
	return ids
}

// parseVersion parses "5.6", "5-6" or Fireworks' "5p6". It returns nil for any
// other text, including a version that is followed by a date.
func parseVersion(text string) []int {
	const maxDigits = 2
	var version []int
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(".-p", r) }) {
		number, err := strconv.Atoi(field)
		if err != nil || len(field) > maxDigits {
			return nil
		}
		version = append(version, number)
	}
	return version
}
