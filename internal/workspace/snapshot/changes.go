package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/parallel"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// Change holds the versions of one file before and after a run.
type Change struct {
	// Name is slash-separated and relative to the root.
	Name          string
	Before, After Version
	// Excluded is set for a file outside the root and, in a full-tree snapshot, for a file that git ignores.
	Excluded bool
}

// Changes are sorted by name.
type Changes []Change

// Names returns the name of each changed file.
func (c Changes) Names() (names []string) {
	for _, change := range c {
		names = append(names, change.Name)
	}
	return names
}

// Ignored returns the changes that create or modify ignored files under the root.
func (c Changes) Ignored() Changes {
	return slices.DeleteFunc(slices.Clone(c), func(change Change) bool {
		return !change.Excluded || !filepath.IsLocal(change.Name) || !change.After.Exists()
	})
}

// Compose returns the net effect of c followed by later.
func (c Changes) Compose(laterChanges Changes) Changes {
	netChanges := map[string]Change{}
	for _, change := range slices.Concat(c, laterChanges) {
		if earlierChange, ok := netChanges[change.Name]; ok {
			change.Before = earlierChange.Before
		}
		netChanges[change.Name] = change
	}
	maps.DeleteFunc(netChanges, func(_ string, change Change) bool { return change.Before.equal(change.After) })
	return slices.SortedFunc(maps.Values(netChanges), func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
}

// Describe returns a diff of the changes so far, for display. Files that are ignored or satisfy
// hidden are listed by name only.
func (s *Snapshot) Describe(ctx context.Context, isHidden func(name string) bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.captureFullTree(ctx)
	// Errors are ignored, because a partial or empty diff is acceptable here.
	changes, _ := s.computeChanges(ctx)
	sharedChanges, withheldPaths := changes.PartitionShareable(isHidden)
	patch, _, _ := sharedChanges.FormatPatch(PatchOptions{Brief: true})
	for _, change := range changes {
		if change.Excluded {
			withheldPaths = append(withheldPaths, change.Name)
		}
	}
	if len(withheldPaths) > 0 {
		return string(patch) + "Also changed: " + FormatNames(withheldPaths)
	}
	return string(patch)
}

// computeChanges compares the current tree with the snapshot.
func (s *Snapshot) computeChanges(ctx context.Context) (Changes, error) {
	var listed []string
	var group sync.WaitGroup
	if s.hasFullTree() {
		group.Go(func() { listed = s.listNewFiles(ctx, "") })
	}
	var candidates Changes
	for i, current := range statFiles(s.metadata.Root, len(s.files), func(i int) string { return s.files[i].name }) {
		if f := s.files[i]; current != f.fingerprint || s.isRacilyClean(current) {
			candidates = append(candidates, Change{Name: f.name, Before: f.Version, After: Version{fingerprint: current}})
		}
	}
	group.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	candidates = append(candidates, s.collectUnlistedCandidates(listed)...)

	if err := parallel.ForEach(len(candidates), 1, func(i int) error {
		change := &candidates[i]
		newVersion := fileRecord{change.Name, change.After}
		err := s.captureFile(&newVersion, s.findRepoState(change.Name).Format, change.Before.id)
		change.After = newVersion.Version
		return err
	}); err != nil {
		return nil, err
	}
	changes := Changes{}.Compose(candidates)
	s.fetchOriginals(ctx, changes)
	return Changes{}.Compose(changes), nil // drops files whose fetched original equals the current content
}

// timestampResolution is the maximum lag of file timestamps behind the clock.
const timestampResolution = 20 * time.Millisecond

// isRacilyClean reports whether a file is so recent that it could have changed without a change in its timestamps.
func (s *Snapshot) isRacilyClean(current fingerprint) bool {
	resolution := timestampResolution
	if current.ChangeTime%int64(time.Second) == 0 {
		resolution = 2 * time.Second
	}
	return current.ChangeTime > s.metadata.Taken.Add(-resolution).UnixNano()
}

// listNewFiles returns the files of the repository at prefix that are not in the snapshot. It
// returns nil if the run corrupted or removed that repository.
func (s *Snapshot) listNewFiles(ctx context.Context, prefix string) (names []string) {
	allPaths, _ := s.getRepo(prefix).ListFiles(ctx)
	for _, name := range allPaths {
		name = prefix + name
		before, isKnown := s.findVersion(name)
		if before.Exists() || pathutil.IsWithinAny(name, s.metadata.Skip) {
			continue
		}
		if isRepo(s.getRepo(""), name, statFile(filepath.Join(s.metadata.Root, name))) {
			names = append(names, s.listNewFiles(ctx, name+"/")...)
		} else if !isKnown {
			names = append(names, name)
		}
	}
	return names
}

// collectUnlistedCandidates returns candidate changes for the watched files and for the new files
// in listed. A previously ignored file does not count as new, because undo would delete it.
func (s *Snapshot) collectUnlistedCandidates(listed []string) (candidates Changes) {
	getCurrentVersion := func(name string) Version { return Version{fingerprint: statFile(filepath.Join(s.metadata.Root, name))} }
	ignored := s.newIgnoredMatcher()
	newFiles := map[string]bool{}
	for _, name := range listed {
		if !ignored(name) {
			newFiles[name] = true
		}
	}
	for name, before := range s.watched {
		if _, known := s.findVersion(name); !known && !newFiles[name] {
			candidates = append(candidates, Change{Name: name, Before: before, After: getCurrentVersion(name), Excluded: s.hasFullTree() || !filepath.IsLocal(name)})
		}
	}
	for name := range newFiles {
		candidates = append(candidates, Change{Name: name, After: getCurrentVersion(name)})
	}
	return candidates
}

// newIgnoredMatcher returns a predicate that reports whether a name was ignored or skipped when
// the snapshot was taken.
func (s *Snapshot) newIgnoredMatcher() func(name string) bool {
	ignored := make(map[string]bool, len(s.metadata.Ignored))
	for _, name := range slices.Concat(s.metadata.Ignored, s.metadata.Skip) {
		ignored[name] = true
	}
	return func(name string) bool {
		for name != "." && !ignored[name] && path.Base(name) != git.DotGit {
			name = path.Dir(name)
		}
		return name != "."
	}
}

func (s *Snapshot) findRepoState(name string) (state repoState) {
	for _, candidate := range s.metadata.Repos {
		if strings.HasPrefix(name, candidate.Prefix) {
			state = candidate // nested repositories follow their parents
		}
	}
	return state
}

// fetchOriginals copies the Before content of changes from git's object database to the store,
// because `git gc` could prune it. Unavailable content is reported when it is needed.
func (s *Snapshot) fetchOriginals(ctx context.Context, changes Changes) {
	idsByRepo := map[string][]string{}
	sizes := map[string]int64{}
	for _, change := range changes {
		if oldVersion := change.Before; oldVersion.id != "" && oldVersion.Size <= maxFileBytes && !oldVersion.isRestorable() {
			prefix := s.findRepoState(change.Name).Prefix
			idsByRepo[prefix] = append(idsByRepo[prefix], oldVersion.id)
			sizes[oldVersion.id] = oldVersion.Size
		}
	}
	convertedIDs := map[string]string{}
	for prefix, ids := range idsByRepo {
		_ = s.getRepo(prefix).ReadBlobs(ctx, ids, func(id string, data []byte) error {
			size := sizes[id]
			if int64(len(data)) != size {
				// The file was checked out with a line ending conversion that is no longer configured.
				data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
				convertedIDs[id] = git.FormatOf(id).BlobID(data)
			}
			if int64(len(data)) != size {
				return nil
			}
			return storeBlob(s.dir, cmp.Or(convertedIDs[id], id), data)
		})
	}
	for i := range changes {
		if oldVersion := &changes[i].Before; oldVersion.Size == sizes[oldVersion.id] {
			oldVersion.id = cmp.Or(convertedIDs[oldVersion.id], oldVersion.id)
		}
	}
}
