package server

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/session"
)

const jsonType = "application/json"

// errorHandlerFunc is an HTTP handler whose error is sent as a JSON response. It must return an error
// only if it has written nothing.
type errorHandlerFunc func(http.ResponseWriter, *http.Request) error

func (h errorHandlerFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		writeError(w, err)
	}
}

// methodHandlers maps the HTTP methods of one path to their handlers.
type methodHandlers map[string]errorHandlerFunc

func (s *Server) buildRoutes() map[string]methodHandlers {
	const methodGet = http.MethodGet
	const methodPost = http.MethodPost
	return map[string]methodHandlers{
		"/v1/openapi.json":                   {methodGet: serveOpenAPI},
		"/v1/sessions":                       {methodGet: s.listSessions},
		"/v1/runs":                           {methodGet: s.listRuns, methodPost: s.startRun},
		"/v1/runs/{id}":                      {methodGet: s.withRun(showRun)},
		"/v1/runs/{id}/events":               {methodGet: s.withRun(sendEvents)},
		"/v1/runs/{id}/result":               {methodGet: s.withRun(sendResult)},
		"/v1/runs/{id}/cancel":               {methodPost: s.withRun(cancelRun)},
		"/v1/runs/{id}/questions/{question}": {methodPost: s.withRun(s.answerQuestion)},
	}
}

// newRouter returns the API's router. Unlike a plain ServeMux, it sends 404 and 405 errors as JSON.
func (s *Server) newRouter() http.Handler {
	mux := http.NewServeMux()
	for path, handlers := range s.buildRoutes() {
		mux.Handle(path, errorHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			if handler := handlers[r.Method]; handler != nil {
				return handler(w, r)
			}
			allowedMethods := strings.Join(slices.Sorted(maps.Keys(handlers)), ", ")
			w.Header().Set("Allow", allowedMethods)
			return newAPIError(http.StatusMethodNotAllowed, "wrong_method", "the method for %s must be one of %s, got %.20q", path, allowedMethods, r.Method)
		}))
	}
	mux.Handle("/", errorHandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		return newNotFoundError("path %.100q not found; /v1/openapi.json describes the API", r.URL.Path)
	}))
	return mux
}

func (s *Server) withRun(handler func(http.ResponseWriter, *http.Request, *run) error) errorHandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		found, err := s.runs.acquireRun(r.PathValue("id"))
		if err != nil {
			return err
		}
		defer found.journal.release()
		return handler(w, r, found)
	}
}

func (s *Server) startRun(w http.ResponseWriter, r *http.Request) error {
	var req runRequest
	if err := s.decodeBody(w, r, &req); err != nil {
		return err
	}
	if err := req.validate(); err != nil {
		return err
	}
	startedRun, err := s.launchRun(r.Context(), &req)
	if err != nil {
		return err
	}
	defer startedRun.journal.release()
	w.Header().Set("Location", "/v1/runs/"+startedRun.id)
	if strings.Contains(r.Header.Get("Accept"), eventStreamType) {
		streamEvents(r.Context(), w, http.StatusCreated, startedRun.journal, 0)
		return nil
	}
	return writeJSON(w, http.StatusCreated, startedRun.status())
}

func (s *Server) listRuns(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, map[string][]runStatus{"runs": s.runs.listStatuses()})
}

func showRun(w http.ResponseWriter, _ *http.Request, found *run) error {
	return writeJSON(w, http.StatusOK, found.status())
}

func sendEvents(w http.ResponseWriter, r *http.Request, found *run) error {
	head := found.journal.position()
	header := cmp.Or(r.Header.Get("Last-Event-ID"), "0")
	lastEventID, err := strconv.ParseInt(header, 10, 64)
	switch {
	case err != nil || lastEventID < 0 || lastEventID > head.eventCount:
		return newInvalidRequestError("Last-Event-ID must be an integer from 0 to %d, got %.40q", head.eventCount, header)
	case head.hasEnded && lastEventID == head.eventCount:
		w.WriteHeader(http.StatusNoContent) // 204 stops an SSE client from reconnecting
		return nil
	}
	offset, err := found.journal.findOffsetAfter(lastEventID)
	if err == nil {
		streamEvents(r.Context(), w, http.StatusOK, found.journal, offset)
	}
	return err
}

func sendResult(w http.ResponseWriter, r *http.Request, found *run) error {
	select {
	case <-found.ended:
		w.Header().Set("Content-Type", jsonType)
		_, _ = io.Copy(deadlineWriter{w}, found.journal.newLastEventReader())
	case <-r.Context().Done():
	}
	return nil
}

func cancelRun(w http.ResponseWriter, r *http.Request, found *run) error {
	found.cancel(agent.Fail(agent.Interrupted, "canceled by a client"))
	return sendResult(w, r, found)
}

func (s *Server) answerQuestion(w http.ResponseWriter, r *http.Request, found *run) error {
	var req answerRequest
	if err := s.decodeBody(w, r, &req); err != nil {
		return err
	}
	if req.Allow == nil {
		return newInvalidRequestError("allow is required and must be true or false")
	}
	id := r.PathValue("question")
	if !found.resolveQuestion(permissionAnswer{ID: id, Allow: *req.Allow, Message: req.Message}) {
		return newAPIError(http.StatusConflict, "not_asking", "question %.40q is not pending; it may have been answered or timed out", id)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) listSessions(w http.ResponseWriter, r *http.Request) error {
	const defaultLimit = "50"
	const maxLimit = 1000
	query := r.URL.Query()
	if !query.Has("limit") {
		query.Set("limit", defaultLimit)
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > maxLimit {
		return newInvalidRequestError("limit must be an integer from 1 to %d, got %.40q", maxLimit, query.Get("limit"))
	}
	dir, err := s.limits.resolveWorkingDir(query.Get("cwd"))
	if err != nil {
		return err
	}
	summaries, err := s.limits.sessionStore().List(dir, limit)
	if err != nil {
		return err
	}
	summaries = slices.DeleteFunc(summaries, func(summary session.Summary) bool { return !s.limits.effectiveConfig.InWorkspace(summary.Cwd) })
	return writeJSON(w, http.StatusOK, map[string][]session.Summary{"sessions": append([]session.Summary{}, summaries...)})
}
