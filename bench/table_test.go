//go:build linux

package main

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func newSampleTable() (resultTable, []*agent) {
	subject := &agent{name: "us", kind: kindErrand}
	fastPeer := &agent{name: "quick", kind: kindPeer}
	slowPeer := &agent{name: "slow", kind: kindPeer}
	var t resultTable
	t.addMeasurements(subject, []measurement{{label: "a<b", value: 90}, {label: "a<b", value: 10}, {label: "a<b", value: 5}, {label: "alone", value: 7, limit: 6}})
	t.addMeasurements(slowPeer, []measurement{{label: "a<b", value: 400}})
	t.addMeasurements(fastPeer, []measurement{{label: "a<b", value: 40}})
	return t, []*agent{subject, fastPeer, slowPeer, {name: "absent"}}
}

func TestMarkdownComparesMedianWithBestPeer(t *testing.T) {
	table, agents := newSampleTable()
	out := table.renderMarkdown(agents)
	const expected = "| a<b | 10.0 (0.25×) | 40.0 | 400 | 0.5×: met |\n| alone | 7.0 |  |  | 6: **missed** |\n\n"
	if !strings.HasSuffix(out, expected) {
		t.Errorf("expected a table that ends with %q, got %q", expected, out)
	}
}

func TestChartScalesBars(t *testing.T) {
	table, agents := newSampleTable()
	var svg struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(table.renderChart(agents[0])), &svg); err != nil {
		t.Fatal(err)
	}
	var actual []string
	for _, bar := range svg.Bars {
		actual = append(actual, bar.Width)
	}
	// The first rectangle is the background.
	if expected := []string{"100%", "82.5", "330.0"}; !slices.Equal(actual, expected) {
		t.Errorf("rectangle widths: expected %q, got %q", expected, actual)
	}
}
