//go:build linux

package main

import (
	"os"
	"path/filepath"
)

// measureSnapshot compares the turn that takes the snapshot with `git status` and with the adjacent
// turns, in a repository of 50,000 files.
func measureSnapshot(b *benchmark, a *agent) ([]measurement, error) {
	dir, err := b.ensureLargeRepository()
	if err != nil {
		return nil, err
	}
	elapsed, err := timeCommand(newCleanCommand(dir, "git", "status", "--porcelain"))
	if err != nil {
		return nil, err
	}

	write := scriptedTurn{a.newToolCall(a.shellTool, "echo $((1 + 7654321)) | tee made.txt"), []string{"7654322"}}
	defer os.Remove(filepath.Join(dir, "made.txt"))
	// The first command also starts the sandbox.
	o, err := b.runTrial(a, trial{dir: dir, turns: append(newSumTurns(a, 2), write, write)})
	if err != nil {
		return nil, err
	}
	return []measurement{
		newDurationMeasurement("50,000 files, `git status`", elapsed),
		newDurationMeasurement("50,000 files, read-only command", o.turnLatencies[1]),
		newDurationMeasurement("50,000 files, first command that writes", o.turnLatencies[2]),
		{label: "50,000 files, ratio of snapshot time to `git status`", value: float64(o.turnLatencies[2]-o.turnLatencies[3]) / float64(elapsed), limit: 2},
	}, nil
}
