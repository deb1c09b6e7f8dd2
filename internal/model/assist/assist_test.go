package assist

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/llm"
)

func assertEqual[T comparable](t *testing.T, subject string, expected, actual T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %#v, got %#v", subject, expected, actual)
	}
}

// newWorkspace creates files in a directory. Those named denied.* may not be read.
func newWorkspace(t *testing.T, files map[string]string) Workspace {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		assertEqual(t, "MkdirAll error", nil, os.MkdirAll(filepath.Dir(path), 0o700))
		assertEqual(t, "WriteFile error", nil, os.WriteFile(path, []byte(content), 0o600))
	}
	return Workspace{
		Dir:       dir,
		ListFiles: func(context.Context) iter.Seq[string] { return maps.Keys(files) },
		CanRead:   func(path string) bool { return !strings.HasPrefix(filepath.Base(path), "denied.") },

		HasFailingCheck: func() bool { return false },
	}
}

// newExchange returns a call on path and its result. Read results get line numbers.
func newExchange(id, name, path, result string, isFailed bool) []*llm.Message {
	if name == "Read" && !isFailed {
		var lines []string
		for i, line := range strings.Split(strings.TrimSuffix(result, "\n"), "\n") {
			lines = append(lines, fmt.Sprintf("%d\t%s", i+1, line))
		}
		result = strings.Join(lines, "\n")
	}
	call := newFileCall(name, fileArguments{Path: path})
	call.ID = id
	return []*llm.Message{
		{Role: llm.Assistant, Blocks: []llm.Block{{Type: llm.CallBlock, Call: &call}}},
		{Role: llm.Tool, CallID: id, CallName: name, Blocks: llm.Blocks(result), Failed: isFailed},
	}
}

// scriptedProvider returns one reply a request: a call for "NAME {ARGUMENTS}",
// a truncated reply for a text that ends in "…", a rejection for "400", and
// otherwise the text.
type scriptedProvider struct {
	replies  []string
	requests []*llm.Request
}

func (p *scriptedProvider) Stream(_ context.Context, req *llm.Request, _ func(llm.Delta)) (*llm.Reply, error) {
	p.requests = append(p.requests, req)
	if len(p.requests) > len(p.replies) {
		return nil, fmt.Errorf("expected %d requests, got more", len(p.replies))
	}
	text := p.replies[len(p.requests)-1]
	reply := &llm.Reply{Message: &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks(text)}, Stop: llm.StopEndTurn, Usage: llm.Usage{Output: 1}}
	switch name, args, isCall := strings.Cut(text, ` {"`); {
	case text == "400":
		return nil, &llm.Error{Kind: llm.Rejected, Status: 400}
	case isCall:
		reply.Message.Blocks = []llm.Block{{Type: llm.CallBlock, Call: &llm.Call{ID: "model", Name: name, Args: `{"` + args}}}
		reply.Stop = llm.StopToolUse
	case strings.HasSuffix(text, "…"):
		reply.Stop = llm.StopMaxTokens
	}
	return reply, nil
}

// runTurn returns the reply to history, as its calls or else its text.
func runTurn(t *testing.T, workspace Workspace, history []*llm.Message, replies ...string) string {
	t.Helper()
	server := &scriptedProvider{replies: replies}
	model := Apply(llm.Model{Provider: server, Profile: llm.ProfileSmall}, workspace)
	specs := []llm.ToolSpec{{Name: "Read"}, {Name: "Write"}, {Name: "Edit"}, {Name: "Bash"}}
	reply, err := model.Provider.Stream(t.Context(), &llm.Request{Tools: specs, Messages: history}, nil)
	if err != nil {
		t.Fatalf("Stream: expected no error, got %v", err)
	}
	assertEqual(t, "request count", len(replies), len(server.requests))
	assertEqual(t, "output tokens of all requests", len(slices.DeleteFunc(slices.Clone(replies), func(text string) bool { return text == "400" })), reply.Usage.Output)
	var parts []string
	for _, call := range reply.Message.Calls() {
		parts = append(parts, call.Name+" "+call.Args)
	}
	return reply.Message.Text() + strings.Join(parts, "; ")
}

func TestChangesAreDrafted(t *testing.T) {
	const (
		originalContent = "import os\nalpha = beta + gamma\ndelta = epsilon * zeta - eta\n"
		revisedContent  = "import os\nalpha = beta * gamma\ndelta = epsilon * zeta - eta\n"
		testFile        = "from a import alpha\nassert alpha == 6\n"
		block           = "```py\n" + revisedContent + "```"
		openCall        = `OpenEditor {"file_path":"a.py"}`
		writeCall       = `Write {"file_path": "a.py", "content": "import os\nalpha = beta * gamma\ndelta = epsilon * zeta - eta\n"}`
		editCall        = `Edit {"file_path":"a.py","old_string":"+"}`
		createCall      = `Write {"file_path": "new.sh", "content": "echo hi\n"}`
	)
	readExchange := newExchange("1", "Read", "a.py", originalContent, false)
	readBoth := slices.Concat(readExchange, newExchange("2", "Read", "test_a.py", testFile, false))
	writeExchange := newExchange("2", "Write", "a.py", "Updated", false)
	partialReadExchange := newExchange("1", "Read", "a.py", originalContent, false)
	partialReadExchange[1] = partialReadExchange[1].With(llm.Blocks("1\timport os\n[more lines]"))
	for name, test := range map[string]struct {
		history  []*llm.Message
		replies  []string
		expected string
	}{
		"unread file is read first":        {nil, []string{openCall}, `Read {"file_path": "a.py"}`},
		"draft follows that read":          {newExchange(draftIDPrefix+"1", "Read", "a.py", originalContent, false), []string{block}, writeCall},
		"known file":                       {readExchange, []string{openCall, "The sign is wrong.\n" + block + "\nDone."}, writeCall},
		"Edit selects the file too":        {readExchange, []string{editCall, block}, writeCall},
		"new file":                         {nil, []string{`OpenEditor {"file_path":"./new.sh"}`, "sh\necho hi"}, createCall},
		"interpreter line after the fence": {nil, []string{`OpenEditor {"file_path":"new.sh"}`, "#!/bin/sh\necho hi"}, `Write {"file_path": "new.sh", "content": "#!/bin/sh\necho hi\n"}`},
		"echo with a redirect":             {nil, []string{`Bash {"command":"echo 'hi; there' > new.sh"}`, `OpenEditor {"file_path":"new.sh"}`, "sh\n# new.sh\n\necho hi\n```\nEnjoy."}, createCall},
		"other command":                    {nil, []string{`Bash {"command":"go test"}`}, `Bash {"command":"go test"}`},
		"quotation before the fix":         {readExchange, []string{openCall, "```\n" + originalContent + "```\nbecomes\n" + block}, writeCall},
		"file label is removed":            {readExchange, []string{openCall, "```\na.py:\n" + revisedContent + "```"}, writeCall},
		"excerpt is not written":           {readExchange, []string{openCall, "```\nalpha = beta * gamma\ndelta = epsilon * zeta - eta\n```", "py\n" + strings.TrimSpace(revisedContent)}, writeCall},
		"source is fixed, not the test":    {readBoth, []string{`OpenEditor {"file_path":"test_a.py"}`, block + "\n```\n" + testFile + "# ok\n```"}, writeCall},
		"fragment twice":                   {readExchange, []string{openCall, "No.", "py\nomega", editCall}, editCall},
		"truncated draft":                  {readExchange, []string{openCall, block + "…", editCall}, editCall},
		"prefill rejected":                 {readExchange, []string{openCall, "No.", "400", editCall}, editCall},
		"partial read":                     {partialReadExchange, []string{openCall}, `Read {"file_path": "a.py"}`},
		"masked secret":                    {newExchange("1", "Read", "a.py", originalContent+secret.Mask, false), []string{openCall, editCall}, editCall},
		"undecodable bytes":                {newExchange("1", "Read", "a.py", originalContent+"# caf\uFFFD", false), []string{openCall, editCall}, editCall},
		"edit by absolute path":            {slices.Concat(readExchange, newExchange("2", "Edit", "/work/a.py", "Edited", false)), []string{openCall}, `Read {"file_path": "a.py"}`},
		"edit by a patch":                  {slices.Concat(readExchange, newExchange("2", "ApplyPatch", "", "Patched", false)), []string{openCall}, `Read {"file_path": "a.py"}`},
		"same name in a subdirectory":      {slices.Concat(readExchange, newExchange("2", "Edit", "sub/a.py", "Edited", false)), []string{openCall, block}, writeCall},
		"placeholder for omitted code":     {readExchange, []string{openCall, "No.", "py\nimport os\nalpha = beta * gamma\n# ... rest of the file", editCall}, editCall},
		"large file":                       {newExchange("1", "Read", "a.py", strings.Repeat(originalContent, 100), false), []string{openCall, editCall}, editCall},
		"sed on a known file":              {readExchange, []string{`Bash {"command":"sed -i s/+/*/ a.py"}`, openCall, block}, writeCall},
		"inspection after a change":        {slices.Concat(readExchange, writeExchange), []string{`Read {"file_path":"a.py"}`}, "Changed a.py."},
		"next file after a change":         {slices.Concat(readExchange, writeExchange), []string{`Read {"file_path":"b.py"}`}, `Read {"file_path":"b.py"}`},
		"inspection after a remark":        {newExchange("2", "Write", "a.py", "Updated\nsyntax error", false), []string{`Read {"file_path":"a.py"}`}, `Read {"file_path":"a.py"}`},
		"unreadable file":                  {newExchange(draftIDPrefix+"1", "Read", "a.py", "denied", true), []string{"I cannot."}, "I cannot."},
		"claim without a change":           {readExchange, []string{"Fixed.", "Change", block}, writeCall},
		"answer to a question":             {readExchange, []string{block, "information"}, block},
		"answer after a change":            {slices.Concat(readExchange, writeExchange), []string{"Fixed."}, "Fixed."},
		"read for an earlier prompt":       {append(newExchange(draftIDPrefix+"1", "Read", "a.py", originalContent, false), llm.UserText("why?")), []string{"Because."}, "Because."},
	} {
		t.Run(name, func(t *testing.T) {
			workspace := newWorkspace(t, map[string]string{"a.py": originalContent})
			history := append([]*llm.Message{llm.UserText("task")}, test.history...)
			assertEqual(t, "reply", test.expected, runTurn(t, workspace, history, test.replies...))
		})
	}
}

func TestFailingCheckSkipsActionSelection(t *testing.T) {
	workspace := newWorkspace(t, nil)
	workspace.HasFailingCheck = func() bool { return true }
	history := slices.Concat(
		[]*llm.Message{llm.UserText("task"), {Role: llm.User, Note: true, Blocks: llm.Blocks("The check fails")}},
		newExchange(prefetchIDPrefix+"1", "Read", "test_a.py", "assert f() == 2", false),
		newExchange(prefetchIDPrefix+"2", "Read", "a.py", "def f(): return x + y", false))
	assertEqual(t, "first reply", `Write {"file_path": "a.py", "content": "def f(): return x * y\n"}`, runTurn(t, workspace, history, "```\ndef f(): return x * y\n```"))
	history = append(history, newExchange("3", "Write", "a.py", "Updated", false)...)
	assertEqual(t, "reply in place of a test run", "Changed a.py.", runTurn(t, workspace, history, `Bash {"command":"pytest"}`))
}

func TestSubjectIsReadBeforeDraftOfTest(t *testing.T) {
	workspace := newWorkspace(t, map[string]string{"a.py": "", "test_a.py": ""})
	history := append([]*llm.Message{llm.UserText("task")}, newExchange(draftIDPrefix+"1", "Read", "test_a.py", "assert f() == 2", false)...)
	assertEqual(t, "first reply", `Read {"file_path": "a.py"}`, runTurn(t, workspace, history))
	history = append(history, newExchange(prefetchIDPrefix+"2", "Read", "a.py", "def f(): return x + y", false)...)
	assertEqual(t, "second reply", `Write {"file_path": "a.py", "content": "def f(): return x * y\n"}`, runTurn(t, workspace, history, "```\ndef f(): return x * y\n```"))
}

func TestRelatedFilesArePrefetched(t *testing.T) {
	workspace := newWorkspace(t, map[string]string{
		"cart.go": "", "cart_test.go": "", "store/lru.py": "", "README.md": "", "x/util.js": "", "y/util.js": "",
		"denied.txt": "", "large.c": strings.Repeat("x", maxDraftBytes+1), "1.c": "", "2.c": "", "3.c": "", "4.c": "", "5.c": "",
	})
	failure := &llm.Message{Role: llm.User, Note: true, Blocks: llm.Blocks(`File "` + workspace.Dir + `/store/lru.py", line 3`)}
	for name, test := range map[string]struct {
		prompt   string
		history  []*llm.Message
		expected string
	}{
		"named in the prompt":   {"Fix `./cart.go`.", nil, "cart.go"},
		"stem in the prompt":    {"Do what the README says", nil, "README.md"},
		"named in check output": {"Fix it", []*llm.Message{failure}, "store/lru.py"},
		"named in a failure":    {"Fix it", newExchange("1", "Bash", "", "cart_test.go:7: wrong", true), "cart_test.go"},
		"subject of a test":     {"Fix it", newExchange("1", "Read", "cart_test.go", "x", false), "cart.go"},
		"imported":              {"Fix it", newExchange("1", "Read", "t.py", "from store.lru import LRU", false), "store/lru.py"},
		"ambiguous name":        {"Fix util.js", nil, ""},
		"path suffix":           {"Fix y/util.js", nil, "y/util.js"},
		"denied or large":       {"Fix denied.txt and large.c", nil, ""},
		"already read":          {"Fix cart.go", newExchange("1", "Read", "cart.go", "failed", true), ""},
		"at most four":          {"1.c 2.c 3.c 4.c 5.c", nil, "1.c 2.c 3.c 4.c"},
		"not after a change":    {"Create cart.go", newExchange("1", "Bash", "", "", false), ""},
	} {
		t.Run(name, func(t *testing.T) {
			relatedPaths := workspace.findRelatedFiles(t.Context(), parseTranscript(append([]*llm.Message{llm.UserText(test.prompt)}, test.history...)))
			assertEqual(t, "related files", test.expected, strings.Join(relatedPaths, " "))
		})
	}
	assertEqual(t, "reply without a request", `Read {"file_path": "cart.go"}`, runTurn(t, workspace, []*llm.Message{llm.UserText("Fix cart.go")}))
}

func TestShellMisuse(t *testing.T) {
	for command, expected := range map[string]bool{
		"go test ./... && echo ok":     false,
		"mv old.py src/new.py":         false,
		"git rm -f ./old.py":           false,
		"sed -i s/a/b/ other.py":       false,
		"go test 2>/dev/null":          false,
		"sed s/a/b/ old.py":            true,
		"echo code | sh":               true,
		"touch a && printf x >> a":     true,
		"mv old.py old_backup.py":      true,
		"rm -r *":                      true,
		"OpenEditor(a.sh) && chmod +x": true,
	} {
		call := llm.Call{Name: "Bash", Args: fmt.Sprintf(`{"command":%q}`, command)}
		assertEqual(t, command, expected, isShellMisuse(call, &transcript{prompt: "Move old.py to src/new.py."}))
	}
}

func TestRepeatDetectorIgnoresDurations(t *testing.T) {
	var detector RepeatDetector
	assertEqual(t, "first output", false, detector.Observe("got 253 (0.01s)"))
	assertEqual(t, "other duration", true, detector.Observe("got 253 (12 ms)"))
	assertEqual(t, "other value", false, detector.Observe("got 247 (12 ms)"))
}

func TestOtherFeedbackDoesNotForceDraft(t *testing.T) {
	history := slices.Concat(
		[]*llm.Message{llm.UserText("What does it test?")},
		newExchange("1", "Read", "test_a.py", "assert f() == 2", false),
		newExchange("2", "Read", "a.py", "def f(): return x + y", false),
		[]*llm.Message{{Role: llm.Assistant, Blocks: llm.Blocks("Addition.")}, {Role: llm.User, Note: true, Blocks: llm.Blocks("Reply with only JSON.")}})
	assertEqual(t, "reply", `"addition"`, runTurn(t, newWorkspace(t, nil), history, `"addition"`, "information"))
}

func TestElisionNeedsPlaceholderAndMissingLines(t *testing.T) {
	const originalContent = "a = 1\nb = 2\nc = 3\n"
	for draft, expected := range map[string]bool{
		"a = 9\n...\n":                           true,
		"a = 9\n// the others remain the same\n": true,
		"a = 9\n":                                false,
		"a = 9\n# unchanged\nb = 2\nc = 3\n":     false,
	} {
		assertEqual(t, draft, expected, hasElision(originalContent, draft))
	}
}
