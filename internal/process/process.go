// Package process starts and reaps every child process of errand.
package process

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// stopGracePeriod is the delay between SIGTERM and SIGKILL.
const stopGracePeriod = 400 * time.Millisecond

// ErrClosed is returned by Start after the launcher has been closed.
var ErrClosed = errors.New("the process launcher is closed because the run has ended")

// Spec describes a process to start. The process never has a controlling terminal.
type Spec struct {
	// Argv[0] is looked up in the PATH of the launcher's base environment. If it is not found, the
	// error matches [os/exec.ErrNotFound].
	Argv []string
	Dir  string
	// Env is appended to the launcher's base environment and overrides its variables.
	Env []string
	// A nil stream is connected to the null device, and an *os.File is inherited directly. If
	// Stdout and Stderr are the same writer, the order of writes is preserved.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Unsupervised declares that no descendant outlives the program, as with errand's own git commands. A
	// Host then starts it without a supervisor process.
	Unsupervised bool
}

// Launcher starts processes. It is safe for concurrent use.
type Launcher interface {
	Start(spec Spec) (Process, error)
}

// Process is a started process. Both methods may be called repeatedly and from
// several goroutines.
type Process interface {
	// Wait blocks until the process has exited and its output has been copied, even if a
	// descendant still has the pipes open; later output is discarded. Termination by signal n is
	// reported as exit code 128+n. A non-zero exit code is not an error.
	Wait() (exitCode int, err error)
	// Stop sends SIGTERM and then SIGKILL to the process group. It returns when the process has
	// exited.
	Stop()
}

// Run starts spec with launcher and waits for it to exit. If ctx is done first, Run stops the
// process and returns ctx.Err().
func Run(ctx context.Context, launcher Launcher, spec Spec) (exitCode int, err error) {
	if err := ctx.Err(); err != nil {
		return -1, err
	}
	process, err := launcher.Start(spec)
	if err != nil {
		return -1, err
	}
	cancelStop := context.AfterFunc(ctx, process.Stop)
	exitCode, err = process.Wait()
	if !cancelStop() {
		return exitCode, ctx.Err()
	}
	return exitCode, err
}

// Conn is a connection to the stdin and stdout of a server process.
type Conn struct {
	Process
	stdin, stdout *os.File
}

// Connect starts a server process with pipes that replace spec.Stdin and spec.Stdout. The caller
// must close the returned Conn.
func Connect(launcher Launcher, spec Spec) (*Conn, error) {
	childStdin, stdinWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStdin.Close()
	stdoutReader, childStdout, err := os.Pipe()
	if err != nil {
		closeFiles(stdinWriter)
		return nil, err
	}
	defer childStdout.Close()
	spec.Stdin = childStdin
	spec.Stdout = childStdout
	process, err := launcher.Start(spec)
	if err != nil {
		closeFiles(stdinWriter, stdoutReader)
		return nil, err
	}
	return &Conn{Process: process, stdin: stdinWriter, stdout: stdoutReader}, nil
}

// Read reads from the server's stdout.
func (c *Conn) Read(p []byte) (int, error) { return c.stdout.Read(p) }

// Write writes to the server's stdin.
func (c *Conn) Write(p []byte) (int, error) { return c.stdin.Write(p) }

// Close closes the server's stdin and waits for it to exit. It stops a server that is still
// running after half of stopGracePeriod.
func (c *Conn) Close() error {
	closeFiles(c.stdin)
	stopTimer := time.AfterFunc(stopGracePeriod/2, c.Stop)
	defer stopTimer.Stop()
	_, err := c.Wait()
	closeFiles(c.stdout)
	return err
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // pipes and sockets have nothing to flush
	}
}
