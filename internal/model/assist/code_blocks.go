package assist

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/verification"
)

const codeFence = "```"

// These are the fractions of a file's distinct words that a draft must retain.
const (
	// minRetention applies to a block that was requested as one complete file.
	minRetention = 0.5
	// minUnpromptedRetention applies to a block in free text, which is often an excerpt.
	minUnpromptedRetention = 0.85
)

type file struct{ path, content string }

// extractCodeBlocks returns the content of each closed code block in text.
func extractCodeBlocks(text string) (blocks []string) {
	var block *strings.Builder
	for line := range strings.Lines(text) {
		info, isFence := strings.CutPrefix(strings.TrimRight(line, " \r\n"), codeFence)
		switch {
		case block == nil && isFence && !strings.Contains(strings.TrimSpace(info), " "):
			block = &strings.Builder{}
			if strings.HasPrefix(info, "#!") { // code directly after a prefilled fence
				block.WriteString(info + "\n")
			}
		case block != nil && isFence && info == "":
			blocks = append(blocks, block.String())
			block = nil
		case block != nil && isFence:
			return blocks // the fences are nested or unbalanced
		case block != nil:
			block.WriteString(line)
		}
	}
	return blocks
}

// matchDrafts assigns each block to the candidate that it retains most of, and
// returns the complete new versions. For each file the last complete block
// counts. Changes to tests are dropped if another file changes too. If there is
// no complete version, incompleteDraft is the file that the last excerpt came from.
func matchDrafts(blocks []string, candidates []file) (drafts []file, incompleteDraft *file) {
	for _, block := range blocks {
		bestMatch := slices.MaxFunc(candidates, func(a, b file) int {
			return cmp.Compare(measureSimilarity(a.content, block), measureSimilarity(b.content, block))
		})
		draft := stripFileLabel(block, bestMatch)
		switch {
		case slices.Equal(strings.Fields(draft), strings.Fields(bestMatch.content)) && len(blocks) > 1, draft == bestMatch.content:
		case measureRetention(bestMatch.content, draft) >= minUnpromptedRetention && startsAlike(bestMatch.content, draft) && !hasElision(bestMatch.content, draft):
			drafts = slices.DeleteFunc(drafts, func(earlierDraft file) bool { return earlierDraft.path == bestMatch.path })
			drafts = append(drafts, file{bestMatch.path, draft})
		case measureSimilarity(bestMatch.content, draft) > 0 && (incompleteDraft == nil || !verification.IsTestFile(bestMatch.path)):
			incompleteDraft = &bestMatch
		}
	}
	isTest := func(draft file) bool { return verification.IsTestFile(draft.path) }
	if sourceFiles := slices.DeleteFunc(slices.Clone(drafts), isTest); len(sourceFiles) > 0 || incompleteDraft != nil && !isTest(*incompleteDraft) {
		drafts = sourceFiles
	}
	return drafts, incompleteDraft
}

// startsAlike reports whether draft has a line that starts with the first word
// of originalContent. An excerpt usually lacks the package clause or the imports.
func startsAlike(originalContent, draft string) bool {
	words := strings.Fields(originalContent)
	return len(words) == 0 || strings.Contains("\n"+draft, "\n"+words[0])
}

// elisionPattern matches a line that stands for omitted code, as in "// ... rest of the file".
var elisionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\s*(\.\.\.|…)\s*$|^\s*(#|//|/\*|--|<!--)\s*(\.\.\.|…|.*\b(rest of the|existing code|unchanged|remains? the same|same as before)\b)`)
})

// hasElision reports whether draft replaces lines of originalContent with a placeholder.
func hasElision(originalContent, draft string) bool {
	hasPlaceholder := false
	missingLineCount := 0
	for line := range strings.Lines(originalContent) {
		if strings.TrimSpace(line) != "" {
			missingLineCount++
		}
	}
	for line := range strings.Lines(draft) {
		switch line = strings.TrimSpace(line); {
		case elisionPattern().MatchString(line) && !strings.Contains(originalContent, line):
			hasPlaceholder = true
		case line != "":
			missingLineCount--
		}
	}
	return hasPlaceholder && missingLineCount > 0
}

// measureRetention returns the fraction of the distinct words of originalContent that occur in draft.
func measureRetention(originalContent, draft string) float64 {
	originalWords := slices.Compact(slices.Sorted(slices.Values(splitWords(originalContent, "_"))))
	draftWords := slices.Sorted(slices.Values(splitWords(draft, "_")))
	if len(originalWords) == 0 {
		return 1
	}
	retainedCount := 0
	for _, word := range originalWords {
		if _, found := slices.BinarySearch(draftWords, word); found {
			retainedCount++
		}
	}
	return float64(retainedCount) / float64(len(originalWords))
}

// measureSimilarity is symmetric, and ranges from 0 to 1.
func measureSimilarity(a, b string) float64 { return measureRetention(a, b) * measureRetention(b, a) }

// stripFileLabel removes a first line of draft that only names the file, as in
// "# a.py" or "a.txt:", unless the original starts with it too.
func stripFileLabel(draft string, originalFile file) string {
	firstLine, remainder, _ := strings.Cut(draft, "\n")
	label := strings.Trim(firstLine, "#/*-;: ")
	isLabel := strings.TrimSpace(remainder) != "" && (label == originalFile.path || label == path.Base(originalFile.path))
	if isLabel && !strings.HasPrefix(originalFile.content, firstLine) {
		return strings.TrimLeft(remainder, "\n")
	}
	return draft
}
