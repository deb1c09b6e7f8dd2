package shellanalysis

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// shellState is the statically known shell state at one point in a script. It has
// value semantics: modifying a copy does not affect the original.
type shellState struct {
	dir string // or Unknown
	// vars maps known variables to their values. It also stores shell metadata,
	// under keys that are not valid variable names.
	vars map[string]string
	// args are the positional parameters from $0 on, or nil if not known.
	args []string
	// isUnreachable marks a point that cannot execute, such as the statement after exit.
	isUnreachable bool
}

// Key prefixes of shell metadata in shellState.vars.
const (
	exportedKeyPrefix = "exported:"
	functionKeyPrefix = "function:"
	dirStackKey       = "pushd:"
)

func (s shellState) getVariable(name string) string {
	if value, ok := s.vars[name]; ok {
		return value
	}
	if len(name) == 1 && name[0] >= '0' && name[0] <= '9' && s.args != nil {
		if i := int(name[0] - '0'); i < len(s.args) {
			return s.args[i]
		}
		return ""
	}
	return Unknown
}

func (s shellState) withVariable(name, value string) shellState {
	oldValue, exists := s.vars[name]
	shouldInvalidate := value == Unknown || len(value) > maxValueBytes || !exists && len(s.vars) >= maxVariables
	if shouldInvalidate && !exists || exists && oldValue == value {
		return s
	}
	vars := make(map[string]string, len(s.vars)+1)
	maps.Copy(vars, s.vars)
	vars[name] = value
	if shouldInvalidate {
		delete(vars, name)
	}
	s.vars = vars
	return s
}

func (s shellState) markUnreachable() shellState {
	s.isUnreachable = true
	return s
}

// newChildState returns the initial state of a child shell.
func (s shellState) newChildState() shellState {
	child := shellState{dir: s.dir, vars: map[string]string{}}
	for name, value := range s.vars {
		if isInList(name, "HOME TMPDIR PWD") || IsKnown(s.getVariable(exportedKeyPrefix+name)) || strings.HasPrefix(name, exportedKeyPrefix) {
			child.vars[name] = value
		}
	}
	return child
}

// resolvePath returns word as an absolute path, resolved against s.dir.
func (s shellState) resolvePath(word string) string {
	switch {
	case filepath.IsAbs(word), strings.HasPrefix(word, "/"), strings.HasPrefix(word, Unknown):
		return word
	case strings.HasPrefix(word, "~/"): // as in of=~/x, which bash expands
		return s.getVariable("HOME") + word[1:]
	}
	return s.dir + "/" + word
}

// withDir returns the state after changing to the directory word.
func (s shellState) withDir(word string) shellState {
	previousDir := s.dir
	s.dir = s.resolvePath(word)
	if IsKnown(s.dir) {
		s.dir = filepath.Clean(s.dir)
	} else {
		s.dir = Unknown
	}
	return s.withVariable("OLDPWD", previousDir).withVariable("PWD", s.dir)
}

func (s shellState) equal(t shellState) bool {
	return s.dir == t.dir && s.isUnreachable == t.isUnreachable && slices.Equal(s.args, t.args) && maps.Equal(s.vars, t.vars)
}

// mergeStates joins two branches, keeping only the values that are equal in s and t.
func mergeStates(s, t shellState) shellState {
	switch {
	case t.isUnreachable:
		return s
	case s.isUnreachable:
		return t
	}
	if s.dir != t.dir {
		s.dir = Unknown
	}
	if !slices.Equal(s.args, t.args) {
		s.args = nil
	}
	if !maps.Equal(s.vars, t.vars) {
		s.vars = maps.Clone(s.vars)
		maps.DeleteFunc(s.vars, func(name, value string) bool { return t.getVariable(name) != value })
	}
	return s
}

// statementResult holds the states after a statement succeeds and after it fails.
type statementResult struct {
	successState, failureState shellState
	// output is the statement's stdout, which may be partly or entirely Unknown.
	output string
}

func newResult(s shellState) statementResult { return statementResult{s, s, Unknown} }

func (o statementResult) mergeBranches() shellState {
	return mergeStates(o.successState, o.failureState)
}

// affectsExecution reports whether setting the variable name to value can make a program
// execute or load code that its command line does not specify.
func affectsExecution(name, value string) bool {
	switch {
	case isInList(name, "PAGER GIT_PAGER") && (value == "cat" || value == ""),
		isInList(name, "GIT_EDITOR") && value == "true",
		isInList(name, "GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS"),
		strings.HasPrefix(name, "GIT_AUTHOR_"), strings.HasPrefix(name, "GIT_COMMITTER_"):
		return false
	}
	return isInList(name, "ENV CC CXX PS4 VISUAL BROWSER TMPDIR POSIXLY_CORRECT GOROOT GOENV GOTOOLCHAIN GZIP TAPE") ||
		containsEntryFunc("LD_ DYLD_ GIT_ BASH XDG_ SSH_ PERL5 LESS npm_config_ NPM_CONFIG_ PYTHONSTARTUP MALLOC_ RUSTC",
			func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		containsEntryFunc("PATH HOME SHELL PAGER EDITOR OPT OPTS OPTIONS FLAGS _CONFIG _COMMAND _RUNNER _PROXY _proxy",
			func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
