package search

import (
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// WalkBreadthFirst traverses dirs breadth first, including ignored directories. It calls visitDir sequentially
// for each, with no entries if the directory is unreadable. visitDir returns the subdirectories to
// enqueue and whether to continue.
func WalkBreadthFirst(dirs []string, visitDir func(dir string, entries []fs.DirEntry) (subdirs []string, shouldContinue bool)) {
	// Reading directories is mostly system time, which parallelizes well.
	const batchSize = 256
	const dirsPerWorker = 8
	for queue := slices.Clip(dirs); len(queue) > 0; {
		batch := queue[:min(len(queue), batchSize)]
		queue = queue[len(batch):]
		listings := make([][]fs.DirEntry, len(batch))
		var nextIndex atomic.Int64
		readDirs := func() {
			for i := int(nextIndex.Add(1)) - 1; i < len(batch); i = int(nextIndex.Add(1)) - 1 {
				listings[i], _ = os.ReadDir(batch[i])
			}
		}
		var workers sync.WaitGroup
		for range min(len(batch)/dirsPerWorker, runtime.GOMAXPROCS(0)-1) {
			workers.Go(readDirs)
		}
		readDirs()
		workers.Wait()
		for i, dir := range batch {
			subdirs, shouldContinue := visitDir(dir, listings[i])
			if !shouldContinue {
				return
			}
			queue = append(queue, subdirs...)
		}
	}
}
