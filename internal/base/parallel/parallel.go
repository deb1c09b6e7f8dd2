// Package parallel runs a loop over an index range on multiple goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEachRange splits [0, count) into ranges of at most batchSize indexes and calls processRange on each,
// starting them in ascending order. It stops at the first error and returns it.
func ForEachRange(count, batchSize int, processRange func(startIndex, endIndex int) error) error {
	var (
		nextIndex   atomic.Int64
		firstError  atomic.Pointer[error]
		workerGroup sync.WaitGroup
	)
	runWorker := func() {
		for firstError.Load() == nil {
			startIndex := int(nextIndex.Add(int64(batchSize))) - batchSize
			if startIndex >= count {
				return
			}
			if err := processRange(startIndex, min(startIndex+batchSize, count)); err != nil {
				firstError.CompareAndSwap(nil, &err)
			}
		}
	}
	for range min(runtime.GOMAXPROCS(0)-1, (count-1)/batchSize) {
		workerGroup.Go(runWorker)
	}
	runWorker()
	workerGroup.Wait()
	if err := firstError.Load(); err != nil {
		return *err
	}
	return nil
}

// ForEach is like [ForEachRange], but calls processIndex once per index.
func ForEach(count, batchSize int, processIndex func(i int) error) error {
	return ForEachRange(count, batchSize, func(startIndex, endIndex int) (err error) {
		for i := startIndex; i < endIndex && err == nil; i++ {
			err = processIndex(i)
		}
		return err
	})
}
