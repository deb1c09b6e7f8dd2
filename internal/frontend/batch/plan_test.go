package batch

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyOverlappingDirectoriesRunSequentially(t *testing.T) {
	for readOnly, expected := range map[bool]string{false: "acf b d e ", true: "a b c d e f "} {
		newJob := func(id, dir string, inGit bool) plannedTask {
			return plannedTask{ID: id, taskDirectory: &taskDirectory{dir: filepath.FromSlash(dir), inGit: inGit, canWrite: !readOnly}}
		}
		jobs := []plannedTask{
			newJob("a", "/x/sub", false), newJob("b", "/repo", true), newJob("c", "/x", false),
			newJob("d", "/repo", true), newJob("e", "/xy", false), newJob("f", "/x/other", false),
		}
		var actual strings.Builder
		for _, group := range partitionJobs(jobs) {
			for _, j := range group {
				actual.WriteString(j.ID)
			}
			actual.WriteString(" ")
		}
		if actual.String() != expected {
			t.Errorf("read-only %v: expected %q, got %q", readOnly, expected, actual.String())
		}
	}
}
