package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/llm"
)

// Errorf returns an error of the given kind with a formatted message.
func Errorf(kind llm.ErrorKind, format string, args ...any) *llm.Error {
	return &llm.Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// NewStopReasonError returns the error for a stop reason that is not known to
// mean that the reply is complete.
func NewStopReasonError(reason string) *llm.Error {
	return Errorf(llm.Transient, "the reply is incomplete: the stop reason is %q", reason)
}

// NewWindowExceededError returns the error for a reply that filled the context
// window, which a higher output limit would not fix.
func NewWindowExceededError(reason string) *llm.Error {
	return Errorf(llm.Overflow, "the reply reached the end of the context window (stop reason %q)", reason)
}

// StreamError classifies an error event of a stream. codes are additional error codes
// from outside body, such as frame headers.
func StreamError(body []byte, codes ...string) *llm.Error {
	p := parseErrorBody(body)
	p.codes += strings.ToLower(strings.Join(codes, " "))
	status := cmp.Or(p.status, p.inferStatus())
	return &llm.Error{
		Kind:          p.classifyKind(status),
		Message:       cmp.Or(p.message, "the server reported an error"),
		ModelNotFound: isModelNotFound(p, status),
		RetryAfter:    p.parseRetryDelay(),
	}
}

// classifyResponse classifies a response whose status is not 200. An error code in
// quotaCodes makes it llm.Forbidden.
func classifyResponse(resp *http.Response, body io.Reader, quotaCodes []string) *llm.Error {
	failure := &llm.Error{Kind: llm.Rejected, Status: resp.StatusCode}
	if location, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		failure.Message = fmt.Sprintf("redirected to %s://%s%s; if you trust that URL, set it as the base URL", location.Scheme, location.Host, location.Path)
		return failure
	}
	data, _ := io.ReadAll(io.LimitReader(body, maxErrorBodyBytes)) // After a read error, the status code is sufficient.
	p := parseErrorBody(data)
	failure.Kind = p.classifyKind(resp.StatusCode)
	failure.Message = cmp.Or(p.message, http.StatusText(resp.StatusCode))
	failure.ModelNotFound = isModelNotFound(p, resp.StatusCode)
	failure.RetryAfter = cmp.Or(parseRetryAfter(resp.Header), p.parseRetryDelay())
	if resp.StatusCode == http.StatusNotFound {
		failure.Message += fmt.Sprintf(" (at %s%s; check the model's name and the base URL)", resp.Request.URL.Host, resp.Request.URL.Path)
	}
	switch shouldRetry := resp.Header.Get("X-Should-Retry"); {
	case resp.StatusCode == http.StatusPaymentRequired && failure.RetryAfter > 0:
		failure.Kind = llm.RateLimited // OpenRouter sends this while in-flight requests reserve the credit.
	case slices.Contains(quotaCodes, p.code):
		failure.Kind = llm.Forbidden
	case failure.Kind == llm.RateLimited && exceedsMinuteQuota(p, resp.Header):
		failure.Kind = llm.Overflow
	case shouldRetry == "false" && failure.Retryable():
		failure.Kind = llm.Rejected
	case shouldRetry == "true" && failure.Kind == llm.Rejected:
		failure.Kind = llm.Transient
	}
	return failure
}

// errorBody is a parsed error response of any vendor. Only these fields are searched,
// because other fields may quote the conversation.
type errorBody struct {
	message    string
	codes      string // lower case: type, code, status and details
	code       string
	status     int
	retryDelay string
}

func parseErrorBody(body []byte) errorBody {
	body = bytes.TrimSpace(body)
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 {
		body = list[0] // Google wraps errors on streaming routes.
	}
	var fields struct {
		Error, Details                      json.RawMessage
		Message, Detail, Type, Code, Status LenientString
		Metadata                            struct{ Raw LenientString }
	}
	_ = json.Unmarshal(body, &fields) // Fields of unexpected types are ignored.

	var p errorBody
	var text string
	switch {
	case IsPresent(fields.Error):
		p = parseErrorBody(fields.Error)
		if fields.Error[0] == '"' && fields.Message != "" {
			p.message += ": " + string(fields.Message)
		}
	case json.Unmarshal(body, &text) == nil && strings.HasPrefix(text, "{"):
		p = parseErrorBody([]byte(text)) // A gateway has embedded the upstream error as a string.
	default:
		p.message = cmp.Or(text, string(fields.Message), string(fields.Detail), string(body))
	}
	if raw := fields.Metadata.Raw; raw != "" {
		p.message += ": " + parseErrorBody([]byte(raw)).message // OpenRouter puts the upstream error here.
	}
	p.codes += strings.ToLower(fmt.Sprintf("%s %s %s %s ", fields.Type, fields.Code, fields.Status, fields.Details))
	p.code = cmp.Or(p.code, string(fields.Code))
	if code, _ := strconv.Atoi(string(fields.Code)); code >= 400 && code < 600 {
		p.status = code
	}
	var details []struct{ RetryDelay string }
	_ = json.Unmarshal(fields.Details, &details)
	for _, detail := range details {
		p.retryDelay = cmp.Or(detail.RetryDelay, p.retryDelay)
	}
	return p
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// inferStatus returns the HTTP status that corresponds to an error event. An unknown
// code maps to 500, since the server accepted the request.
func (p errorBody) inferStatus() int {
	switch {
	case containsAny(p.codes, "rate_limit", "too_many_requests", "throttling", "resource_exhausted"):
		return http.StatusTooManyRequests
	case containsAny(p.codes, "authentication"):
		return http.StatusUnauthorized
	case containsAny(p.codes, "permission", "accessdenied", "billing"):
		return http.StatusForbidden
	case containsAny(p.codes, "invalid", "not_found", "validation", "_policy", "content_filter"):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func (p errorBody) classifyKind(status int) llm.ErrorKind {
	text := strings.ToLower(p.message) + " " + p.codes
	switch {
	case status == http.StatusPaymentRequired, isQuotaExhausted(p, status), containsAny(text, "missing scopes"):
		return llm.Forbidden
	case containsAny(text, "request too large") && containsAny(text, "per min"):
		return llm.Overflow // The request exceeds the whole per-minute quota.
	case status == http.StatusTooManyRequests:
		return llm.RateLimited
	case status == http.StatusUnauthorized, status < 500 && isInvalidKeyError(text):
		return llm.Unauthenticated
	case status == http.StatusForbidden:
		return llm.Forbidden
	case status == http.StatusRequestEntityTooLarge, isOverflowError(text):
		return llm.Overflow
	case status < 500 && isStaleReasoningError(text):
		return llm.StaleReasoning
	case isMediaError(p, status):
		return llm.InvalidMedia
	case status >= 500, status == statusGroqNoCapacity, status == http.StatusRequestTimeout, status == http.StatusConflict,
		containsAny(p.codes, "tool_use_failed"): // Groq sends this for a malformed tool call.
		return llm.Transient
	}
	return llm.Rejected
}

// parseRetryDelay returns the retry delay in the body, or zero. An error event has no
// headers, and OpenAI puts the delay only in the message.
func (p errorBody) parseRetryDelay() time.Duration {
	_, remainder, _ := strings.Cut(p.message, "try again in ")
	word, _, _ := strings.Cut(remainder, " ")
	delay, _ := time.ParseDuration(cmp.Or(p.retryDelay, strings.TrimSuffix(word, ".")))
	return max(delay, 0)
}

func parseRetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if delay := cmp.Or(parseDuration(header.Get("Retry-After-Ms"), time.Millisecond), parseDuration(value, time.Second)); delay > 0 {
		return delay
	}
	retryTime, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date")) // The server's clock may differ from ours.
	if err != nil {
		now = time.Now()
	}
	return max(retryTime.Sub(now), 0)
}

func parseDuration(number string, unit time.Duration) time.Duration {
	const year = 365 * 24 * time.Hour
	if n, err := strconv.ParseFloat(number, 64); err == nil && n > 0 {
		return time.Duration(min(n*float64(unit), float64(year)))
	}
	return 0
}

// sanitizeMessage redacts the credentials of req from message, collapses whitespace and
// truncates it.
func sanitizeMessage(message string, req *http.Request) string {
	const (
		maxMessageBytes = 1000
		minSecretLength = 7 // Shorter keys are placeholders, such as "ollama".
	)
	password, _ := req.URL.User.Password()
	secrets := []string{password}
	for _, fields := range []map[string][]string{req.Header, req.URL.Query()} {
		for name, values := range fields {
			if containsAny(strings.ToLower(name), "auth", "key", "token", "secret", "cookie", "sig") {
				for _, value := range values {
					secrets = append(secrets, strings.Fields(value)...)
				}
			}
		}
	}
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			message = strings.ReplaceAll(message, secret, "[redacted]")
		}
	}
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "…"
	}
	return strings.ToValidUTF8(message, "")
}
