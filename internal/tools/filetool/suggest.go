package filetool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/errand/errand/tool"
)

// suggestSimilarPath converts a not-found error for t into one that names the most similar file.
// It examines at most maxNames files under the working directory.
func (f *Files) suggestSimilarPath(ctx context.Context, call *tool.Call, t targetPath, err error) error {
	const maxNames = 20_000
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	root := f.getWorkingDir()
	missingPath := t.name
	missingName := filepath.Base(t.path)
	bestPath := ""
	bestScore := 0.0
	examinedCount := 0
	for entry := range f.newSearchTree(root, call.Hidden, nil).Files(ctx) {
		examinedCount++
		if examinedCount > maxNames {
			break
		}
		if similarityScore := computeSimilarity(missingName, entry.Name()); similarityScore >= 0.6 && entry.Rel != missingPath {
			if score := 2*similarityScore + computeSimilarity(missingPath, entry.Rel); score > bestScore {
				bestPath = entry.Rel
				bestScore = score
			}
		}
	}
	if bestPath == "" {
		return fmt.Errorf("%s does not exist; paths are relative to %s; use Glob", t.name, f.Dir)
	}
	return fmt.Errorf("%s does not exist; did you mean %s?", t.name, bestPath)
}

// computeSimilarity returns the case-insensitive Dice coefficient of the byte bigrams of a and b, from 0 to 1.
func computeSimilarity(a, b string) float64 {
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	if a == b {
		return 1
	}
	var bigramCounts [512]int16
	getCounter := func(s string, i int) *int16 { return &bigramCounts[(int(s[i-1])*31+int(s[i]))%len(bigramCounts)] }
	for i := 1; i < len(a); i++ {
		*getCounter(a, i)++
	}
	sharedCount := 0
	for i := 1; i < len(b); i++ {
		if count := getCounter(b, i); *count > 0 {
			*count--
			sharedCount++
		}
	}
	return float64(2*sharedCount) / float64(max(len(a)+len(b)-2, 1))
}
