package replay_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/model/replay"
)

const recording = `{"errand_recording":1,"root":"/src","temp":"/tmp/t"}
{"reply":{"calls":[{"id":"1","name":"Bash","args":"{\"command\":\"cp /src/a /src2/b lib/src /tmp/t/c\\n/src/run\"}"}],"stop":"tool_use"}}
`

func loadText(t *testing.T, text string) (*replay.Player, error) {
	path := filepath.Join(t.TempDir(), "run.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return replay.Load(path)
}

func TestMoveToRewritesPathsInFileWithBOMAndCRLF(t *testing.T) {
	player, err := loadText(t, "\uFEFF"+strings.ReplaceAll(recording, "\n", "\r\n\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	player.RewritePaths(`/new "one"`, "/tmp/u")
	reply, err := player.Stream(t.Context(), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	const expected = `{"command":"cp /new \"one\"/a /src2/b lib/src /tmp/u/c\n/new \"one\"/run"}`
	if actual := reply.Message.Calls()[0].Args; actual != expected {
		t.Errorf("expected %s, actual %s", expected, actual)
	}
	if _, err := player.Stream(t.Context(), nil, nil); err == nil || !strings.Contains(err.Error(), "the recording is truncated") {
		t.Errorf("after the last reply: expected an error for an incomplete recording, actual %v", err)
	}
}

func TestCorruptRecordingReportsLine(t *testing.T) {
	for _, invalidText := range []string{`{"reply":{"te`, "}\n" + `{"prompt":"p"}`, recording} {
		if _, err := loadText(t, recording+invalidText); err == nil || !strings.Contains(err.Error(), "corrupt after line 2") {
			t.Errorf("%s: expected an error after line 2, actual %v", invalidText, err)
		}
	}
}

func TestTruncatedRepliesAreSkippedExceptTheLast(t *testing.T) {
	player, err := loadText(t, `{"errand_recording":1,"root":"/src"}
{"reply":{"text":"first truncated","stop":"max_tokens"}}
{"reply":{"text":"second truncated","stop":"max_tokens"}}
{"reply":{"text":"complete","stop":"end_turn"}}
{"reply":{"text":"last truncated","stop":"max_tokens"}}
`)
	if err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"complete", "last truncated"} {
		reply, err := player.Stream(t.Context(), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		if actual := reply.Message.Text(); actual != expected {
			t.Errorf("reply: expected %q, actual %q", expected, actual)
		}
	}
}
