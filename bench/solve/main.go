//go:build linux

// Command solve runs coding agents on small tasks with hidden checks. All agents use the same model
// through a Chat Completions API.
//
//	go run ./bench/solve -url http://127.0.0.1:8080 -model NAME [-agents A,B] [-half tune]
//
// The agents can reach only loopback and write only to a scratch directory. A relay outside their
// sandbox adds the API key from SOLVE_API_KEY. docs/small-models.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/bench/internal/harness"
)

// evaluation is the configuration of one invocation: the agents, the tasks and the limits.
type evaluation struct {
	model, peersDir, outputDir string
	limits                     requestLimits
	timeout                    time.Duration
	agents                     []agent
	tasks                      []task
}

func main() {
	if err := runEvaluation(); err != nil {
		fmt.Fprintln(os.Stderr, "solve:", err)
		os.Exit(1)
	}
}

func runEvaluation() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	var c evaluation
	address := flag.String("url", "", "the server's `address`, without /v1")
	flag.StringVar(&c.model, "model", "", "the model's `name` on that server")
	agentNames := flag.String("agents", strings.Join(harness.ListNames(listAgents()), ","), "comma-separated agents to run")
	command := flag.String("command", "", "also run this shell `command` as an agent; its environment contains URL, MODEL and PROMPT")
	split := flag.String("half", "report", "task split to run: tune, report or both")
	taskPattern := flag.String("tasks", "", "run only the tasks whose names match this `regexp`")
	flag.IntVar(&c.limits.maxRequests, "turns", 12, "maximum number of model requests per run")
	flag.IntVar(&c.limits.maxOutputTokens, "max-tokens", 4096, "maximum number of output tokens per reply")
	flag.Float64Var(&c.limits.temperature, "temperature", 0, "sampling temperature of every request; a negative value keeps each agent's default")
	flag.DurationVar(&c.timeout, "timeout", 10*time.Minute, "maximum duration of a run")
	flag.StringVar(&c.peersDir, "peers", filepath.Join(cache, "errand-bench"), "install the peers in this `directory`")
	flag.StringVar(&c.outputDir, "out", filepath.Join(cache, "errand-bench", "solve"), "write the transcripts to this `directory`")
	binary := flag.String("errand", "", "measure this `binary` instead of building one")
	flag.Parse()

	server, err := url.Parse(strings.TrimSuffix(strings.TrimRight(*address, "/"), "/v1"))
	if err != nil || server.Host == "" || c.model == "" || flag.NArg() > 0 {
		return fmt.Errorf("expected -url (such as http://127.0.0.1:8080), -model and no positional arguments, got %q; see -help", os.Args[1:])
	}
	pattern, err := regexp.Compile(*taskPattern)
	if err != nil {
		return fmt.Errorf("-tasks: %w", err)
	}
	c.tasks = slices.DeleteFunc(loadTasks(), func(t task) bool { return *split != "both" && t.split != *split || !pattern.MatchString(t.name) })
	if len(c.tasks) == 0 {
		return fmt.Errorf("no task matches -half %q and -tasks %q; -half must be tune, report or both", *split, *taskPattern)
	}
	if *agentNames != "" || *command == "" {
		c.agents, err = harness.SelectByName(listAgents(), *agentNames)
		if err != nil {
			return err
		}
	}
	if *command != "" {
		c.agents = append(c.agents, agent{name: "command", command: *command})
	}
	for _, dir := range []*string{&c.peersDir, &c.outputDir} {
		*dir, err = filepath.Abs(*dir)
		if err != nil {
			return err
		}
	}
	if harness.GetScratchDir() != "" {
		return c.runTasks()
	}
	return c.installAndRun(server, *binary)
}

// installAndRun installs the agents, then runs the sandboxed process and relays its requests to
// server.
func (c *evaluation) installAndRun(server *url.URL, binary string) error {
	scratchDir, err := os.MkdirTemp("", "solve")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratchDir)
	if err := errors.Join(os.MkdirAll(c.outputDir, 0o755), harness.InstallErrand(scratchDir, binary)); err != nil {
		return err
	}
	for _, a := range c.agents {
		if err := a.ensureInstalled(c.peersDir); err != nil {
			return fmt.Errorf("installing %s: %w; exclude it with -agents", a, err)
		}
	}
	relay, err := startRelay(filepath.Join(scratchDir, socketName), server, os.Getenv("SOLVE_API_KEY"))
	if err != nil {
		return err
	}
	defer relay.Close()
	return harness.RunIsolated(newSandboxCommand(scratchDir))
}

// runTasks runs inside the namespaces. Each agent runs all its tasks consecutively, so that its prompt
// stays in the server's cache.
func (c *evaluation) runTasks() error {
	if err := initSandbox(harness.GetScratchDir(), c.outputDir); err != nil {
		return err
	}
	var scores []agentScore
	for _, a := range c.agents {
		s := agentScore{agent: a.name}
		for _, t := range c.tasks {
			r, err := c.runAttempt(a, t)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", a, t.name, err)
			}
			fmt.Fprintf(os.Stderr, "%-13s %-30s %s\n", a, t.name, r)
			s.results = append(s.results, r)
		}
		scores = append(scores, s)
	}
	printScores(os.Stdout, scores)
	fmt.Fprintln(os.Stderr, "The transcripts are in", c.outputDir)
	return nil
}
