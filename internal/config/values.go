package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/llm"
)

// Strictness controls whether every command requires an allow rule.
type Strictness string

// The levels of strictness.
const (
	Standard Strictness = "standard"
	Strict   Strictness = "strict"
)

type searchBackend string

// listChoices returns the allowed values of an enumeration type, or nil for any other type.
func listChoices(t reflect.Type) []string {
	switch t {
	case reflect.TypeFor[Strictness]():
		return toStrings(Standard, Strict)
	case reflect.TypeFor[llm.Profile]():
		return toStrings(llm.ProfileStandard, llm.ProfileOpen, llm.ProfileSmall)
	case reflect.TypeFor[llm.Effort]():
		return toStrings(llm.EffortOff, llm.EffortLow, llm.EffortMedium, llm.EffortHigh, llm.EffortXHigh, llm.EffortMax)
	case reflect.TypeFor[catalog.CacheTTL]():
		return toStrings(catalog.CacheFiveMinutes, catalog.CacheOneHour)
	case reflect.TypeFor[searchBackend]():
		return toStrings("brave", "tavily", "searxng", "off")
	case reflect.TypeFor[hook.Event]():
		return toStrings(hook.Events()...)
	}
	return nil
}

func toStrings[S ~string](values ...S) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}

// List decodes from a string or a list of strings. A later file replaces it instead of appending.
type List []string

// UnmarshalJSON implements [json.Unmarshaler].
func (l *List) UnmarshalJSON(data []byte) error {
	var singleValue string
	var items []string
	if json.Unmarshal(data, &singleValue) == nil {
		items = []string{singleValue}
	} else if json.Unmarshal(data, &items) != nil {
		return errors.New("must be a string or a list of strings")
	}
	for _, item := range items {
		if strings.TrimSpace(item) == "" {
			return errors.New("must not contain an empty string; write [] for none")
		}
	}
	*l = items
	return nil
}

// Seconds is a duration, written as a number of seconds or a string such as "1m30s".
type Seconds time.Duration

// Minutes is a duration, written as a number of minutes or a string such as "90s".
type Minutes time.Duration

// Duration returns s as a [time.Duration].
func (s Seconds) Duration() time.Duration { return time.Duration(s) }

// Duration returns m as a [time.Duration].
func (m Minutes) Duration() time.Duration { return time.Duration(m) }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Seconds) UnmarshalJSON(data []byte) error {
	d, err := parseDuration(strings.Trim(string(data), `"`), time.Second, "seconds")
	*s = Seconds(d)
	return err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Minutes) UnmarshalJSON(data []byte) error {
	d, err := ParseMinutes(strings.Trim(string(data), `"`))
	*m = Minutes(d)
	return err
}

// ParseMinutes parses text as a number of minutes or as a duration with a unit.
func ParseMinutes(text string) (time.Duration, error) {
	return parseDuration(text, time.Minute, "minutes")
}

func parseDuration(text string, unit time.Duration, unitName string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n*float64(unit) < math.MaxInt64 {
		return time.Duration(math.Ceil(n * float64(unit))), nil
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	return 0, fmt.Errorf(`must be a number of %s, or a duration such as "90s" or "1h30m", got %.40q`, unitName, text)
}
