//go:build linux

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand/bench/internal/harness"
	"github.com/errand/errand/llm/llmtest"
)

const fleetProgram = "errand-fleet"

func getTemporalCLI() *agent {
	return &agent{name: "temporal", kind: kindPeer, condaPackage: "temporalio-cli=1.7.0", programGlob: "bin/temporal"}
}

// installFleet builds errand-fleet from its separate module and installs the Temporal CLI.
func (b *benchmark) installFleet() error {
	root, err := exec.Command("go", "list", "-f", "{{.Dir}}", harness.Module).Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	return cmp.Or(harness.Build(filepath.Join(strings.TrimSpace(string(root)), "fleet"), "./cmd/errand-fleet", filepath.Join(b.scratchDir, fleetProgram)), getTemporalCLI().install(b))
}

// runFleetTasks measures n tasks from submission until the last patch is written. Starting the
// Temporal development server and the worker is not measured.
func runFleetTasks(s *fixture, n int) {
	model := startSharedModel([]scriptedTurn{newWriteTurn(s.agent)}, llmtest.Say(defaultAnswer))
	defer model.Close()
	tasks := s.writeHomeFile("tasks.jsonl", joinNumbered(n, taskLineFormat, "\n"))
	fleet := func(args ...string) *exec.Cmd {
		return s.newAgentCommand(s.agent.withFrontend(fleetProgram, frontendCLI, fleetProgram, args), model.URL)
	}
	dev := fleet("dev", "--port=0", "--jobs=4", "--model", benchModel)
	dev.Env = append(dev.Env, "PATH="+filepath.Join(getTemporalCLI().getInstallDir(s.bench), "bin")+":"+os.Getenv("PATH"))
	if !s.ensureRepository() {
		return
	}
	log, err := dev.StderrPipe()
	s.recordError(cmp.Or(err, dev.Start()))
	if s.err != nil {
		return
	}
	defer func() {
		_ = dev.Process.Signal(syscall.SIGTERM)
		_ = dev.Wait()
	}()
	address, err := waitForWorker(log)
	s.recordError(err)
	if err != nil {
		return
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	startTime := time.Now()
	_, submitErr := timeCommand(fleet("submit", tasks, "--repo", s.dir, "--name=timed", "--address", address))
	_, statusErr := timeCommand(fleet("status", "timed", "--wait", "--patches", filepath.Join(s.home, "patches"), "--address", address))
	s.elapsed = time.Since(startTime)
	s.postcondition = fmt.Sprintf("test $(grep -l 7654322 ~/patches/* | wc -l) = %d", n)
	s.recordError(cmp.Or(submitErr, statusErr, model.Err()))
}

// waitForWorker reads log until the worker is ready, and returns the Temporal server's address.
func waitForWorker(log io.Reader) (address string, _ error) {
	ready := regexp.MustCompile(`(?s)is listening on (\S+).*runs up to`)
	var logText strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		fmt.Fprintln(&logText, lines.Text())
		if found := ready.FindStringSubmatch(logText.String()); found != nil {
			return found[1], nil
		}
	}
	return "", fmt.Errorf("errand-fleet dev exited before its worker was ready: %s", truncateToTail(logText.String()))
}
