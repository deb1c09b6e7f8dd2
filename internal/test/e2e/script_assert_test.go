package e2e

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/llm/llmtest"
)

// assertMatch fails the script if isMatch is false, or if it is true and the command is negated.
func (s *scriptState) assertMatch(isMatch bool, format string, args ...any) {
	if isMatch && s.isNegated {
		s.fatalf("unexpected match in "+format, args...)
	} else if !isMatch && !s.isNegated {
		s.fatalf("no match in "+format, args...)
	}
	s.isNegated = false
}

func (s *scriptState) jsonCommand(args []string) {
	flags, conditions := parseOptions(args, map[string]string{"-in": "stdout", "-count": ""})
	if len(conditions) == 0 {
		s.fatalf("usage: json [-in FILE] [-count N] CONDITION...")
	}
	text := s.ts.ReadFile(flags["-in"])
	values := []string{text}
	if !gjson.Valid(text) {
		values = slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !gjson.Valid(line) })
	}
	if len(values) == 0 {
		s.fatalf("%s contains no JSON", flags["-in"])
	}
	count := 0
	for _, value := range values {
		if !slices.ContainsFunc(conditions, func(condition string) bool { return !s.matchesCondition(value, condition) }) {
			count++
		}
	}
	isMatch := count > 0
	if flags["-count"] != "" {
		isMatch = count == s.parseInt(flags["-count"])
	}
	s.assertMatch(isMatch, "%s: %d of its %d JSON values match %q", flags["-in"], count, len(values), conditions)
}

func (s *scriptState) matchesCondition(value, condition string) bool {
	operatorIndex := strings.IndexAny(condition, "=~")
	if operatorIndex < 0 {
		return gjson.Get(value, condition).Exists()
	}
	field := gjson.Get(value, condition[:operatorIndex])
	actual := field.Raw
	expected := condition[operatorIndex+1:]
	if field.Type == gjson.String {
		actual = field.Str
	}
	if condition[operatorIndex] == '~' {
		return s.compileRegexp(expected).MatchString(actual) && field.Exists()
	}
	return actual == expected && field.Exists()
}

// selectServer returns the server named by a leading -on NAME in args, and the remaining arguments.
func (s *scriptState) selectServer(args []string) (*modelServer, []string) {
	flags, args := parseOptions(args, map[string]string{"-on": ""})
	server := s.serversByName[flags["-on"]]
	if server == nil {
		s.fatalf("no server named %q was started", flags["-on"])
	}
	return server, args
}

func (s *scriptState) requestsCommand(args []string) {
	server, args := s.selectServer(args)
	expected := s.parseInt(s.requireSingleArg(args, "requests [-on NAME] COUNT"))
	if actual := len(server.Requests()); actual != expected {
		s.fatalf("request count: expected %d, actual %d", expected, actual)
	}
}

func (s *scriptState) requestCommand(args []string) {
	server, args := s.selectServer(args)
	if len(args) != 3 {
		s.fatalf("usage: request [-on NAME] N|last|any PART REGEXP")
	}
	requests := server.Requests()
	n := len(requests)
	if args[0] != "last" && args[0] != "any" {
		n = s.parseInt(args[0])
	}
	if n < 1 || n > len(requests) {
		s.fatalf("request %s is out of range: the server received %d", args[0], len(requests))
	}
	if args[0] != "any" {
		requests = requests[n-1 : n]
	}
	var parts []string
	for _, req := range requests {
		parts = append(parts, s.getRequestPart(req, args[1]))
	}
	s.assertMatch(slices.ContainsFunc(parts, s.compileRegexp(args[2]).MatchString), "%s of request %s:\n%s", args[1], args[0], truncateMiddle(strings.Join(parts, "\n")))
}

func (s *scriptState) getRequestPart(req *llmtest.Request, part string) string {
	var text strings.Builder
	switch part {
	case "text":
		return req.Text()
	case "new":
		return req.NewText()
	case "system":
		return req.System
	case "model":
		return req.Model
	case "body":
		return string(req.Body)
	case "header":
		_ = req.Header.Write(&text)
	case "tools":
		for _, tool := range req.Tools {
			text.WriteString(tool.Name + "\n")
		}
	default:
		s.fatalf("unknown part %q; expected text, new, system, tools, model, header or body", part)
	}
	return strings.ReplaceAll(text.String(), "\r\n", "\n")
}
