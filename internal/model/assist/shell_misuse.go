package assist

import (
	"encoding/json/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// isShellMisuse reports whether call is a Bash call of a kind that a small
// model makes in place of an edit: a script that does not parse, redirects
// output to a file in the project, starts with echo, uses sed where a draft is
// possible or without saving the result, or moves or deletes a file that the
// prompt does not name. It guides the model and is no permission check.
func isShellMisuse(call llm.Call, t *transcript) bool {
	var arguments struct {
		Command string `json:"command"`
	}
	if call.Name != tools.Bash || json.Unmarshal(call.Input(), &arguments) != nil {
		return false
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(arguments.Command), "")
	if err != nil {
		return true
	}
	isUnnamedOperand := func(word *syntax.Word) bool {
		return !strings.HasPrefix(word.Lit(), "-") && !strings.Contains(t.prompt, path.Base(word.Lit()))
	}
	for node := range syntax.Preorder(script) {
		statement, isStatement := node.(*syntax.Stmt)
		if !isStatement {
			continue
		}
		if slices.ContainsFunc(statement.Redirs, writesLocalFile) {
			return true
		}
		command, isCommand := statement.Cmd.(*syntax.CallExpr)
		if !isCommand || len(command.Args) == 0 {
			continue
		}
		switch command.Args[0].Lit() {
		case "echo", "printf":
			if statement.Pos() == script.Pos() {
				return true
			}
		case "sed":
			if len(t.listDraftableFiles()) > 0 || !slices.ContainsFunc(command.Args, isInPlaceOrQuietFlag) {
				return true
			}
		case "mv", "rm":
			if slices.ContainsFunc(command.Args[1:], isUnnamedOperand) {
				return true
			}
		}
	}
	return false
}

func writesLocalFile(redirect *syntax.Redirect) bool {
	return (redirect.Op == syntax.RdrOut || redirect.Op == syntax.AppOut) && filepath.IsLocal(redirect.Word.Lit())
}

func isInPlaceOrQuietFlag(word *syntax.Word) bool {
	return strings.HasPrefix(word.Lit(), "-") && strings.ContainsAny(word.Lit(), "in")
}
