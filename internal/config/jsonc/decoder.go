package jsonc

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/internal/base/suggest"
)

// Decoder decodes one file over the existing content of a Go value: lists are
// appended to, and null changes nothing. Keys match case-insensitively. A value
// that has a Validate method is validated. The function fields are optional.
type Decoder struct {
	// File and Text are the name and content of the file, for error positions.
	File string
	Text []byte
	// Lenient allows unknown and duplicate keys.
	Lenient bool
	// Choices returns the allowed values of a string type, or nil to allow any.
	Choices func(reflect.Type) []string
	// DecodeCustom is called for each value. Default decoding follows unless it
	// returns isHandled or an error.
	DecodeCustom func(node *hujson.Value, target reflect.Value, key string) (isHandled bool, err error)
	// DecodeField is called instead of Decode for each struct field.
	DecodeField func(node *hujson.Value, target reflect.Value, key string) error
	// CanSkip reports whether err, in an element of the list at key, is only a warning.
	CanSkip func(key string, err error) bool

	// Warnings lists the skipped keys and list elements.
	Warnings []string
}

// WrapError returns err as an [*Error] with the line of at and the given key.
func (d *Decoder) WrapError(at *hujson.Value, key string, err error) error {
	line := 1 + bytes.Count(d.Text[:min(at.StartOffset, len(d.Text))], []byte("\n"))
	return &Error{File: d.File, Line: line, Key: key, Err: err}
}

// Decode decodes node into the addressable value target. key is the dotted path of
// node, or "" for the root. The error is an [*Error].
func (d *Decoder) Decode(node *hujson.Value, target reflect.Value, key string) error {
	if node.Value.Kind() == 'n' && key != "" {
		return nil
	}
	err := d.decodeValue(node, target, key)
	if validator, ok := reflect.TypeAssert[interface{ Validate() error }](target.Addr()); ok && err == nil {
		err = validator.Validate()
	}
	if _, hasPosition := errors.AsType[*Error](err); err == nil || hasPosition {
		return err
	}
	return d.WrapError(node, key, err)
}

func (d *Decoder) decodeValue(node *hujson.Value, target reflect.Value, key string) error {
	if d.DecodeCustom != nil {
		isHandled, err := d.DecodeCustom(node, target, key)
		if isHandled || err != nil {
			return err
		}
	}
	switch target.Addr().Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return d.DecodeScalar(node, target)
	}
	switch target.Kind() {
	case reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		return d.Decode(node, target.Elem(), key)
	case reflect.Struct, reflect.Map:
		return d.decodeObject(node, target, key)
	case reflect.Slice:
		return d.VisitElements(node, key, func(node *hujson.Value, key string) error {
			element := reflect.New(target.Type().Elem()).Elem()
			err := d.Decode(node, element, key)
			if err == nil {
				target.Set(reflect.Append(target, element))
			}
			return err
		})
	}
	return d.DecodeScalar(node, target)
}

func (d *Decoder) decodeField(node *hujson.Value, target reflect.Value, key string) error {
	if d.DecodeField != nil {
		return d.DecodeField(node, target, key)
	}
	return d.Decode(node, target, key)
}

func (d *Decoder) listChoices(t reflect.Type) []string {
	if d.Choices == nil {
		return nil
	}
	return d.Choices(t)
}

// VisitElements calls visitElement with each element of the array node, and its key.
func (d *Decoder) VisitElements(node *hujson.Value, key string, visitElement func(*hujson.Value, string) error) error {
	list, ok := node.Value.(*hujson.Array)
	if !ok {
		return fmt.Errorf("must be a JSON array, got %s", DescribeType(node))
	}
	for i := range list.Elements {
		item := &list.Elements[i]
		switch err := visitElement(item, fmt.Sprintf("%s[%d]", key, i)); {
		case err == nil:
		case d.CanSkip != nil && d.CanSkip(key, err):
			d.Warnings = append(d.Warnings, "skipped "+err.Error())
		default:
			return err
		}
	}
	return nil
}

func (d *Decoder) decodeObject(node *hujson.Value, target reflect.Value, parentKey string) error {
	object, ok := node.Value.(*hujson.Object)
	if !ok {
		return ErrNotObject
	}
	knownKeys, fields := ListKeys(target.Type())
	if target.Kind() == reflect.Map {
		knownKeys = d.listChoices(target.Type().Key())
	}
	seenKeys := map[string]bool{}
	for i := range object.Members {
		member := &object.Members[i]
		name := member.Name.Value.(hujson.Literal).String()
		index := indexFold(knownKeys, name)
		if index >= 0 {
			name = knownKeys[index]
		}
		key := strings.TrimPrefix(parentKey+"."+name, ".")
		var err error
		switch {
		case index < 0 && knownKeys != nil:
			err = d.reportUnknownKey(&member.Name, key, knownKeys)
		case seenKeys[name] && !d.Lenient:
			err = d.WrapError(&member.Name, key, errors.New("duplicate key; remove one occurrence"))
		case target.Kind() == reflect.Struct:
			err = d.decodeField(&member.Value, target.FieldByIndex(fields[index]), key)
		default:
			err = d.decodeMapEntry(&member.Value, target, name, key)
		}
		if err != nil {
			return err
		}
		seenKeys[name] = true
	}
	return nil
}

func (d *Decoder) reportUnknownKey(name *hujson.Value, key string, knownKeys []string) error {
	unknownKey := name.Value.(hujson.Literal).String()
	if !d.Lenient {
		return d.WrapError(name, key, errors.New("unknown key; "+suggest.FormatHint(unknownKey, knownKeys)))
	}
	if nearestKey := suggest.FindNearest(unknownKey, knownKeys); nearestKey != "" {
		d.Warnings = append(d.Warnings, "skipped "+d.WrapError(name, key, fmt.Errorf("unknown key; did you mean %s?", nearestKey)).Error())
	}
	return nil
}

// decodeMapEntry replaces a map entry as a whole, so that one file's URL is never
// combined with another file's API key. An entry that is a list is appended to.
func (d *Decoder) decodeMapEntry(node *hujson.Value, target reflect.Value, name, key string) error {
	index := reflect.ValueOf(name).Convert(target.Type().Key())
	value := reflect.New(target.Type().Elem()).Elem()
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	if existingValue := target.MapIndex(index); existingValue.IsValid() && existingValue.Kind() == reflect.Slice {
		value.Set(existingValue)
	}
	if node.Value.Kind() == 'n' {
		return nil
	}
	err := d.Decode(node, value, key)
	target.SetMapIndex(index, value)
	return err
}

// ListKeys returns the JSON keys of a struct type and the field index of each, or
// nil for any other type.
func ListKeys(t reflect.Type) (keys []string, fields [][]int) {
	if t.Kind() != reflect.Struct {
		return nil, nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys = append(keys, name)
			fields = append(fields, field.Index)
		}
	}
	return keys, fields
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(candidate string) bool { return strings.EqualFold(candidate, name) })
}

// DecodeScalar decodes a string, a boolean, a non-negative number, or a type that
// unmarshals itself.
func (d *Decoder) DecodeScalar(node *hujson.Value, target reflect.Value) error {
	minimizedNode := node.Clone()
	minimizedNode.Minimize()
	err := json.Unmarshal(minimizedNode.Pack(), target.Addr().Interface())
	if typeErr, isTypeMismatch := errors.AsType[*json.UnmarshalTypeError](err); isTypeMismatch {
		switch {
		case target.CanInt():
			return fmt.Errorf("must be an integer, without quotes, got %s", typeErr.Value)
		case target.CanFloat():
			return fmt.Errorf("must be a number, without quotes, got %s", typeErr.Value)
		case target.Kind() == reflect.Bool:
			return fmt.Errorf("must be true or false, without quotes, got %s", typeErr.Value)
		}
		return fmt.Errorf("must be a string, got %s", DescribeType(node))
	}
	if err != nil {
		return err
	}
	if NumericValue(target) < 0 {
		return fmt.Errorf("must be >= 0, got %s", minimizedNode.Pack())
	}
	if choices := d.listChoices(target.Type()); choices != nil {
		index := indexFold(choices, target.String())
		if index < 0 {
			return fmt.Errorf("unknown value %q; %s", target.String(), suggest.FormatHint(target.String(), choices))
		}
		target.SetString(choices[index])
	}
	return nil
}

// NumericValue returns v as a float64, or 0 if v is not a number.
func NumericValue(v reflect.Value) float64 {
	switch {
	case v.CanInt():
		return float64(v.Int())
	case v.CanFloat():
		return v.Float()
	}
	return 0
}

// DescribeType returns the JSON type of node, for error messages that must omit
// the value because it may be a secret.
func DescribeType(node *hujson.Value) string {
	switch node.Value.Kind() {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case '0':
		return "number"
	case 'n':
		return "null"
	}
	return "bool"
}
