package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/errand/errand/llm/llmtest"
)

// startWithStdoutPipe starts r and returns the read end of its stdout.
func startWithStdoutPipe(r *errandProcess) *os.File {
	reader, writer, err := os.Pipe()
	r.fixture.requireNoError(err)
	r.Stdout = writer
	r.start()
	r.fixture.requireNoError(writer.Close())
	r.fixture.t.Cleanup(func() { reader.Close() })
	return reader
}

func TestLargeAnswerReachesSlowReader(t *testing.T) {
	t.Parallel()
	// 400 kB is several pipe buffers, and within the model's output limit.
	answer := strings.Repeat("Viele Kilobyte, Zeile für Zeile.\n", 12_000)
	for _, format := range []string{"text", "stream-json"} {
		f := newFixture(t)
		f.serveModel(llmtest.Anthropic, llmtest.Say(answer))
		r := f.newProcess("-p", "task", "--output-format", format)
		// 64-byte reads keep the pipe buffer full.
		_, err := io.CopyBuffer(&r.stdout, struct{ io.Reader }{startWithStdoutPipe(r)}, make([]byte, 64))
		f.requireNoError(err)
		actual := r.expectExit(0).stdout.String()
		if format != "text" {
			actual = r.parseResult().Get("result").Str
		}
		if strings.TrimSpace(actual) != strings.TrimSpace(answer) {
			t.Errorf("%s answer differs: expected %d bytes, actual %d", format, len(answer), len(actual))
		}
	}
}

// A completed run exits 0, and a run in progress stops with exit code 1. Neither is killed by SIGPIPE.
func TestReaderClosesEarly(t *testing.T) {
	t.Parallel()
	longReply := llmtest.Say(strings.Repeat("more than a pipe holds\n", 20_000))
	for _, test := range []struct {
		format string
		reply  llmtest.Step
		code   int
	}{
		{"text", longReply, 0},
		{"stream-json", longReply.Call("Bash", `{"command":"sleep 600"}`).Always(), 1},
	} {
		f := newFixture(t)
		f.serveModel(llmtest.Anthropic, test.reply)
		r := f.newProcess("-p", "task", "--output-format", test.format)
		stdout := startWithStdoutPipe(r)
		_, err := stdout.Read(make([]byte, 1))
		f.requireNoError(err)
		f.requireNoError(stdout.Close())
		r.expectExit(test.code)
	}
}

func TestListCommandHandlesClosedStdout(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.newProcess("models", "--all", "--json")
	stdout := startWithStdoutPipe(r)
	_, err := stdout.Read(make([]byte, 1))
	f.requireNoError(err)
	f.requireNoError(stdout.Close())
	r.expectExit(0)
}

func TestMaxTimeAppliesToBlockedStdout(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"text", "events"} {
		f := newFixture(t)
		f.serveModel(llmtest.Anthropic, llmtest.Say(strings.Repeat("more than a pipe holds\n", 20_000)).Always())
		r := f.newProcess("-p", "task", "--output-format", format, "--max-time", "1s")
		startWithStdoutPipe(r)
		r.expectExit(3)
	}
}

func TestEditChangesOnlyItsLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	files := map[string]string{
		"crlf.txt":    "one\r\nold\r\nthree\r\n",
		"bom.txt":     "\uFEFFold\ntwo\n",
		"cp1252.txt":  "caf\xe9 \x93quoted\x94\nold\n",
		"unended.txt": "one\nold",
		"run.sh":      "#!/bin/sh\necho old\n",
		"target.txt":  "old\n",
	}
	var readStep, editStep llmtest.Step
	for name, content := range files {
		f.writeFile(name, content)
		name = strings.Replace(name, "target", "link", 1)
		readStep = readStep.Call("Read", fmt.Sprintf(`{"file_path":%q}`, name))
		editStep = editStep.Call("Edit", fmt.Sprintf(`{"file_path":%q,"old_string":"old","new_string":"new"}`, name))
	}
	f.requireNoError(os.Chmod(f.resolvePath("run.sh"), 0o750))
	f.requireNoError(os.Symlink("target.txt", f.resolvePath("link.txt")))
	f.serveModel(llmtest.Anthropic, readStep, editStep, llmtest.Say("done"))
	f.runErrand(0, "-p", "task")

	for name, content := range files {
		assertEqual(t, name, f.readFile(name), strings.Replace(content, "old", "new", 1))
	}
	info, err := os.Stat(f.resolvePath("run.sh"))
	f.requireNoError(err)
	assertEqual(t, "mode of run.sh", info.Mode(), 0o750)
	target, err := os.Readlink(f.resolvePath("link.txt"))
	f.requireNoError(err)
	assertEqual(t, "target of link.txt", target, "target.txt")
}

func TestOutputIsTruncatedAtRuneBoundary(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// For any byte limit, one of these offsets puts the limit inside a 4-byte character.
	var calls llmtest.Step
	for offset := range 4 {
		name := fmt.Sprint(offset, ".txt")
		padding := strings.Repeat("x", offset)
		f.writeFile(name, padding+strings.Repeat("😀", 200_000)+padding)
		calls = calls.Call("Bash", `{"command":"cat `+name+`"}`).Call("Read", `{"file_path":"`+name+`"}`)
	}
	server := f.serveModel(llmtest.Anthropic, calls, llmtest.Say("done"))
	f.runErrand(0, "-p", "task")
	for _, result := range server.Requests()[1].Results() {
		name := "result of " + result.CallName + " " + result.CallID
		assertContains(t, name, result.Text(), "😀")
		assertNotContains(t, name, result.Text(), "\uFFFD")
		assertAtMost(t, "size of the "+name, len(result.Text()), 200_000)
	}
}

func TestReadOfOneHugeLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// The file is sparse after its first megabyte.
	f.writeFile("huge.txt", strings.Repeat("a", 1<<20))
	f.requireNoError(os.Truncate(f.resolvePath("huge.txt"), 1<<30))
	server := f.serveModel(llmtest.Anthropic, llmtest.Call("Read", `{"file_path":"huge.txt"}`), llmtest.Say("done"))
	f.runErrand(0, "-p", "task")
	text := server.Requests()[1].Results()[0].Text()
	assertContains(t, "Read result", text, "aaaa")
	assertAtMost(t, "Read result size", len(text), 100_000)
}

func TestStdinInUTF16(t *testing.T) {
	t.Parallel()
	for _, byteOrder := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		f := newFixture(t)
		server := f.serveModel(llmtest.Anthropic, llmtest.Say("done"))
		var input bytes.Buffer
		f.requireNoError(binary.Write(&input, byteOrder, utf16.Encode([]rune("\uFEFFGrüße 😀"))))
		r := f.newProcess("-p", "task")
		r.Stdin = &input
		r.start().expectExit(0)
		assertContains(t, byteOrder.String()+" prompt", server.Requests()[0].Text(), "\nGrüße 😀\n")
	}
}

func TestStdinLargerThanContextWindowIsSearchable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	server := f.serveModel(llmtest.Anthropic,
		llmtest.Func(func(req *llmtest.Request) llmtest.Step {
			path := regexp.MustCompile(`/\S*\.txt`).FindString(req.Text())
			return llmtest.Call("Grep", fmt.Sprintf(`{"pattern":"needle","path":%q,"output_mode":"content"}`, path))
		}),
		llmtest.Say("done"))
	filler := strings.Repeat("a line of hay\n", 300_000)
	r := f.newProcess("-p", "task")
	r.Stdin = strings.NewReader(filler + "the needle is 7391\n" + filler)
	r.start().expectExit(0)
	requests := server.Requests()
	assertAtMost(t, "first request size", requests[0].Size, 100_000)
	assertContains(t, "Grep result", requests[1].NewText(), "7391")
}

func TestStdinOverSizeLimitIsRejected(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.serveModel(llmtest.Anthropic)
	file, err := os.Create(f.resolvePath("huge.log"))
	f.requireNoError(err)
	defer file.Close()
	f.requireNoError(file.Truncate(256<<20 + 1))
	for _, stdin := range []io.Reader{file, infiniteReader{}} {
		r := f.newProcess("-p", "task")
		r.Stdin = stdin
		assertContains(t, "stderr", r.start().expectExit(2).stderr.String(), "256 MiB")
	}
}

type infiniteReader struct{}

func (infiniteReader) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat("and so on\n", 3000)), nil
}
