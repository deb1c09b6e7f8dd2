package wire

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// statusGroqNoCapacity is Groq's status for a flex tier that is at capacity.
const statusGroqNoCapacity = 498

// isQuotaExhausted reports whether the account has no credit or has reached a
// spend or plan limit. Most vendors send that with the status of a rate limit.
func isQuotaExhausted(p errorBody, status int) bool {
	message := strings.ToLower(p.message)
	return containsAny(p.codes, "insufficient_quota", "spend_limit_", "usage_limit_", "billing_hard_limit",
		"credit_balance_exhausted", "servicequotaexceeded", "perday") ||
		containsAny(message, "credit balance is too low", "insufficient balance", "exceeds the service quota") ||
		containsAny(p.codes, "exceeded_current_quota") && containsAny(message, "balance", "quota", "billing") ||
		status == http.StatusBadRequest && containsAny(message, "api usage limits", "enable billing")
}

// exceedsMinuteQuota reports whether Mistral rate-limited a request although the
// whole token quota of the minute remains, so that no retry can succeed.
func exceedsMinuteQuota(p errorBody, header http.Header) bool {
	const mistralRateLimitCode = "1300"
	remainingTokens := header.Get("X-Ratelimit-Remaining-Tokens-Minute")
	return p.code == mistralRateLimitCode && remainingTokens != "" && remainingTokens == header.Get("X-Ratelimit-Limit-Tokens-Minute")
}

// isInvalidKeyError recognizes an invalid key that is reported with status 400 or 403.
func isInvalidKeyError(text string) bool {
	return containsAny(text, "api_key_invalid", "invalid_api_key", "api key not valid", "incorrect api key",
		"invalid api key", "please make sure your api key is valid", "unregistered callers",
		"security token included in the request", "signature we calculated does not match")
}

// isModelNotFound reports whether the model does not exist or is unavailable to
// the account. A 404 alone is insufficient, since a wrong base URL causes one too.
func isModelNotFound(p errorBody, status int) bool {
	message := strings.ToLower(p.message)
	if isOverflowError(message) { // Routers report an upstream overflow with the code model_not_found.
		return false
	}
	return containsAny(p.codes, "model_not_found", "model_not_available", "invalid_model", "model_access_denied", "deploymentnotfound") ||
		status == http.StatusNotFound && containsAny(message, "model", "no endpoints found") ||
		status < http.StatusInternalServerError && containsAny(message, "model not found", "model not exist", "unknown model",
			"invalid model", "not a valid model", "model identifier is invalid", "have access to the model",
			"not available for this account", "not authorized to perform: bedrock:invokemodel")
}

func isOverflowError(text string) bool {
	return containsAny(text, "prompt is too long", "prompt too long", "prompt_too_long", "input is too long",
		"request_too_large", "context_length_exceeded", "context length exceeded", "exceed_context_size_error",
		"exceeds the context window", "context window exceed", "context_window_exceeded",
		"maximum context length", "max context length", "maximum prompt length", "maximum allowed input length",
		"reduce the length of the messages", "exceeds the available context size", "configured context size is",
		"than the context length", "than the model's context length", "exceeds the context length",
		"exceed context limit", "exceeded model token limit", "prompt exceeds max length",
		"range of input length should be") ||
		containsAny(text, "input token count", "prompt token count") &&
			containsAny(text, "exceeds the maximum", "exceeds the limit", "only supports up to")
}

func isStaleReasoningError(text string) bool {
	return containsAny(text, "bound to a different conversation", "invalid_encrypted_content",
		"thought signature", "thought_signature", "required following item", "required 'reasoning' item") ||
		containsAny(text, "thinking") && containsAny(text, "signature", "cannot be modified", "invalid `data`")
}

// isMediaError reports whether the server rejected an image or a PDF. The error
// code is sufficient at any status, because an error inside a stream has none.
func isMediaError(p errorBody, status int) bool {
	if slices.Contains(strings.Split(p.code, "_"), "image") {
		return true
	}
	if status != http.StatusBadRequest && status != http.StatusUnsupportedMediaType && status != http.StatusUnprocessableEntity {
		return false
	}
	// Whole words only: a tool or a model may have "image" in its name.
	words := strings.FieldsFunc(strings.ToLower(p.message), func(r rune) bool {
		return !unicode.IsLetter(r) && r != '_' && r != '-'
	})
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"image", "images", "image_url", "pdf"}, word)
	}) || containsAny(p.message, ".document.")
}
