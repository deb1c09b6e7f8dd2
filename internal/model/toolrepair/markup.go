package toolrepair

import (
	"slices"
	"strings"

	"github.com/errand/errand/llm"
)

// callMarkers open a call in the formats that models are trained on.
var callMarkers = [...]string{
	"<tool_call>", "<|tool_call|>", "<function=", "<function_calls>", "<invoke name=", "<|python_tag|>", "[TOOL_CALLS]",
}

// wrapperTags are the tags around calls, which carry no meaning of their own.
var wrapperTags = [...]string{
	"<tool_call>", "</tool_call>", "<|tool_call|>", "<function_calls>", "</function_calls>",
	"<|python_tag|>", "<|eom_id|>", "<|eot_id|>", "[TOOL_CALLS]", ";",
}

// findCalls splits a reply into prose and the calls that end it.
//
// Markup in a code block or span, or with text after it, may be a quotation and
// is not returned. JSON without a marker must be the entire reply.
func findCalls(text string, tools []llm.ToolSpec) (prose string, calls []llm.Call) {
	start := skipReasoning(text)
	if calls := parseBareCalls(strings.TrimSpace(text[start:]), tools); calls != nil {
		return text[:start], calls
	}

	markerIndex := len(text)
	for _, marker := range callMarkers {
		if i := strings.Index(text[start:], marker); i >= 0 {
			markerIndex = min(markerIndex, start+i)
		}
	}
	if markerIndex == len(text) || introducesQuote(text[start:markerIndex]) {
		return text, nil
	}
	calls, isComplete := parseCalls(text[markerIndex:])
	if !isComplete {
		calls = parseMalformedCall(text[markerIndex:])
	}
	return text[:markerIndex], calls
}

// skipReasoning returns the index of the text after a leading <think> element.
func skipReasoning(text string) int {
	if !strings.HasPrefix(strings.TrimSpace(text), "<think>") {
		return 0
	}
	_, remainder, _ := strings.Cut(text, "</think>")
	return len(text) - len(remainder)
}

// findEmbeddedCall returns the first call of an offered tool that occurs anywhere
// in text, after a marker or as a JSON object, and is not quoted from the input.
func findEmbeddedCall(text string, req *llm.Request) (llm.Call, bool) {
	// Each attempt may scan to the end of text, so their number is bounded.
	remainingAttempts := 64
	for i := skipReasoning(text); i < len(text) && remainingAttempts > 0; i++ {
		if !mayStartCall(text[i:]) {
			continue
		}
		remainingAttempts--
		s := lenientScanner{remainingInput: text[i:]}
		s.skipWrapperTags()
		markup := s.remainingInput
		calls, ok := s.scanCalls()
		if !ok {
			continue
		}
		_, isOffered := matchTool(calls[0].Name, req.Tools)
		if isOffered && !isQuotedFromInput(markup[:len(markup)-len(s.remainingInput)], req) {
			return calls[0], true
		}
	}
	return llm.Call{}, false
}

func mayStartCall(text string) bool {
	if members, isObject := strings.CutPrefix(text, "{"); isObject {
		s := lenientScanner{remainingInput: members}
		return slices.ContainsFunc([]string{`"name"`, `'name'`, `"tool"`, `"tool_name"`, `"function"`}, s.consumeToken)
	}
	return slices.ContainsFunc(callMarkers[:], func(marker string) bool { return strings.HasPrefix(text, marker) })
}

// parseBareCalls reads a reply that is only JSON, fenced or not, or only Llama's
// list of calls in Python. Every name in it must be a tool's.
func parseBareCalls(reply string, tools []llm.ToolSpec) []llm.Call {
	body := stripCodeFence(reply)
	isJSON := strings.HasPrefix(strings.TrimLeft(body, "[ \r\n"), "{")
	if !isJSON && !strings.HasPrefix(reply, "[") {
		return nil
	}
	calls, _ := parseCalls(body)
	for _, call := range calls {
		if _, isKnown := matchTool(call.Name, tools); !isKnown {
			return nil
		}
	}
	return calls
}

// introducesQuote reports whether prose presents the markup after it as a quotation.
func introducesQuote(prose string) bool {
	line := prose[strings.LastIndexByte(prose, '\n')+1:]
	words := strings.TrimSpace(line)
	switch {
	case strings.Count(prose, "```")%2 == 1, strings.Count(prose, "~~~")%2 == 1, strings.Count(line, "`")%2 == 1:
		return true
	case strings.HasPrefix(words, ">"), strings.HasPrefix(line, "    "), strings.HasPrefix(line, "\t"):
		return true
	case words != "" && !strings.ContainsAny(words[len(words)-1:], ".!:"):
		return true // the middle of a sentence
	}
	// A colon introduces a real call only after a statement of intent.
	prose = strings.ToLower(strings.TrimSpace(prose))
	sentence := prose[max(strings.LastIndex(prose, ". "), strings.LastIndexByte(prose, '\n'))+1:]
	containsPhrase := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(sentence, phrase) })
	}
	return containsPhrase("example", "e.g.", "like this", "syntax", "would ") ||
		strings.HasSuffix(sentence, ":") && !containsPhrase("let me ", "let's ", "i'll ", "i will ", "i need ", "going to ")
}

// parseCalls reads calls in any of the formats, and reports whether the text
// contained nothing else.
func parseCalls(text string) (calls []llm.Call, isComplete bool) {
	s := lenientScanner{remainingInput: text}
	for {
		s.skipWrapperTags()
		if s.remainingInput == "" {
			return calls, len(calls) > 0
		}
		nextCalls, ok := s.scanCalls()
		if !ok {
			return nil, false
		}
		calls = append(calls, nextCalls...)
	}
}

func (s *lenientScanner) skipWrapperTags() {
	for slices.ContainsFunc(wrapperTags[:], s.consumeToken) {
		s.skipSpace()
	}
}

// scanCalls consumes a call, or a list of calls.
func (s *lenientScanner) scanCalls() ([]llm.Call, bool) {
	if !s.consumeToken("[") {
		call, ok := s.scanCall()
		return []llm.Call{call}, ok
	}
	var calls []llm.Call
	for {
		call, ok := s.scanCall()
		calls = append(calls, call)
		if !ok || !s.consumeToken(",") {
			return calls, ok && s.consumeToken("]")
		}
	}
}

func (s *lenientScanner) scanCall() (llm.Call, bool) {
	switch {
	case s.consumeToken("{"):
		o, ok := s.scanMembers(":", "}")
		for ok && s.consumeToken("}") { // extra closing braces
			s.skipSpace()
		}
		call, isCall := parseCallObject(o)
		return call, ok && isCall
	case s.consumeToken("<function="):
		return s.scanXMLCall("<parameter=", "</function>")
	case s.consumeToken("<invoke name="):
		return s.scanXMLCall("<parameter name=", "</invoke>")
	}
	call := llm.Call{Name: s.scanWord()}
	var args jsonObject
	var ok bool
	switch {
	case s.consumeToken("[ARGS]"): // Mistral
		if s.consumeToken("{") {
			args, ok = s.scanMembers(":", "}")
		}
	case s.consumeToken("("): // Llama
		args, ok = s.scanMembers("=", ")")
	case strings.HasPrefix(s.remainingInput, "<arg_key>"): // GLM
		args, ok = s.scanXMLParameters("<arg_key>", "<arg_value>", "</arg_value>")
	}
	call.Args = args.String()
	return call, ok && call.Name != ""
}

// parseCallObject accepts an object with a name and arguments only. One with
// other members may be a structured answer.
func parseCallObject(o jsonObject) (llm.Call, bool) {
	var call llm.Call
	for _, m := range o {
		switch m.key {
		case "name", "tool", "tool_name", "function":
			if innerValue, isNested := parseObject(m.value); isNested && m.key == "function" {
				return parseCallObject(innerValue)
			}
			call.Name, _ = unquoteJSON(m.value)
		case "arguments", "parameters", "args", "input":
			call.Args = m.value
		case "id", "type":
		default:
			return llm.Call{}, false
		}
	}
	return call, call.Name != "" && call.Args != ""
}

// scanXMLCall consumes the rest of an XML-style call, after the "=" before its name.
func (s *lenientScanner) scanXMLCall(parameter, closingDelimiter string) (llm.Call, bool) {
	name, ok := s.scanUntil(">")
	var args jsonObject
	if ok && s.consumeToken("{") {
		args, ok = s.scanMembers(":", "}")
	} else if ok {
		args, ok = s.scanXMLParameters(parameter, ">", "</parameter>")
	}
	return llm.Call{Name: strings.Trim(name, `"' `), Args: args.String()}, ok && s.consumeToken(closingDelimiter)
}

// scanXMLParameters consumes unquoted values between tags. All become strings;
// repairArgs later converts them to the types in the tool's schema.
func (s *lenientScanner) scanXMLParameters(openingDelimiter, separator, closingDelimiter string) (jsonObject, bool) {
	var args jsonObject
	for s.consumeToken(openingDelimiter) {
		key, hasKey := s.scanUntil(separator)
		value, hasValue := s.scanUntil(closingDelimiter)
		if !hasKey || !hasValue {
			return nil, false
		}
		key = strings.Trim(strings.TrimSuffix(strings.TrimSpace(key), "</arg_key>"), `"' `)
		if innerValue, isPadded := strings.CutPrefix(value, "\n"); isPadded {
			value = strings.TrimSuffix(innerValue, "\n")
		}
		args = append(args, jsonMember{key, quoteJSON(value)})
	}
	return args, true
}

func (s *lenientScanner) scanUntil(token string) (precedingText string, found bool) {
	precedingText, s.remainingInput, found = strings.Cut(s.remainingInput, token)
	return precedingText, found
}

// parseMalformedCall converts an unparsable <tool_call> to a call with invalid
// arguments, so that the model gets an error and the text is not taken for the
// final answer.
func parseMalformedCall(markup string) []llm.Call {
	body, isTagged := strings.CutPrefix(markup, "<tool_call>")
	innerText, isClosed := strings.CutSuffix(strings.TrimSpace(body), "</tool_call>")
	s := lenientScanner{remainingInput: body}
	if !isTagged || !isClosed && strings.Contains(innerText, "</tool_call>") || !s.consumeToken("{") || !s.consumeToken(`"name"`) || !s.consumeToken(":") {
		return nil
	}
	value, _ := s.scanValue()
	name, ok := unquoteJSON(value)
	if !ok {
		return nil
	}
	return []llm.Call{{Name: name, Args: markup}}
}
