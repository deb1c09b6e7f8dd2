package agent

import (
	"fmt"
	"hash/maphash"

	"github.com/errand/errand/llm"
)

const (
	repeatWarningInterval = 4
	maxRepeatCount        = 10
)

// loopDetector counts how often each call has returned the same result. A new call or
// a changed result resets all counts, so it detects cycles but allows rerunning one
// test between different edits.
type loopDetector struct {
	seed         maphash.Seed
	resultHashes map[uint64]uint64
	repeatCounts map[uint64]int
}

func (d *loopDetector) recordCall(call llm.Call, result string) (count int) {
	if d.resultHashes == nil {
		d.seed = maphash.MakeSeed()
		d.resultHashes = map[uint64]uint64{}
		d.repeatCounts = map[uint64]int{}
	}
	key := maphash.Comparable(d.seed, [2]string{call.Name, call.Args})
	resultHash := maphash.String(d.seed, result)
	if previousHash, wasSeen := d.resultHashes[key]; !wasSeen || previousHash != resultHash {
		d.resultHashes[key] = resultHash
		clear(d.repeatCounts)
		return 1
	}
	d.repeatCounts[key]++
	return d.repeatCounts[key] + 1
}

func (l *Loop) detectLoop(call llm.Call, result string) error {
	count := l.detector.recordCall(call, result)
	switch {
	case count >= maxRepeatCount:
		return Fail(DuringExecution, "the model is in a loop: it made the same %s call %d times with the same result", call.Name, count)
	case count%repeatWarningInterval == 0:
		l.queueNote(fmt.Sprintf("You have made the same %s call %d times with the same result. Change the tool or arguments, or stop.", call.Name, count))
	}
	return nil
}
