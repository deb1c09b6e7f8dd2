package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
)

// skipWorktreeFiles manages the tracked files that match Read deny rules. Git cannot read them in
// the sandbox and would report them as modified, so their skip-worktree bit is set for the
// duration of the run. Git runs in the sandbox, because writing the index can start a repository's
// filters.
type skipWorktreeFiles struct {
	launcher process.Launcher
	// namesByRoot maps a root to the names of its marked files. The names are also written to a
	// journal file, so that the next run can clear the bits if this run is killed.
	namesByRoot map[string][]string
	stateDir    string
}

func skipDeniedFiles(launcher process.Launcher, p resolvedPaths) *skipWorktreeFiles {
	s := &skipWorktreeFiles{launcher: launcher, namesByRoot: map[string][]string{}, stateDir: p.stateDir}
	for _, root := range p.roots {
		if journal, err := os.ReadFile(s.getJournalPath(root)); err == nil {
			_ = s.clearSkipBits(root, strings.Split(strings.TrimSuffix(string(journal), "\x00"), "\x00"))
		}
		if !slices.ContainsFunc(p.readDenied, func(path string) bool { return pathutil.IsWithin(path, root) }) {
			continue
		}
		if names := s.listTrackedFiles(root, "H", func(name string) bool { return pathutil.IsWithinAny(filepath.Join(root, name), p.readDenied) }); len(names) > 0 {
			s.namesByRoot[root] = names
			_ = os.WriteFile(s.getJournalPath(root), []byte(joinNULTerminated(names)), 0o600)
			_ = s.updateIndex(root, names, "--skip-worktree") // on failure, git reports read errors for these files and stages nothing
		}
	}
	return s
}

func joinNULTerminated(names []string) string {
	return strings.Join(append(slices.Clip(names), ""), "\x00")
}

func (s *skipWorktreeFiles) getJournalPath(root string) string {
	if s.stateDir == "" {
		return ""
	}
	return filepath.Join(s.stateDir, "skipped-"+computeShortHash(root))
}

// listTrackedFiles returns the files in root that have the status tag in `git ls-files -t` and for
// which include returns true.
func (s *skipWorktreeFiles) listTrackedFiles(root, tag string, include func(name string) bool) (names []string) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	entries, _ := git.Repo{Root: root, Launcher: s.launcher}.OutputFields(ctx, "ls-files", "-z", "-t") // a root need not be a repository
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry, tag+" "); ok && include(name) {
			names = append(names, name)
		}
	}
	return names
}

func (s *skipWorktreeFiles) updateIndex(root string, names []string, option string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	repo := git.Repo{Root: root, Launcher: s.launcher}
	if repo.Run(ctx, strings.NewReader(joinNULTerminated(names)), nil, "update-index", option, "-z", "--stdin") != nil {
		return fmt.Errorf("in %s, `git update-index %s` failed for %q; run it manually", root, option, names)
	}
	return nil
}

// clearSkipBits clears the skip-worktree bit of names. If git rejects the list, it retries without
// the names that are no longer in the index.
func (s *skipWorktreeFiles) clearSkipBits(root string, names []string) error {
	if s.updateIndex(root, names, "--no-skip-worktree") != nil {
		remaining := s.listTrackedFiles(root, "S", func(name string) bool { return slices.Contains(names, name) })
		if err := s.updateIndex(root, remaining, "--no-skip-worktree"); err != nil {
			return err
		}
	}
	_ = os.Remove(s.getJournalPath(root))
	return nil
}

func (s *skipWorktreeFiles) clearAllSkipBits() error {
	if s == nil {
		return nil
	}
	var errs []error
	for root, names := range s.namesByRoot {
		errs = append(errs, s.clearSkipBits(root, names))
	}
	return errors.Join(errs...)
}
