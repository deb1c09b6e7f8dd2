package jsonc

import (
	"reflect"
	"strings"

	"github.com/tailscale/hujson"
)

// Document is a decoded file, kept so that later validation can report positions.
type Document struct {
	decoder Decoder
	root    hujson.Value
}

// Decode decodes text, the content of file, into target, a pointer to a struct. The error is an [*Error].
func Decode(file string, text []byte, target any) (*Document, error) {
	root, err := ParseNonEmpty(file, text)
	if err != nil {
		return nil, err
	}
	d := &Document{decoder: Decoder{File: file, Text: text}, root: root}
	return d, d.decoder.Decode(&d.root, reflect.ValueOf(target).Elem(), "")
}

// WrapError returns err as an [*Error] at key, such as "approvals[0].rule".
func (d *Document) WrapError(key string, err error) error {
	return d.decoder.WrapError(Locate(&d.root, strings.NewReplacer("[", ".", "]", "").Replace(key)), key, err)
}
