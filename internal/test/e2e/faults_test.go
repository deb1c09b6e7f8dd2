package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

var faultTasks = flag.Int("fault-tasks", 16, "number of seeded tasks that TestFaults runs")

var wireAPIs = []llmtest.API{llmtest.Anthropic, llmtest.Responses, llmtest.Chat, llmtest.Gemini}

// TestFaults injects every kind of fault into tasks, and resumes each task until it succeeds.
func TestFaults(t *testing.T) {
	faultCounts := &faultCounter{counts: map[string]int{}}
	t.Cleanup(func() {
		t.Log(faultCounts.counts)
		const kinds, minTasksForCoverage = 10, 200
		if *faultTasks >= minTasksForCoverage && len(faultCounts.counts) != kinds*len(wireAPIs) {
			t.Errorf("distinct API and fault pairs: expected %d, actual %d", kinds*len(wireAPIs), len(faultCounts.counts))
		}
	})
	for seed := range *faultTasks {
		api := wireAPIs[seed%len(wireAPIs)]
		t.Run(fmt.Sprintf("%s/%d", api, seed), func(t *testing.T) {
			t.Parallel()
			runFaultyTask(t, api, uint64(seed), func(fault string) { faultCounts.add(string(api) + " " + fault) })
		})
	}
}

type faultCounter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (f *faultCounter) add(fault string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[fault]++
}

func runFaultyTask(t *testing.T, api llmtest.API, seed uint64, recordFault func(fault string)) {
	const id, maxKills = "0b0e7a52-5f0c-4a43-9d55-3c1f6f0a9b11", 3
	const settings = `{"idleTimeout":0.3,"firstByteTimeout":0.5,"maxRetries":20}`
	const sessionFile = "~/.local/state/errand/sessions/" + id + ".jsonl"
	f := newFixture(t)
	f.writeFile("ran.log", "")
	model := &faultyModel{rng: rand.New(rand.NewPCG(seed, 1)), recordFault: recordFault}
	f.serveModel(api, llmtest.Func(model.nextStep).Always())

	killRNG := rand.New(rand.NewPCG(seed, 2))
	var events strings.Builder
	for attempt := 0; ; attempt++ {
		session := "--session-id"
		if info, err := os.Stat(f.resolvePath(sessionFile)); err == nil && info.Size() > 0 {
			session = "--resume"
		}
		r := f.newProcess("-p", "do the steps", session, id, "--output-format", "events", "--settings", settings)
		kill := []string{"kill at a line", "kill at a time"}[killRNG.IntN(2)]
		if attempt < maxKills && kill == "kill at a line" {
			r.Stdout = io.MultiWriter(&r.stdout, &killAfterLinesWriter{process: r, lines: 1 + killRNG.IntN(30)})
		}
		r.start()
		if attempt < maxKills && kill == "kill at a time" {
			// Delays from 1 ms to 512 ms also cover startup and session file recovery.
			delay := time.Duration(math.Exp2(9*killRNG.Float64()) * float64(time.Millisecond))
			time.AfterFunc(delay, func() { _ = r.Process.Kill() })
		}
		code := r.waitForExit()
		events.WriteString(r.stdout.String())
		if code == 0 {
			if answer := r.parseResult().Get("result").String(); answer != "all done" {
				t.Fatalf("answer: expected %q, actual %q", "all done", answer)
			}
			break
		}
		if code != killedExitCode {
			r.failWithOutput(fmt.Errorf("exit code: expected 0 or %d, actual %d", killedExitCode, code))
		}
		recordFault(kill)
	}
	checkSteps(t, events.String(), f.readFile(sessionFile), strings.Fields(f.readFile("ran.log")), model)
}

func checkSteps(t *testing.T, events, session string, executedSteps []string, model *faultyModel) {
	if uniqueSteps := slices.Compact(slices.Sorted(slices.Values(executedSteps))); len(uniqueSteps) != len(executedSteps) {
		t.Errorf("a command ran twice: %v", executedSteps)
	}
	model.mu.Lock()
	defer model.mu.Unlock()
	for _, step := range executedSteps {
		if slices.Contains(model.incompleteSteps, step) || !strings.Contains(session, "echo "+step) {
			t.Errorf("%s ran from a reply that was incomplete or not saved", step)
		}
	}
	savedCalls := map[string]bool{}
	for line := range strings.Lines(session) {
		message := gjson.Get(line, "step.message")
		savedCalls[message.Get("call_id").String()+message.Get(`blocks.#(type=="text").text`).String()] = true
	}
	for line := range strings.Lines(events) {
		event := gjson.Parse(line)
		kind := event.Get("type").String()
		if gjson.Valid(line) && (kind == "tool_result" || kind == "assistant_message") && !savedCalls[event.Get("tool_use_id").String()+event.Get("text").String()] {
			t.Errorf("event was emitted but not saved: %.200s", line)
		}
	}
}

// killAfterLinesWriter sends SIGKILL after errand has printed the given number of lines.
// Delivery is asynchronous, so the point of termination varies.
type killAfterLinesWriter struct {
	process *errandProcess
	lines   int
}

func (k *killAfterLinesWriter) Write(p []byte) (int, error) {
	k.lines -= bytes.Count(p, []byte("\n"))
	if k.lines <= 0 {
		_ = k.process.Process.Kill()
	}
	return len(p), nil
}

// faultyModel returns a unique command in each reply, and injects a fault into a third of the requests.
type faultyModel struct {
	recordFault func(fault string)

	mu                         sync.Mutex
	rng                        *rand.Rand
	requestCount, successCount int
	// incompleteSteps names the steps whose replies were interrupted.
	incompleteSteps []string
}

func (m *faultyModel) nextStep(req *llmtest.Request) llmtest.Step {
	const stepCount = 8
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requestCount++
	name := fmt.Sprintf("step-%d.", m.requestCount)
	step := llmtest.Say(fmt.Sprintf("reply-%d.", m.requestCount)).Think("thinking").
		Call("Bash", fmt.Sprintf(`{"command":"echo %s | tee -a ran.log; seq 1000"}`, name))
	switch {
	case len(req.Tools) == 0:
		step = llmtest.Say("a summary")
	case m.successCount >= stepCount:
		step = llmtest.Say("all done")
	}
	switch m.rng.IntN(24) {
	case 0:
		m.recordFault("429")
		return llmtest.Status(429).Header("retry-after-ms", "5")
	case 1:
		m.recordFault("5xx")
		return llmtest.Status([]int{500, 502, 503, 529}[m.rng.IntN(4)]).Header("retry-after-ms", "5")
	case 2, 3, 4:
		fault := []llmtest.Fault{llmtest.Cut, llmtest.NoEnd, llmtest.StreamError, llmtest.StallBefore, llmtest.StallInside}[m.rng.IntN(5)]
		m.recordFault(string(fault))
		// On the Chat API, a finish reason completes the reply even without [DONE].
		if fault != llmtest.NoEnd || req.API != llmtest.Chat {
			m.incompleteSteps = append(m.incompleteSteps, name)
		}
		return step.Break(fault)
	case 5, 6, 7:
		if strings.Count(req.Text(), "\n999\n") > 1 {
			m.recordFault("overflow")
			return llmtest.Fail(&llm.Error{Kind: llm.Overflow})
		}
	}
	m.successCount++
	return step
}
