package search

import (
	"context"
	"iter"
	"runtime"
	"sync"
)

// Mode selects the information that a search returns for each file.
type Mode int

// The modes, in order of increasing cost.
const (
	ModeNames  Mode = iota // whether the file matches
	ModeCounts             // the number of matching lines
	ModeLines              // the matching lines
)

// Query is a search pattern and its output options.
type Query struct {
	Pattern *Pattern
	Mode    Mode
	// Before and After are the numbers of context lines around each match.
	Before, After int
	// OnlyMatching returns the matched substrings instead of whole lines.
	OnlyMatching bool
	// MaxLines is the maximum total number of lines that the caller consumes. Later lines may be omitted.
	MaxLines int
}

// Match is the result for a file that matched or, if Err is set, could not be searched completely.
type Match struct {
	Entry
	Count int
	Lines []Line
}

// Line is one line of a file, without its line ending. It may contain invalid UTF-8.
type Line struct {
	Number int
	// Text is at most MaxLineText bytes around the match. TruncatedLeft and TruncatedRight report on which sides
	// it was truncated.
	Text                          string
	TruncatedLeft, TruncatedRight bool
	IsContext                     bool
}

// fileBatch is a group of files, large enough to amortize passing it to a worker goroutine.
type fileBatch struct {
	files   []Entry
	matches chan []Match
}

// Grep searches the regular text files in files in parallel, and yields matches in input order.
// Read-ahead is bounded, so a caller can stop early at little cost.
func Grep(ctx context.Context, files iter.Seq[Entry], query Query) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		var goroutines sync.WaitGroup
		defer goroutines.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		workerCount := min(runtime.GOMAXPROCS(0), 12)
		workQueue := make(chan fileBatch, 16*workerCount)
		orderedQueue := make(chan fileBatch, 16*workerCount)
		goroutines.Go(func() { distributeFiles(ctx, files, workQueue, orderedQueue) })
		for range workerCount {
			goroutines.Go(func() {
				s := &fileScanner{Query: query, matcher: query.Pattern.newMatcher()}
				for b := range workQueue {
					b.matches <- s.scanFiles(ctx, b.files)
				}
			})
		}
		for b := range orderedQueue {
			for _, match := range <-b.matches {
				if !yield(match) {
					return
				}
			}
		}
	}
}

func distributeFiles(ctx context.Context, files iter.Seq[Entry], workQueue, orderedQueue chan<- fileBatch) {
	const batchSize = 48
	defer close(workQueue)
	defer close(orderedQueue)
	var pendingEntries []Entry
	sendBatch := func() bool {
		b := fileBatch{pendingEntries, make(chan []Match, 1)}
		pendingEntries = make([]Entry, 0, batchSize)
		select {
		case orderedQueue <- b:
			workQueue <- b
			return ctx.Err() == nil
		case <-ctx.Done():
			return false
		}
	}
	for file := range files {
		if file.Type.IsRegular() || file.Err != nil {
			pendingEntries = append(pendingEntries, file)
		}
		if len(pendingEntries) == batchSize && !sendBatch() {
			return
		}
	}
	sendBatch()
}
