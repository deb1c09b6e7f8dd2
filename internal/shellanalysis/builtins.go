package shellanalysis

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/errand/errand/internal/base/pathutil"
)

// analyzeBuiltin analyzes c if it is a shell builtin. ok is false for any other command.
func (a *analyzer) analyzeBuiltin(cmd *Command, c invocation) (result statementResult, ok bool) {
	name := c.args[0]
	args := c.args[1:]
	s := c.state
	effect := ReadOnly
	switch name {
	case "cd", "pushd", "popd":
		cmd.Effect = ReadOnly
		return a.analyzeChangeDir(cmd, c), true
	case "eval":
		return a.analyzeInlineScript(cmd, c, strings.Join(trimOptionTerminator(args), " "), s), true
	case "command", "builtin", "exec":
		return a.analyzeExecBuiltin(cmd, c), true
	case "source", ".":
		effect = a.analyzeScriptFile(cmd, c)
	case "exit":
		s = s.markUnreachable()
	case "break", "continue", "return":
		a.jumpStates = append(a.jumpStates, s)
	case "shift":
		if len(args) == 0 && len(s.args) > 1 {
			s.args = slices.Delete(slices.Clone(s.args), 1, 2)
		} else {
			s.args = nil
		}
	case "set":
		s.args = nil
		if o := parseOptions(args, "-o", true); o.hasOption("-k -H") || o.hasUnknown || slices.Contains(args, "keyword") {
			effect = Opaque
		}
	case "read", "mapfile", "readarray", "getopts", "unset", "wait":
		s = a.invalidateVariables(c)
	case "printf":
		if len(args) > 0 && (strings.HasPrefix(args[0], "-v") || mayBeOption(args[0])) {
			s = a.invalidateVariables(c)
		}
	case "test", "[":
		effect = classifyTestBuiltin(args)
	case "trap":
		args = trimOptionTerminator(args)
		if len(args) > 1 && args[0] != "-" {
			a.traps = append(a.traps, trapHandler{args[0], s})
		}
		if slices.ContainsFunc(args, func(arg string) bool { return isInList(strings.ToUpper(arg), "DEBUG RETURN") }) {
			effect = Opaque
		}
	case "alias", "shopt", "enable", "hash", "bind", "fc", "compgen", "complete", "jobs", "history",
		"export", "declare", "typeset", "local", "readonly", "let": // these six get here only if the name is quoted or expanded
		if len(args) > 0 && !slices.Equal(args, []string{"-r"}) && !slices.Equal(args, []string{"-p"}) {
			effect = Opaque
		}
	case ":", "type", "times", "dirs", "umask", "ulimit", "help":
	default:
		return statementResult{}, false
	}
	cmd.Effect = effect
	result = newResult(s)
	if name == "printf" {
		result.output = predictPrintfOutput(args)
	}
	return result, true
}

func trimOptionTerminator(args []string) []string {
	if len(args) > 0 && args[0] == "--" {
		return args[1:]
	}
	return args
}

// predictPrintfOutput returns the output of printf for trivial format strings, and Unknown otherwise.
func predictPrintfOutput(args []string) string {
	switch {
	case len(args) == 2 && isInList(args[0], `%s %s\n`):
		return args[1] + strings.Repeat("\n", strings.Count(args[0], `\n`))
	case len(args) == 1:
		if text := strings.ReplaceAll(args[0], `\n`, "\n"); !strings.ContainsAny(text, `%\`) {
			return text
		}
	}
	return Unknown
}

// classifyTestBuiltin returns the effect of the test builtin. The operand of -v may contain
// an array subscript, which bash evaluates as code.
func classifyTestBuiltin(args []string) Effect {
	for i, arg := range args {
		switch {
		case arg == "-v" && i+1 < len(args) && !syntax.ValidName(args[i+1]):
			return Opaque
		case maySplit(arg) && arg != unknownNumber:
			return ArbitraryEffects
		}
	}
	return ReadOnly
}

// invalidateVariables analyzes a builtin that assigns to variables named in its arguments, and marks them unknown.
func (a *analyzer) invalidateVariables(c invocation) shellState {
	name := c.args[0]
	s := c.state
	valueOptions := "-a -d -i -n -N -p -t -u"
	switch name {
	case "mapfile", "readarray":
		valueOptions = "-d -n -O -s -u -C -c"
	case "printf":
		valueOptions = "-v"
	case "unset":
		valueOptions = ""
	case "wait":
		valueOptions = "-p"
	}
	o := parseOptions(c.args[1:], valueOptions, true)
	names := append(o.getValues("-a"), o.operands...)
	switch name {
	case "printf", "wait":
		names = o.getValues(valueOptions)
		if o.hasUnknown && name == "printf" && len(o.operands) > 1 {
			a.recordSideEffect(c.source)
		}
	case "getopts":
		names = names[min(1, len(names)):min(2, len(names))]
	}
	if o.hasOption("-C") {
		a.recordOpaque(c.source)
	}
	for _, variable := range names {
		if name == "unset" {
			s = s.withVariable(functionKeyPrefix+variable, Unknown).withVariable(exportedKeyPrefix+variable, Unknown)
		}
		s = a.setVariable(s, variable, Unknown, c.source)
	}
	return s
}

func (a *analyzer) analyzeChangeDir(cmd *Command, c invocation) statementResult {
	s := c.state
	o := parseOptions(c.args[1:], "", true)
	stack := s.getVariable(dirStackKey)
	target := Unknown
	switch name := c.args[0]; {
	case len(o.options) > 0, len(o.operands) > 1:
		stack = Unknown
	case name == "popd":
		if len(o.operands) == 0 {
			target, stack, _ = strings.Cut(stack, "\n")
		}
	case len(o.operands) == 0 && name == "cd":
		target = s.getVariable("HOME")
	case len(o.operands) == 0, strings.HasPrefix(o.operands[0], "+"):
		stack = Unknown
	case o.operands[0] == "-":
		target = s.getVariable("OLDPWD")
	default:
		target = o.operands[0]
	}
	if c.args[0] == "pushd" && IsKnown(target) {
		stack = s.dir + "\n" + stack
	}
	targetState := s.withDir(target).withVariable(dirStackKey, stack)
	cmd.Files = append(cmd.Files, File{Path: targetState.dir, Use: List})
	if a.isKnownDir(targetState.dir) {
		s = s.markUnreachable()
	}
	return statementResult{targetState, s, Unknown}
}

// isKnownDir reports whether dir is certain to exist at this point in the script.
func (a *analyzer) isKnownDir(dir string) bool {
	for _, createdDir := range a.createdDirs {
		if pathutil.IsWithin(createdDir, dir) {
			return true
		}
	}
	return pathutil.IsDir(dir) && !slices.ContainsFunc(a.moves, func(m fileMove) bool { return pathutil.IsWithin(dir, m.source) })
}

// analyzeExecBuiltin analyzes command, builtin and exec, which execute their arguments.
func (a *analyzer) analyzeExecBuiltin(cmd *Command, c invocation) statementResult {
	o := parseOptions(c.args[1:], "-a", true)
	cmd.Effect = ReadOnly
	if c.args[0] == "command" && o.hasOption("-v -V") {
		return statementResult{c.state, c.state, predictWhichOutput(o.operands)}
	}
	cmd.Wrapper = true
	wrappedCall := c.newWrappedCall(o.operands)
	wrappedCall.isExternal = c.isExternal
	return a.analyzeInvocation(wrappedCall)
}

// predictWhichOutput returns the predicted output of which or command -v for names.
func predictWhichOutput(names []string) string {
	if len(names) == 1 && !strings.Contains(names[0], "/") {
		return "/usr/bin/" + names[0] // any system directory gives the same analysis
	}
	return Unknown
}

// analyzeInlineScript analyzes a script that is passed to cmd as a string, as in eval or sh -c.
func (a *analyzer) analyzeInlineScript(cmd *Command, c invocation, script string, s shellState) statementResult {
	if !c.executionAltered {
		cmd.Effect = ReadOnly
		cmd.Wrapper = true
	}
	return a.analyzeNestedScript(cmd, script, s, c.coveredByWrapper)
}

func (a *analyzer) analyzeNestedScript(cmd *Command, script string, s shellState, coveredByWrapper bool) statementResult {
	if strings.HasPrefix(strings.TrimSpace(script), Unknown) {
		a.markDownloadedCode(cmd)
	}
	wasCoveredByWrapper := a.coveredByWrapper
	a.coveredByWrapper = coveredByWrapper
	defer func() { a.coveredByWrapper = wasCoveredByWrapper }()
	return a.analyzeScript(script, s, a.stdin)
}

// analyzeScriptFile analyzes a command that executes a script file, and returns its effect.
func (a *analyzer) analyzeScriptFile(cmd *Command, c invocation) Effect {
	args := trimOptionTerminator(c.args[1:])
	switch {
	case len(args) == 0:
	case isInList(args[0], "/dev/stdin /dev/fd/0"):
		a.analyzeStdinScript(cmd, c, c.state)
		return Opaque
	case strings.HasPrefix(args[0], "/dev/fd/"):
		a.markDownloadedCode(cmd)
		return Opaque
	default:
		c.recordAccess(cmd, Read, false, args[0])
		c.recordPossiblePaths(cmd, args[1:])
	}
	return ArbitraryEffects
}

func (a *analyzer) analyzeStdinScript(cmd *Command, c invocation, s shellState) {
	script := a.stdin
	a.stdin = Unknown
	a.analyzeInlineScript(cmd, c, script, s)
}
