//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/errand/errand/bench/internal/harness"
)

// runAttempt runs agent a on task t with a new project and home directory. An error indicates a
// failure of the benchmark, not of the agent.
func (c *evaluation) runAttempt(a agent, t task) (attemptResult, error) {
	const (
		home = scratchMount + "/home"
		temp = scratchMount + "/tmp"
	)
	p := taskProject{dir: scratchMount + "/project", env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + temp, "GOCACHE=" + scratchMount + "/gocache", "PYTHONDONTWRITEBYTECODE=1",
	}}
	for _, dir := range []string{p.dir, home, temp} {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return attemptResult{}, err
		}
	}
	if err := p.createRepository(t); err != nil {
		return attemptResult{}, err
	}

	ctx, stop := context.WithTimeout(context.Background(), c.timeout)
	defer stop()
	m := &meteringProxy{limits: c.limits, transport: newRelayTransport(filepath.Join(scratchMount, socketName)), stop: stop}
	server := httptest.NewServer(m)
	cmd := p.newCommand(ctx, a.command)
	cmd.Env = append(cmd.Env, "URL="+server.URL, "OLLAMA_HOST="+server.URL, "MODEL="+c.model, "PROMPT="+t.prompt,
		"TURNS="+strconv.Itoa(c.limits.maxRequests), "PEERS="+c.peersDir)
	if a.usesCheck {
		cmd.Env = append(cmd.Env, "CHECK="+t.visibleCheck)
	}
	var output bytes.Buffer
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	startTime := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return attemptResult{}, err
	}
	r := attemptResult{exitCode: cmd.ProcessState.ExitCode(), elapsed: time.Since(startTime)}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // kills any remaining child processes
	server.Close()                                      // waits for the handlers, so m can be read without locking
	r.tokenUsage = m.usage
	if r.requests == 0 || r.input == 0 {
		return r, fmt.Errorf("no response reported token usage; last response: %.500q; agent output:\n%s", m.lastReply, &output)
	}

	changes, _ := p.newCommand(context.Background(), "git add -A; git diff --cached").CombinedOutput()
	checkErr := p.runChecks(t)
	r.solved = checkErr == nil
	return r, harness.WriteFile(filepath.Join(c.outputDir, a.name, t.name+".txt"), fmt.Sprintf(
		"%s\n\n== last request\n%s\n\n== output\n%s\n== changes\n%s\n== check\n%v\n", r, m.lastRequest, &output, changes, checkErr))
}
