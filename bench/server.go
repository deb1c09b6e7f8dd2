//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// serverProcess is a running errand serve process.
type serverProcess struct {
	URL, Token string
	cmd        *exec.Cmd
}

type runRequest struct {
	Prompt    string          `json:"prompt"`
	Schema    json.RawMessage `json:"json_schema,omitempty"`
	Resume    string          `json:"resume,omitempty"`
	Fork      bool            `json:"fork,omitempty"`
	Questions bool            `json:"questions,omitempty"`
}

func startServer(cmd *exec.Cmd) (*serverProcess, error) {
	s := &serverProcess{cmd: cmd}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	err = cmp.Or(err, cmd.Start())
	if err != nil {
		return nil, err
	}
	if err := json.NewDecoder(out).Decode(s); err != nil {
		s.stop()
		return nil, fmt.Errorf("reading the server's address from stdout: %w\n%s", err, &stderr)
	}
	return s, nil
}

// runThroughServer measures the first runs of a new server, excluding its start-up time.
func runThroughServer(cmd *exec.Cmd, m *scriptedModel) (end runRecord, err error) {
	request := runRequest{Prompt: m.prompt + m.input, Questions: m.host == rolePermissionPrompts}
	if request.Questions {
		cmd.Args = append(cmd.Args, "--approvals")
	}
	for _, flag := range m.flags {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "--json-schema":
			request.Schema = json.RawMessage(value)
		case "--resume":
			request.Resume = value
		case "--fork":
			request.Fork = true
		case "--output-format": // the server always streams events
		default:
			cmd.Args = append(cmd.Args, flag)
		}
	}
	s, err := startServer(cmd)
	if err != nil {
		return end, err
	}
	defer s.stop()
	var output strings.Builder
	end.startTime = time.Now()
	for remaining := m.followUps; remaining >= 0 && err == nil; remaining-- {
		request.Resume, err = s.streamRun(m.interruptCtx, request, cmp.Or(m.failureSubtype, "success"), func(event string) { output.WriteString(event) })
	}
	end.endTime = time.Now()
	end.output = output.String()
	return end, err
}

// stop terminates the server and waits for it to exit. It is idempotent.
func (s *serverProcess) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

func (s *serverProcess) getMemoryUsage() int {
	return getProcessTreeMemory(fmt.Sprint(s.cmd.Process.Pid))
}

// sendRequest passes the response to read, or returns an error if the status is 400 or above.
func (s *serverProcess) sendRequest(method, path string, body []byte, readResponse func(*http.Response) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + s.Token}, "Accept": {"text/event-stream"}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		errorBody, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s %s: %s", method, path, errorBody)
	}
	return readResponse(resp)
}

// fetchBody sends a request and returns the response body.
func (s *serverProcess) fetchBody(method, path string, body []byte) (text []byte, _ error) {
	err := s.sendRequest(method, path, body, func(resp *http.Response) (err error) {
		text, err = io.ReadAll(resp.Body)
		return err
	})
	return text, err
}

// streamRun starts a run, passes each event to onEvent and approves all permission prompts. It cancels
// the run when ctx is done. Event IDs must be consecutive, and the last event must have the given
// subtype.
func (s *serverProcess) streamRun(ctx context.Context, request runRequest, subtype string, onEvent func(event string)) (session string, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	var event string
	err = s.sendRequest(http.MethodPost, "/v1/runs", body, func(resp *http.Response) error {
		location := resp.Header.Get("Location")
		defer context.AfterFunc(ctx, func() { _, _ = s.fetchBody(http.MethodPost, location+"/cancel", nil) })()
		lines := newLineScanner(resp.Body)
		for id := 1; lines.Scan(); lines.Scan() { // a blank line follows each event
			if lines.Text() == ": alive" {
				continue
			}
			if lines.Text() != fmt.Sprint("id: ", id) || !lines.Scan() {
				return fmt.Errorf("expected event %d, got %.300q", id, lines.Text())
			}
			id++
			event = strings.TrimPrefix(lines.Text(), "data: ")
			onEvent(event)
			if gjson.Get(event, "type").Str == "question" {
				path := location + "/questions/" + gjson.Get(event, "question_id").Str
				if _, err := s.fetchBody(http.MethodPost, path, []byte(`{"allow":true}`)); err != nil {
					return err
				}
			}
		}
		return lines.Err()
	})
	if gjson.Get(event, "subtype").Str != subtype {
		err = errors.Join(err, fmt.Errorf("expected a final event with subtype %q, got %.300s", subtype, event))
	}
	return gjson.Get(event, "session_id").Str, err
}
