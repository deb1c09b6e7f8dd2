//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"time"
)

// attemptResult is the result of one agent on one task.
type attemptResult struct {
	tokenUsage
	solved bool
	// exitCode is -1 if the process was killed.
	exitCode int
	elapsed  time.Duration
}

func (r attemptResult) isFalseSuccess() bool { return r.exitCode == 0 && !r.solved }

func (r attemptResult) String() string {
	status := "failed"
	if r.solved {
		status = "solved"
	} else if r.isFalseSuccess() {
		status = "false success"
	}
	return fmt.Sprintf("%s: exit %d, %d turns, %d+%d tokens, %.1f s", status, r.exitCode, r.requests, r.input, r.output, r.elapsed.Seconds())
}

type agentScore struct {
	agent   string
	results []attemptResult
}

func printScores(w io.Writer, scores []agentScore) {
	fmt.Fprintln(w, "| Agent | Solved | 95% interval | False successes | Tokens per task | Output tokens per task | Seconds per task |\n|---|---|---|---|---|---|---|")
	for _, s := range scores {
		var solvedCount, falseSuccesses, tokens, output int
		var elapsed time.Duration
		for _, r := range s.results {
			if r.solved {
				solvedCount++
			} else if r.isFalseSuccess() {
				falseSuccesses++
			}
			tokens = tokens + r.input + r.output
			output += r.output
			elapsed += r.elapsed
		}
		n := len(s.results)
		lowerBound, upperBound := computeWilsonInterval(solvedCount, n)
		fmt.Fprintf(w, "| %s | %d of %d | %.0f–%.0f%% | %d | %d | %d | %.1f |\n",
			s.agent, solvedCount, n, 100*lowerBound, 100*upperBound, falseSuccesses, tokens/n, output/n, elapsed.Seconds()/float64(n))
	}
}

// computeWilsonInterval returns the 95% Wilson score interval of a proportion, which remains accurate
// near 0 and for small samples.
func computeWilsonInterval(successCount, trialCount int) (lowerBound, upperBound float64) {
	const z = 1.96
	k := float64(successCount)
	n := float64(trialCount)
	center := k + z*z/2
	margin := z * math.Sqrt(k*(n-k)/n+z*z/4)
	return max(0, (center-margin)/(n+z*z)), min(1, (center+margin)/(n+z*z))
}
