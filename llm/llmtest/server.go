package llmtest

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"github.com/errand/errand/llm"
)

// API names a wire format.
type API string

// The wire formats, with the path that each is served under.
const (
	Anthropic API = "anthropic" // /v1/messages
	Responses API = "responses" // /v1/responses
	Chat      API = "chat"      // /v1/chat/completions
	Gemini    API = "gemini"    // /v1beta/models/MODEL:streamGenerateContent
	Ollama    API = "ollama"    // /api/chat, with /api/tags and /api/show
)

// APIs lists every wire format.
func APIs() []API { return []API{Anthropic, Responses, Chat, Gemini, Ollama} }

// Server serves a script over HTTP, in the wire format that the request path selects.
// It supports only streaming requests.
//
// To set its fields, create a Server and call Start instead of NewServer, or use it as
// an http.Handler.
type Server struct {
	script
	// URL is http://127.0.0.1:PORT, once the server has started.
	URL string
	// Key, if set, is the only accepted API key. The Ollama API ignores it.
	Key string
	// MaxBytes, if set, makes a larger request fail with the API's overflow error.
	MaxBytes int
	// Models is the model listing, by default "scripted:latest". Requests may name any
	// model.
	Models []string
	// Forget disables the recording of Requests, whose total size is quadratic in the
	// number of turns.
	Forget bool

	http *httptest.Server
}

// NewServer starts a server on loopback that responds with steps, in order.
func NewServer(steps ...Step) *Server { return new(Server).Start(steps...) }

// Start adds steps to the script and listens on loopback. It returns s.
func (s *Server) Start(steps ...Step) *Server {
	s.Add(steps...)
	s.http = httptest.NewServer(s)
	s.URL = s.http.URL
	return s
}

// Close closes all connections, including stalled ones, and stops a started server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// wireFormat implements one API.
type wireFormat interface {
	// decodeRequest populates req from its Body, and validates it by the API's rules.
	decodeRequest(req *Request) error
	// renderStream renders a reply. The last frame is the end marker.
	renderStream(req *Request, step Step) []string
	// renderStreamError returns a frame that reports an overload within a stream.
	renderStreamError() string
	// renderError renders the body for err, and may modify err.Status.
	renderError(err *llm.Error) string
}

func selectWireFormat(path string) (API, wireFormat) {
	switch {
	case strings.HasSuffix(path, "/v1/messages"):
		return Anthropic, anthropicAPI{}
	case strings.HasSuffix(path, "/responses"):
		return Responses, responsesAPI{}
	case strings.HasSuffix(path, "/chat/completions"):
		return Chat, chatAPI{}
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return Gemini, geminiAPI{}
	case path == "/api/chat":
		return Ollama, ollamaAPI{}
	}
	return "", nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api, format := selectWireFormat(r.URL.Path)
	if format == nil || r.Method != http.MethodPost {
		s.serveMetadata(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client disconnected.
	}
	req := &Request{API: api, Header: r.Header, Body: body, Size: len(body), url: r.URL, ctx: r.Context()}
	err = cmp.Or(format.decodeRequest(req), s.checkEnvelope(req))
	s.recordRequest(req, !s.Forget)
	var step Step
	if err != nil {
		step = s.rejectRequest(req, err)
	} else {
		step = s.selectResponse(req, s.MaxBytes, req.checkReasoning)
	}
	maps.Copy(w.Header(), step.header)
	switch {
	case step.fault == StallBefore:
		<-r.Context().Done()
	case step.failure != nil:
		writeFailure(w, format, step)
	default:
		writeStream(w, format, req, step)
	}
}

// checkKey returns an error if s.Key is set and header does not contain it.
func (s *Server) checkKey(header http.Header) error {
	key := cmp.Or(header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"), header.Get("Api-Key"),
		strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
	if s.Key != "" && key != s.Key {
		return &llm.Error{Kind: llm.Unauthenticated, Message: "API key not valid. Please pass a valid API key."}
	}
	return nil
}

func (s *Server) checkEnvelope(req *Request) error {
	switch err := s.checkKey(req.Header); {
	case err != nil && req.API != Ollama:
		return err
	case !jsontext.Value(req.Body).IsValid(jsontext.AllowDuplicateNames(true)):
		return errors.New("the request body is not valid UTF-8, or contains an unpaired surrogate")
	case req.Model == "":
		return errors.New("model: field required")
	}
	return nil
}

// getAuthor returns the identity that signs the reasoning in the reply to r.
func (r *Request) getAuthor() string { return string(r.API) + "/" + r.Model }

func (r *Request) checkReasoning() error {
	if r.API == Chat || r.API == Ollama {
		return nil // These APIs do not sign reasoning.
	}
	err := checkReasoning(r.getAuthor(), &r.Request, func(*llm.Message) bool { return true })
	if _, isStale := errors.AsType[*llm.Error](err); isStale && !r.bindsPrefix {
		return nil
	}
	return err
}

func writeFailure(w http.ResponseWriter, format wireFormat, step Step) {
	failure := *step.failure
	if failure.Kind == llm.Unreachable {
		panic(http.ErrAbortHandler)
	}
	body := cmp.Or(step.body, format.renderError(&failure))
	if failure.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(failure.RetryAfter.Seconds()))))
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(failure.RetryAfter.Milliseconds(), 10))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(selectStatusCode(&failure))
	_, _ = io.WriteString(w, body)
}

func selectStatusCode(failure *llm.Error) int {
	if failure.Status != 0 {
		return failure.Status
	}
	switch failure.Kind {
	case llm.Transient:
		return http.StatusServiceUnavailable
	case llm.RateLimited:
		return http.StatusTooManyRequests
	case llm.Unauthenticated:
		return http.StatusUnauthorized
	case llm.Forbidden:
		return http.StatusForbidden
	}
	return http.StatusBadRequest
}

func writeStream(w http.ResponseWriter, format wireFormat, req *Request, step Step) {
	if step.fault == StopBesideCalls {
		step.stop = llm.StopEndTurn
	}
	frames := format.renderStream(req, step)
	lastIndex := len(frames) - 1
	halfFrameCount := (lastIndex + 1) / 2
	switch step.fault {
	case NoEnd:
		frames = frames[:lastIndex]
	case StreamError:
		frames = append(frames[:halfFrameCount], format.renderStreamError())
	case StallInside:
		frames = frames[:halfFrameCount]
	case Cut:
		frames = append(frames[:halfFrameCount], frames[halfFrameCount][:len(frames[halfFrameCount])/2])
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if req.API == Ollama {
		w.Header().Set("Content-Type", "application/x-ndjson")
	}
	for _, frame := range frames {
		_, _ = io.WriteString(w, frame)
	}
	switch step.fault {
	case StallInside:
		_ = http.NewResponseController(w).Flush()
		<-req.ctx.Done()
	case Cut:
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

// serveMetadata handles the model listing and model detail endpoints.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	formatModelList := func(format string) rawJSON {
		models := s.Models
		if models == nil {
			models = []string{"scripted:latest"}
		}
		var entries []rawJSON
		for _, name := range models {
			entries = append(entries, formatJSON(format, name))
		}
		return formatArray(entries)
	}
	var body rawJSON
	var authFormat wireFormat // It is set if the endpoint requires an API key.
	switch r.Method + " " + r.URL.Path {
	case "GET /v1/models", "GET /openai/v1/models":
		body = formatJSON(`{"object":"list","data":%s}`, formatModelList(`{"id":%s,"object":"model"}`))
		authFormat = chatAPI{}
	case "GET /v1beta/models":
		body = formatJSON(`{"models":%s}`, formatModelList(`{"name":%s}`))
		authFormat = geminiAPI{}
	case "GET /api/tags":
		body = formatJSON(`{"models":%s}`, formatModelList(`{"name":%[1]s,"model":%[1]s,"size":1000000000,"details":{"family":"scripted"}}`))
	case "POST /api/show":
		body = `{"capabilities":["completion","tools","thinking","vision"],"details":{"family":"scripted"},` +
			`"model_info":{"general.architecture":"scripted","scripted.context_length":131072}}`
	default:
		if r.Method == http.MethodPost {
			s.rejectRequest(&Request{}, fmt.Errorf("no API is served at %s", r.URL.Path))
		}
		http.NotFound(w, r)
		return
	}
	if authError, ok := errors.AsType[*llm.Error](s.checkKey(r.Header)); ok && authFormat != nil {
		writeFailure(w, authFormat, Fail(authError))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, string(body))
}
