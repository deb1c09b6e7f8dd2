package output

// These line types occur only in the two-way protocol. The ones that Lines writes are not part of a
// turn, so they can be written at any time.

type requestLine struct {
	ID      string `json:"request_id"`
	Request any    `json:"request"`
}

type responseLine struct {
	Response controlResponse `json:"response"`
}

type controlResponse struct {
	Subtype  string `json:"subtype"`
	ID       string `json:"request_id"`
	Response any    `json:"response,omitempty"`
	Error    string `json:"error,omitempty"`
}

type cancelLine struct {
	ID string `json:"request_id"`
}

type inputErrorLine struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

type stateLine struct {
	State string `json:"state"`
	// HostOnly tells the SDKs not to forward the line to their callers.
	HostOnly bool `json:"sdk_host_only"`
}

// WriteRequest writes a control_request with the given id to the host.
func (l *Lines) WriteRequest(id string, request any) error {
	return l.Write(Kind{Type: "control_request"}, requestLine{id, request})
}

// WriteCancel writes a control_cancel_request for the request with the given id.
func (l *Lines) WriteCancel(id string) error {
	return l.Write(Kind{Type: "control_cancel_request"}, cancelLine{id})
}

// WriteResponse writes the control_response for request id: an error if failure is not nil, and body
// otherwise.
func (l *Lines) WriteResponse(id string, body any, failure error) error {
	response := controlResponse{Subtype: "success", ID: id, Response: body}
	if failure != nil {
		response = controlResponse{Subtype: "error", ID: id, Error: failure.Error()}
	}
	return l.Write(Kind{Type: "control_response"}, responseLine{response})
}

// WriteInputError reports that the input line with the given number was skipped because of failure.
func (s *StreamJSON) WriteInputError(line int, failure error) error {
	return s.writeLine("system", "input_error", inputErrorLine{line, failure.Error()})
}

// WriteState reports the session state to an SDK: "running" while prompts remain, and otherwise "idle".
func (s *StreamJSON) WriteState(state string) error {
	return s.writeLine("system", "session_state_changed", stateLine{state, true})
}
