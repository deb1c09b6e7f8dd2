// Package attempt runs several attempts at one task concurrently. It applies the changes of the
// first attempt that passes, or saves the changes of all attempts as patches.
package attempt

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/workspace/snapshot"
)

// Attempt is the result of one attempt.
type Attempt struct {
	// Number starts at 1.
	Number int
	Passed bool
	// ChecksPassed ranks the attempts if none passed all checks.
	ChecksPassed int
	Changes      snapshot.Changes
}

// Name returns the attempt's display name.
func (a *Attempt) Name() string { return fmt.Sprint("attempt-", a.Number) }

// Run calls runAttempt count times concurrently, and cancels the others when one passes. chosen is
// that attempt, or else the one that passed the most checks, preferring one with changes.
func Run(ctx context.Context, count int, runAttempt func(context.Context, *Attempt)) (attempts []*Attempt, selectedAttempt *Attempt) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var chooseOnce sync.Once
	var group sync.WaitGroup
	for i := range count {
		attempt := &Attempt{Number: i + 1}
		attempts = append(attempts, attempt)
		group.Go(func() {
			runAttempt(ctx, attempt)
			if attempt.Passed {
				chooseOnce.Do(func() { selectedAttempt = attempt })
				cancel(agent.Fail(agent.Interrupted, "%s passed first", selectedAttempt.Name()))
			}
		})
	}
	group.Wait()
	return attempts, cmp.Or(selectedAttempt, slices.MaxFunc(attempts, func(a, b *Attempt) int {
		return cmp.Or(cmp.Compare(a.ChecksPassed, b.ChecksPassed), cmp.Compare(min(len(a.FilterUnignoredChanges()), 1), min(len(b.FilterUnignoredChanges()), 1)))
	}))
}

// FilterUnignoredChanges returns the changes to files that git does not ignore.
func (a *Attempt) FilterUnignoredChanges() snapshot.Changes {
	return slices.DeleteFunc(slices.Clone(a.Changes), func(change snapshot.Change) bool { return change.Excluded })
}

// ListPaths lists the files that Apply may write.
func (a *Attempt) ListPaths(root string) (paths []string) {
	for _, change := range slices.Concat(a.FilterUnignoredChanges(), a.Changes.Ignored()) {
		paths = append(paths, filepath.Join(root, change.Name))
	}
	return paths
}

// Apply applies the attempt's changes under root, or none of them if one conflicts. A conflict in
// an ignored file only produces a warning, because the user's version may not have been copied to
// the attempt.
func (a *Attempt) Apply(root string, warn func(string)) error {
	if err := a.FilterUnignoredChanges().Apply(root); err != nil {
		return err
	}
	warn("applied " + a.Name() + ", the first to pass")
	for _, change := range a.Changes.Ignored() {
		if (snapshot.Changes{change}).Apply(root) != nil {
			warn(fmt.Sprintf("%s passed with a different version of the ignored file %s; your version is unchanged", a.Name(), change.Name))
		}
	}
	return nil
}

// SavePatches calls write to save a patch for each attempt that has changes. It calls getDir at most
// once, and only if there is a patch to save.
func SavePatches(attempts []*Attempt, getDir func() (string, error), write func(attempt *Attempt, path string) error, warn func(string)) {
	getDir = sync.OnceValues(getDir)
	for _, attempt := range attempts {
		if len(attempt.FilterUnignoredChanges()) == 0 {
			continue
		}
		path, err := createPatchFile(getDir, attempt.Name()+"-*.patch")
		if err == nil {
			err = write(attempt, path)
		}
		if err != nil {
			warn(fmt.Sprintf("cannot save the changes of %s: %v", attempt.Name(), err))
		} else {
			warn(fmt.Sprintf("saved the changes of %s to %s; apply them with git apply", attempt.Name(), path))
		}
	}
}

func createPatchFile(getDir func() (string, error), pattern string) (string, error) {
	parent, err := getDir()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(parent, pattern)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return filepath.EvalSymlinks(file.Name())
}
