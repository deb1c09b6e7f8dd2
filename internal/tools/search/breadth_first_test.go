package search

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOutwardIsBreadthFirstAndStopsEarly(t *testing.T) {
	root := t.TempDir()
	expected := []string{root}
	for _, format := range []string{"%03d", "%03d/inner"} {
		for i := range 300 {
			expected = append(expected, filepath.Join(root, fmt.Sprintf(format, i)))
			if err := os.Mkdir(expected[len(expected)-1], 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	const maxVisits = 500
	var actual []string
	WalkBreadthFirst([]string{root}, func(dir string, entries []fs.DirEntry) (subdirs []string, _ bool) {
		for _, entry := range entries {
			subdirs = append(subdirs, filepath.Join(dir, entry.Name()))
		}
		actual = append(actual, dir)
		return subdirs, len(actual) < maxVisits
	})
	if !slices.Equal(actual, expected[:maxVisits]) {
		t.Errorf("visited directories: expected %q, actual %q", expected[:maxVisits], actual)
	}
}
