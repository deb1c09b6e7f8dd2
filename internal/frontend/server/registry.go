package server

import (
	"net/http"
	"slices"
	"sync"
)

// runRegistry tracks the active runs and the most recently ended ones.
type runRegistry struct {
	maxActive int
	// Ended runs are evicted, oldest first, when either of these limits is exceeded.
	maxEnded      int
	maxEndedBytes int64

	mu          sync.Mutex
	byID        map[string]*run
	activeCount int
	endedRuns   []*run
	endedBytes  int64
	isClosed    bool
	activeRuns  sync.WaitGroup
}

// acquireSlot reserves one of the maxActive run slots. The caller must free it with releaseSlot or
// completeRun.
func (g *runRegistry) acquireSlot() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.isClosed:
		return newUnavailableError("the server is shutting down")
	case g.activeCount >= g.maxActive:
		return newAPIError(http.StatusTooManyRequests, "too_many_runs", "the server's --max-runs limit of %d active runs is reached; retry after a run ends", g.activeCount)
	}
	g.activeCount++
	g.activeRuns.Add(1)
	return nil
}

// releaseSlot frees the slot and journal of a run that failed to start.
func (g *runRegistry) releaseSlot(r *run) {
	if r.journal != nil {
		r.journal.release()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.activeCount--
	g.activeRuns.Done()
}

func (g *runRegistry) addRun(r *run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.byID[r.id] = r
}

// completeRun calls finish, which publishes the result, and frees the run's slot under the same lock,
// so that a client that has received the result can immediately start another run.
func (g *runRegistry) completeRun(r *run, finishRun func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	finishRun()
	g.activeCount--
	g.activeRuns.Done()
	g.endedRuns = append(g.endedRuns, r)
	g.endedBytes += r.journal.position().size
	for len(g.endedRuns) > g.maxEnded || len(g.endedRuns) > 1 && g.endedBytes > g.maxEndedBytes {
		g.evictOldest()
	}
}

func (g *runRegistry) evictOldest() {
	oldestRun := g.endedRuns[0]
	g.endedRuns = slices.Delete(g.endedRuns, 0, 1)
	g.endedBytes -= oldestRun.journal.position().size
	delete(g.byID, oldestRun.id)
	oldestRun.journal.release()
}

// acquireRun returns the run with the given id. The caller must release the run's journal.
func (g *runRegistry) acquireRun(id string) (*run, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.byID[id]
	if r == nil {
		return nil, newNotFoundError("run %.60q not found; if it ended and was evicted, GET /v1/sessions still lists its session", id)
	}
	r.journal.retain()
	return r, nil
}

// listStatuses returns the status of every run, newest first.
func (g *runRegistry) listStatuses() []runStatus {
	g.mu.Lock()
	statuses := make([]runStatus, 0, len(g.byID))
	for _, r := range g.byID {
		statuses = append(statuses, r.status())
	}
	g.mu.Unlock()
	slices.SortFunc(statuses, func(a, b runStatus) int { return b.Created.Compare(a.Created) })
	return statuses
}

// drain rejects new runs and waits for the active runs to end.
func (g *runRegistry) drain() {
	g.mu.Lock()
	g.isClosed = true
	g.mu.Unlock()
	g.activeRuns.Wait()
}

func (g *runRegistry) evictAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.endedRuns) > 0 {
		g.evictOldest()
	}
}
