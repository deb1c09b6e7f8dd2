// Package jsonc decodes JSON with comments and trailing commas into Go values,
// and reports the file, line and key of each error.
package jsonc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// maxFileSize is far above any real settings file, and bounds the parser's recursion.
const maxFileSize = 1 << 20

// ErrNotObject is the error for a value that must be a JSON object.
var ErrNotObject = errors.New("must be an object")

// Error is an error in a file. Line and Key are set if they are known.
type Error struct {
	File string
	Line int
	Key  string
	Err  error
}

func (e *Error) Error() string {
	position := e.File
	if e.Line > 0 {
		position += fmt.Sprintf(":%d", e.Line)
	}
	if e.Key != "" {
		position += ": " + e.Key
	}
	return position + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Parse parses text, the content of file. Text with no value is an empty object.
func Parse(file string, text []byte) (hujson.Value, error) {
	if len(text) > maxFileSize {
		return hujson.Value{}, &Error{File: file, Err: fmt.Errorf("the file exceeds the size limit of %d MiB", maxFileSize>>20)}
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n') // terminates a final line comment
	}
	if hujson.Extra(text).IsValid() {
		text = append(slices.Clip(text), "{}\n"...)
	}
	root, err := hujson.Parse(text)
	if err != nil {
		parseErr := &Error{File: file}
		var column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &parseErr.Line, &column)
		cause := errors.Unwrap(err)
		// The file may be a symlink to a secret, so the error must not quote its content.
		if cause == nil || strings.HasPrefix(cause.Error(), "invalid literal") {
			cause = errors.New("invalid value; check for a missing double quote or an unescaped backslash")
		}
		parseErr.Err = fmt.Errorf("not valid JSON at column %d: %w", column, cause)
		return root, parseErr
	}
	return root, nil
}

// ParseNonEmpty is [Parse], except that text with no value is an error, since it
// may have been truncated.
func ParseNonEmpty(file string, text []byte) (hujson.Value, error) {
	if hujson.Extra(append(slices.Clip(text), '\n')).IsValid() {
		return hujson.Value{}, &Error{File: file, Err: errors.New("the file is empty; write {} for an empty object")}
	}
	return Parse(file, text)
}

// Locate returns the value at a dotted key, or else its closest existing ancestor.
func Locate(value *hujson.Value, key string) *hujson.Value {
	for name := range strings.SplitSeq(key, ".") {
		value = cmp.Or(value.Find("/"+name), value)
	}
	return value
}

// Version is the version of a file's format.
type Version int

// CurrentVersion is the format version that this release writes.
const CurrentVersion Version = 1

// Validate rejects a version that is newer than [CurrentVersion].
func (v Version) Validate() error {
	if v > CurrentVersion {
		return fmt.Errorf("expected format version %d, got %d; upgrade errand", CurrentVersion, v)
	}
	return nil
}
