package catalog

import (
	_ "embed"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/llm"
)

//go:generate go run ./gen

// modelTable has one line for each model; its header documents the source and columns. A
// lookup is one substring search and parses only the matching line.
//
//go:embed models.tsv
var modelTable string

// modelInfo holds a model's limits, prices and capabilities. A zero field is unknown.
type modelInfo struct {
	report                   serverReport
	contextWindow, maxOutput int
	price                    *llm.Price
	textOnly                 bool
	thinkingStyle            thinkingStyle
	efforts                  []llm.Effort
	traits                   []modelTrait
}

// thinkingStyle selects the request parameter that controls reasoning. The zero value is an
// effort level.
type thinkingStyle string

const (
	thinkingNone   thinkingStyle = "none"
	thinkingBudget thinkingStyle = "budget"
	// thinkingSwitch takes thinking.type and no effort.
	thinkingSwitch thinkingStyle = "switch"
	// thinkingEnabled takes reasoning.enabled and no effort.
	thinkingEnabled thinkingStyle = "enabled"
)

// modelTrait is a rule for the requests of a model. gen/traits.go assigns them.
type modelTrait string

const (
	// traitNoTemperature marks a model that rejects a temperature.
	traitNoTemperature modelTrait = "no-temperature"
	// traitNoTemperatureWithReasoning marks one that rejects it while it reasons.
	traitNoTemperatureWithReasoning modelTrait = "no-temperature-with-reasoning"
	// traitDefaultEffort marks a model that does not reason, or hides its
	// reasoning, unless the request sets an effort.
	traitDefaultEffort modelTrait = "default-effort"
	// traitLongCache marks a model that supports a cache TTL of one hour.
	traitLongCache modelTrait = "long-cache"
	// traitExplicitCache and traitPhases set the options of the same names in
	// openai.ResponsesConfig.
	traitExplicitCache modelTrait = "explicit-cache"
	traitPhases        modelTrait = "phases"
)

func (f modelInfo) hasTrait(t modelTrait) bool { return slices.Contains(f.traits, t) }

func lookupModel(provider, id string) (modelInfo, bool) {
	_, remainder, found := strings.Cut(modelTable, "\n"+provider+"/"+id+"\t")
	if !found || strings.ContainsAny(id, "\t\n") {
		return modelInfo{}, false
	}
	line, _, _ := strings.Cut(remainder, "\n")
	return parseModelInfo(line), true
}

// listTableIDs yields the model ids in the table for provider.
func listTableIDs(provider string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(modelTable) {
			name, _, _ := strings.Cut(line, "\t")
			if id, ok := strings.CutPrefix(name, provider+"/"); ok && !yield(id) {
				return
			}
		}
	}
}

func parseModelInfo(line string) modelInfo {
	columns := strings.Split(line, "\t")
	f := modelInfo{textOnly: columns[2] == "text", thinkingStyle: thinkingStyle(columns[3]), price: parsePrice(columns[5])}
	f.contextWindow, _ = strconv.Atoi(columns[0])
	f.maxOutput, _ = strconv.Atoi(columns[1])
	for effort := range strings.FieldsSeq(columns[4]) {
		f.efforts = append(f.efforts, llm.Effort(effort))
	}
	for name := range strings.FieldsSeq(columns[6]) {
		f.traits = append(f.traits, modelTrait(name))
	}
	return f
}

// parsePrice parses four prices, optionally followed by a token threshold and the next
// price tier in the same format.
func parsePrice(text string) *llm.Price {
	if text == "" {
		return nil
	}
	fields := append(strings.SplitN(text, " ", 6), "", "")
	var p llm.Price
	for i, price := range []*float64{&p.Input, &p.Output, &p.CacheRead, &p.CacheWrite} {
		*price, _ = strconv.ParseFloat(fields[i], 64)
	}
	p.LongAbove, _ = strconv.Atoi(fields[4])
	p.Long = parsePrice(fields[5])
	return &p
}

// hasModel reports whether the unqualified model id belongs to the provider.
func (p providerPreset) hasModel(id string) bool {
	if slices.Contains(p.models, id) {
		return true
	}
	if !p.isVendor {
		return false
	}
	_, found := lookupWithAliases(p.name, id)
	return found
}

// describeModel returns the table's row for a model. A model that is not listed under
// its provider gets its vendor's row, without the price, which a reseller sets.
func describeModel(rt route, id string) modelInfo {
	if rt.name == bedrockName {
		id = trimBedrockARN(id)
	}
	if f, ok := lookupWithAliases(rt.name, id); ok {
		return f
	}
	id = toVendorModelID(id)
	vendor := inferVendor(id)
	f, ok := lookupWithAliases(vendor, id)
	if !ok {
		return modelInfo{traits: inferTraits(vendor, id)}
	}
	if rt.name != vertexName && rt.name != foundryName && rt.name != vendor {
		f.price = nil
	}
	return f
}

// inferTraits assumes that a model that is missing from the table has the
// temperature rule of its vendor's current models, unless it is known to be older.
func inferTraits(vendor, id string) []modelTrait {
	switch {
	case vendor == "anthropic" && !strings.HasPrefix(id, "claude-3"):
		return []modelTrait{traitNoTemperature}
	case vendor == "openai" && !strings.HasPrefix(id, "gpt-3") && !strings.HasPrefix(id, "gpt-4"):
		return []modelTrait{traitNoTemperatureWithReasoning}
	}
	return nil
}
