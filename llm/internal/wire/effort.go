package wire

import (
	"slices"

	"github.com/errand/errand/llm"
)

// NearestEffort returns the level in supportedEfforts that is closest to requestedEffort. A tie is
// resolved toward high. An empty supportedEfforts means all levels. It returns EffortOff
// only if that was requested.
func NearestEffort(requestedEffort llm.Effort, supportedEfforts []llm.Effort) llm.Effort {
	levels := []llm.Effort{llm.EffortOff, "minimal", llm.EffortLow, llm.EffortMedium, llm.EffortHigh, llm.EffortXHigh, llm.EffortMax}
	index := slices.Index(levels, requestedEffort)
	if index < 0 || slices.Contains(supportedEfforts, requestedEffort) {
		return requestedEffort
	}
	direction := 1
	if index > slices.Index(levels, llm.EffortHigh) {
		direction = -1
	}
	for distance := 1; distance < len(levels); distance++ {
		for _, i := range []int{index + direction*distance, index - direction*distance} {
			if i > 0 && i < len(levels) && slices.Contains(supportedEfforts, levels[i]) {
				return levels[i]
			}
		}
	}
	return requestedEffort
}

// BasicEfforts returns the levels low, medium and high.
func BasicEfforts() []llm.Effort {
	return []llm.Effort{llm.EffortLow, llm.EffortMedium, llm.EffortHigh}
}

// ThinkingBudget converts effort to a token budget. The largest budget is the maximum
// that all budget-based models accept.
func ThinkingBudget(effort llm.Effort) int {
	switch effort {
	case llm.EffortOff:
		return 0
	case llm.EffortMedium:
		return 8192
	case llm.EffortHigh:
		return 16384
	case llm.EffortXHigh, llm.EffortMax:
		return 24576
	}
	return 2048
}
