package session

import (
	"cmp"
	"errors"

	"github.com/errand/errand/agent"
)

// EventWriter writes a run's events to its session. The zero value is ready to use.
type EventWriter struct {
	// HasMessages is set after a message of this run has been written to the session.
	HasMessages bool
	// pendingUsage is the latest usage event. It is saved with the next assistant message, if one follows.
	pendingUsage *agent.Usage
}

// Save writes the records for event to s. For a subagent's events it saves only the usage.
func (w *EventWriter) Save(s *Session, event agent.Event) (err error) {
	usage := w.pendingUsage
	w.pendingUsage = nil
	if reply, ok := event.(agent.AssistantMessage); ok && reply.Subagent() == "" {
		step := Step{Message: reply.Message, Model: reply.Model, Usage: reply.Usage}
		if usage != nil && usage.Subagent() == "" {
			step.CostUSD = usage.CostUSD
			usage = nil
		}
		err = s.Append(step)
	}
	if usage != nil {
		err = errors.Join(err, s.RecordUsage(newUsageRecord(usage)))
	}
	if e, ok := event.(agent.Usage); ok {
		w.pendingUsage = &e
	}
	if event.Subagent() != "" {
		return err
	}
	return errors.Join(err, w.saveStep(s, event))
}

// AppendEvents appends the events of another conversation to s, at zero cost because their usage is already saved.
func (w *EventWriter) AppendEvents(s *Session, events []agent.Event) (err error) {
	for _, event := range events {
		if reply, ok := event.(agent.AssistantMessage); ok {
			err = cmp.Or(err, s.Append(Step{Message: reply.Message, Model: reply.Model, CostUSD: new(0.0)}))
		}
		err = cmp.Or(err, w.saveStep(s, event))
	}
	return err
}

func (w *EventWriter) saveStep(s *Session, event agent.Event) (err error) {
	switch e := event.(type) {
	case agent.TurnStart:
		for _, message := range e.Input {
			w.HasMessages = true
			err = errors.Join(err, s.Append(Step{Message: message}))
		}
	case agent.ToolResult:
		return s.Append(Step{Message: e.Message, Diff: e.Diff, Denial: cmp.Or(e.Denial, &agent.Denial{}).Message})
	case agent.Compacted:
		return s.Compact(e.History)
	}
	return err
}

func newUsageRecord(usage *agent.Usage) UsageRecord {
	usageRecord := UsageRecord{Purpose: usage.Purpose, Model: usage.Model, Usage: usage.Usage, CostUSD: usage.CostUSD}
	if usage.Subagent() != "" {
		usageRecord.Purpose = "subagent"
	}
	return usageRecord
}
