package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// flagSetter parses and stores a flag's value. It implements pflag.Value.
type flagSetter struct {
	applyValue   func(value string) error
	choices      []string
	isRepeatable bool
}

func (s flagSetter) Set(value string) error { return s.applyValue(value) }
func (s flagSetter) String() string         { return "" }
func (s flagSetter) Type() string           { return "" }

// addFlags registers the named flags of the flag table on cmd, or all of them if includedFlags is empty. Their
// values are stored in a.flags. Definition is deferred until definePendingFlags, so that a run does
// not define the flags of every subcommand.
func (a *app) addFlags(cmd *cobra.Command, includedFlags ...string) {
	a.pendingFlags = append(a.pendingFlags, pendingFlags{cmd, includedFlags})
}

type pendingFlags struct {
	cmd           *cobra.Command
	includedFlags []string
}

func (a *app) definePendingFlags() {
	table := a.flags.buildTable()
	for _, pendingEntry := range a.pendingFlags {
		a.defineFlagsOnCommand(pendingEntry, table)
	}
	a.pendingFlags = nil
}

func (a *app) defineFlagsOnCommand(s pendingFlags, table []flagGroup) {
	aliases := map[string]string{}
	s.cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(aliases[name], name))
	})
	for _, group := range table {
		for _, def := range group.flags {
			name, aliasNames, _ := strings.Cut(def.names, " ")
			if len(s.includedFlags) > 0 && !slices.Contains(s.includedFlags, name) {
				continue
			}
			for alias := range strings.FieldsSeq(aliasNames) {
				aliases[alias] = name
			}
			def.addTo(s.cmd, group.title)
			if completeValue := a.getFlagCompletion(name); completeValue != nil {
				_ = s.cmd.RegisterFlagCompletionFunc(name, completeValue)
			}
		}
	}
}

// addLocalFlags defines flags that are specific to cmd.
func addLocalFlags(cmd *cobra.Command, defs []flagDef) {
	for _, def := range defs {
		def.addTo(cmd, localFlagGroup)
	}
}

func (def flagDef) addTo(cmd *cobra.Command, group string) {
	names := strings.Fields(def.names)
	name := names[0]
	cmd.Flags().SortFlags = false
	flag := cmd.Flags().VarPF(def.setter, name, def.shorthand, def.help)
	flag.Hidden = group == ""
	flag.Annotations = map[string][]string{helpAnnotation: {group, def.value}, aliasAnnotation: names[1:]}
	if def.value == "" {
		flag.NoOptDefVal = "true"
	}
	if def.setter.choices != nil {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(def.setter.choices, cobra.ShellCompDirectiveNoFileComp))
	}
}

func bindParsed[T any](target *T, parseValue func(string) (T, error)) flagSetter {
	return flagSetter{applyValue: func(value string) error {
		result, err := parseValue(value)
		if err == nil {
			*target = result
		}
		return err
	}}
}

func bindBool(target *bool) flagSetter { return bindParsed(target, parseBool) }

func bindString(target *string) flagSetter {
	return bindParsed(target, func(value string) (string, error) { return value, nil })
}

func bindList(target *[]string) flagSetter {
	return flagSetter{isRepeatable: true, applyValue: func(value string) error {
		*target = append(*target, value)
		return nil
	}}
}

func bindCommaList(target *[]string) flagSetter {
	return bindParsed(target, func(value string) ([]string, error) { return splitList(value), nil })
}

func bindConstant[T any](target *T, value T) flagSetter {
	return flagSetter{applyValue: func(argument string) error {
		isEnabled, err := parseBool(argument)
		if isEnabled {
			*target = value
		}
		return err
	}}
}

func bindMapping[T any](target *T, names []string, values ...T) flagSetter {
	s := bindParsed(target, func(name string) (value T, err error) {
		if i := slices.Index(names, strings.ToLower(name)); i >= 0 {
			return values[i], nil
		}
		return value, fmt.Errorf("unknown value %q; %s", name, suggest.FormatHint(name, names))
	})
	s.choices = names
	return s
}

func bindChoice[T ~string](target *T, values ...T) flagSetter {
	return bindMapping(target, toStrings(values), values...)
}

// withCompletions sets the values that shell completion offers. The flag may accept others.
func withCompletions[T ~string](s flagSetter, values []T) flagSetter {
	s.choices = toStrings(values)
	return s
}

func toStrings[T ~string](values []T) []string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = string(value)
	}
	return names
}

func bindPositiveInt(target *int) flagSetter {
	return bindParsed(target, func(value string) (int, error) {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("must be a positive integer, got %q", value)
		}
		return int(n), nil
	})
}

func ignoreFlag() flagSetter { return flagSetter{applyValue: func(string) error { return nil }} }

func rejectFlag(alternative string) flagSetter {
	return flagSetter{applyValue: func(string) error { return errors.New("errand does not support this flag; " + alternative) }}
}

func parseBool(value string) (bool, error) {
	isEnabled, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("must be true or false, got %q", value)
	}
	return isEnabled, nil
}

func parseNonNegativeInt(value string) (int, error) {
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("must be a non-negative integer, got %q", value)
	}
	return int(n), nil
}

func parseTools(value string) ([]string, error) {
	if value == noValue || value == "default" {
		return nil, nil
	}
	names := append([]string{}, splitRules(value)...) // Non-nil: an empty list disables every tool.
	for _, name := range names {
		// An unknown tool is reported later, because an SDK host's list may contain such names.
		if _, err := permission.ToolName(name); err != nil && !ruleSyntax().MatchString(name) {
			return nil, fmt.Errorf("%w (if this argument is the prompt, put -- before it)", err)
		}
	}
	return names, nil
}

// splitList splits a comma-separated list. It never returns nil, because an empty list differs from an unset one.
func splitList(text string) []string {
	items := []string{}
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseTemperature(value string) (*float64, error) {
	t, err := strconv.ParseFloat(value, 64)
	if err != nil || !(t >= 0 && t <= 2) {
		return nil, fmt.Errorf("must be a number from 0 to 2, got %q", value)
	}
	return &t, nil
}

func parseCost(value string) (float64, error) {
	costUSD, err := strconv.ParseFloat(strings.TrimPrefix(value, "$"), 64)
	if err != nil || !(costUSD > 0) || math.IsInf(costUSD, 0) {
		return 0, fmt.Errorf("must be a positive amount in US dollars, such as 0.50, got %q", value)
	}
	return costUSD, nil
}

func parseDuration(value string) (time.Duration, error) {
	limit, err := config.ParseMinutes(value)
	if err != nil || limit <= 0 {
		return 0, fmt.Errorf("must be a positive duration, such as 10 (minutes) or 90s, got %q", value)
	}
	return limit, nil
}

// parseThinkingTokens returns the reasoning effort closest to a token budget.
func parseThinkingTokens(value string) (llm.Effort, error) {
	switch tokenCount, err := parseNonNegativeInt(value); {
	case err != nil:
		return "", err
	case tokenCount == 0:
		return llm.EffortOff, nil
	case tokenCount <= 4096:
		return llm.EffortLow, nil
	case tokenCount <= 16384:
		return llm.EffortMedium, nil
	}
	return llm.EffortHigh, nil
}
