package attempt

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/errand/errand/internal/workspace/snapshot"
)

func TestRunCancelsOthersAfterFirstPass(t *testing.T) {
	_, selectedAttempt := Run(t.Context(), 3, func(ctx context.Context, attempt *Attempt) {
		if attempt.Number != 2 {
			<-ctx.Done()
		}
		attempt.Passed = true
	})
	if selectedAttempt.Name() != "attempt-2" {
		t.Errorf("expected attempt-2, actual %s", selectedAttempt.Name())
	}
}

func TestRunRanksByChecksThenChanges(t *testing.T) {
	work := snapshot.Changes{{Name: "a"}}
	ignored := snapshot.Changes{{Name: "b", Excluded: true}}
	results := []Attempt{{Changes: work}, {ChecksPassed: 1, Changes: ignored}, {ChecksPassed: 1, Changes: work}, {ChecksPassed: 1}}
	_, selectedAttempt := Run(t.Context(), len(results), func(_ context.Context, attempt *Attempt) {
		result := results[attempt.Number-1]
		attempt.ChecksPassed = result.ChecksPassed
		attempt.Changes = result.Changes
	})
	if selectedAttempt.Number != 3 {
		t.Errorf("expected attempt-3, actual %s", selectedAttempt.Name())
	}
}

func TestShareLateDeliversToEveryReader(t *testing.T) {
	lateInput := make(chan io.Reader, 1)
	lateInput <- strings.NewReader("the log")
	for _, channel := range ShareLateReader(t.Context(), lateInput, 3) {
		if text, err := io.ReadAll(<-channel); string(text) != "the log" {
			t.Errorf("expected %q, actual %q (error %v)", "the log", text, err)
		}
	}
	close(lateInput)
	for _, channel := range ShareLateReader(t.Context(), lateInput, 3) {
		if pipedReader := <-channel; pipedReader != nil {
			t.Errorf("closed channel: expected a nil reader, actual %v", pipedReader)
		}
	}
}
