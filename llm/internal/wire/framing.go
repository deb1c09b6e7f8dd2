package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/errand/errand/llm"
)

// Framing splits a response body into events. Each event's bytes are valid until the
// next iteration.
type Framing func(io.Reader) iter.Seq2[[]byte, error]

const (
	maxEventBytes   = 64 << 20
	lineBufferBytes = 16 << 10
	// maxErrorBodyBytes limits how much of an error response is read.
	maxErrorBodyBytes = 64 << 10
)

func newEventTooLargeError() error {
	return Errorf(llm.Rejected, "a stream event exceeds the size limit of %d MiB", maxEventBytes>>20)
}

// ReadLines yields each line without its terminator. Unlike bufio.Scanner, it scans
// each byte of a long line only once.
func ReadLines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		reader := bufio.NewReaderSize(r, lineBufferBytes)
		var longLine []byte
		for {
			line, err := reader.ReadSlice('\n')
			isPartial := errors.Is(err, bufio.ErrBufferFull)
			if isPartial || len(longLine) > 0 {
				longLine = append(longLine, line...)
				line = longLine
			}
			switch {
			case len(line) > maxEventBytes:
				yield(nil, newEventTooLargeError())
				return
			case isPartial:
				continue
			case err != nil && !errors.Is(err, io.EOF):
				yield(nil, err)
				return
			case len(line) == 0:
				return
			}
			if !yield(bytes.TrimRight(line, "\r\n"), nil) || err != nil {
				return
			}
			longLine = longLine[:0]
		}
	}
}

// ReadSSE yields the data of each server-sent event. Event names are ignored, because
// every API repeats them in the data.
func ReadSSE(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var data, nonEventData []byte
		hasEvents := false
		dispatchEvent := func() bool {
			event := bytes.TrimSpace(data)
			data = data[:0]
			return len(event) == 0 || yield(event, nil)
		}
		for line, err := range ReadLines(r) {
			if err == nil && len(data) > maxEventBytes {
				err = newEventTooLargeError()
			}
			if err != nil {
				yield(nil, err)
				return
			}
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
			field, value, _ := bytes.Cut(line, []byte(":"))
			switch string(field) {
			case "data":
				// Some servers omit the blank line between events.
				hasEvents = true
				if bytes.HasSuffix(data, []byte("}\n")) && json.Valid(data) && !dispatchEvent() {
					return
				}
				data = append(append(data, value...), '\n')
			case "event", "id", "retry":
				hasEvents = true
			case "":
				if len(line) == 0 && !dispatchEvent() {
					return
				}
			case "error": // A nonstandard field of llama.cpp.
				yield(nil, StreamError(value))
				return
			default:
				nonEventData = append(nonEventData, line[:min(len(line), maxErrorBodyBytes-len(nonEventData))]...)
			}
		}
		if !dispatchEvent() {
			return
		}
		if err := classifyNonEventData(nonEventData, hasEvents); err != nil {
			yield(nil, err)
		}
	}
}

// ReadSSEOrJSON is like ReadSSE, but also accepts a non-streaming chat completion,
// which it yields as a single event.
func ReadSSEOrJSON(r io.Reader) iter.Seq2[[]byte, error] {
	bufferedReader := bufio.NewReaderSize(r, lineBufferBytes)
	firstByte, err := bufferedReader.Peek(1)
	if errors.Is(err, io.EOF) || err == nil && firstByte[0] != '{' {
		return ReadSSE(bufferedReader)
	}
	return func(yield func([]byte, error) bool) {
		var body []byte
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(bufferedReader, maxEventBytes))
		}
		var probe struct {
			Choices []struct{ Message json.RawMessage }
		}
		if err == nil && (json.Unmarshal(body, &probe) != nil || len(probe.Choices) == 0 || !IsPresent(probe.Choices[0].Message)) {
			err = cmp.Or(classifyNonEventData(body[:min(len(body), maxErrorBodyBytes)], false), NewNotStreamError(body[:min(len(body), maxErrorBodyBytes)]))
		}
		yield(body, err)
	}
}

// classifyNonEventData returns the error for lines that are not SSE fields: a JSON
// error body, or a response from something other than a model server. It returns nil if
// they can be ignored.
func classifyNonEventData(nonEventData []byte, hasEvents bool) error {
	var probe struct{ Error json.RawMessage }
	switch {
	case json.Unmarshal(bytes.Trim(nonEventData, "[]"), &probe) == nil && IsPresent(probe.Error):
		return StreamError(nonEventData)
	case len(nonEventData) > len("event") && !hasEvents: // Shorter data may be a truncated field name.
		return NewNotStreamError(nonEventData)
	}
	return nil
}

// NewNotStreamError returns the error for a response body that is not a model server's
// stream.
func NewNotStreamError(body []byte) error {
	return Errorf(llm.Rejected, "the response is not an event stream; check the base URL. Response body: %s", body)
}
