package errand_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// simulateUser sets options to an attended run in which only governance prompts for approval. The
// user gives responses in order, then denies. The returned slice collects the reason of each prompt.
func simulateUser(options *errand.Options, responses ...bool) *[]string {
	var reasons []string
	options.PermissionMode = permission.Unsupervised
	options.Auto = true
	options.Attended = true
	options.CanUseTool = func(_ context.Context, question errand.Question) (errand.Permit, error) {
		reasons = append(reasons, question.Reason)
		return errand.Permit{Allow: len(reasons) <= len(responses) && responses[len(reasons)-1], Input: question.Input}, nil
	}
	return &reasons
}

func TestEachFirmwareFlashRequiresConfirmation(t *testing.T) {
	for _, test := range []struct {
		isAttended                                          bool
		expectedFlashes, expectedQuestions, expectedDenials int
	}{
		{isAttended: true, expectedFlashes: 1, expectedQuestions: 2, expectedDenials: 1},
		{isAttended: false, expectedFlashes: 0, expectedQuestions: 0, expectedDenials: 2},
	} {
		t.Run(fmt.Sprint("attended=", test.isAttended), func(t *testing.T) {
			options, _ := newIsolatedOptions(t, llmtest.Call("fw_flash", `{}`).Times(2), llmtest.Say("done"))
			flashCount := 0
			options.CustomTools = []tool.Tool{newCustomTool("fw_flash", false, func(context.Context) (tool.Result, error) {
				flashCount++
				return tool.Result{Text: "ok"}, nil
			})}
			reasons := simulateUser(&options, true, false)
			options.Attended = test.isAttended
			result := errand.Run(t.Context(), "flash the firmware", options)
			assertEqual(t, "flash count", test.expectedFlashes, flashCount)
			assertEqual(t, "question count", test.expectedQuestions, len(*reasons))
			assertEqual(t, "denial count", test.expectedDenials, len(result.Denials))
		})
	}
}

func TestFileLockConflictIsConfirmedOnce(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Write", `{"file_path":"a","content":"one"}`), llmtest.Say("done"),
		llmtest.Call("Read", `{"file_path":"a"}`), llmtest.Call("Write", `{"file_path":"a","content":"two"}`),
		llmtest.Call("Write", `{"file_path":"a","content":"three"}`), llmtest.Say("done"))
	lockHolder := startAgent(t, options).Run(t.Context(), errand.Prompt{Text: "write"})

	reasons := simulateUser(&options, true)
	errand.Run(t.Context(), "write again", options)
	content, _ := os.ReadFile(filepath.Join(options.Dir, "a"))
	assertEqual(t, "file content", "three", string(content))
	if len(*reasons) != 1 {
		t.Fatalf("expected 1 question, actual %q", *reasons)
	}
	assertContains(t, "question reason", lockHolder.SessionID, (*reasons)[0])
}
