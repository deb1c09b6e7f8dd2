//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/llm/llmtest"
)

// trial describes one run of an agent: the scripted turns, followed by a final answer.
type trial struct {
	turns []scriptedTurn
	// flags use the form --name=value. The server and SDK drivers translate some of them.
	flags []string
	// prompt overrides defaultPrompt. input is piped text, and imagePath is a PNG attachment.
	prompt, input, imagePath string
	// followUps is the number of times that the prompt is repeated in the same session.
	followUps int
	host      hostRole
	// reply overrides defaultAnswer and must contain it.
	reply string
	// failureSubtype is the result subtype of a run that is expected to fail, and lastReply is the
	// model's final reply in that case.
	failureSubtype string
	lastReply      llmtest.Step
	// dir defaults to the sample repository. home defaults to a per-agent directory that persists
	// across trials.
	dir, home string
	// sampleMemory enables memory sampling, which makes the timings unreliable.
	sampleMemory bool
	expectations
}

// expectations verify that a run used the feature under measurement.
type expectations struct {
	// These strings must occur in the first request, the last request and the output.
	inFirstRequest, inLastRequest, inOutput string
	// historyReplies is the number of model replies in the first request.
	historyReplies int
	// api is the wire API of the last request.
	api llmtest.API
	// attemptCount is the number of conversations that must start concurrently.
	attemptCount int
	// compacts requires a compaction of the history, and offline requires that no request is sent.
	compacts, offline bool
}

// hostRole is the service that the host program provides to errand during a run.
type hostRole string

const (
	rolePermissionPrompts hostRole = "questions" // approves every permission prompt
	roleHook              hostRole = "hook"      // adds hookNote to each call
	roleTool              hostRole = "tool"      // runs hostTool

	hookNote = "hooked"
	hostTool = "mcp__host__add"
)

// trialResult contains the measurements of a trial.
type trialResult struct {
	// wallTime is the total duration, and startupTime the time until the first request. agentTime is
	// wallTime minus the scripted model's processing time.
	wallTime, startupTime, agentTime time.Duration
	// turnLatencies are the durations from the end of each reply to the arrival of the next request.
	turnLatencies []time.Duration
	// requestSizes and peakMemory, which covers the process tree, are in bytes.
	requestSizes []int
	peakMemory   int
}

// runRecord contains the start time, end time and output that a frontend driver observed.
type runRecord struct {
	startTime, endTime time.Time
	output             string
}

// Only answerMarker is matched in the output, because crush may exit before it prints the rest.
const (
	answerMarker  = "Accomplished"
	defaultAnswer = answerMarker + " as you asked."
	defaultPrompt = "Do the task."
	// subagentPrompt is the prompt of a subagent, which the model answers in one turn.
	subagentPrompt = "Do a side job."
	// subtypeInterrupted is the result subtype of a run that the host interrupts during the last
	// request.
	subtypeInterrupted = "interrupted"
	// trialTimeout is exceeded only if a process hangs.
	trialTimeout = 5 * time.Minute
)

// runTrial runs t with agent a. It returns an error unless every tool call ran and the answer was
// printed.
func (b *benchmark) runTrial(a *agent, t trial) (trialResult, error) {
	if t.home == "" {
		t.home = b.getHomeDir(a)
		// A warm-up run creates the agent's caches and databases, so that they are not measured.
		if os.Mkdir(t.home, 0o755) == nil {
			if _, err := b.runTrial(a, trial{}); err != nil {
				return trialResult{}, err
			}
		}
	}
	sample, err := b.ensureSampleRepository()
	if err != nil {
		return trialResult{}, err
	}
	t.dir = cmp.Or(t.dir, sample)
	t.prompt = cmp.Or(t.prompt, defaultPrompt)
	m := newScriptedModel(t)
	listener := httptest.NewServer(m)
	defer listener.Close()
	if err := a.writeConfig(t.home, listener.URL); err != nil {
		return trialResult{}, err
	}

	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	var end runRecord
	switch cmd := b.newAgentCommand(ctx, a, t, listener.URL); a.frontend {
	case frontendTwoWay:
		end, err = runTwoWay(cmd, m)
	case frontendServer:
		end, err = runThroughServer(cmd, m)
	case frontendTerminal:
		end, err = runInTerminal(cmd, t)
	default:
		end, err = runProcess(ctx, cmd, a, m)
	}
	listener.Close() // waits for the handlers, so m can be read without locking
	err = cmp.Or(m.err, m.server.Err(), err, m.verifyRequests(), verifyContains("the output", end.output, cmp.Or(t.failureSubtype, answerMarker), t.inOutput))
	if err != nil {
		return trialResult{}, fmt.Errorf("%w\n%s", err, truncateToTail(end.output))
	}
	return m.buildResult(end), nil
}

func (b *benchmark) getHomeDir(a *agent) string { return filepath.Join(b.scratchDir, "home-"+a.name) }

// newAgentCommand returns the command for a, with a.args but without t.flags.
func (b *benchmark) newAgentCommand(ctx context.Context, a *agent, t trial, url string) *exec.Cmd {
	return b.configureCommand(exec.CommandContext(ctx, a.findFile(b, a.programGlob), a.args...), a, t, url)
}

// configureCommand sets the working directory and environment of cmd. Only PATH is inherited.
func (b *benchmark) configureCommand(cmd *exec.Cmd, a *agent, t trial, url string) *exec.Cmd {
	cmd.Dir = t.dir
	cmd.WaitDelay = time.Second
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.home, "TMPDIR=" + filepath.Join(b.scratchDir, "tmp")}
	for _, entry := range a.env {
		cmd.Env = append(cmd.Env, strings.ReplaceAll(entry, "{URL}", url))
	}
	return cmd
}

// runProcess runs an agent that takes the prompt as a command-line argument.
func runProcess(ctx context.Context, cmd *exec.Cmd, a *agent, m *scriptedModel) (end runRecord, err error) {
	promptArgs := []string{m.prompt}
	stdin := m.input
	switch {
	case a.frontend == frontendSDK:
		promptArgs = []string{"--host=" + string(m.host), fmt.Sprint("--follow-ups=", m.followUps), m.prompt}
	case m.followUps > 0:
		cmd.Args[1] = "chat"
		promptArgs = nil
		stdin = strings.Repeat(m.prompt+"\n", 1+m.followUps)
	}
	if m.imagePath != "" {
		cmd.Args = append(cmd.Args, "--file="+m.imagePath)
	}
	if stdin != "" {
		cmd.Stdin = strings.NewReader(stdin)
	}
	var output bytes.Buffer
	cmd.Args = slices.Concat(cmd.Args, m.flags, promptArgs)
	cmd.Stdout = &output
	cmd.Stderr = &output

	end.startTime = time.Now()
	if err := cmd.Start(); err != nil {
		return end, err
	}
	if m.sampleMemory {
		m.sampler.startSampling(ctx, cmd.Process.Pid, 5*time.Millisecond)
	}
	m.onInterrupt(func() { _ = cmd.Process.Signal(os.Interrupt) })
	err = m.verifyExit(cmd.Wait())
	end.endTime = time.Now()
	end.output = output.String()
	return end, err
}

// verifyExit returns an error unless the process's exit status, err, matches t.failureSubtype.
func (t trial) verifyExit(err error) error {
	switch {
	case t.failureSubtype == "":
		return err
	case err == nil:
		return fmt.Errorf("expected a non-zero exit code for %s, got 0", t.failureSubtype)
	}
	return nil
}

// verifyContains returns an error, which names description, unless text contains all of expectedTexts.
func verifyContains(description, text string, expectedTexts ...string) error {
	for _, expectedText := range expectedTexts {
		if !strings.Contains(text, expectedText) {
			return fmt.Errorf("expected %s to contain %q, got %q", description, expectedText, truncateToTail(text))
		}
	}
	return nil
}

func truncateToTail(text string) string { return text[max(0, len(text)-600):] }

// timeCommand returns the duration of cmd, which must succeed and print all of expectedTexts.
func timeCommand(cmd *exec.Cmd, expectedTexts ...string) (time.Duration, error) {
	startTime := time.Now()
	output, err := cmd.CombinedOutput()
	elapsed := time.Since(startTime)
	if err != nil {
		return 0, errors.Join(fmt.Errorf("%s: %w", cmd, err), errors.New(truncateToTail(string(output))))
	}
	return elapsed, verifyContains("the output of "+cmd.String(), string(output), expectedTexts...)
}
