package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
)

// apiError is an HTTP error response. Its JSON has the same fields as the CLI's fatal line.
type apiError struct {
	status  int
	Type    string `json:"type"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (p *apiError) Error() string { return p.Message }

func newAPIError(status int, reason, format string, args ...any) error {
	return &apiError{status: status, Type: "error", Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func newInvalidRequestError(format string, args ...any) error {
	return newAPIError(http.StatusBadRequest, "invalid_request", format, args...)
}

func newEscalationError(format string, args ...any) error {
	return newAPIError(http.StatusForbidden, "wider_rights", format, args...)
}

func newNotFoundError(format string, args ...any) error {
	return newAPIError(http.StatusNotFound, "not_found", format, args...)
}

func newUnavailableError(format string, args ...any) error {
	return newAPIError(http.StatusServiceUnavailable, "unavailable", format, args...)
}

// newStartError maps an agent start-up failure to a 4xx or 5xx error.
func newStartError(failure *agent.Failure, req *runRequest) error {
	switch {
	case failure.Reason == agent.BadUsage:
		return newInvalidRequestError("%s", failure.Message)
	case failure.Reason == agent.AccessDenied:
		return newAPIError(http.StatusForbidden, string(failure.Reason), "%s", failure.Message)
	case failure.Reason == agent.DuringExecution && req.Resume != "":
		return newAPIError(http.StatusConflict, "session_unavailable", "%s", failure.Message)
	}
	return newAPIError(http.StatusServiceUnavailable, string(failure.Reason), "%s", failure.Message)
}

func writeError(w http.ResponseWriter, err error) {
	p, ok := errors.AsType[*apiError](err)
	if !ok {
		p = &apiError{status: http.StatusInternalServerError, Type: "error", Reason: string(agent.Internal), Message: err.Error()}
	}
	_ = writeJSON(w, p.status, p)
}

// writeJSON writes value as a JSON response with the given status. It returns an error only if nothing
// was written.
func writeJSON(w http.ResponseWriter, status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_, _ = deadlineWriter{w}.Write(append(sanitize.JSON(data), '\n'))
	return nil
}
