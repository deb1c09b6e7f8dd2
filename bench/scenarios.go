//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/bench/internal/harness"
)

// section identifies the table that a scenario's measurements belong to.
type section string

const (
	sectionComparison section = "race"     // errand compared with the peers
	sectionGrep       section = "ripgrep"  // Grep compared with ripgrep
	sectionFeatures   section = "features" // each feature through each frontend
	sectionCommands   section = "others"   // subcommands and the terminal UI
	sectionLoad       section = "limits"   // errand under load
)

func listSections() []section {
	return []section{sectionComparison, sectionGrep, sectionFeatures, sectionCommands, sectionLoad}
}

// scenario is one measurement of one agent. To benchmark a feature, add an entry in features.go
// instead.
type scenario struct {
	name    string
	section section
	measure func(*benchmark, *agent) ([]measurement, error)
	// repeatFactor multiplies -n. It is above 1 for fast, noisy scenarios and below 1 for slow ones.
	repeatFactor float64
	// install, if set, installs the scenario's dependencies before network access is removed.
	install func(*benchmark) error
}

// singleRun is a repeatFactor small enough to result in the minimum of one run.
const singleRun = 0.001

func listScenarios() []scenario {
	allScenarios := []scenario{
		{name: "one-turn", section: sectionComparison, measure: measureOneTurn},
		{name: "three-tools", section: sectionComparison, measure: measureThreeToolRequest, repeatFactor: singleRun},
		{name: "shell", section: sectionComparison, measure: measureShellTurn},
		{name: "read", section: sectionComparison, measure: measureReadTurn},
		{name: "job", section: sectionComparison, measure: measureShortRun},
		{name: "memory", section: sectionComparison, measure: measureMemory, repeatFactor: singleRun},
		{name: "size", section: sectionComparison, measure: measureInstalledSize, repeatFactor: singleRun},
		{name: "batch", section: sectionComparison, measure: measureBatch, repeatFactor: singleRun},
		{name: "grep", section: sectionGrep, measure: measureGrep, repeatFactor: 2, install: getAgent("ripgrep").install},
		{name: "flood", section: sectionLoad, measure: measureLargeOutput, repeatFactor: singleRun},
		{name: "long", section: sectionLoad, measure: measureLongSession, repeatFactor: singleRun},
		{name: "continue", section: sectionLoad, measure: measureContinue, repeatFactor: 3},
		{name: "snapshot", section: sectionLoad, measure: measureSnapshot},
		{name: "server-crowd", section: sectionLoad, measure: measureServerConcurrency, repeatFactor: singleRun},
		{name: "server", section: sectionLoad, measure: measureServerOverhead, repeatFactor: singleRun},
		{name: "large-batch", section: sectionLoad, measure: measureLargeBatch, repeatFactor: singleRun},
	}
	for _, f := range listRunFeatures() {
		allScenarios = append(allScenarios, scenario{name: f.name, section: sectionFeatures, measure: f.measureAgent, repeatFactor: 0.6})
	}
	for _, f := range listCommandFeatures() {
		allScenarios = append(allScenarios, scenario{name: f.name, section: sectionCommands, measure: f.measureAgent, repeatFactor: 0.6})
	}
	fleet := feature{"fleet", "`errand-fleet`, %d tasks, 4 concurrent", 8, frontendCLI, runFleetTasks}
	return append(allScenarios, scenario{name: fleet.name, section: sectionCommands, measure: fleet.measureAgent, repeatFactor: singleRun, install: (*benchmark).installFleet})
}

// selectScenarios parses a comma-separated list of scenario and section names. A "-" prefix excludes a
// name. If the first name is an exclusion, the selection starts with all scenarios.
func selectScenarios(list string) (selectedScenarios []scenario, _ error) {
	if strings.HasPrefix(list, "-") {
		selectedScenarios = listScenarios()
	}
	for word := range strings.SplitSeq(list, ",") {
		name, excluded := strings.CutPrefix(strings.TrimSpace(word), "-")
		matches := func(s scenario) bool { return s.name == name || s.section == section(name) }
		if !slices.ContainsFunc(listScenarios(), matches) {
			return nil, fmt.Errorf("unknown scenario %q; expected a section in %s or a scenario in %s", name, listSections(), harness.ListNames(listScenarios()))
		}
		selectedScenarios = slices.DeleteFunc(selectedScenarios, matches)
		if !excluded {
			selectedScenarios = append(selectedScenarios, slices.DeleteFunc(listScenarios(), func(s scenario) bool { return !matches(s) })...)
		}
	}
	return selectedScenarios, nil
}

func (s scenario) String() string { return s.name }

func (s scenario) appliesTo(a *agent) bool {
	comparedKinds := map[section][]agentKind{sectionComparison: {kindErrand, kindPeer}, sectionGrep: {kindSearchBaseline}, sectionFeatures: {kindAlternateFrontend}, sectionCommands: {kindAlternateFrontend}}
	return a.name == "errand" || slices.Contains(comparedKinds[s.section], a.kind)
}
