package session

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/errand/errand/llm"
)

// sessionTotals aggregates all runs of a session.
type sessionTotals struct {
	turnCount, callCount, denialCount int
	// activeTime excludes the idle time between runs and between prompts.
	activeTime   time.Duration
	overallUsage usageTotal
	models       []usageTotal
	files        []string
	// outcome is nil if the last run has not ended, or was killed.
	outcome *Outcome
}

// usageTotal is the accumulated usage and cost of the requests to one model, or to all models.
type usageTotal struct {
	model        string
	requestCount int
	usage        llm.Usage
	cost         float64
	priceUnknown bool
}

func (l *Log) computeTotals() *sessionTotals {
	t := &sessionTotals{}
	var previous time.Time
	for _, r := range l.records {
		if r.Header == nil && r.Run == nil && t.outcome == nil {
			t.activeTime += max(0, r.Time.Sub(previous))
		}
		previous = r.Time
		switch {
		case r.Run != nil:
			t.outcome = nil
		case r.Step != nil:
			t.outcome = nil
			t.addStep(r.Step)
		case r.Spend != nil:
			t.addUsage(*r.Spend)
		case r.Outcome != nil:
			t.outcome = r.Outcome
			t.files = append(t.files, r.Outcome.FilesChanged...)
		}
	}
	slices.Sort(t.files)
	t.files = slices.Compact(t.files)
	return t
}

func (t *sessionTotals) addStep(step *Step) {
	if step.Denial != "" {
		t.denialCount++
	}
	if step.Message.Role == llm.Assistant {
		t.turnCount++
		t.callCount += len(step.Message.Calls())
		t.addUsage(UsageRecord{Model: step.Model, Usage: step.Usage, CostUSD: step.CostUSD})
	}
}

func (t *sessionTotals) addUsage(usageRecord UsageRecord) {
	i := slices.IndexFunc(t.models, func(b usageTotal) bool { return b.model == usageRecord.Model })
	if i < 0 {
		i = len(t.models)
		t.models = append(t.models, usageTotal{model: usageRecord.Model})
	}
	t.models[i].addUsage(usageRecord)
	t.overallUsage.addUsage(usageRecord)
}

func (t *sessionTotals) formatStatus() string {
	if t.outcome == nil {
		return "unfinished"
	}
	return t.outcome.Subtype
}

// formatMetrics returns the label and value pairs for a report's header.
func (t *sessionTotals) formatMetrics() [][2]string {
	return [][2]string{
		{"Cost", FormatCost(t.overallUsage.costUSD())},
		{"Tokens", formatThousands(t.overallUsage.usage.Total())},
		{"Time", formatDuration(t.activeTime)},
		{"Turns", formatThousands(t.turnCount)},
		{"Tool calls", formatThousands(t.callCount)},
		{"Denied", formatThousands(t.denialCount)},
	}
}

// formatUsageTable returns a header row followed by one row of usage per model.
func (t *sessionTotals) formatUsageTable() [][]string {
	rows := [][]string{{"Model", "Requests", "Input", "Cache read", "Cache write", "Output", "Cost"}}
	for _, b := range t.models {
		rows = append(rows, []string{
			cmp.Or(b.model, "unknown"), formatThousands(b.requestCount), formatThousands(b.usage.Input), formatThousands(b.usage.CacheRead),
			formatThousands(b.usage.CacheWrite), formatThousands(b.usage.Output), FormatCost(b.costUSD()),
		})
	}
	return rows
}

func (b *usageTotal) addUsage(usageRecord UsageRecord) {
	b.requestCount++
	b.usage = b.usage.Plus(usageRecord.Usage)
	if usageRecord.CostUSD == nil {
		b.priceUnknown = true
	} else {
		b.cost += *usageRecord.CostUSD
	}
}

func (b *usageTotal) costUSD() *float64 {
	if b.priceUnknown {
		return nil
	}
	return &b.cost
}

func formatUsage(usage llm.Usage, cost *float64) string {
	tokens := fmt.Sprintf("%s in, %s out", formatThousands(usage.Prompt()), formatThousands(usage.Output))
	if cost == nil {
		return tokens
	}
	return joinNonEmpty(tokens, FormatCost(cost))
}

// FormatCost formats cost in US dollars, or returns "unknown" if it is nil.
func FormatCost(cost *float64) string {
	switch {
	case cost == nil:
		return "unknown"
	case *cost > 0 && *cost < 1:
		return fmt.Sprintf("$%.4f", *cost)
	}
	return fmt.Sprintf("$%.2f", *cost)
}

func formatThousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", formatThousands(n/1000), n%1000)
}

func formatDuration(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
