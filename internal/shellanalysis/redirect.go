package shellanalysis

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// analyzeRedirect records the file that r opens, and reports whether opening it
// may fail, which would skip the command.
func (a *analyzer) analyzeRedirect(r *syntax.Redirect, s *shellState) (mayFail bool) {
	descriptor := ""
	if r.N != nil {
		descriptor = r.N.Value
	}
	if name, ok := strings.CutPrefix(descriptor, "{"); ok {
		*s = a.setVariable(*s, strings.TrimSuffix(name, "}"), Unknown, a.getSourceText(r))
	}
	isStdin := descriptor == "" || descriptor == "0"
	if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc || r.Op == syntax.WordHdoc {
		text := a.expandHereDocument(r, s)
		if isStdin {
			a.stdin = text
		}
		return false
	}

	accessKind := Write
	if r.Op == syntax.RdrIn || r.Op == syntax.DplIn {
		accessKind = Read
	}
	if accessKind == Read || r.Op == syntax.RdrInOut || descriptor == "0" {
		a.stdin = Unknown
	}
	for _, target := range a.expandFields([]*syntax.Word{r.Word}, s) {
		isDuplication := (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && strings.Trim(target, "0123456789-") == ""
		// A file opened for reading can be reopened for writing through /dev/stdout.
		if accessKind == Read && !isStdin || isDuplication && strings.HasPrefix(target, "0") {
			a.recordSideEffect(a.getSourceText(r))
		}
		mayFail = mayFail || !isInList(target, "/dev/null 1 2")
		if isDuplication || isStream(target, accessKind) {
			continue
		}
		a.result.Redirects = append(a.result.Redirects, File{Path: s.resolvePath(target), Use: accessKind})
		if r.Op == syntax.RdrInOut {
			a.result.Redirects = append(a.result.Redirects, File{Path: s.resolvePath(target), Use: Read})
		}
	}
	return mayFail
}

// expandHereDocument returns the text of a here-document or here-string.
func (a *analyzer) expandHereDocument(r *syntax.Redirect, s *shellState) string {
	switch {
	case r.Op == syntax.WordHdoc:
		return a.expandWord(r.Word, s)
	case r.Hdoc == nil:
		return ""
	case strings.ContainsAny(a.getSourceText(r.Word), `'"\`) && r.Hdoc.Lit() != "":
		return r.Hdoc.Lit()
	}
	var text strings.Builder
	for _, part := range r.Hdoc.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			text.WriteString(Unescape(literal.Value, "$`\\"))
		} else {
			text.WriteString(a.expandPart(part, s))
		}
	}
	return text.String()
}

// pipePath is the path that a process substitution expands to.
const pipePath = "/dev/fd/63"

// isStream reports whether path is a standard stream, a pipe or a pseudo-device such as /dev/null.
func isStream(path string, accessKind Use) bool {
	return strings.HasPrefix(path, "/dev/") && (isInList(path, "/dev/null /dev/stdout /dev/stderr /dev/tty /dev/fd/1 /dev/fd/2 "+pipePath) ||
		accessKind <= Read && isInList(path, "/dev/stdin /dev/fd/0 /dev/zero /dev/random /dev/urandom"))
}
