// Package shellanalysis statically determines which commands a bash script may run
// and which files it may access. Unsupported syntax is reported as an [Opaque] command.
//
// The analysis covers shell constructs and wrapper programs such as env and xargs.
// It does not cover the contents of script files, or code in other languages.
package shellanalysis

import (
	"strings"
)

// Unknown is the placeholder in a word for text that is known only at run time.
const Unknown = "\x00"

// unknownWords is the placeholder for unknown text that may split into zero or more words.
const unknownWords = Unknown + Unknown

// IsKnown reports whether word contains no [Unknown] placeholder.
func IsKnown(word string) bool { return !strings.Contains(word, Unknown) }

// FormatWord formats word for display, replacing unknown text with an ellipsis.
func FormatWord(word string) string {
	return strings.ReplaceAll(strings.ReplaceAll(word, unknownWords, "…"), Unknown, "…")
}

// Effect is an upper bound on a command's side effects.
type Effect int

// The effects, in increasing order.
const (
	ReadOnly         Effect = iota // no side effects
	EditsFiles                     // modifies only the paths in Command.Files
	ArbitraryEffects               // a known program with arbitrary side effects
	Opaque                         // the command itself is unknown
)

// Command is a command that a script may execute.
type Command struct {
	// Args are the expanded words.
	Args []string
	// NormalizedArgs is Args without the program's directory and git's global options.
	NormalizedArgs []string
	// Source is the command's source text, including wrappers and assignments.
	Source string
	Effect Effect
	// Danger, if set, describes why the command is dangerous, as in "publishes commits".
	Danger string
	Files  []File

	// Wrapper is set when the command only executes other commands, which are also listed.
	Wrapper bool
	// Wrapped is set when a wrapper runs the command.
	Wrapped bool
	// CoveredByWrapper is set when the wrapper requires its own permission, as "uv run"
	// does. That permission also applies to this command, unless it is dangerous.
	CoveredByWrapper bool
	// ExecutionAltered is set when a variable or an option changes what the program executes.
	ExecutionAltered bool
	// UntrustedPath is set when the program is outside the system directories,
	// so it may differ from the standard program with the same name.
	UntrustedPath bool
}

// Use is the kind of access that a command makes to a file.
type Use int

// The kinds of file access.
const (
	UnknownUse Use = iota // the path is an argument of an unknown program
	List                  // reads only names and metadata
	Read
	Write
	Remove
)

// File is a file access that a script may make.
type File struct {
	// Path is absolute, or begins with [Unknown]. It is not cleaned, because
	// the meaning of ".." depends on symlinks.
	Path string
	Use  Use
	// Recursive is set when the access includes every file under Path.
	Recursive bool
	// IncludeGlobs, if not empty, limits a recursive access to matching file names.
	IncludeGlobs []string
}

// Script lists the commands and redirections on all branches of a script.
type Script struct {
	Commands  []Command
	Redirects []File
}

// Env is the initial working directory and environment of a script.
type Env struct{ Dir, Home, TempDir string }

// Limits that bound the time and memory of an analysis.
const (
	maxScriptBytes   = 512 << 10 // bytes
	maxDepth         = 12        // nesting levels of functions, eval and sh -c
	maxWrappers      = 16        // wrappers around one command
	maxSteps         = 50_000    // statements analyzed
	maxUnrolledSteps = 2_000     // statements, after which loops are not unrolled
	maxWords         = 1_000     // words from one glob or brace expression
	maxExpandedBytes = 16 << 20  // bytes of expanded words, including wordOverheadBytes
	maxDirEntries    = 50_000    // directory entries read for globs
	maxVariables     = 128
	maxValueBytes    = 4 << 10 // bytes in a variable
)

// Analyze returns the commands and file accesses that script may perform when started in env.
// It reads directories to expand globs and track cd, and has no side effects.
func Analyze(script string, env Env) Script {
	start := shellState{dir: env.Dir, vars: map[string]string{"PWD": env.Dir}}
	if env.Home != "" {
		start.vars["HOME"] = env.Home
	}
	if env.TempDir != "" {
		start.vars["TMPDIR"] = env.TempDir
	}
	a := analyzer{env: env}
	a.analyzeDeferredCode(a.analyzeScript(script, start, Unknown).mergeBranches())
	return a.result
}

// isInList reports whether word is in the space-separated list. Lists are string
// constants, so they need no initialization at start-up.
func isInList(word, list string) bool {
	return word != "" && containsEntryFunc(list, func(entry string) bool { return entry == word })
}

func containsEntryFunc(list string, matchesEntry func(entry string) bool) bool {
	for entry := range strings.FieldsSeq(list) {
		if matchesEntry(entry) {
			return true
		}
	}
	return false
}
