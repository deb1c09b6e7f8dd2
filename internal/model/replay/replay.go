// Package replay saves a run's replies, and plays them back in place of a model.
package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/llm"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 1

const maxRecordingBytes = 256 << 20

// Header is the first line of a recording.
type Header struct {
	Version int    `json:"errand_recording"`
	Model   string `json:"model"`
	// Root and Temp are the paths that a replay replaces. Dir is the working directory, relative to Root.
	Root    string `json:"root"`
	Temp    string `json:"temp"`
	Dir     string `json:"dir"`
	Advisor bool   `json:"advisor,omitempty"`
}

// recordLine is any line after the header. Besides Subagent, exactly one field is set.
type recordLine struct {
	// Subagent is the ID of the call that started the conversation, or "" for the main one.
	Subagent string          `json:"subagent,omitempty"`
	Prompt   string          `json:"prompt,omitempty"`
	Reply    *recordedReply  `json:"reply,omitempty"`
	Result   *recordedResult `json:"result,omitempty"`
	End      *End            `json:"end,omitempty"`
}

type recordedReply struct {
	Text  string         `json:"text,omitempty"`
	Calls []llm.Call     `json:"calls,omitempty"`
	Stop  llm.StopReason `json:"stop"`
}

type recordedResult struct {
	ID     string `json:"id"`
	Failed bool   `json:"failed"`
}

// End is the outcome of a prompt.
type End struct {
	Answer  string         `json:"answer"`
	Failure *agent.Failure `json:"failure,omitempty"`
}

// Recorder writes each line immediately, so that a killed run leaves a readable recording.
type Recorder struct {
	encoder *json.Encoder
	err     error
}

// NewRecorder writes header to w and returns a recorder that appends to w.
func NewRecorder(w io.Writer, header Header) *Recorder {
	r := &Recorder{encoder: json.NewEncoder(w)}
	r.encoder.SetEscapeHTML(false)
	header.Version = Version
	r.writeLine(header)
	return r
}

func (r *Recorder) writeLine(value any) {
	if r.err == nil {
		r.err = r.encoder.Encode(value)
	}
}

// RecordEvent records event. The caller must mask secrets first, and must not call it concurrently.
func (r *Recorder) RecordEvent(event agent.Event) {
	switch e := event.(type) {
	case agent.TurnStart:
		for _, message := range e.Input {
			if message.Role == llm.User && !message.Note && e.Subagent() == "" && message.Text() != "" {
				r.writeLine(recordLine{Prompt: message.Text()})
			}
		}
	case agent.AssistantMessage:
		r.writeLine(recordLine{Subagent: e.Subagent(), Reply: &recordedReply{e.Text, e.Message.Calls(), e.Stop}})
	case agent.ToolResult:
		r.writeLine(recordLine{Subagent: e.Subagent(), Result: &recordedResult{e.ID, e.Failed}})
	}
}

// RecordEnd records the outcome of a prompt, and returns the first write error.
func (r *Recorder) RecordEnd(end End) error {
	r.writeLine(recordLine{End: &end})
	return r.err
}

// Load reads a recording.
func Load(path string) (*Player, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxRecordingBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxRecordingBytes {
		return nil, fmt.Errorf("%s exceeds the size limit of %d MiB", path, maxRecordingBytes>>20)
	}
	p := &Player{conversations: map[string]*recordedConversation{}}
	lines := json.NewDecoder(bytes.NewReader(data))
	if err := lines.Decode(&p.Header); err != nil || p.Header.Version < 1 || p.Header.Root == "" {
		return nil, fmt.Errorf("%s is not a recording; create one with --record", path)
	}
	if p.Header.Version > Version {
		return nil, fmt.Errorf("%s has format version %d, but the newest supported version is %d; upgrade errand", path, p.Header.Version, Version)
	}
	for {
		var record recordLine
		consumedBytes := data[:lines.InputOffset()]
		err := lines.Decode(&record)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && record == (recordLine{Subagent: record.Subagent}) {
			err = errors.New("expected a prompt, reply, result or end record")
		}
		if err != nil {
			return nil, fmt.Errorf("%s is corrupt after line %d: %w", path, 1+bytes.Count(bytes.TrimSpace(consumedBytes), []byte("\n")), err)
		}
		p.addRecord(record)
	}
	if !p.HasReplies() {
		return nil, fmt.Errorf("%s contains no reply; record the run again", path)
	}
	return p, nil
}
