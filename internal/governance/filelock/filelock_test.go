package filelock

import (
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestConcurrentAcquireOfStaleLockHasOneOwner(t *testing.T) {
	dir := t.TempDir()
	const fileCount = 30
	stale := New(dir, func() Owner { return Owner{Session: "dead"} })
	for file := range fileCount {
		if acquired, _, err := stale.Acquire(strconv.Itoa(file)); !acquired {
			t.Fatal(err)
		}
	}
	_ = stale.ownerLock.Close() // simulates a killed process

	var acquireCounts [fileCount]atomic.Int32
	var group sync.WaitGroup
	var runs []*LockSet
	for i := range 8 {
		run := New(dir, func() Owner { return Owner{Session: "live", PID: i} })
		runs = append(runs, run)
		group.Go(func() {
			for file := range fileCount {
				switch acquired, owner, err := run.Acquire(strconv.Itoa(file)); {
				case acquired:
					acquireCounts[file].Add(1)
				case owner == nil || owner.Session != "live":
					t.Errorf("expected a live owner, actual owner %v and error %v", owner, err)
				}
			}
		})
	}
	group.Wait()
	for file := range fileCount {
		if n := acquireCounts[file].Load(); n != 1 {
			t.Errorf("file %d: expected 1 owner, actual %d", file, n)
		}
	}
	for _, run := range runs {
		group.Go(run.Close)
	}
	group.Wait()
	if remaining, _ := os.ReadDir(dir); len(remaining) != 1 {
		t.Errorf("expected only the directory lock file, actual %v", remaining)
	}
}

func BenchmarkAcquireAndRelease(b *testing.B) {
	locks := New(b.TempDir(), func() Owner { return Owner{} })
	defer locks.Close()
	for b.Loop() {
		_, _ = locks.FindOwner("a")
		_, _, _ = locks.Acquire("a")
		locks.Release("a")
	}
}
