//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"uuid"

	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/llm"
)

const storedPrompt = "An old task."

// measureLongSession measures a session of 1,000 turns and the time to resume it.
func measureLongSession(b *benchmark, a *agent) ([]measurement, error) {
	const (
		length = 1000
		window = 20
	)
	home, err := os.MkdirTemp(b.scratchDir, "home")
	if err != nil {
		return nil, err
	}
	// Each turn reads a different line, so that no tool call is repeated.
	turns := make([]scriptedTurn, length)
	for i := range turns {
		file := i % sampleFileCount
		line := i / sampleFileCount
		read := [2]string{"Read", fmt.Sprintf(`{"file_path":%%q,"offset":%d,"limit":1}`, line+1)}
		turns[i] = scriptedTurn{a.newToolCall(read, fmt.Sprint("file", file, ".txt")), []string{fmt.Sprintf("Line %d of file %d ", line, file)}}
	}
	long, err := b.runTrial(a, trial{home: home, turns: turns, flags: []string{"--max-turns=2000"}})
	if err != nil {
		return nil, err
	}
	measurements := []measurement{
		newDurationMeasurement("Turn 100", computeMedian(long.turnLatencies[100-window:100])),
		newDurationMeasurement("Turn 1,000", computeMedian(long.turnLatencies[length-window:])),
		{label: "Request 100, KB", value: float64(long.requestSizes[100]) / 1000},
		{label: "Request 1,000, KB", value: float64(long.requestSizes[length]) / 1000},
	}
	for i := range b.repeats {
		resumed, err := b.measureResumeOverhead(a, "Overhead of resuming 1,000 turns", home, length+1+i)
		if err != nil {
			return nil, err
		}
		measurements = append(measurements, resumed.withLimit(50))
	}
	return measurements, nil
}

// measureContinue measures --continue in a directory that has 10,000 sessions.
func measureContinue(b *benchmark, a *agent) ([]measurement, error) {
	dir, err := b.ensureSampleRepository()
	if err != nil {
		return nil, err
	}
	home := filepath.Join(b.scratchDir, "home-of-many")
	if os.Mkdir(home, 0o755) == nil {
		if _, err := saveSessions(home, dir, 10_000, 0); err != nil {
			return nil, err
		}
	}
	if _, err := b.runTrial(a, trial{home: home}); err != nil {
		return nil, err
	}
	resumed, err := b.measureResumeOverhead(a, "Overhead of `--continue` with 10,000 sessions", home, 1)
	return []measurement{resumed.withLimit(10)}, err
}

// measureResumeOverhead returns the time to the first request with --continue, minus that of a new
// session.
func (b *benchmark) measureResumeOverhead(a *agent, label, home string, history int) (measurement, error) {
	resumed, err := b.runTrial(a, trial{home: home, historyReplies: history, flags: []string{"--continue"}})
	if err != nil {
		return measurement{}, err
	}
	newRun, err := b.runTrial(a, trial{})
	return newDurationMeasurement(label, resumed.startupTime-newRun.startupTime), err
}

// saveSessions writes count sessions of reads Read calls each directly to the store, which is faster
// than running them. It returns the last session's ID.
func saveSessions(home, dir string, count, reads int) (id string, _ error) {
	store := session.Store{Dir: filepath.Join(home, ".local", "state", "errand")}
	messages := []*llm.Message{llm.UserText(storedPrompt)}
	for i := range reads {
		call := &llm.Call{ID: fmt.Sprint("call_", i), Name: "Read", Args: fmt.Sprintf(`{"file_path":"%d.txt"}`, i)}
		messages = append(messages,
			&llm.Message{Role: llm.Assistant, Blocks: []llm.Block{{Type: llm.CallBlock, Call: call}}},
			&llm.Message{Role: llm.Tool, CallID: call.ID, CallName: call.Name, Blocks: llm.Blocks(generateText(1))})
	}
	for range count {
		id = uuid.New().String()
		s, err := store.Create(id, session.Run{Cwd: dir})
		if err != nil {
			return "", err
		}
		for _, message := range messages {
			err = cmp.Or(err, s.Append(session.Step{Message: message}))
		}
		if err := cmp.Or(err, s.Close()); err != nil {
			return "", err
		}
	}
	return id, nil
}
