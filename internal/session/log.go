package session

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/llm"
)

// MaxSize is the maximum size in bytes of a session file that can be read.
const MaxSize = 1 << 30

// Log is the parsed content of a session file.
type Log struct {
	ID   string
	Last Run
	// History is the conversation to send in the next model request.
	History []*llm.Message

	// records starts with the header.
	records []logRecord
	inputs  inputFiles
	// data is the file content without a truncated last line.
	// body is its lines, excluding the header and input records.
	data []byte
	body [][]byte
}

// Decode parses a session from r. name identifies the source in error messages.
func Decode(name string, r io.Reader) (*Log, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, newTooLargeError(name)
	}
	return parseLog(name, data, (*Log).addRecord)
}

func newTooLargeError(name string) error {
	return fmt.Errorf("%w: %s exceeds the size limit of %d MiB", ErrFormat, name, MaxSize>>20)
}

// NewInMemorySession returns an in-memory session that continues l. If id is empty, it generates a UUID.
func (l *Log) NewInMemorySession(id string) *Session {
	return NewInMemory(id, l.Last, nil).loadFromLog(l)
}

// ensureTrailingNewline returns data with a trailing newline, unless data is empty.
func ensureTrailingNewline(data []byte) []byte {
	if len(data) == 0 || data[len(data)-1] == '\n' {
		return data
	}
	return append(slices.Clip(data), '\n')
}

// parseLog parses the header of data, and calls add for each subsequent non-blank line.
func parseLog(name string, data []byte, addRecord func(*Log, []byte) error) (*Log, error) {
	log := &Log{}
	lineNumber := 0
	end := 0
	for line := range bytes.Lines(data) {
		lineNumber++
		nextOffset := end + len(line)
		var err error
		switch {
		case len(bytes.TrimSpace(line)) == 0:
		case log.records == nil:
			if err := log.parseHeader(line); err != nil {
				return nil, fmt.Errorf("%w: %s %w", ErrFormat, name, err)
			}
		default:
			err = addRecord(log, line)
		}
		if err != nil && len(bytes.TrimSpace(data[nextOffset:])) == 0 && isTruncatedLine(line) {
			break // the writer crashed mid-line, before it emitted the event for this step
		}
		if err != nil {
			return nil, fmt.Errorf("%w: line %d of %s is corrupt (%w); to recover the earlier records, resume a copy of its first %d lines",
				ErrFormat, lineNumber, name, err, lineNumber-1)
		}
		end = nextOffset
	}
	if log.records == nil {
		return nil, fmt.Errorf("%w: %s is empty", ErrFormat, name)
	}
	log.data = data[:end]
	return log, nil
}

// isTruncatedLine reports whether line is an incomplete write, as opposed to a complete but corrupt
// line, which must not be dropped. A system crash can pad an incomplete line with NUL bytes.
func isTruncatedLine(line []byte) bool {
	return errors.Is(unmarshalJSON(bytes.TrimRight(line, "\x00 \r\n"), new(jsontext.Value)), io.ErrUnexpectedEOF)
}

func unmarshalJSON(data []byte, target any) error {
	return json.Unmarshal(data, target, jsontext.AllowInvalidUTF8(true))
}

// parseHeader parses the header line. It checks the version first, because a newer
// format may have changed every other field.
func (l *Log) parseHeader(line []byte) error {
	line = textfile.TrimBOM(line)
	var probe struct {
		Session struct {
			Version int `json:"version"`
		} `json:"session"`
	}
	if unmarshalJSON(line, &probe) == nil && probe.Session.Version > Version {
		return fmt.Errorf("has format version %d, but the maximum supported version is %d; upgrade errand", probe.Session.Version, Version)
	}
	var firstRecord logRecord
	if unmarshalJSON(line, &firstRecord) != nil || firstRecord.Header == nil || firstRecord.Header.Version < 1 {
		return errNoHeader
	}
	id, err := ParseID(firstRecord.Header.ID)
	if err != nil {
		return errNoHeader
	}
	l.ID = id
	l.Last = firstRecord.Header.Run
	l.records = []logRecord{firstRecord}
	return nil
}

// addRecord parses a line after the header and applies it to l. Unknown record types are ignored.
func (l *Log) addRecord(line []byte) (err error) {
	var r logRecord
	if err := unmarshalJSON(line, &r); err != nil {
		return err
	}
	switch {
	case r.Header != nil:
		return errSecondHeader
	case r.Input != nil:
		return l.inputs.addEmbedded(r.Input)
	case r.Run != nil:
		l.Last = *r.Run
	case r.Step != nil:
		if err := restoreMessage(r.Step.Message); err != nil {
			return err
		}
		l.History = append(l.History, r.Step.Message)
	case r.Compaction != nil:
		l.History, err = r.Compaction.applyTo(l.History)
		if err != nil {
			return err
		}
	}
	l.records = append(l.records, r)
	l.body = append(l.body, ensureTrailingNewline(line))
	return nil
}

// addRecordForListing is addRecord for listings. It skips the content of tool results, which make up most of a file.
func (l *Log) addRecordForListing(line []byte) error {
	if bytes.HasPrefix(line, []byte(`{"step":{"message":{"role":"tool",`)) {
		line = []byte(`{"step":{"message":{"role":"tool"}}}`)
	}
	return l.addRecord(line)
}
