package shellanalysis

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// invocation is a command invocation with its arguments expanded.
type invocation struct {
	args   []string
	state  shellState
	source string
	// isExternal is set when the command is started by a program instead of the shell.
	isExternal                         bool
	coveredByWrapper, executionAltered bool
	wrapperDepth                       int
}

// newWrappedCall returns the call that the wrapper c makes with args.
func (c invocation) newWrappedCall(args []string) invocation {
	c.args = args
	c.isExternal = true
	c.wrapperDepth++
	return c
}

// exportVariable adds an environment variable to the call.
func (c *invocation) exportVariable(name, value string) {
	c.executionAltered = c.executionAltered || affectsExecution(name, value) || !IsKnown(name)
	c.state = c.state.withVariable(name, value).withVariable(exportedKeyPrefix+name, "")
}

func maySplit(word string) bool { return strings.Contains(word, unknownWords) }

// mayBeOption reports whether word could expand to an unknown option.
func mayBeOption(word string) bool {
	name, _, _ := strings.Cut(word, "=")
	return maySplit(word) || strings.HasPrefix(word, Unknown) || strings.HasPrefix(word, "-") && !IsKnown(name)
}

func (a *analyzer) analyzeCallExpr(expr *syntax.CallExpr, s shellState) statementResult {
	args := a.expandFields(expr.Args, &s)
	if len(args) == 0 {
		for _, assign := range expr.Assigns {
			s = a.analyzeAssignment(assign, s, a.getSourceText(assign))
		}
		return newResult(s)
	}
	c := invocation{args: args, state: s, source: a.getSourceText(expr), coveredByWrapper: a.coveredByWrapper}
	for _, assign := range expr.Assigns {
		name := assign.Name.Value
		value := a.expandAssignment(assign, &c.state)
		if isInList(name, "IFS CDPATH") && args[0] != "read" {
			a.recordOpaque(c.source)
		}
		if a.untrackedVars[name] {
			value = Unknown
		}
		c.exportVariable(name, value)
	}

	stateAfter, isFunction := a.callFunctions(c)
	result := newResult(stateAfter)
	if isFunction && c.executionAltered {
		a.recordSideEffect(c.source)
	}
	if !isFunction {
		result = a.analyzeInvocation(c)
		if slices.ContainsFunc(a.functions, func(f *shellFunction) bool { return f.name == args[0] }) {
			result = newResult(mergeStates(result.mergeBranches(), stateAfter))
		}
	}
	// Prefix assignments are scoped to the command, but some shells preserve them
	// after a function or a builtin.
	if len(expr.Assigns) > 0 && (isFunction || !result.mergeBranches().equal(c.state) ||
		isInList(args[0], ": . source eval exec set shift trap unset read mapfile readarray getopts printf command builtin")) {
		s = shellState{}
	}
	for _, assign := range expr.Assigns {
		for _, name := range []string{assign.Name.Value, exportedKeyPrefix + assign.Name.Value} {
			result.successState = result.successState.withVariable(name, s.getVariable(name))
			result.failureState = result.failureState.withVariable(name, s.getVariable(name))
		}
	}
	return result
}

// analyzeInvocation records the builtin or program c, and every command that it executes.
func (a *analyzer) analyzeInvocation(c invocation) statementResult {
	result := newResult(c.state)
	if len(c.args) == 0 {
		return result
	}
	if c.wrapperDepth > maxWrappers || len(a.result.Commands) > maxSteps {
		a.abortAnalysis()
		return result
	}
	dir, file := path.Split(c.args[0])
	name := strings.ToLower(file) // case-insensitive file systems resolve RM to rm
	cmd := &Command{
		Args: c.args, NormalizedArgs: c.args, Source: c.source, Effect: ArbitraryEffects,
		Wrapped: c.wrapperDepth > 0, CoveredByWrapper: c.coveredByWrapper, ExecutionAltered: c.executionAltered,
		UntrustedPath: name != file || dir != "" && !isInList(dir, "/bin/ /usr/bin/ /usr/local/bin/ /sbin/ /usr/sbin/ /opt/homebrew/bin/"),
	}
	if name != c.args[0] {
		cmd.NormalizedArgs = append([]string{name}, c.args[1:]...)
	}
	// Reserve an index, so that the command precedes the commands that it executes.
	index := len(a.result.Commands)
	a.result.Commands = append(a.result.Commands, Command{})

	if builtin, ok := a.analyzeBuiltin(cmd, c); ok {
		result.output = builtin.output
		if !c.isExternal {
			result = builtin
		}
	} else if IsKnown(name) {
		result.output = a.analyzeProgram(name, cmd, c)
	}
	switch {
	case !IsKnown(name), maySplit(dir), strings.ContainsAny(name, "*?"):
		cmd.Effect = Opaque
		if len(c.args) == 1 { // as in $(curl …), and unlike $PYTHON main.py
			a.markDownloadedCode(cmd)
		}
		c.recordPossiblePaths(cmd, c.args[1:])
	case cmd.UntrustedPath, cmd.ExecutionAltered && !cmd.Wrapper:
		cmd.Effect = max(cmd.Effect, ArbitraryEffects)
		cmd.Wrapper = false
		result.output = Unknown
	}
	a.result.Commands[index] = *cmd
	return result
}

// analyzeProgram sets the effect and files of cmd for the named program, and returns its output or Unknown.
func (a *analyzer) analyzeProgram(name string, cmd *Command, c invocation) string {
	if len(c.args) == 2 && isVersionQuery(name, c.args[1]) {
		cmd.Effect = ReadOnly
		return Unknown
	}
	cmd.Danger = describeDanger(name, c.args[1:])
	switch name {
	case "git":
		a.analyzeGit(cmd, c)
	case "find":
		return a.analyzeFind(cmd, c)
	case "xargs":
		a.analyzeXargs(cmd, c)
	case "sh", "bash", "dash", "zsh", "ksh", "ash":
		a.analyzeShell(cmd, c)
	default:
		if w, ok := lookupWrapper(name, c.args[1:]); ok {
			a.analyzeWrapper(w, cmd, c)
		} else {
			return a.analyzeUtility(name, cmd, c)
		}
	}
	return Unknown
}

// markDownloadedCode marks cmd, which executes unknown code, as dangerous if a download precedes it.
func (a *analyzer) markDownloadedCode(cmd *Command) {
	if a.hasDownload {
		cmd.Danger = "executes downloaded code"
	}
}

// recordAccess appends the paths in words to cmd.Files, skipping standard streams.
func (c invocation) recordAccess(cmd *Command, accessKind Use, isRecursive bool, words ...string) {
	for _, word := range words {
		if word != "" && (word != "-" || accessKind > Read) && !isStream(word, accessKind) {
			cmd.Files = append(cmd.Files, File{Path: c.state.resolvePath(word), Use: accessKind, Recursive: isRecursive})
		}
	}
}

// recordPossiblePaths records the arguments of an unknown program that may be file paths.
func (c invocation) recordPossiblePaths(cmd *Command, args []string) {
	for _, arg := range args {
		if _, value, ok := strings.Cut(arg, "="); ok {
			arg = value
		}
		if IsKnown(arg) && !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "\n") {
			c.recordAccess(cmd, UnknownUse, false, strings.TrimPrefix(arg, "@")) // as in curl -d @file
		}
	}
}
