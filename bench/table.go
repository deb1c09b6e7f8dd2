//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/bench/internal/harness"
)

// measurement is one measured value, where lower is better. label includes the unit.
type measurement struct {
	label string
	// scaledValue is the value at 10 times the base size, or 0 if it was not measured.
	value, scaledValue float64
	// limit is the target's maximum value. If it is 0, the target is maxRatio (default 0.5) times the
	// best peer's value.
	limit, maxRatio float64
}

func newDurationMeasurement(label string, d time.Duration) measurement {
	return measurement{label: label + ", ms", value: d.Seconds() * 1000}
}

func newSizeMeasurement(label string, bytes int) measurement {
	return measurement{label: label + ", MB", value: float64(bytes) / 1e6}
}

func (f measurement) withLimit(limit float64) measurement       { f.limit = limit; return f }
func (f measurement) withMaxRatio(maxRatio float64) measurement { f.maxRatio = maxRatio; return f }

func computeMedian[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

type resultTable []resultRow

type resultRow struct {
	measurement
	values, scaledValues map[*agent][]float64
}

func (t *resultTable) addMeasurements(a *agent, measurements []measurement) {
	for _, f := range measurements {
		i := slices.IndexFunc(*t, func(r resultRow) bool { return r.label == f.label })
		if i < 0 {
			i = len(*t)
			*t = append(*t, resultRow{f, map[*agent][]float64{}, map[*agent][]float64{}})
		}
		r := (*t)[i]
		r.values[a] = append(r.values[a], f.value)
		r.scaledValues[a] = append(r.scaledValues[a], f.scaledValue)
	}
}

// findBestPeer returns the peer with the lowest median, or nil.
func (r resultRow) findBestPeer() (bestPeer *agent) {
	for a, values := range r.values {
		if !a.isErrand() && (bestPeer == nil || computeMedian(values) < computeMedian(r.values[bestPeer])) {
			bestPeer = a
		}
	}
	return bestPeer
}

func (r resultRow) getRatio(a *agent) float64 {
	return computeMedian(r.values[a]) / computeMedian(r.values[r.findBestPeer()])
}

func (r resultRow) formatCell(a *agent) string {
	switch values := r.values[a]; {
	case values == nil:
		return ""
	case r.scaledValue > 0:
		return formatValue(computeMedian(values)) + " / " + formatValue(computeMedian(r.scaledValues[a]))
	case a.isErrand() && r.findBestPeer() != nil:
		return fmt.Sprintf("%s (%.2f×)", formatValue(computeMedian(values)), r.getRatio(a))
	default:
		return formatValue(computeMedian(values))
	}
}

// evaluateTarget returns the row's target and whether a meets it. target is "" if the row has none.
func (r resultRow) evaluateTarget(a *agent) (target string, isMet bool) {
	switch maxRatio := cmp.Or(r.maxRatio, 0.5); {
	case r.values[a] == nil:
	case r.limit > 0:
		return fmt.Sprint(r.limit), computeMedian(r.values[a]) <= r.limit
	case r.findBestPeer() != nil:
		return fmt.Sprint(maxRatio, "×"), r.getRatio(a) <= maxRatio
	}
	return "", false
}

// renderMarkdown returns a table of medians with a column for each agent that has measurements. The
// targets apply to the first of those agents.
func (t resultTable) renderMarkdown(agents []*agent) string {
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *agent) bool {
		return !slices.ContainsFunc(t, func(r resultRow) bool { return r.values[a] != nil })
	})
	if len(agents) == 0 {
		return ""
	}
	lines := [][]string{slices.Concat([]string{""}, harness.ListNames(agents), []string{"Target"}), slices.Repeat([]string{"---"}, len(agents)+2)}
	columns := len(agents) + 1
	for _, r := range t {
		cells := []string{r.label}
		for _, a := range agents {
			cells = append(cells, r.formatCell(a))
		}
		target, isMet := r.evaluateTarget(agents[0])
		if target != "" {
			target += map[bool]string{true: ": met", false: ": **missed**"}[isMet]
			columns = len(agents) + 2
		}
		lines = append(lines, append(cells, target))
	}
	var out strings.Builder
	for _, cells := range lines {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(cells[:columns], " | "))
	}
	return out.String() + "\n"
}

func formatValue(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.1f", value)
}
