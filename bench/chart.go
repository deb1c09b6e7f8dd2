//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

// renderChart returns an SVG bar chart that compares a with the best peer in each row. Each pair of
// bars is scaled to its larger value.
func (t resultTable) renderChart(a *agent) string {
	const (
		leftMargin = 290
		span       = 330
		width      = 800
		topOffset  = 44
		step       = 42
		text       = `<text x="%.0f" y="%d" %s>%s</text>` + "\n"
		bar        = `<rect x="%d" y="%d" width="%.1f" height="14" rx="2" fill="%s"/>` + "\n"
	)
	var body strings.Builder
	fmt.Fprintf(&body, text, 16.0, 26, `font-size="15" font-weight="600"`, a.name+" and the best peer for each metric (lower is better)")
	y := topOffset
	for _, r := range t {
		bestPeer := r.findBestPeer()
		if bestPeer == nil || r.values[a] == nil {
			continue
		}
		fmt.Fprintf(&body, text, leftMargin-12.0, y+20, `text-anchor="end"`, html.EscapeString(r.label))
		maxValue := max(computeMedian(r.values[a]), computeMedian(r.values[bestPeer]))
		for i, barAgent := range []*agent{a, bestPeer} {
			length := span * computeMedian(r.values[barAgent]) / maxValue
			fmt.Fprintf(&body, bar, leftMargin, y+16*i, length, [...]string{"#0b6bcb", "#b4bac2"}[i])
			fmt.Fprintf(&body, text, leftMargin+length+6, y+16*i+11, `font-size="12"`, barAgent.name+" "+r.formatCell(barAgent))
		}
		y += step
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+4, &body)
}
