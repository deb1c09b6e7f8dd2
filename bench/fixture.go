//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/errand/errand"
	"github.com/errand/errand/bench/internal/harness"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// feature is an end-to-end benchmark of one feature, measured at a base size and at 10 times that
// size.
type feature struct {
	name string
	// label contains %d for size. size is 0 if the feature does not scale.
	label    string
	baseSize int
	// frontends is the set of frontends that support the feature.
	frontends frontendSet
	setUp     func(s *fixture, n int)
}

func (f feature) formatTitle() string {
	return strings.Replace(f.label, "%d", fmt.Sprint(f.baseSize), 1)
}

func (f feature) measureAgent(b *benchmark, a *agent) ([]measurement, error) {
	if a.frontend&f.frontends == 0 {
		return nil, nil
	}
	baseTime, err := f.runAtSize(b, a, f.baseSize)
	result := newDurationMeasurement(f.formatTitle(), baseTime)
	if err == nil && f.baseSize > 0 && !b.baseSizeOnly {
		var scaledDuration time.Duration
		scaledDuration, err = f.runAtSize(b, a, 10*f.baseSize)
		result.scaledValue = newDurationMeasurement("", scaledDuration).value
	}
	return []measurement{result}, err
}

func (f feature) runAtSize(b *benchmark, a *agent, n int) (time.Duration, error) {
	root, err := os.MkdirTemp(b.scratchDir, f.name)
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(root)
	s := &fixture{bench: b, agent: a, home: filepath.Join(root, "home"), dir: filepath.Join(root, "work"), files: map[string]string{"README.md": "A project.\n"}}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	f.setUp(s, n)
	if s.elapsed == 0 {
		s.elapsed = s.runTrial(s.agent, s.trial).agentTime
	}
	if s.postcondition != "" && s.err == nil {
		s.recordError(harness.RunQuietly(s.bench.configureCommand(exec.Command("sh", "-c", s.postcondition), a, s.trial, "")))
	}
	return s.elapsed, s.err
}

// fixture builds a trial with a new home directory and, by default, a new repository. After its first
// error, it runs no further commands.
type fixture struct {
	trial
	bench *benchmark
	agent *agent
	// files maps repository paths to their content. It is nil after the repository is created.
	files map[string]string
	// postcondition is a shell command that must succeed after the run.
	postcondition string
	// elapsed is set by a feature that measures something other than its trial.
	elapsed  time.Duration
	cleanups []func()
	err      error
}

func (s *fixture) recordError(err error) { s.err = cmp.Or(s.err, err) }

// ensureRepository creates the repository on the first call, and reports whether no error has
// occurred.
func (s *fixture) ensureRepository() bool {
	if s.files != nil {
		for name, text := range s.files {
			s.recordError(harness.WriteFile(filepath.Join(s.dir, name), text))
		}
		s.recordError(cmp.Or(os.MkdirAll(s.home, 0o755), commitAll(s.dir)))
		s.files = nil
	}
	return s.err == nil
}

func (s *fixture) runTrial(a *agent, t trial) (o trialResult) {
	t.dir = s.dir
	t.home = s.home
	if s.ensureRepository() {
		o, s.err = s.bench.runTrial(a, t)
	}
	return o
}

// runSetupTrial runs t through the CLI, unmeasured, to create state for the measured trial.
func (s *fixture) runSetupTrial(t trial) { s.runTrial(getAgent("errand"), t) }

// timeSubcommand measures an errand command that needs no model reply. Its output must contain
// expectedText.
func (s *fixture) timeSubcommand(expectedText string, args ...string) (elapsed time.Duration) {
	if s.ensureRepository() {
		cmd := s.newAgentCommand(getAgent("errand").withArgs(args...), s.serveHandler(new(llmtest.Server)))
		cmd.Stdin = strings.NewReader(s.input)
		elapsed, s.err = timeCommand(cmd, expectedText)
	}
	return elapsed
}

// unreachableURL points to a closed loopback port.
const unreachableURL = "http://127.0.0.1:1"

func (s *fixture) newAgentCommand(a *agent, url string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	s.cleanups = append(s.cleanups, cancel)
	return s.bench.newAgentCommand(ctx, a, s.trial, url)
}

func (s *fixture) addFlags(flags ...string) *fixture {
	s.flags = append(s.flags, flags...)
	return s
}

// writeHomeFile writes text to name in the home directory, outside the workspace, and returns its
// path.
func (s *fixture) writeHomeFile(name, text string) string {
	path := filepath.Join(s.home, name)
	s.recordError(harness.WriteFile(path, text))
	return path
}

// writeSettings writes the user's settings file. format and args produce the members of its JSON
// object.
func (s *fixture) writeSettings(format string, args ...any) *fixture {
	s.writeHomeFile(".config/errand/settings.json", "{"+fmt.Sprintf(format, args...)+"}")
	return s
}

func (s *fixture) addTurn(reply llmtest.Step, expectedTexts ...string) *fixture {
	s.turns = append(s.turns, scriptedTurn{reply, expectedTexts})
	return s
}

func (s *fixture) addCall(tool, expectedText, format string, args ...any) *fixture {
	return s.addTurn(llmtest.Call(tool, fmt.Sprintf(format, args...)), expectedText)
}

func (s *fixture) addCommands(count int) *fixture {
	s.turns = append(s.turns, newSumTurns(s.agent, count)...)
	return s
}

// addSumCalls adds count calls of a tool that sums two operands.
func (s *fixture) addSumCalls(tool string, count int) {
	for i := range count {
		s.addCall(tool, fmt.Sprint(i+7654321), `{"a":%d,"b":7654321}`, i)
	}
}

// addFile adds the file NUMBER.txt to the repository and returns its last line.
func (s *fixture) addFile(fileNumber, sizeKB int) (end string) {
	end = fmt.Sprintf("End of %d.", fileNumber)
	s.files[fmt.Sprint(fileNumber, ".txt")] = generateText(sizeKB) + end + "\n"
	return end
}

func (s *fixture) addRead(fileNumber, sizeKB int) {
	s.addCall("Read", s.addFile(fileNumber, sizeKB), `{"file_path":"%d.txt"}`, fileNumber)
}

func (s *fixture) addReads(count, sizeKB int) *fixture {
	for i := range count {
		s.addRead(i, sizeKB)
	}
	return s
}

const editArgsFormat = `{"file_path":"%d.txt","old_string":"Line 7 holds","new_string":"Line seven holds"}`

func (s *fixture) addEdit(fileNumber, sizeKB int) *fixture {
	s.addFile(fileNumber, sizeKB)
	s.postcondition = fmt.Sprintf("grep -q seven %d.txt", fileNumber)
	return s.addCall("Edit", "Edited", editArgsFormat, fileNumber)
}

func (s *fixture) addEdits(count, sizeKB int) *fixture {
	for i := range count {
		s.addEdit(i, sizeKB)
	}
	return s
}

func (s *fixture) addWriteCommand() *fixture {
	s.turns = append(s.turns, newWriteTurn(s.agent))
	return s
}

// addReadsWithAPI adds reads Read calls, selects model, and expects its requests to use api.
func (s *fixture) addReadsWithAPI(api llmtest.API, model string, reads int) {
	s.addReads(reads, 5).addFlags("--model=" + model).api = api
}

func (s *fixture) useGoRepository(times int) *fixture {
	dir, err := s.bench.ensureGoRepository(times > 1)
	s.recordError(cmp.Or(err, os.MkdirAll(s.home, 0o755)))
	s.dir = dir
	s.files = nil
	s.cleanups = append(s.cleanups, func() { os.Remove(filepath.Join(dir, "made.txt")) })
	return s
}

func (s *fixture) serveHandler(handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	s.cleanups = append(s.cleanups, server.Close)
	return server.URL
}

func (s *fixture) serveText(text string) (url string) {
	return s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
}

// addSessions stores count sessions of turns turns each, and returns the ID of the latest.
func (s *fixture) addSessions(count, turns int) string {
	id, err := saveSessions(s.home, s.dir, count, turns)
	s.recordError(err)
	s.historyReplies = turns
	return id
}

// requireApprovals runs the trial's commands under a policy that denies them until they are signed. It
// returns the signing key's path and the IDs of the pending approval requests.
func (s *fixture) requireApprovals() (keyFile string, ids []string) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	publicKey, publicErr := ssh.NewPublicKey(key.Public())
	privateKey, privateErr := ssh.MarshalPrivateKey(key, "")
	s.recordError(cmp.Or(publicErr, privateErr))
	if s.err != nil {
		return "", nil
	}
	policy := fmt.Sprintf(`{"approvals":[{"rule":"Bash(echo *)","signers":[%q]}]}`, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(publicKey))))
	refused := trial{flags: s.addFlags("--policy=" + s.writeHomeFile("policy.json", policy)).flags}
	for _, t := range s.turns {
		refused.turns = append(refused.turns, scriptedTurn{t.reply, []string{"must approve"}})
	}
	// After a denial, a headless run sends one more request to ask whether the task is incomplete.
	refused.turns = append(refused.turns, newPostDenialTurn())
	s.runSetupTrial(refused)
	return s.writeHomeFile("key", string(pem.EncodeToMemory(privateKey))), s.listDir(".errand/records")
}

// listDir returns the entry names of dir in the repository, excluding dotfiles.
func (s *fixture) listDir(dir string) (names []string) {
	entries, err := os.ReadDir(filepath.Join(s.dir, dir))
	s.recordError(err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// newPostDenialTurn returns a final answer, after which errand must ask whether the denial blocked the
// task.
func newPostDenialTurn() scriptedTurn {
	return scriptedTurn{llmtest.Say(defaultAnswer), []string{"GiveUp"}}
}

// addDeniedCall ends the trial with a tool call whose denial must contain reason.
func (s *fixture) addDeniedCall(tool, reason, format string, args ...any) {
	s.addCall(tool, reason, format, args...)
	s.turns = append(s.turns, newPostDenialTurn())
}

// expectFailure replaces the final answer with last, and expects a result of the given subtype.
func (s *fixture) expectFailure(subtype string, last llmtest.Step) {
	s.failureSubtype = subtype
	s.lastReply = last
}

// startLockingAgent has a second agent edit fileCount files and keep them locked until cleanup.
func (s *fixture) startLockingAgent(fileCount int) {
	script := llmtest.NewProvider()
	for i := range fileCount {
		s.addFile(i, 5)
		script.Add(llmtest.Call("Edit", fmt.Sprintf(editArgsFormat, i)))
	}
	script.Add(llmtest.Say(defaultAnswer))
	if !s.ensureRepository() {
		return
	}
	ctx := context.Background()
	otherAgent, err := errand.New(ctx, errand.Options{Dir: s.dir, Env: s.newAgentCommand(s.agent, unreachableURL).Env, Models: []llm.Model{script.Model()}})
	s.recordError(err)
	if err == nil {
		s.cleanups = append(s.cleanups, func() { _ = otherAgent.Close() })
		s.recordError(otherAgent.Run(ctx, errand.Prompt{Text: defaultPrompt}).Err())
	}
}

// generateNoisePNG returns an incompressible PNG of about the given size.
func (s *fixture) generateNoisePNG(sizeKB int) string {
	noiseImage := image.NewGray(image.Rect(0, 0, 1000, sizeKB))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noiseImage.Pix)
	var file strings.Builder
	s.recordError((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, noiseImage))
	return file.String()
}

// endMarker is appended to a long text to verify that it was not truncated.
const endMarker = "That is the end of it."

func generateText(sizeKB int) string {
	var text strings.Builder
	for line := 0; text.Len() < sizeKB*1000; line++ {
		fmt.Fprintf(&text, "Line %d holds enough plain words to be about as long as a line of code.\n", line)
	}
	return text.String()
}

// joinNumbered formats each index below count with format, and joins the results with separator.
func joinNumbered(count int, format, separator string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}
