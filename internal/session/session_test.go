package session

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/errand/errand/llm"
)

const fixtureID = "0b9d6c1e-52a7-4f3b-9c58-7e1d2a4b6f80"

// With HOLD_SESSION_IN set, the test binary locks a new session in that directory until stdin closes.
func TestMain(m *testing.M) {
	dir := os.Getenv("HOLD_SESSION_IN")
	if dir == "" {
		os.Exit(m.Run())
	}
	s := must(Store{dir}.Create("", Run{Cwd: dir}))
	appendUserText(s, "held")
	fmt.Fprintln(os.Stderr, s.ID)
	_, _ = io.Copy(io.Discard, os.Stdin)
	runtime.KeepAlive(s)
}

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func appendUserText(s *Session, text string) {
	mustSucceed(s.Append(Step{Message: llm.UserText(text)}))
}

func createSavedSession(store Store, id, cwd string, texts ...string) *Session {
	s := must(store.Create(id, Run{Cwd: cwd}))
	for _, text := range texts {
		appendUserText(s, text)
	}
	mustSucceed(s.Close())
	return s
}

func joinMessageTexts(history []*llm.Message) string {
	var messageTexts []string
	for _, message := range history {
		messageTexts = append(messageTexts, message.Text())
	}
	return strings.Join(messageTexts, ",")
}

func readFixture() []byte { return must(os.ReadFile("testdata/v1.jsonl")) }

func writeTempFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "a run.jsonl")
	mustSucceed(os.WriteFile(path, data, 0o600))
	return path
}

func assertError(t *testing.T, err, expectedErr error, expectedText string) {
	t.Helper()
	if !errors.Is(err, expectedErr) {
		t.Errorf("expected an error wrapping %q, actual %v", expectedErr, err)
	} else if !strings.Contains(err.Error(), expectedText) {
		t.Errorf("expected an error containing %q, actual %q", expectedText, err)
	}
}

// assertEqual reports an error, labeled with description, if actual differs from expected.
func assertEqual[T comparable](t *testing.T, description string, expected, actual T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %+v, actual %+v", description, expected, actual)
	}
}

// assertHistory stops the test if actual is not deeply equal to expected.
func assertHistory(t *testing.T, description string, expected, actual []*llm.Message) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%s:\nexpected %s\nactual   %s", description, must(json.Marshal(expected)), must(json.Marshal(actual)))
	}
}

// Do not modify the fixture: every later release must be able to open it.
func TestVersion1Opens(t *testing.T) {
	log := must(Store{}.Read("testdata/v1.jsonl"))
	assertEqual(t, "ID", fixtureID, log.ID)
	assertEqual(t, "last run", Run{"/ci/shop", "openai/gpt-5", "SHOP-412"}, log.Last)
	history := log.History
	if len(history) != 8 {
		t.Fatalf("message count: expected 8, actual %d", len(history))
	}
	assertEqual(t, "history[1].Pinned", true, history[1].Pinned)
	assertEqual(t, "history[2].Note", true, history[2].Note)
	assertEqual(t, "ID of the second call in history[3]", "c4", history[3].Calls()[1].ID)
	assertEqual(t, "history[5].Failed", true, history[5].Failed)
	assertEqual(t, "history[5].CallID", "c4", history[5].CallID)
	assertEqual(t, "opaque data", `{ "signature": "a<b\u0026c" }`, string(log.records[3].Step.Message.Blocks[0].Opaque))
}

func TestHistoryRoundTripsThroughCompactionAndResume(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	newMessage := func() *llm.Message {
		return &llm.Message{Role: llm.Assistant, Origin: "o", Pinned: rng.IntN(2) == 0, Blocks: []llm.Block{
			{Type: llm.ThinkingBlock, Text: fmt.Sprint(rng.Int(), "\x00\r\n\u2028<é>"), Opaque: json.RawMessage("{ \"s\":\n\"\\u00e9<\u2028\" }")},
			{Type: llm.CallBlock, Call: &llm.Call{ID: "1", Name: "Bash", Args: `{"broken": `}},
			{Type: llm.MediaBlock, Media: &llm.Media{MIME: "image/png", Data: []byte{0, 0xff}}},
		}}
	}
	store := Store{t.TempDir()}
	s := must(store.Create("", Run{}))
	var history []*llm.Message
	for range 400 {
		switch rng.IntN(10) {
		case 0:
			var kept []*llm.Message
			for _, message := range history {
				kept = append(kept, [][]*llm.Message{nil, nil, {message}, {message}, {newMessage()}, {message, message}}[rng.IntN(6)]...)
			}
			history = kept
			mustSucceed(s.Compact(history))
		case 1:
			mustSucceed(s.Close())
			s = must(store.Open(s.ID))
			assertHistory(t, "history after resuming", history, s.History)
			history = s.History
		default:
			history = append(history, newMessage())
			mustSucceed(s.Append(Step{Message: history[len(history)-1]}))
		}
	}
	mustSucceed(s.Close())
}

func TestCompactionStoresRetainedMessagesByIndex(t *testing.T) {
	store := Store{t.TempDir()}
	largeText := strings.Repeat("x", 10_000)
	s := must(store.Open(createSavedSession(store, "", "", largeText, largeText, largeText, largeText).ID))
	defer s.Close()
	before := must(os.Stat(s.Path))
	mustSucceed(s.Compact([]*llm.Message{s.History[0], llm.UserText("summary"), s.History[2], s.History[3]}))
	if growth := must(os.Stat(s.Path)).Size() - before.Size(); growth > 300 {
		t.Errorf("file growth: expected at most 300 bytes, actual %d", growth)
	}
	if runtime.GOOS != "windows" && before.Mode().Perm() != 0o600 {
		t.Errorf("file mode: expected 0600, actual %#o", before.Mode().Perm())
	}
}

func TestResumeAfterTruncationAtAnyOffset(t *testing.T) {
	store := Store{t.TempDir()}
	s := createSavedSession(store, "", "/a", "one", "twö")
	content := must(os.ReadFile(s.Path))
	for size := bytes.IndexByte(content, '\n'); size <= len(content); size++ {
		mustSucceed(os.WriteFile(s.Path, content[:size], 0o600))
		resumedSession := must(store.Open(s.ID))
		appendUserText(resumedSession, "next")
		mustSucceed(resumedSession.Close())
		complete := bytes.Count(content[:min(size+1, len(content))], []byte("\n"))
		expected := []string{1: "next", "one,next", "one,twö,next"}[complete]
		if actual := joinMessageTexts(must(store.Read(s.ID)).History); actual != expected {
			t.Fatalf("truncated to %d bytes: expected %q, actual %q", size, expected, actual)
		}
	}
}

func TestTruncatedLastLineIsDropped(t *testing.T) {
	expected := must(Store{}.Read("testdata/v1.jsonl")).History
	for _, tail := range []string{`{"step":{"mess` + "\r\n", `{"step":` + "\x00\x00", "\x00\x00"} {
		actual := must(Store{}.Read(writeTempFile(t, append(readFixture(), tail...)))).History
		assertHistory(t, fmt.Sprintf("history with last line %q", tail), expected, actual)
	}
	line := []byte(`{"a":[true,null,-1.5e-7],"b":"\u001b\ud83d\ude00\n é😀"}`)
	for size := range len(line) {
		assertEqual(t, fmt.Sprintf("isTruncatedLine(%q)", line[:size]), true, isTruncatedLine(line[:size]))
	}
}

func TestListSummaryMatchesFullParse(t *testing.T) {
	lines := slices.Collect(bytes.Lines(readFixture()))
	for count := range len(lines) {
		store := Store{t.TempDir()}
		log := must(Decode("stdin", bytes.NewReader(slices.Concat(lines[:count+1]...))))
		mustSucceed(store.Import(log, "/a"))
		actual := must(store.List("/a", 0))[0]
		expected := actual
		expected.populateFromLog(log)
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("after line %d: expected %+v, actual %+v", count+1, expected, actual)
		}
	}
}

func TestInvalidFilesAreRejectedUnmodified(t *testing.T) {
	validContent := string(readFixture())
	for _, c := range []struct{ data, expectedError string }{
		{"", "is empty"},
		{"# Notes\nmy only copy", "does not start with"},
		{`{"type":"system","subtype":"init"}`, "does not start with"},
		{strings.Replace(validContent, fixtureID, "../../escape", 1), "does not start with"},
		{`{"session":{"version":2,"id":{}}}`, "format version 2"},
		{strings.Replace(validContent, `"role":"tool"`, `"role":`, 1), "line 5 of"},
		{strings.Replace(validContent, `"keep":[5,8]`, `"keep":[5,80]`, 1), "line 13 of"},
		{validContent + `{"step":{"message":{"role":"assistant","blocks":[{"type":"call"}]}}}` + "\n", "call block is empty"},
		{validContent + `{"step":{}}`, "message is missing"},
		{validContent + `{"outcome":{"subtype":"success",}}` + "\n", "is corrupt"},
		{validContent + validContent, "duplicate session header"},
	} {
		path := writeTempFile(t, []byte(c.data))
		_, err := Store{t.TempDir()}.Open(path)
		assertError(t, err, ErrFormat, c.expectedError)
		assertEqual(t, "file content after error "+c.expectedError, c.data, string(must(os.ReadFile(path))))
	}
}

func TestEncodingsAndUnknownRecords(t *testing.T) {
	expected := must(Store{}.Read("testdata/v1.jsonl")).History
	windows := writeTempFile(t, append([]byte("\uFEFF"), bytes.ReplaceAll(readFixture(), []byte("\n"), []byte("\r\n\r\n"))...))
	utf16 := writeTempFile(t, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(readFixture())))
	later := writeTempFile(t, append(readFixture(), `{"bookmark":{},"time":"2027-01-02T09:30:07Z"}`...))
	store := Store{t.TempDir()}
	for _, s := range []*Session{must(store.Open(windows)), must(store.Fork(utf16, "")), must(store.Open(later))} {
		mustSucceed(s.Close())
		assertHistory(t, "history of "+s.Path, expected, must(store.Read(s.Path)).History)
	}
	_, err := store.Open(utf16)
	assertError(t, err, ErrFormat, "--fork")
}

func TestIDs(t *testing.T) {
	store := Store{t.TempDir()}
	createSavedSession(store, strings.ToUpper(fixtureID), "", "a")
	createSavedSession(store, "0b9d0000"+fixtureID[8:], "", "b")
	assertEqual(t, "history read by ID prefix", "a", joinMessageTexts(must(store.Read("0B9D6")).History))
	_, err := store.Create(fixtureID, Run{})
	assertError(t, err, ErrExists, "--resume")
	_, err = store.Create("../x", Run{})
	assertError(t, err, ErrInvalidID, "not a UUID")
	_, err = store.Open("0b9d")
	assertError(t, err, ErrInvalidID, "2 ids")
	for _, ref := range []string{"ffff", "", store.Dir, os.DevNull, "1" + fixtureID[1:]} {
		_, err = store.Open(ref)
		assertError(t, err, ErrNotFound, "")
	}
	mustSucceed(os.Truncate(store.sessionPath(fixtureID), 0)) // simulates a run killed before it wrote the header
	createSavedSession(store, fixtureID, "", "c")
}

func TestLatest(t *testing.T) {
	store := Store{t.TempDir()}
	cwd := t.TempDir()
	_, err := store.Latest(cwd)
	assertError(t, err, ErrNotFound, cwd)
	firstSession := createSavedSession(store, "", cwd, "1")
	secondSession := createSavedSession(store, "", cwd, "2")
	createSavedSession(store, "", "/elsewhere", "3")
	createSavedSession(store, "", cwd) // simulates a run that failed before its first prompt
	assertLatest := func(dir, id string) {
		t.Helper()
		assertEqual(t, "latest session in "+dir, id, must(store.Latest(dir)))
	}
	assertLatest(cwd, secondSession.ID)
	resumedSession := must(store.Open(firstSession.ID))
	mustSucceed(resumedSession.Start(Run{Cwd: cwd}))
	appendUserText(resumedSession, "again")
	mustSucceed(resumedSession.Close())
	assertLatest(cwd, firstSession.ID)
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(cwd, link) == nil {
		assertLatest(link, firstSession.ID)
	}
	assertEqual(t, "session count in the directory", 2, len(must(store.List(cwd, 0))))
	assertEqual(t, "session count in all directories", 4, len(must(store.List("", 0))))
	assertEqual(t, "session count with limit 1", 1, len(must(store.List("", 1))))
	must(store.Remove(firstSession.ID))
	assertLatest(cwd, secondSession.ID)
}

func TestForkDoesNotModifyOriginal(t *testing.T) {
	store := Store{t.TempDir()}
	originalSession := must(store.Create("", Run{Cwd: "/a"}))
	defer originalSession.Close()
	appendUserText(originalSession, "one")
	before := must(os.ReadFile(originalSession.Path))
	fork := must(store.Fork(originalSession.ID, fixtureID))
	appendUserText(fork, "two")
	mustSucceed(fork.Close())
	assertEqual(t, "fork history", "one,two", joinMessageTexts(must(store.Read(fixtureID)).History))
	assertEqual(t, "original file", string(before), string(must(os.ReadFile(originalSession.Path))))
}

func TestExternalFileIsResumedInPlace(t *testing.T) {
	store := Store{t.TempDir()}
	path := writeTempFile(t, readFixture())
	s := must(store.Open(path))
	mustSucceed(s.Start(Run{Cwd: "/b"}))
	appendUserText(s, "more")
	mustSucceed(s.Close())
	for _, ref := range []string{path, s.ID, must(store.Latest("/b"))} {
		if actual := joinMessageTexts(must(store.Read(ref)).History); !strings.HasSuffix(actual, ",more") {
			t.Errorf(`history of %s: expected suffix ",more", actual %q`, ref, actual)
		}
	}
	must(store.Remove(s.ID))
	must(os.Stat(path))
}

func TestExportAndImport(t *testing.T) {
	store := Store{t.TempDir()}
	log := must(Decode("stdin", bytes.NewReader(append(readFixture(), `{"step":{"mess`...))))
	mustSucceed(store.Import(log, "/new"))
	mustSucceed(store.Import(log, "/new"))
	var exportedData bytes.Buffer
	mustSucceed(must(store.Read(must(store.Latest("/new")))).Export(&exportedData))
	assertEqual(t, "exported session", string(readFixture()), exportedData.String())
	s := must(store.Open(fixtureID))
	appendUserText(s, "new work")
	mustSucceed(s.Close())
	assertError(t, store.Import(log, "/new"), ErrExists, "different content")
}

func TestExportEmbedsInputFiles(t *testing.T) {
	const content = "any \xff bytes\r\n"
	firstSession := must(Store{t.TempDir()}.Create("", Run{}))
	defer firstSession.Close()
	appendUserText(firstSession, "see the file")
	file := must(os.CreateTemp(t.TempDir(), "input-*.txt"))
	defer file.Close()
	must(file.WriteString(content))
	mustSucceed(firstSession.SaveInput(file))
	var exportedData bytes.Buffer
	mustSucceed(must(firstSession.store.Read(firstSession.ID)).Export(&exportedData))

	for method, open := range map[string]func(store Store, path string) *Session{
		"in place": func(store Store, path string) *Session { return must(store.Open(path)) },
		"fork":     func(store Store, path string) *Session { return must(store.Fork(path, "")) },
		"unsaved":  func(_ Store, path string) *Session { return must(Store{}.Read(path)).NewInMemorySession("") },
		"import": func(store Store, path string) *Session {
			mustSucceed(store.Import(must(store.Read(path)), "/new"))
			return must(store.Open(firstSession.ID))
		},
	} {
		store := Store{t.TempDir()}
		path := writeTempFile(t, exportedData.Bytes())
		s := open(store, path)
		appendUserText(s, "more")
		dir := t.TempDir()
		paths := must(s.RestoreInputs(func() (string, error) { return dir, nil }))
		if len(paths) != 1 {
			t.Fatalf("%s: expected 1 restored file, actual %q", method, paths)
		}
		assertEqual(t, method+": restored content", content, string(must(os.ReadFile(paths[0]))))
		mustSucceed(s.Close())
		if s.Path != "" {
			var reexportedData bytes.Buffer
			mustSucceed(must(store.Read(s.ID)).Export(&reexportedData))
			assertEqual(t, method+": input records in a new export", 1, bytes.Count(reexportedData.Bytes(), []byte(`{"input"`)))
		}
	}

	for _, name := range []string{"../input-1.txt", "input-/../../1.txt", "go.work"} {
		_, err := Decode("stdin", strings.NewReader(strings.Replace(exportedData.String(), filepath.Base(file.Name()), name, 1)))
		assertError(t, err, ErrFormat, "must match input-N.txt")
	}
}

func TestWriteErrorIsReportedOnce(t *testing.T) {
	s := must(Store{t.TempDir()}.Create("", Run{}))
	defer s.Close()
	mustSucceed(s.file.File.Close())
	assertError(t, s.Append(Step{Message: llm.UserText("a")}), os.ErrClosed, "not saved")
	mustSucceed(s.Finish(Outcome{}))
}

func TestCreateFailsWithoutStateDirectory(t *testing.T) {
	for _, dir := range []string{"", writeTempFile(t, nil)} {
		if _, err := (Store{dir}).Create("", Run{}); err == nil || errors.Is(err, ErrExists) {
			t.Errorf("Create in %q: expected an error other than ErrExists, actual %v", dir, err)
		}
	}
	s := NewInMemory("", Run{}, nil)
	appendUserText(s, "a")
	must(ParseID(s.ID))
	mustSucceed(s.Close())
}

func TestConcurrentRunsReleaseLocksOnExit(t *testing.T) {
	store := Store{filepath.Join(t.TempDir(), "fresh", "home")}
	runs := map[*exec.Cmd]io.Reader{}
	for range 100 {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), "HOLD_SESSION_IN="+store.Dir)
		must(cmd.StdinPipe())
		runs[cmd] = must(cmd.StderrPipe())
		mustSucceed(cmd.Start())
	}
	for cmd, stderr := range runs {
		id := must(ParseID(must(bufio.NewReader(stderr).ReadString('\n'))))
		_, err := store.Open(id)
		assertError(t, err, ErrInUse, "--fork")
		_, err = store.Remove(id)
		assertError(t, err, ErrInUse, id)
		mustSucceed(cmd.Process.Kill())
		_ = cmd.Wait()
		mustSucceed(must(store.Open(id)).Close())
	}
	assertEqual(t, "session count", 100, len(must(store.List(store.Dir, 0))))
}

func FuzzParse(f *testing.F) {
	f.Add(readFixture())
	f.Fuzz(func(t *testing.T, data []byte) {
		log, err := parseLog("fuzz", data, (*Log).addRecord)
		if err != nil {
			return
		}
		var out bytes.Buffer
		mustSucceed(errors.Join(log.WriteText(&out), log.WriteMarkdown(&out)))
		if bytes.ContainsAny(out.Bytes(), "\x1b\r\x00") {
			t.Errorf("expected no control characters, actual %q", &out)
		}
		out.Reset()
		mustSucceed(log.WriteHTML(&out))
		if bytes.Contains(out.Bytes(), []byte("<script")) {
			t.Errorf("expected no script tag, actual %q", &out)
		}
	})
}
