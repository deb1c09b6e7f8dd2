//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// timedTurns is the number of turns in a run whose median latency is reported.
const timedTurns = 15

func (b *benchmark) newReadTurns(a *agent, count int) []scriptedTurn {
	turns := make([]scriptedTurn, count)
	for i := range turns {
		path := filepath.Join(b.scratchDir, "sample", fmt.Sprint("file", i, ".txt"))
		turns[i] = scriptedTurn{a.newToolCall(a.readTool, path), []string{fmt.Sprintf("End of file %d.", i)}}
	}
	return turns
}

// newSumTurns returns count shell turns whose expected output does not occur in the command text.
func newSumTurns(a *agent, count int) []scriptedTurn {
	turns := make([]scriptedTurn, count)
	for i := range turns {
		turns[i] = scriptedTurn{a.newToolCall(a.shellTool, fmt.Sprintf("echo $((%d + 7654321))", i+1)), []string{fmt.Sprint(i + 1 + 7654321)}}
	}
	return turns
}

func measureOneTurn(b *benchmark, a *agent) ([]measurement, error) {
	o, err := b.runTrial(a, trial{})
	if err != nil {
		return nil, err
	}
	return []measurement{newDurationMeasurement("One-turn run", o.wallTime).withMaxRatio(0.2), {label: "First request, bytes", value: float64(o.requestSizes[0]), limit: 6000}}, nil
}

// measureThreeToolRequest measures the first request with errand restricted to the tools of claude
// --bare.
func measureThreeToolRequest(b *benchmark, a *agent) ([]measurement, error) {
	var t trial
	if a.kind == kindErrand {
		t.flags = []string{"--tools=Bash,Edit,Read"}
	} else if a.name != "claude-bare" {
		return nil, nil
	}
	o, err := b.runTrial(a, t)
	if err != nil {
		return nil, err
	}
	return []measurement{{label: "First request with three tools, bytes", value: float64(o.requestSizes[0])}}, nil
}

func measureShellTurn(b *benchmark, a *agent) ([]measurement, error) {
	o, err := b.runTrial(a, trial{turns: newSumTurns(a, timedTurns)})
	if err != nil {
		return nil, err
	}
	return []measurement{newDurationMeasurement("Shell turn", computeMedian(o.turnLatencies)), newDurationMeasurement("First shell turn", o.turnLatencies[0])}, nil
}

// measureShortRun measures a run with a read, a search and a write in a repository of Go's runtime.
func measureShortRun(b *benchmark, a *agent) ([]measurement, error) {
	dir, err := b.ensureGoRepository(false)
	if err != nil {
		return nil, err
	}
	defer os.Remove(filepath.Join(dir, "made.txt"))
	o, err := b.runTrial(a, trial{dir: dir, turns: []scriptedTurn{
		{a.newToolCall(a.readTool, filepath.Join(dir, "extern.go")), []string{"Package runtime"}},
		{a.newToolCall(a.shellTool, "grep -l 'func GOMAXPROCS' *.go"), []string{"debug.go"}},
		newWriteTurn(a),
	}})
	if err != nil {
		return nil, err
	}
	return []measurement{newDurationMeasurement("First command that writes", o.turnLatencies[2]), newDurationMeasurement("Full run: read, search, write", o.agentTime)}, nil
}

func measureReadTurn(b *benchmark, a *agent) ([]measurement, error) {
	o, err := b.runTrial(a, trial{turns: b.newReadTurns(a, timedTurns)})
	if err != nil {
		return nil, err
	}
	return []measurement{newDurationMeasurement("20 KB read turn", computeMedian(o.turnLatencies))}, nil
}

func measureMemory(b *benchmark, a *agent) ([]measurement, error) {
	singleTurnResult, err := b.runTrial(a, trial{sampleMemory: true})
	if err != nil {
		return nil, err
	}
	multiTurnResult, err := b.runTrial(a, trial{sampleMemory: true, turns: b.newReadTurns(a, sampleFileCount)})
	if err == nil && (singleTurnResult.peakMemory == 0 || multiTurnResult.peakMemory == 0) {
		err = errors.New("cannot read memory usage from /proc/PID/smaps_rollup")
	}
	return []measurement{newSizeMeasurement("Peak memory, one turn", singleTurnResult.peakMemory), newSizeMeasurement("Peak memory, 50 reads", multiTurnResult.peakMemory)}, err
}

func measureLargeOutput(b *benchmark, a *agent) ([]measurement, error) {
	call := a.newToolCall(a.shellTool, "yes 'a line of a very long log' | head -c 1000000000; echo $((1 + 7654321))")
	o, err := b.runTrial(a, trial{sampleMemory: true, turns: []scriptedTurn{{call, []string{"a line of a very long log", "7654322"}}}})
	return []measurement{newSizeMeasurement("Peak memory, 1 GB of command output", o.peakMemory).withLimit(40)}, err
}

// measureInstalledSize excludes Node.js, which pi also requires.
func measureInstalledSize(b *benchmark, a *agent) ([]measurement, error) {
	root, err := filepath.EvalSymlinks(a.findFile(b, a.sizeGlob))
	if err != nil {
		return nil, err
	}
	size := 0
	err = filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += int(info.Size())
		}
		return err
	})
	return []measurement{newSizeMeasurement("Installed size", size)}, err
}
