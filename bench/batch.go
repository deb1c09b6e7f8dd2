//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/errand/errand/bench/internal/harness"
	"github.com/errand/errand/llm/llmtest"
)

// batchTrial describes a batch in which each task makes one tool call in its own worktree.
type batchTrial struct {
	taskCount, jobs int
	turn            scriptedTurn
	sampleMemory    bool
}

// newWriteTurn returns a turn whose shell command creates made.txt and prints its content.
func newWriteTurn(a *agent) scriptedTurn {
	return scriptedTurn{a.newToolCall(a.shellTool, "echo $((1 + 7654321)) >made.txt && cat made.txt"), []string{"7654322"}}
}

// measureBatch compares errand batch with the peers run through xargs -P and git worktree.
func measureBatch(b *benchmark, a *agent) ([]measurement, error) {
	t := batchTrial{taskCount: 32, jobs: 8, turn: newWriteTurn(a)}
	timingRun, err := b.runBatch(a, t)
	if err != nil {
		return nil, err
	}
	t.sampleMemory = true
	memoryRun, err := b.runBatch(a, t)
	return []measurement{newDurationMeasurement("32 tasks, 8 concurrent", timingRun.wallTime), newSizeMeasurement("Peak memory, 32 tasks, 8 concurrent", memoryRun.peakMemory)}, err
}

func measureLargeBatch(b *benchmark, a *agent) ([]measurement, error) {
	write := scriptedTurn{llmtest.Call("Write", `{"file_path":"made.txt","content":"made\n"}`), []string{"made.txt"}}
	edits, err := b.runBatch(a, batchTrial{taskCount: 1000, jobs: 32, turn: write, sampleMemory: true})
	if err != nil {
		return nil, err
	}
	commands, err := b.runBatch(a, batchTrial{taskCount: 1000, jobs: 32, turn: newWriteTurn(a), sampleMemory: true})
	return []measurement{
		newSizeMeasurement("Peak memory, 1,000 edit tasks, 32 concurrent", edits.peakMemory).withLimit(300),
		newSizeMeasurement("Peak memory, 1,000 shell tasks, 32 concurrent", commands.peakMemory).withLimit(300),
	}, err
}

// runBatch returns an error unless every task made its tool call and created a branch that contains
// made.txt.
func (b *benchmark) runBatch(a *agent, t batchTrial) (o trialResult, err error) {
	// The warm-up run creates the sample repository and the agent's home directory.
	if _, err := b.runTrial(a, trial{}); err != nil {
		return o, err
	}
	dir, err := os.MkdirTemp(b.scratchDir, "batch")
	if err != nil {
		return o, err
	}
	defer os.RemoveAll(dir)

	// When sampling memory, block the final replies until t.jobs tasks are active, so that the sample
	// includes the maximum concurrency.
	var verifiedCount atomic.Int64
	releaseReplies := make(chan struct{})
	server := (&llmtest.Server{Forget: true}).Start(llmtest.Func(func(req *llmtest.Request) llmtest.Step {
		usage := getFixedUsage()
		if len(req.Tools) > 0 && req.Turn() == 0 {
			return t.turn.reply.Usage(usage)
		}
		if len(req.Tools) > 0 && t.turn.verifyResult(req) == nil {
			if verifiedCount.Add(1) == int64(t.jobs) {
				time.AfterFunc(3*batchSampleInterval, func() { close(releaseReplies) })
			}
			if t.sampleMemory {
				select {
				case <-releaseReplies:
				case <-req.Context().Done():
				}
			}
		}
		return llmtest.Say(defaultAnswer).Usage(usage)
	}).Always())
	defer server.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	cmd, err := b.newBatchCommand(ctx, a, t, dir, server.URL)
	if err != nil {
		return o, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	startTime := time.Now()
	if err := cmd.Start(); err != nil {
		return o, err
	}
	var g memorySampler
	if t.sampleMemory {
		g.startSampling(ctx, cmd.Process.Pid, batchSampleInterval)
	}
	err = cmd.Wait()
	o.wallTime = time.Since(startTime)
	o.peakMemory = g.getPeak()

	count := exec.Command("sh", "-c", "git for-each-ref --format='%(refname):made.txt' refs/heads | git cat-file --batch-check | grep -c ' blob '")
	count.Dir = cmd.Dir
	branches, _ := count.Output()
	err = cmp.Or(err, server.Err())
	if err == nil && (verifiedCount.Load() != int64(t.taskCount) || string(branches) != fmt.Sprintln(t.taskCount)) {
		err = fmt.Errorf("expected %d tasks to complete, got %d verified tool calls and %s branches", t.taskCount, verifiedCount.Load(), bytes.TrimSpace(branches))
	}
	if err != nil {
		return o, fmt.Errorf("%w\n%.1000s", err, &stderr)
	}
	return o, nil
}

// batchSampleInterval is longer than that of a single run, because sampling 100 processes uses
// significant CPU time.
const batchSampleInterval = 100 * time.Millisecond

const taskLineFormat = `{"id":%d,"prompt":"` + defaultPrompt + `"}`

// peerTaskScript is the equivalent of one errand batch task. $0 is the task number and "$@" is the
// agent's command. flock serializes the git worktree commands, which race with each other.
// GIT_OPTIONAL_LOCKS=0 prevents a stale index lock when crush exits during git status.
const peerTaskScript = `tree=../tree$0 && flock .git git worktree add -q -b task$0 $tree &&
(cd $tree && GIT_OPTIONAL_LOCKS=0 "$@" </dev/null && git add made.txt && git -c user.name=bench -c user.email=bench@example.com commit -qm task) &&
flock .git git worktree remove --force $tree`

func (b *benchmark) newBatchCommand(ctx context.Context, a *agent, t batchTrial, dir, url string) (*exec.Cmd, error) {
	repo := filepath.Join(dir, "repo")
	file := filepath.Join(dir, "tasks")
	home := b.getHomeDir(a)
	line := "%d"
	argv := slices.Concat([]string{"xargs", "-a", file, "-P", fmt.Sprint(t.jobs), "-I@@", "sh", "-c", peerTaskScript, "@@", a.findFile(b, a.programGlob)}, a.args, []string{defaultPrompt})
	if a.kind == kindErrand {
		line = taskLineFormat
		argv = slices.Concat([]string{a.findFile(b, a.programGlob), "batch", file, "-j", fmt.Sprint(t.jobs)}, a.args[1:])
	}

	cmd := b.configureCommand(exec.CommandContext(ctx, argv[0], argv[1:]...), a, trial{dir: repo, home: home}, url)
	if err := a.writeConfig(home, url); err != nil {
		return nil, err
	}
	return cmd, cmp.Or(harness.WriteFile(file, joinNumbered(t.taskCount, line, "\n")), harness.RunQuietly(exec.Command("git", "clone", "-q", filepath.Join(b.scratchDir, "sample"), repo)))
}
