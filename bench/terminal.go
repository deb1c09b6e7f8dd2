//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// runInTerminal measures the terminal UI until answerMarker appears in its output.
func runInTerminal(cmd *exec.Cmd, t trial) (end runRecord, err error) {
	cmd.Args = slices.Concat(cmd.Args, t.flags, []string{t.prompt})
	end.startTime = time.Now()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	if err != nil {
		return end, err
	}
	defer terminal.Close()
	var output []byte
	for chunk, searchOffset := make([]byte, 64<<10), 0; err == nil && !bytes.Contains(output[searchOffset:], []byte(answerMarker)); {
		var n int
		n, err = terminal.Read(chunk)
		searchOffset = max(0, len(output)-len(answerMarker))
		output = append(output, chunk[:n]...)
	}
	end.endTime = time.Now()
	end.output = string(output)
	_ = cmd.Process.Signal(syscall.SIGTERM)
	_, _ = io.Copy(io.Discard, terminal) // the read fails when the process closes the pseudo-terminal
	if exit := cmd.Wait(); err != nil {
		return end, fmt.Errorf("the terminal UI exited before printing the answer: %w", exit)
	}
	return end, nil
}
