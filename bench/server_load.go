//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/llm/llmtest"
)

const concurrentRuns = 200

// startSampleServer starts errand serve in the sample repository with a new home directory.
func (b *benchmark) startSampleServer(model *llmtest.Server) (*serverProcess, error) {
	dir, sampleErr := b.ensureSampleRepository()
	home, homeErr := os.MkdirTemp(b.scratchDir, "home")
	if err := cmp.Or(sampleErr, homeErr); err != nil {
		return nil, err
	}
	return startServer(b.newAgentCommand(context.Background(), getAgent("server"), trial{dir: dir, home: home}, model.URL))
}

// measureServerConcurrency measures the memory per run and the shutdown time while concurrentRuns runs
// are blocked in a streaming reply, both without a tool call and after a Bash call.
func measureServerConcurrency(b *benchmark, a *agent) (measurements []measurement, _ error) {
	for _, load := range []struct {
		label string
		turns []scriptedTurn
	}{{"streaming", nil}, {"after Bash", newSumTurns(a, 1)}} {
		bytesPerRun, shutdownTime, err := b.runConcurrentLoad(load.turns)
		if err != nil {
			return nil, err
		}
		measurements = append(measurements,
			newSizeMeasurement(fmt.Sprintf("Server, memory per run, %d runs %s", concurrentRuns, load.label), bytesPerRun).withLimit(2),
			newDurationMeasurement(fmt.Sprintf("Server, shutdown with %d runs %s", concurrentRuns, load.label), shutdownTime))
	}
	return measurements, nil
}

func (b *benchmark) runConcurrentLoad(turns []scriptedTurn) (bytesPerRun int, shutdownTime time.Duration, _ error) {
	model := startSharedModel(turns, llmtest.Say(strings.Repeat(defaultAnswer+" ", 100)).Break(llmtest.StallInside))
	defer model.Close()
	s, err := b.startSampleServer(model)
	if err != nil {
		return 0, 0, err
	}
	defer s.stop()
	idle := s.getMemoryUsage()
	var streaming, clients sync.WaitGroup
	failures := make([]error, concurrentRuns)
	for i := range concurrentRuns {
		streaming.Add(1)
		markStreaming := sync.OnceFunc(streaming.Done)
		clients.Go(func() {
			defer markStreaming()
			_, failures[i] = s.streamRun(context.Background(), runRequest{Prompt: defaultPrompt}, subtypeInterrupted, func(event string) {
				if gjson.Get(event, "type").Str == "text_delta" {
					markStreaming()
				}
			})
		})
	}
	streaming.Wait()
	bytesPerRun = (s.getMemoryUsage() - idle) / concurrentRuns
	signalTime := time.Now()
	s.stop()
	shutdownTime = time.Since(signalTime)
	clients.Wait()
	if idle == 0 {
		return 0, 0, errors.New("cannot read memory usage from /proc/PID/smaps_rollup")
	}
	return bytesPerRun, shutdownTime, cmp.Or(failures...)
}

// measureServerOverhead reports the latency and memory usage after 200 and 2,000 sequential runs.
func measureServerOverhead(b *benchmark, _ *agent) (measurements []measurement, _ error) {
	const baseRunCount = 200
	model := startSharedModel(nil, llmtest.Say(defaultAnswer))
	defer model.Close()
	s, err := b.startSampleServer(model)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	var times []time.Duration
	for len(times) < 10*baseRunCount {
		startTime := time.Now()
		if _, err := s.streamRun(context.Background(), runRequest{Prompt: defaultPrompt}, "success", func(string) {}); err != nil {
			return nil, err
		}
		times = append(times, time.Since(startTime))
		if len(times) == baseRunCount || len(times) == 10*baseRunCount {
			measurements = append(measurements,
				newDurationMeasurement(fmt.Sprint("Server, one-turn run ", len(times)), computeMedian(times[len(times)-baseRunCount/2:])),
				newSizeMeasurement(fmt.Sprintf("Server, memory after %d runs", len(times)), s.getMemoryUsage()))
		}
	}
	return measurements, nil
}
