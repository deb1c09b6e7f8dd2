package assist

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/model/toolrepair"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// These prefixes identify the IDs of the Read calls that the assistant made.
const (
	draftIDPrefix    = "drf"
	prefetchIDPrefix = "pre"
)

// transcript is the part of a history that belongs to the latest prompt.
type transcript struct {
	// instructions are the prompts and the pinned notes of the whole history.
	instructions []string
	prompt       string
	// feedback is the unpinned notes since the model's last answer, such as the
	// output of a failed check.
	feedback string
	// hasNewFeedback is set if the model has not replied to feedback yet.
	hasNewFeedback bool
	exchanges      []exchange
	// endsWithResult is set if the model has not spoken since the last exchange.
	endsWithResult bool
}

// exchange is a tool call and its result.
type exchange struct {
	llm.Call
	arguments fileArguments
	result    *llm.Message
}

func (e exchange) isDraftRead() bool {
	return e.Name == tools.Read && strings.HasPrefix(e.ID, draftIDPrefix)
}

// supersedes reports whether e may have changed or reread the file of earlierExchange
// without using the same path. Write would then accept a draft of the old content.
func (e exchange) supersedes(earlierExchange exchange) bool {
	if e.Name == tools.Agent || e.Name == tools.ApplyPatch {
		return true
	}
	isAlias := e.arguments.Path != "" && (hasPathSuffix(e.arguments.Path, earlierExchange.arguments.Path) || hasPathSuffix(earlierExchange.arguments.Path, e.arguments.Path))
	return isAlias && !e.result.Failed && e.result.Text() != earlierExchange.result.Text()
}

// hasPathSuffix reports whether fullPath starts outside the working directory and ends with relativePath.
func hasPathSuffix(fullPath, relativePath string) bool {
	return (!filepath.IsLocal(fullPath) || pathutil.HasHomePrefix(fullPath)) && strings.HasSuffix(filepath.ToSlash(fullPath), "/"+relativePath)
}

type fileArguments struct {
	Path    string `json:"file_path"`
	Content string `json:"content,omitempty"`
}

// parseFileArguments returns the zero value for a call that names no file.
func parseFileArguments(call llm.Call) (arguments fileArguments) {
	if json.Unmarshal(call.Input(), &arguments) != nil || arguments.Path == "" {
		return fileArguments{}
	}
	arguments.Path = path.Clean(arguments.Path)
	return arguments
}

func newFileCall(name string, arguments fileArguments) llm.Call {
	// The spaces match how models write JSON. Strings always encode.
	encodedArguments, _ := json.Marshal(arguments, jsontext.AllowInvalidUTF8(true), jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true))
	return llm.Call{Name: name, Args: string(encodedArguments)}
}

func parseTranscript(history []*llm.Message) *transcript {
	t := &transcript{}
	callsByID := map[string]llm.Call{}
	for i, message := range history {
		switch {
		case i == 0 && message.Note:
			// The environment note. A draft does not need it, and copies parts of it.
		case message.Role == llm.Assistant:
			t.endsWithResult = false
			calls := message.Calls()
			if len(calls) == 0 {
				t.feedback = ""
			}
			if len(calls) == 0 || !strings.HasPrefix(calls[0].ID, prefetchIDPrefix) {
				t.hasNewFeedback = false
			}
			for _, call := range calls {
				callsByID[call.ID] = call
			}
		case message.Role == llm.Tool:
			call := callsByID[message.CallID]
			t.exchanges = append(t.exchanges, exchange{call, parseFileArguments(call), message})
			t.endsWithResult = true
		case !message.Note:
			*t = transcript{instructions: append(t.instructions, message.Text()), prompt: message.Text()}
		case message.Pinned:
			t.instructions = append(t.instructions, message.Text())
		default:
			t.hasNewFeedback = t.hasNewFeedback || !t.endsWithResult
			t.feedback = strings.TrimSpace(t.feedback + "\n" + message.Text())
		}
	}
	return t
}

// getPendingDraft returns the file that was just read in order to be changed.
func (t *transcript) getPendingDraft() (path string, isPending bool) {
	if !t.endsWithResult {
		return "", false
	}
	for _, e := range slices.Backward(t.exchanges) {
		if !strings.HasPrefix(e.ID, prefetchIDPrefix) {
			return e.arguments.Path, e.isDraftRead()
		}
	}
	return "", false
}

// endsWithChange reports whether the latest message is the result of a
// successful call that may have changed files.
func (t *transcript) endsWithChange() bool {
	if !t.endsWithResult {
		return false
	}
	lastExchange := t.exchanges[len(t.exchanges)-1]
	return tools.Lookup(lastExchange.Name).ModifiesFiles && !lastExchange.result.Failed
}

// endsWithCleanWrite reports whether the latest message is the result of a Write
// with no remark after its one line, such as a syntax error or a hook's objection.
func (t *transcript) endsWithCleanWrite() bool {
	if !t.endsWithChange() {
		return false
	}
	lastExchange := t.exchanges[len(t.exchanges)-1]
	return lastExchange.Name == tools.Write && !strings.Contains(lastExchange.result.Text(), "\n")
}

// findLastAccess returns the latest exchange whose call names path.
func (t *transcript) findLastAccess(path string) (access exchange, found bool) {
	for _, access := range slices.Backward(t.exchanges) {
		if access.arguments.Path == path {
			return access, true
		}
	}
	return exchange{}, false
}

func (t *transcript) isSuperseded(access exchange) bool {
	index := slices.IndexFunc(t.exchanges, func(e exchange) bool { return e.result == access.result })
	return slices.ContainsFunc(t.exchanges[index+1:], func(e exchange) bool { return e.supersedes(access) })
}

// getContent returns the whole text of path, if its latest access shows that.
// If a command has changed the file since, Write detects it and fails.
func (t *transcript) getContent(path string) (content string, isKnown bool) {
	access, found := t.findLastAccess(path)
	switch {
	case !found || access.result.Failed || t.isSuperseded(access):
		return "", false
	case access.Name == tools.Write:
		return access.arguments.Content, true
	case access.Name != tools.Read:
		return "", false
	}
	// A partial read has a line that does not carry the next number.
	numberedText := access.result.Text()
	for i, line := range strings.Split(numberedText, "\n") {
		if !strings.HasPrefix(line, strconv.Itoa(i+1)+"\t") {
			return "", false
		}
	}
	return toolrepair.StripLineNumbers(numberedText) + "\n", true
}

// listPaths returns the files that calls have named, in order of first access.
func (t *transcript) listPaths() (paths []string) {
	for _, access := range t.exchanges {
		if path := access.arguments.Path; path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// listKnownPaths returns the files whose whole content the transcript shows.
func (t *transcript) listKnownPaths() []string {
	return slices.DeleteFunc(t.listPaths(), func(path string) bool {
		_, isKnown := t.getContent(path)
		return !isKnown
	})
}

// hasAttemptedChange reports whether any call so far could have changed a file.
func (t *transcript) hasAttemptedChange() bool {
	return slices.ContainsFunc(t.exchanges, func(e exchange) bool { return tools.Lookup(e.Name).ModifiesFiles })
}

// findLastCommand returns the latest Bash exchange.
func (t *transcript) findLastCommand() (command exchange, found bool) {
	for _, command := range slices.Backward(t.exchanges) {
		if command.Name == tools.Bash {
			return command, true
		}
	}
	return exchange{}, false
}
