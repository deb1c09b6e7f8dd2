package assist

import (
	"regexp"
	"sync"
)

var durationPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+(\.\d+)? ?m?s\b`) })

// RepeatDetector recognizes check rounds that make no progress. The zero value
// is ready to use.
type RepeatDetector struct{ previousReport string }

// Observe records the output of a failed check, and reports whether it equals
// the previous output, apart from durations.
func (d *RepeatDetector) Observe(output string) (isRepeat bool) {
	output = durationPattern().ReplaceAllString(output, "")
	isRepeat = output == d.previousReport
	d.previousReport = output
	return isRepeat
}
