package permission

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

// ParseCall parses text in rule syntax, such as "Read(.env)" or "Bash(git push)",
// into a tool name and its accesses. Any other text is parsed as a shell command.
func (g *Gate) ParseCall(text string) (name string, accesses []tool.Access, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return "", nil, errors.New("the call must not be empty; use rule syntax, such as 'Bash(git push)' or 'Read(.env)'")
	}
	word, remainder, hasTarget := strings.Cut(text, "(")
	target, isClosed := strings.CutSuffix(remainder, ")")
	name, err = ToolName(word)
	switch {
	case strings.ContainsAny(word, " \t\n$=<>") || word == "" || strings.HasPrefix(remainder, ")") && err != nil,
		!hasTarget && name != word: // "read" is a shell command, "Read" is a tool
		return tools.Bash, []tool.Access{{Kind: tool.Exec, Target: text}}, nil
	case err != nil:
		return "", nil, err
	case hasTarget && !isClosed:
		return "", nil, fmt.Errorf("%q must end with a closing parenthesis", text)
	}

	var access tool.Access
	switch tools.RuleFamily(name) {
	case tools.Bash:
		access = tool.Access{Kind: tool.Exec, Target: strings.TrimSuffix(target, ":*")}
	case tools.Read:
		access = tool.Access{Kind: tool.Read, Target: g.resolveAbsolutePath(target)}
	case tools.Edit:
		access = tool.Access{Kind: tool.Write, Target: g.resolveAbsolutePath(target)}
	case tools.WebFetch:
		access = tool.Access{Kind: tool.Fetch, Target: target}
		if !strings.Contains(target, "://") {
			access.Target = "https://" + strings.TrimPrefix(target, "domain:")
		}
	case tools.Agent, tools.Skill:
		access = tool.Access{Kind: tool.Invoke, Target: target}
	default:
		return name, nil, nil
	}
	if target == "" {
		return "", nil, fmt.Errorf("tool %s requires an argument; add the command, path, URL or name in parentheses", name)
	}
	return name, []tool.Access{access}, nil
}

func (g *Gate) resolveAbsolutePath(path string) string {
	return filepath.Clean(pathutil.Base{Dir: g.config.Cwd, Home: g.config.Home}.Expand(path))
}
