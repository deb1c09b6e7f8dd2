package assist

import (
	"slices"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// IsGiveUpPremature reports whether a GiveUp call at the end of history precedes
// any attempt at the latest prompt: the model has not tried to change a file or
// to run a command, and has not called GiveUp before.
func IsGiveUpPremature(history []*llm.Message) bool {
	t := parseTranscript(history)
	return !t.hasAttemptedChange() && !slices.ContainsFunc(t.exchanges, func(e exchange) bool { return e.Name == tools.GiveUp })
}

// EditStatus summarizes the file edits that were made for the latest prompt.
type EditStatus struct {
	// Attempted is set if the model has tried to change a file with a file tool.
	Attempted bool
	// LastFailed is set if the last such call failed, and only read-only calls followed.
	LastFailed bool
}

// GetEditStatus returns the status of the edits in history.
func GetEditStatus(history []*llm.Message) (status EditStatus) {
	for _, e := range parseTranscript(history).exchanges {
		switch {
		case tools.RuleFamily(e.Name) == tools.Edit:
			status = EditStatus{Attempted: true, LastFailed: e.result.Failed}
		case e.isDraftRead():
			status.Attempted = true
		case !tools.Lookup(e.Name).ReadOnly:
			status.LastFailed = false // the model may have made the change another way
		}
	}
	return status
}
