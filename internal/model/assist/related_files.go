package assist

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/errand/errand/internal/tools"
)

// Limits of prefetching, per prompt. A CPU processes only tens of prompt tokens
// a second, so an irrelevant file is expensive.
const (
	maxPrefetchFiles = 4
	maxPrefetchBytes = 6000
	maxListedFiles   = 20_000
)

var importLinePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^.*\b(import|require|include|use|source)\b.*$`)
})

// references are the words by which a transcript may refer to files.
type references struct {
	// paths are the words of the prompt and of failure output. Each may be a path or its end.
	paths []string
	// stems are the words of the prompt, and of the names and import lines of the
	// files already read. Each may be a file name without its extension.
	stems []string
}

func collectReferences(t *transcript) (found references) {
	text := t.prompt + "\n" + t.feedback
	found.stems = splitWords(t.prompt, "_-")
	if command, hasCommand := t.findLastCommand(); hasCommand && command.result.Failed {
		text += "\n" + command.result.Text()
	}
	for _, word := range splitWords(text, "_-./") {
		found.paths = append(found.paths, path.Clean(strings.TrimRight(word, ".")))
	}
	for _, filePath := range t.listKnownPaths() {
		content, _ := t.getContent(filePath)
		imports := strings.Join(importLinePattern().FindAllString(content, -1), "\n")
		found.stems = slices.Concat(found.stems, splitWords(getStem(filePath), ""), splitWords(imports, "_-"))
	}
	return found
}

// splitWords returns the runs of letters, digits and punctuation in text.
func splitWords(text, punctuation string) []string {
	return strings.FieldsFunc(text, func(char rune) bool {
		return !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune(punctuation, char)
	})
}

func getStem(filePath string) string {
	return strings.TrimSuffix(path.Base(filePath), path.Ext(filePath))
}

// findRelatedFiles returns the unread files that t refers to unambiguously:
// those that the prompt or a failure names, then those that a file already read
// imports or is named after, as cart_test.go is after cart.go.
func (w Workspace) findRelatedFiles(ctx context.Context, t *transcript) (relatedPaths []string) {
	remainingFiles := maxPrefetchFiles
	remainingBytes := maxPrefetchBytes
	for _, access := range t.exchanges {
		if access.Name == tools.Read {
			remainingFiles--
			remainingBytes -= len(access.result.Text())
		}
	}
	if remainingFiles <= 0 || t.endsWithChange() {
		return nil
	}
	accessedPaths := t.listPaths()
	byName, byStem := w.indexFiles(ctx, accessedPaths)
	addIfUnique := func(candidates []string) {
		if len(candidates) != 1 || len(relatedPaths) == remainingFiles || slices.Contains(relatedPaths, candidates[0]) || slices.Contains(accessedPaths, candidates[0]) {
			return
		}
		absolutePath := filepath.Join(w.Dir, candidates[0])
		info, err := os.Lstat(absolutePath)
		if err == nil && info.Mode().IsRegular() && info.Size() <= int64(min(remainingBytes, maxDraftBytes)) && w.CanRead(absolutePath) {
			relatedPaths = append(relatedPaths, candidates[0])
			remainingBytes -= int(info.Size())
		}
	}
	found := collectReferences(t)
	for _, word := range found.paths {
		word = strings.TrimPrefix(word, filepath.ToSlash(w.Dir)+"/")
		candidates := byName[path.Base(word)]
		if slices.Contains(candidates, word) {
			candidates = []string{word}
		}
		addIfUnique(slices.DeleteFunc(slices.Clone(candidates), func(candidate string) bool { return !strings.HasSuffix("/"+candidate, "/"+word) }))
	}
	for _, word := range found.stems {
		addIfUnique(byStem[word])
	}
	return relatedPaths
}

// indexFiles maps base names to paths, and stems to the paths that have an
// extension and are not in accessedPaths.
func (w Workspace) indexFiles(ctx context.Context, accessedPaths []string) (byName, byStem map[string][]string) {
	byName = map[string][]string{}
	byStem = map[string][]string{}
	fileCount := 0
	for filePath := range w.ListFiles(ctx) {
		name := path.Base(filePath)
		stem := getStem(filePath)
		byName[name] = append(byName[name], filePath)
		if stem != name && !slices.Contains(accessedPaths, filePath) {
			byStem[stem] = append(byStem[stem], filePath)
		}
		fileCount++
		if fileCount == maxListedFiles {
			break
		}
	}
	return byName, byStem
}
