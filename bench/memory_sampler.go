//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// memorySampler tracks the peak proportional set size of a process tree, which counts shared pages
// once. It samples periodically and on each model request, so that a run of a few milliseconds is also
// sampled.
type memorySampler struct {
	mu        sync.Mutex
	pid       string
	peakBytes int
}

func (g *memorySampler) startSampling(ctx context.Context, pid int, interval time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pid = fmt.Sprint(pid)
	go func() {
		for ctx.Err() == nil {
			g.takeSample()
			time.Sleep(interval)
		}
	}()
}

func (g *memorySampler) takeSample() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pid != "" {
		g.peakBytes = max(g.peakBytes, getProcessTreeMemory(g.pid))
	}
}

func (g *memorySampler) getPeak() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peakBytes
}

func getProcessTreeMemory(pid string) int {
	rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var sizeKB int
	_, _ = fmt.Sscan(rest, &sizeKB)
	size := sizeKB * 1024
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if !isVforkChild(pid, child) {
				size += getProcessTreeMemory(child)
			}
		}
	}
	return size
}

// isVforkChild reports whether child is between vfork and exec, when it would count its parent's
// memory twice. Such a child has the parent's stack address and resident size. A subshell has the same
// stack address but a different resident size.
func isVforkChild(parent, child string) bool {
	// Indexes into the fields of /proc/PID/stat that follow the command name.
	const (
		resident = 21
		stack    = 25
	)
	memory := func(pid string) string {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > stack {
			return fields[resident] + " " + fields[stack]
		}
		return pid
	}
	return memory(parent) == memory(child)
}
