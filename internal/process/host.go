package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Host starts child processes and terminates all their descendants on Close.
type Host struct {
	env []string
	// pathCache maps a program name to its resolved path, like a shell's hash table.
	pathCache sync.Map

	mu      sync.Mutex
	closed  bool
	running map[*hostProcess]struct{}
	tree    processTree
}

// NewHost returns a launcher whose children receive env and do not inherit this process's
// environment. It acquires no OS resources until the first Start. The caller must close it.
func NewHost(env []string) *Host {
	return &Host{env: env, running: map[*hostProcess]struct{}{}}
}

// resolvedCommand is a Spec with an absolute program path and directory and a complete
// environment.
type resolvedCommand struct {
	Path, Dir string
	Argv, Env []string
}

// childHandle is the platform-specific handle of a started process.
type childHandle interface {
	waitForExit() (exitCode int, err error)
	// signalGroup sends SIGTERM to the child's process group, or SIGKILL if kill is true.
	signalGroup(shouldKill bool)
}

// Start implements [Launcher].
func (h *Host) Start(spec Spec) (Process, error) {
	cmd, err := h.resolveCommand(spec)
	if err != nil {
		return nil, err
	}
	streams, err := openStreams(spec)
	if err != nil {
		return nil, err
	}
	p, err := h.spawnProcess(cmd, streams.files, spec.Unsupervised)
	streams.closeChildEnds()
	if err != nil {
		streams.finishCopying()
		return nil, fmt.Errorf("cannot start %s: %w", spec.Argv[0], err)
	}
	go func() {
		p.exitCode, p.err = p.child.waitForExit()
		close(p.exited)
		h.mu.Lock()
		delete(h.running, p)
		h.mu.Unlock()
		streams.finishCopying()
		close(p.done)
	}()
	return p, nil
}

func (h *Host) spawnProcess(cmd resolvedCommand, files [3]*os.File, isUnsupervised bool) (*hostProcess, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	child, err := h.tree.spawnChild(cmd, files, isUnsupervised)
	if err != nil {
		return nil, err
	}
	p := &hostProcess{child: child, exited: make(chan struct{}), done: make(chan struct{})}
	h.running[p] = struct{}{}
	return p, nil
}

// Close terminates every process that the host started and all their descendants, including
// daemons. It signals no other process.
func (h *Host) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	h.closed = true
	var stopGroup sync.WaitGroup
	for p := range h.running {
		stopGroup.Go(p.Stop)
	}
	h.tree.terminate()
	stopGroup.Wait()
	return nil
}

// IsIdle reports whether all processes that the host started, and their descendants, have exited.
// It returns false if that cannot be determined.
func (h *Host) IsIdle() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.running) == 0 && h.tree.isIdle()
}

func (h *Host) resolveCommand(spec Spec) (cmd resolvedCommand, err error) {
	if len(spec.Argv) == 0 {
		return cmd, errors.New("cannot start a process: Spec.Argv is empty")
	}
	cmd.Dir, err = filepath.Abs(spec.Dir)
	if err != nil {
		return cmd, err
	}
	// exec returns the same ENOENT for a missing directory as for a missing program.
	if _, err := os.Stat(cmd.Dir); err != nil {
		return cmd, fmt.Errorf("cannot start %s: invalid working directory: %w", spec.Argv[0], err)
	}
	cmd.Argv = spec.Argv
	// Environ removes duplicate variables, keeping the last value.
	cmd.Env = (&exec.Cmd{Env: slices.Concat(h.env, []string{"PWD=" + cmd.Dir}, spec.Env)}).Environ()
	switch name := spec.Argv[0]; {
	case filepath.IsAbs(name):
		cmd.Path, err = exec.LookPath(name)
	case filepath.Base(name) != name:
		cmd.Path, err = exec.LookPath(filepath.Join(cmd.Dir, name))
	default:
		cmd.Path, err = h.lookPath(name)
	}
	return cmd, err
}

func (h *Host) lookPath(name string) (string, error) {
	if cachedPath, ok := h.pathCache.Load(name); ok {
		if path, err := exec.LookPath(cachedPath.(string)); err == nil {
			return path, nil
		}
	}
	path, err := LookPath(h.env, name)
	if err == nil {
		h.pathCache.Store(name, path)
	}
	return path, err
}

// LookPath returns the path of the executable name in the PATH of env. Relative PATH entries are
// skipped, so that a file in the repository cannot shadow a system program.
func LookPath(env []string, name string) (string, error) {
	for _, dir := range filepath.SplitList(Getenv(env, "PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// Getenv returns the last value of the variable name in env, or "" if it is unset.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

type hostProcess struct {
	child        childHandle
	exitCode     int
	err          error
	exited, done chan struct{}
}

func (p *hostProcess) Wait() (int, error) {
	<-p.done
	return p.exitCode, p.err
}

func (p *hostProcess) Stop() {
	select {
	case <-p.exited:
		return // the PID may have been reused
	default:
	}
	p.child.signalGroup(false)
	select {
	case <-p.exited:
	case <-time.After(stopGracePeriod):
	}
	p.child.signalGroup(true)
	<-p.exited
}
