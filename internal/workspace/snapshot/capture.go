package snapshot

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/base/parallel"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// maxCopiedBytes limits the content that a full-tree capture copies. The smallest files are copied first.
const maxCopiedBytes = 1 << 30

// repoScan holds the git and lstat data for a repository's files.
type repoScan struct {
	state          repoState
	index          git.Index
	names, ignored []string
	// fingerprints has one element for each entry of index.
	fingerprints  []fingerprint
	isUnconverted func(git.Entry) bool
}

// scanRepo runs its queries concurrently, because it blocks the run.
func (s *Snapshot) scanRepo(ctx context.Context, prefix string) (scan repoScan, err error) {
	repo := s.getRepo(prefix)
	var group errgroup.Group
	group.Go(func() (err error) {
		scan.names, scan.ignored, err = repo.ListFilesAndIgnored(ctx)
		return err
	})
	scan.state.Prefix = prefix
	scan.state.Branch, scan.state.Head = repo.Head(ctx)
	scan.state.Format = repo.Format(ctx, scan.state.Head)
	scan.index = git.ReadIndex(repo.IndexPath(), scan.state.Format)
	group.Go(func() (err error) {
		scan.isUnconverted, err = repo.DetectUnconverted(ctx, s.config.Env, scan.index)
		return err
	})
	if !s.config.NoUndo {
		group.Go(func() error { return s.saveIndex(ctx, &scan.state, scan.index) })
	}
	scan.fingerprints = statFiles(repo.Root, len(scan.index.Entries), func(i int) string { return scan.index.Entries[i].Name })
	if err := group.Wait(); err != nil {
		return scan, err
	}
	attributeFiles := slices.DeleteFunc(slices.Concat(scan.names, scan.ignored), func(name string) bool {
		return !strings.HasSuffix(name, git.AttributesFile) || scan.index.FindEntries([]string{name})[0] >= 0
	})
	if len(attributeFiles) > 0 {
		scan.isUnconverted, err = repo.DetectUnconverted(ctx, s.config.Env, scan.index, attributeFiles...)
	}
	return scan, err
}

// captureRepo records the repository at prefix, and the repositories nested in it.
func (s *Snapshot) captureRepo(ctx context.Context, prefix string) error {
	scan, err := s.scanRepo(ctx, prefix)
	if err != nil {
		return err
	}
	s.metadata.Repos = append(s.metadata.Repos, scan.state)
	for _, name := range scan.ignored {
		s.metadata.Ignored = append(s.metadata.Ignored, prefix+name)
	}

	// pendingRead is a file that must be read: its index in s.files, and its blob ID in git's index, if usable.
	type pendingRead struct {
		fileIndex int
		knownID   string
	}
	var pendingReads []pendingRead
	var nested, untracked []string
	repo := s.getRepo(prefix)
	add := func(name string, current fingerprint, entry git.Entry) {
		f := fileRecord{prefix + name, Version{fingerprint: current, store: s.dir}}
		switch {
		case pathutil.IsWithinAny(f.name, s.metadata.Skip):
			return
		case isRepo(repo, name, current):
			nested = append(nested, f.name+"/")
		case !f.Exists():
		case entry.ID == "" || !scan.isUnconverted(entry):
			pendingReads = append(pendingReads, pendingRead{fileIndex: len(s.files)})
		case scan.index.IsUnchanged(entry, current.ChangeTime, current.ModTime, current.Size):
			f.id = entry.ID
		default:
			pendingReads = append(pendingReads, pendingRead{len(s.files), entry.ID})
		}
		s.files = append(s.files, f)
	}
	s.files = slices.Grow(s.files, len(scan.names))
	for i, entryIndex := range scan.index.FindEntries(scan.names) {
		if entryIndex < 0 {
			untracked = append(untracked, scan.names[i])
		} else {
			add(scan.names[i], scan.fingerprints[entryIndex], scan.index.Entries[entryIndex])
		}
	}
	for i, current := range statFiles(repo.Root, len(untracked), func(i int) string { return untracked[i] }) {
		add(untracked[i], current, git.Entry{})
	}

	slices.SortFunc(pendingReads, func(a, b pendingRead) int { return cmp.Compare(s.files[a.fileIndex].Size, s.files[b.fileIndex].Size) })
	if err := parallel.ForEach(len(pendingReads), 1, func(i int) error {
		if ctx.Err() != nil || s.copiedBytes.Load() >= maxCopiedBytes {
			return ctx.Err()
		}
		return s.captureFile(&s.files[pendingReads[i].fileIndex], scan.state.Format, pendingReads[i].knownID)
	}); err != nil {
		return err
	}
	for _, prefix := range nested {
		if s.captureRepo(ctx, prefix) != nil {
			s.metadata.Skip = append(s.metadata.Skip, path.Clean(prefix)) // the rest of the snapshot remains valid
		}
	}
	return ctx.Err()
}

func isRepo(outer git.Repo, name string, info fingerprint) bool {
	return info.Mode.IsDir() && statFile(outer.Path(name+"/"+git.DotGit)) != fingerprint{}
}
