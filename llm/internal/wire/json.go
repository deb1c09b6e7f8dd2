package wire

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"

	"github.com/errand/errand/llm"
)

// marshalUnescaped does not escape HTML characters, which are frequent in code and
// would take six bytes each.
func marshalUnescaped(value any) ([]byte, error) {
	return jsonv2.Marshal(value, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
}

// EncodeJSON encodes value and ignores errors. The caller must have validated any raw
// JSON in value.
func EncodeJSON(value any) []byte {
	data, _ := marshalUnescaped(value)
	return data
}

// EncodeItems encodes list without the enclosing brackets, for concatenation.
func EncodeItems[T any](list []T) []byte {
	if len(list) == 0 {
		return nil
	}
	return trimDelimiters(EncodeJSON(list))
}

// EscapeString encodes text as a JSON string without the quotes, for concatenation.
func EscapeString(text string) []byte { return trimDelimiters(EncodeJSON(text)) }

func trimDelimiters(data []byte) []byte { return data[1 : len(data)-1] }

// DecodeEvent parses event into target. A malformed event is a transient error.
func DecodeEvent(event []byte, target any) error {
	if err := json.Unmarshal(event, target); err != nil {
		return Errorf(llm.Transient, "the server sent a malformed event (%v): %s", err, event[:min(len(event), maxErrorBodyBytes)])
	}
	return nil
}

// IsPresent reports whether a JSON field exists and is not null.
func IsPresent(raw json.RawMessage) bool { return len(raw) > 0 && string(raw) != "null" }

// LenientString decodes a JSON string, and stores any other non-null value as its JSON
// text.
type LenientString string

// UnmarshalJSON implements json.Unmarshaler.
func (t *LenientString) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || !IsPresent(data) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = LenientString(data)
	return nil
}
