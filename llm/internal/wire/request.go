// Package wire implements the code that providers share: request encoding, HTTP
// transport, stream framing, output limits and error classification.
package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand/llm"
)

// Request is one request to a model server.
type Request struct {
	llm.Endpoint
	// Path is appended to the endpoint's BaseURL.
	Path string
	// Body is sent with POST. If it is nil, the method is GET.
	Body *Body
	// KeyHeader names a header whose value is the API key. By default the key is sent as
	// a bearer token.
	KeyHeader string
	// QuotaCodes lists the vendor's own error codes for an exhausted quota.
	QuotaCodes []string
	// Prepare, if set, modifies the HTTP request just before it is sent, for example to
	// sign it.
	Prepare func(*http.Request) error
	// Framing splits the response into events. It defaults to ReadSSE.
	Framing Framing
	// IsCompleteAtEOF, if set, reports whether the reply is complete when the stream ends
	// normally without an end marker. If it is nil, that is an error.
	IsCompleteAtEOF func() bool
}

// Decoder applies one event to a draft, and reports whether it was the end marker. It
// must not retain event.
type Decoder func(event []byte) (last bool, err error)

// drainTimeout limits the wait for EOF after the end marker. A connection is reused
// only if its response was read to EOF.
const drainTimeout = 100 * time.Millisecond

// Stream sends the request and passes each event to decodeEvent, which must update draft.
func (r *Request) Stream(ctx context.Context, draft *Draft, decodeEvent Decoder) (*llm.Reply, error) {
	timeoutWatchdog := newWatchdog(ctx, r.FirstByteTimeout, r.IdleTimeout)
	defer timeoutWatchdog.stop()
	req, err := r.buildHTTPRequest(timeoutWatchdog.ctx)
	if err != nil {
		return nil, err
	}
	err = r.readStream(req, timeoutWatchdog, draft, decodeEvent)
	if err == nil {
		reply := draft.buildReply()
		reply.Usage = draft.estimateUsage(r.Body.size, draft.isAborted)
		reply.Estimated = draft.isAborted || reply.Usage != draft.Usage
		return reply, nil
	}
	// A server does not bill a request that failed before any output, but it does bill
	// one that the client canceled.
	usage := draft.Usage
	if draft.writtenBytes > 0 || draft.isAccepted && timeoutWatchdog.ctx.Err() != nil {
		usage = draft.estimateUsage(r.Body.size, true)
	}
	if ctx.Err() != nil {
		return nil, &llm.Abandoned{Err: ctx.Err(), Usage: usage}
	}
	failure := classifyError(err, req, timeoutWatchdog)
	failure.Usage = usage
	return nil, failure
}

// Fetch sends the request and decodes the JSON response into target.
func (r *Request) Fetch(ctx context.Context, target any) error {
	timeoutWatchdog := newWatchdog(ctx, r.FirstByteTimeout, r.IdleTimeout)
	defer timeoutWatchdog.stop()
	req, err := r.buildHTTPRequest(timeoutWatchdog.ctx)
	if err != nil {
		return err
	}
	body, err := r.send(req, timeoutWatchdog)
	var data []byte
	if err == nil {
		defer body.Close()
		data, err = io.ReadAll(io.LimitReader(timeoutWatchdog, maxEventBytes))
	}
	if err == nil && json.Unmarshal(data, target) != nil {
		err = &llm.Error{Kind: llm.Rejected, Status: http.StatusOK, Message: "cannot decode the response as model API JSON; check the base URL"}
	}
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), error(classifyError(err, req, timeoutWatchdog)))
}

func classifyError(err error, req *http.Request, timeoutWatchdog *watchdog) *llm.Error {
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok {
		failure = Errorf(llm.Transient, "the stream from %s was interrupted: %v", req.URL.Host, timeoutWatchdog.describeTimeout(err))
	}
	failure.Message = sanitizeMessage(failure.Message, req)
	return failure
}

// send returns the body of a response with status 200. The caller must read it through
// timeoutWatchdog and close it.
func (r *Request) send(req *http.Request, timeoutWatchdog *watchdog) (io.ReadCloser, error) {
	resp, err := roundTrip(*Client(r.Endpoint), req, timeoutWatchdog)
	if err != nil {
		return nil, err
	}
	timeoutWatchdog.body = resp.Body
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, classifyResponse(resp, timeoutWatchdog, r.QuotaCodes)
	}
	return resp.Body, nil
}

func (r *Request) readStream(req *http.Request, timeoutWatchdog *watchdog, draft *Draft, decodeEvent Decoder) error {
	body, err := r.send(req, timeoutWatchdog)
	if err != nil {
		return err
	}
	defer body.Close()
	draft.isAccepted = true
	framing := r.Framing
	if framing == nil {
		framing = ReadSSE
	}
	for event, err := range framing(timeoutWatchdog) {
		if err != nil {
			return err
		}
		previousSize := draft.contentSize()
		previousWritten := draft.writtenBytes
		hadStopReason := draft.Stop != ""
		isLast, err := decodeEvent(event)
		if err != nil {
			return err
		}
		if isLast {
			timeoutWatchdog.resetTimer(drainTimeout)
			_, _ = io.Copy(io.Discard, body)
			return nil
		}
		draft.meter.recordReportedTokens(draft.Usage.Output)
		if draft.contentSize() > previousSize {
			timeoutWatchdog.recordProgress()
		}
		// A reply with a stop reason is complete, unless output follows the stop reason.
		isComplete := draft.Stop != "" && (!hadStopReason || draft.writtenBytes == previousWritten)
		if draft.exceedsMemoryLimit() || !isComplete && draft.ExceedsTokenLimit() {
			draft.isAborted = true
			draft.Stop = llm.StopMaxTokens
			return nil
		}
	}
	if r.IsCompleteAtEOF != nil && r.IsCompleteAtEOF() {
		return nil
	}
	return errors.New("the stream closed before its end marker")
}

func (r *Request) buildHTTPRequest(ctx context.Context) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, joinURL(r.BaseURL, r.Path), nil)
	if err != nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		// The URL may contain a password, so the message omits it.
		return nil, Errorf(llm.Rejected, "the base URL must have the form https://host/path")
	}
	if r.Body != nil {
		req.Method = http.MethodPost
		req.ContentLength = r.Body.size
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(r.Body.Reader()), nil }
		req.Body, _ = req.GetBody()
		req.Header.Set("Content-Type", "application/json")
	}
	req.Header.Set("User-Agent", "errand")
	switch key := strings.TrimSpace(r.APIKey); {
	case key == "":
	case strings.ContainsFunc(key, unicode.IsControl):
		return nil, Errorf(llm.Unauthenticated, "the API key contains a line break or control character; re-enter the API key")
	case r.KeyHeader != "":
		req.Header.Set(r.KeyHeader, key)
	default:
		req.Header.Set("Authorization", "Bearer "+key)
	}
	for name, values := range r.Header {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	if r.Prepare != nil {
		err = r.Prepare(req)
	}
	return req, err
}

// joinURL inserts path between the path and the query of base.
func joinURL(base, path string) string {
	base, query, _ := strings.Cut(strings.TrimSpace(base), "?")
	address := strings.TrimRight(base, "/") + path
	switch {
	case query == "":
		return address
	case strings.Contains(path, "?"):
		return address + "&" + query
	}
	return address + "?" + query
}

// TrimVersion removes the suffix version from base, so that a base URL is valid with or
// without it.
func TrimVersion(base, version string) string {
	return strings.TrimSuffix(strings.TrimRight(base, "/"), version)
}
