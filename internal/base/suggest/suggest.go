// Package suggest finds the closest valid name for a misspelled one.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// FindNearest returns the element of names with the smallest edit distance to input, or "" if all
// exceed the threshold.
func FindNearest(input string, names []string) string {
	nearestMatch := ""
	threshold := float64(min(3, len(input)/2+1))
	for _, name := range names {
		if float64(len(input)-len(name)) >= threshold {
			continue // The length difference alone exceeds the threshold; skip the quadratic computation.
		}
		if d := computeEditDistance(strings.ToLower(input), strings.ToLower(name)); d < threshold {
			nearestMatch = name
			threshold = d
		}
	}
	return nearestMatch
}

// computeEditDistance returns the Levenshtein distance, except that one adjacent transposition,
// the most common typo, costs 0.5.
func computeEditDistance(input, name string) float64 {
	for i := 1; i < len(input) && len(input) == len(name); i++ {
		if input[i-1] != name[i-1] && input[:i-1]+input[i:i+1]+input[i-1:i]+input[i+1:] == name {
			return 0.5
		}
	}
	return float64(levenshtein.ComputeDistance(input, name))
}

// FormatHint returns the suffix for an error about an unknown input: the nearest of names, or else the full list.
func FormatHint(input string, names []string) string {
	if nearestMatch := FindNearest(input, names); nearestMatch != "" {
		return "did you mean " + nearestMatch + "?"
	}
	return "the choices are " + strings.Join(names, ", ")
}
