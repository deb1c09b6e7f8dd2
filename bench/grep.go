//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/errand/errand/llm/llmtest"
)

// measureGrep compares a run's first Grep turn over the Go source tree with a ripgrep invocation. It
// verifies that Grep lists the files that ripgrep lists.
func measureGrep(b *benchmark, a *agent) (measurements []measurement, _ error) {
	dir, err := findGoSource()
	if err != nil {
		return nil, err
	}
	ripgrep := getAgent("ripgrep")
	for _, pattern := range []string{`ErrDeadlineExceeded`, `e`, `func \w+Handshake\w*\(`, `(?i)deadlock|livelock`, `[A-Z]{4}\d{3}[a-z]{2}`} {
		rg := exec.Command(ripgrep.findFile(b, ripgrep.programGlob), "--no-config", "--files-with-matches", pattern)
		rg.Dir = dir
		startTime := time.Now()
		output, err := rg.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rg, err)
		}
		elapsed := time.Since(startTime)
		if a.kind == kindErrand {
			expectedTexts := strings.Fields(string(output))
			if len(expectedTexts) > 1000 { // exceeds one page of Grep results
				expectedTexts = []string{"Make.dist"}
			}
			call := llmtest.Call("Grep", fmt.Sprintf(`{"pattern":%q,"output_mode":"files_with_matches","head_limit":0}`, pattern))
			o, err := b.runTrial(a, trial{dir: dir, turns: []scriptedTurn{{call, expectedTexts}}})
			if err != nil {
				return nil, err
			}
			elapsed = o.turnLatencies[0]
		}
		measurements = append(measurements, newDurationMeasurement("Grep `"+strings.ReplaceAll(pattern, "|", `\|`)+"`", elapsed).withMaxRatio(1.25))
	}
	return measurements, nil
}
