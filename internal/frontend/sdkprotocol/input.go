package sdkprotocol

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/textfile"
)

const (
	// maxLineBytes is large enough for several base64-encoded images or a PDF.
	maxLineBytes = 64 << 20
	// inputQueueSize is the number of lines buffered while the agent starts. Start-up can wait for host
	// responses that arrive after those lines.
	inputQueueSize = 1024
)

var errLineTooLong = fmt.Errorf("the line exceeds the limit of %d MiB; write large input to a file and reference it in the prompt", maxLineBytes>>20)

// inputLine is a decoded line of input from the host.
type inputLine struct {
	Type      string          `json:"type"`
	RequestID string          `json:"request_id"`
	Request   jsontext.Value  `json:"request"`
	Response  controlResponse `json:"response"`

	UUID    string `json:"uuid"`
	Message struct {
		Role    string         `json:"role"`
		Content jsontext.Value `json:"content"`
	} `json:"message"`
	Verbatim    bool  `json:"client_composed"`
	ShouldQuery *bool `json:"shouldQuery"`

	lineNumber int
	// err is the decoding or validation error, if the line is invalid.
	err error
}

// readInput starts a goroutine that sends the lines for Serve on the returned channel, and closes the
// channel at EOF.
func (s *Session) readInput(ctx context.Context) <-chan inputLine {
	lines := make(chan inputLine, inputQueueSize)
	go func() {
		reader := bufio.NewReaderSize(textfile.NewReader(s.config.Input), 64<<10)
		for lineNumber := 1; ; lineNumber++ {
			text, err := readLine(reader)
			if err != nil && !errors.Is(err, io.EOF) {
				s.writer.abort(agent.Fail(agent.DuringExecution, "cannot read stdin: %v", err))
				return
			}
			if line := parseLine(text, lineNumber); !s.handleInReader(line) {
				select {
				case lines <- line:
				case <-ctx.Done():
					return
				}
			}
			if err != nil {
				if !s.started.Load() {
					s.host.disconnect()
				}
				close(lines)
				return
			}
		}
	}()
	return lines
}

// handleInReader reports whether line was consumed without going through Serve. That applies to lines
// that require no action, and to responses that arrive while Serve is blocked starting the agent.
// Later responses are queued in order, so that an approval is never processed before an earlier
// interrupt.
func (s *Session) handleInReader(line inputLine) bool {
	switch {
	case line.Type == "control_response" && !s.started.Load():
		s.host.deliverResponse(line.Response)
	case line.Type != "keep_alive" && line.Type != "control_cancel_request": // requests complete synchronously, so none can be canceled
		return false
	}
	return line.err == nil
}

// readLine returns the next line. A line that exceeds maxLineBytes is truncated to slightly more than
// maxLineBytes.
func readLine(reader *bufio.Reader) ([]byte, error) {
	var line bytes.Buffer
	for {
		part, err := reader.ReadSlice('\n')
		if line.Len() <= maxLineBytes {
			line.Write(part)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line.Bytes(), err
		}
	}
}

func parseLine(text []byte, lineNumber int) (line inputLine) {
	line.lineNumber = lineNumber
	switch {
	case len(text) > maxLineBytes:
		line.err = errLineTooLong
	case len(bytes.TrimSpace(text)) == 0:
		line.Type = "keep_alive"
		return line
	default:
		line.err = decodeJSON(text, &line)
	}
	if line.err != nil {
		// Extract the IDs from the malformed line, so that the sender or the pending request receives an
		// error.
		fields := gjson.GetManyBytes(text, "type", "uuid", "request_id", "response.request_id")
		line.Type = fields[0].Str
		line.UUID = fields[1].Str
		line.RequestID = fields[2].String()
		line.Response = controlResponse{ID: fields[3].Str, Error: "invalid response line: " + line.err.Error()}
		return line
	}
	switch line.Type {
	case "user", "keep_alive", "control_cancel_request":
	case "control_request":
		if line.RequestID == "" {
			line.err = errors.New(`a control_request requires a "request_id"`)
		}
	case "control_response":
		if line.Response.ID == "" {
			line.err = errors.New(`a control_response requires "response.request_id"`)
		}
	default:
		line.err = fmt.Errorf("type must be user, control_request or control_response, got %.40q", line.Type)
	}
	return line
}

// decodeJSON unmarshals data into target and rejects duplicate keys. Its errors name JSON fields and
// types instead of Go types.
func decodeJSON(data []byte, target any) error {
	// Allow unpaired surrogates, which JavaScript emits for a truncated string. Match keys
	// case-insensitively, so that "Decision": "block" still blocks.
	err := json.Unmarshal(data, target, jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true))
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON: %w, at byte %d", syntaxErr.Err, syntaxErr.ByteOffset)
	}
	semanticErr, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	kind := map[jsontext.Kind]string{'"': "string", '0': "number", '{': "object", '[': "array", 't': "boolean", 'f': "boolean"}[semanticErr.JSONKind]
	switch field := strings.Join(slices.Collect(semanticErr.JSONPointer.Tokens()), "."); {
	case field == "":
		return fmt.Errorf("expected a JSON object, got %s", kind)
	case semanticErr.Err != nil:
		return fmt.Errorf("%q: %w", field, semanticErr.Err)
	default:
		return fmt.Errorf("%q cannot be a JSON %s", field, kind)
	}
}
