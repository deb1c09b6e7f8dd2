//go:build linux

// Command bench compares errand with other coding agents. It uses a scripted model, so that it
// measures only the agents' own overhead.
//
//	go run ./bench [-n REPEATS] [-agents A,B] [-scenarios S,T] [-publish PAGE]
//
// It installs the peer agents into the user's cache directory with npm and micromamba. Every agent
// runs in a loopback-only network namespace, with a temporary HOME and a dummy API key. errand runs
// with its default settings, including the sandbox; the peers run with approvals and sandboxes
// disabled.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand/errand/bench/internal/harness"
)

// benchmark contains the configuration that all scenarios share.
type benchmark struct {
	// scratchDir is removed on exit, and peersDir persists between invocations.
	scratchDir, peersDir string
	// pagePath is the Markdown file to update with the results, or "".
	pagePath     string
	baseSizeOnly bool
	repeats      int
	agents       []*agent
	scenarios    []scenario
}

func main() {
	entryPoint := runBenchmark
	switch filepath.Base(os.Args[0]) {
	case sdkProgram:
		entryPoint = runSDK
	case mcpProgram:
		entryPoint = runMCP
	case lspProgram:
		entryPoint = runLSP
	}
	if err := entryPoint(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runBenchmark() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	var b benchmark
	flag.IntVar(&b.repeats, "n", 5, "number of runs whose median is reported")
	flag.StringVar(&b.peersDir, "peers", filepath.Join(cache, "errand-bench"), "install the peers in this `directory`")
	agentNames := flag.String("agents", strings.Join(harness.ListNames(listAgents()), ","), "comma-separated agents to run")
	scenarioNames := flag.String("scenarios", "race,ripgrep,features,others,limits", "comma-separated scenarios or sections to run; -NAME excludes one")
	flag.BoolVar(&b.baseSizeOnly, "usual", false, "measure features at their base size only, not at 10 times that size")
	flag.StringVar(&b.pagePath, "publish", "", "update the tables in this Markdown `page` and the SVG chart of the same name")
	binary := flag.String("errand", "", "measure this `binary` instead of building one")
	flag.Parse()
	if b.repeats < 1 {
		return fmt.Errorf("-n must be >= 1, got %d", b.repeats)
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("positional arguments are not accepted, got %q; see -help", flag.Args())
	}
	b.agents, err = harness.SelectByName(listAgents(), *agentNames)
	if err != nil {
		return err
	}
	b.scenarios, err = selectScenarios(*scenarioNames)
	if err != nil {
		return err
	}
	b.peersDir, err = filepath.Abs(b.peersDir)
	if err != nil {
		return err
	}
	// Validate the page's markers before running any scenario.
	if b.pagePath != "" {
		if _, err := renderPage(b.pagePath, nil); err != nil {
			return err
		}
	}
	b.scratchDir = harness.GetScratchDir()
	if b.scratchDir != "" {
		return b.runScenarios()
	}

	b.scratchDir, err = os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratchDir)
	// SIGINT terminates the child processes. This process survives it to remove scratchDir.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := b.installDependencies(*binary); err != nil {
		return err
	}
	return harness.RunIsolated(harness.NewIsolatedCommand(b.scratchDir, os.Environ()))
}

func (b *benchmark) installDependencies(binary string) error {
	if err := errors.Join(os.Mkdir(filepath.Join(b.scratchDir, "tmp"), 0o755), harness.InstallErrand(b.scratchDir, binary), b.installStubs()); err != nil {
		return err
	}
	for _, a := range b.agents {
		if err := a.install(b); err != nil {
			return fmt.Errorf("installing %s: %w; exclude it with -agents", a, err)
		}
	}
	for _, s := range b.scenarios {
		if s.install == nil {
			continue
		}
		if err := s.install(b); err != nil {
			return fmt.Errorf("preparing %s: %w; exclude it with -scenarios", s, err)
		}
	}
	return nil
}

// runScenarios runs inside the network namespace. If a measurement fails, it prints the tables and
// returns the errors without publishing, because an empty cell on the page means "not applicable".
func (b *benchmark) runScenarios() error {
	if err := harness.InitNamespace(); err != nil {
		return err
	}
	results := map[section]*resultTable{}
	for _, s := range listSections() {
		results[s] = new(resultTable)
	}
	var failures []error
	for _, s := range b.scenarios {
		startTime := time.Now()
		failed := map[*agent]bool{}
		// Interleave the agents, so that system noise affects them equally.
		for round := range max(1, int(float64(b.repeats)*cmp.Or(s.repeatFactor, 1))) {
			for _, a := range b.agents {
				if failed[a] || !s.appliesTo(a) {
					continue
				}
				measurements, err := s.measure(b, a)
				if err != nil {
					failed[a] = true
					failures = append(failures, fmt.Errorf("%s, %s, round %d: %w", s, a, round+1, err))
					continue
				}
				results[s.section].addMeasurements(a, measurements)
			}
		}
		fmt.Fprintf(os.Stderr, "%s took %.1f s\n", s, time.Since(startTime).Seconds())
	}
	for _, s := range listSections() {
		fmt.Print(results[s].renderMarkdown(b.agents))
	}
	if failures != nil || b.pagePath == "" {
		return errors.Join(failures...)
	}
	return b.publishResults(results)
}
