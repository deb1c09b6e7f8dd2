package shellanalysis

import (
	"slices"
	"strings"
)

// wrapperSpec describes a program that runs the command in its arguments.
type wrapperSpec struct {
	// flagOptions and valueOptions list the options, without and with a value,
	// that add no side effects to the wrapper.
	flagOptions, valueOptions string
	// chdirOptions set the working directory, and scriptOptions take a shell script.
	chdirOptions, scriptOptions string
	// subcommandWords is the number of words between the program and its options,
	// and skippedOperands is the number of operands before the command.
	subcommandWords, skippedOperands int
	// acceptsAssignments is set when NAME=value may precede the command.
	acceptsAssignments bool
	// joinsArgs is set when the arguments are joined and passed to a shell.
	joinsArgs bool
	// hasSideEffects is set when the program does more than execute the command.
	hasSideEffects bool
}

func lookupWrapper(name string, args []string) (wrapperSpec, bool) {
	switch name {
	case "env":
		return wrapperSpec{flagOptions: "-i -0 --ignore-environment --null", valueOptions: "-u --unset", chdirOptions: "-C --chdir", scriptOptions: "-S --split-string", acceptsAssignments: true}, true
	case "timeout", "gtimeout":
		return wrapperSpec{flagOptions: "-v --verbose --foreground --preserve-status", valueOptions: "-s -k --signal --kill-after", skippedOperands: 1}, true
	case "nice":
		return wrapperSpec{flagOptions: "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", valueOptions: "-n --adjustment"}, true
	case "nohup", "busybox":
		return wrapperSpec{}, true
	case "setsid":
		return wrapperSpec{flagOptions: "-f -w --fork --wait"}, true
	case "stdbuf":
		return wrapperSpec{valueOptions: "-i -o -e --input --output --error"}, true
	case "time":
		return wrapperSpec{flagOptions: "-p -v -l --verbose --portability", valueOptions: "-f --format"}, true
	case "ionice":
		return wrapperSpec{flagOptions: "-t", valueOptions: "-c -n --class --classdata"}, true
	case "taskset", "chrt", "chroot":
		return wrapperSpec{skippedOperands: 1, hasSideEffects: true}, true
	case "flock":
		return wrapperSpec{valueOptions: "-w -E --timeout", scriptOptions: "-c --command", skippedOperands: 1, hasSideEffects: true}, true
	case "sudo", "doas", "pkexec":
		return wrapperSpec{valueOptions: "-u -g -p -C -h -r -t -T -U --user --group", chdirOptions: "-D --chdir", acceptsAssignments: true, hasSideEffects: true}, true
	case "su", "runuser", "script":
		return wrapperSpec{valueOptions: "-s -g -u", scriptOptions: "-c --command", skippedOperands: 1, hasSideEffects: true}, true
	case "watch":
		return wrapperSpec{valueOptions: "-n --interval", joinsArgs: true, hasSideEffects: true}, true
	case "strace", "ltrace":
		return wrapperSpec{valueOptions: "-e -o -p -s -u -E -P", hasSideEffects: true}, true
	case "unshare", "caffeinate", "xvfb-run", "valgrind", "chronic", "unbuffer", "fakeroot":
		return wrapperSpec{hasSideEffects: true}, true
	case "npx", "bunx", "uvx":
		return wrapperSpec{valueOptions: "-p --package --from --with", scriptOptions: "-c --call", hasSideEffects: true}, true
	}
	if len(args) > 0 && isInList(name+"/"+args[0], "uv/run poetry/run pipenv/run pdm/run conda/run bundle/exec npm/exec pnpm/exec yarn/exec") {
		return wrapperSpec{valueOptions: "-n -p --with --python --project --extra --group --package", subcommandWords: 1, hasSideEffects: true}, true
	}
	return wrapperSpec{}, false
}

func (a *analyzer) analyzeWrapper(w wrapperSpec, cmd *Command, c invocation) {
	valueOptions := w.valueOptions + " " + w.chdirOptions + " " + w.scriptOptions
	o := parseOptions(c.args[1+w.subcommandWords:], valueOptions, true)
	skippedOperands := o.operands[:min(w.skippedOperands, len(o.operands))]
	words := o.operands[len(skippedOperands):]
	scripts := o.getValues(w.scriptOptions)
	if len(words) > 1 && isInList(words[0], w.scriptOptions) { // as in flock file -c script
		scripts = words[1:2]
		words = nil
	}
	wrappedCall := c.newWrappedCall(nil)
	for _, dir := range o.getValues(w.chdirOptions) {
		wrappedCall.state = wrappedCall.state.withDir(dir)
		c.recordAccess(cmd, List, false, dir)
	}
	if w.acceptsAssignments && len(o.options) > 0 { // an option may clear the environment
		wrappedCall.state.vars = nil
	}
	for w.acceptsAssignments && len(words) > 0 && (words[0] == "-" || strings.Contains(words[0], "=") && !maySplit(words[0])) {
		name, value, _ := strings.Cut(words[0], "=")
		wrappedCall.exportVariable(name, value)
		words = words[1:]
	}

	o.hasUnknown = slices.ContainsFunc(c.args[:len(c.args)-len(words)], maySplit)
	switch {
	case w.hasSideEffects:
		wrappedCall.coveredByWrapper = true
	case o.hasOnlyOptions(w.flagOptions + " " + valueOptions):
		cmd.Effect = ReadOnly
		cmd.Wrapper = len(words) > 0
	default: // an unlisted option may consume the next word
		cmd.Effect = Opaque
		a.recordOpaque(c.source)
	}
	if len(scripts) > 0 || w.joinsArgs {
		cmd.Effect = max(cmd.Effect, ArbitraryEffects)
		cmd.Wrapper = false
		a.analyzeNestedScript(cmd, strings.Join(append(scripts, words...), " "), wrappedCall.state.newChildState(), wrappedCall.coveredByWrapper)
		return
	}
	wrappedCall.args = words
	a.analyzeInvocation(wrappedCall)
}

func (a *analyzer) analyzeXargs(cmd *Command, c invocation) {
	const (
		flags        = "-0 -r -t -x -i --null --no-run-if-empty --verbose --replace"
		valueOptions = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"
	)
	o := parseOptions(c.args[1:], valueOptions, true)
	cmd.Effect = ReadOnly
	cmd.Wrapper = true
	if !o.hasOnlyOptions(flags + " " + valueOptions) {
		cmd.Effect = Opaque
		a.recordOpaque(c.source)
	}
	c.recordAccess(cmd, Read, false, o.getValues("-a --arg-file")...)

	input := a.stdin
	if o.hasOption("-a --arg-file -d --delimiter -E") || strings.ContainsAny(input, `'"\`) || input == Unknown || len(input) > maxValueBytes {
		input = unknownWords
	}
	a.stdin = ""
	a.isPiped = false
	words := o.operands
	if len(words) == 0 {
		words = []string{"echo"}
	}
	placeholders := o.getValues("-I -i --replace")
	if len(placeholders) == 0 {
		a.analyzeInvocation(c.newWrappedCall(slices.Concat(words, strings.Fields(input))))
		if o.hasOption("-n -L -s --max-args --max-chars") && IsKnown(input) { // any item may be the first argument of a batch
			for item := range strings.FieldsSeq(input) {
				a.analyzeInvocation(c.newWrappedCall(slices.Concat(words, []string{item})))
			}
		}
		return
	}
	placeholder := placeholders[len(placeholders)-1]
	if placeholder == "" {
		placeholder = "{}"
	}
	for item := range strings.SplitSeq(strings.TrimSpace(strings.ReplaceAll(input, unknownWords, Unknown)), "\n") {
		a.analyzeInvocation(c.newWrappedCall(replacePlaceholder(words, placeholder, strings.TrimSpace(item))))
	}
}

func replacePlaceholder(words []string, placeholder, value string) []string {
	replacedWords := make([]string, len(words))
	for i, word := range words {
		replacedWords[i] = strings.ReplaceAll(word, placeholder, value)
	}
	return replacedWords
}

// analyzeShell analyzes an invocation of sh, bash or a compatible shell.
func (a *analyzer) analyzeShell(cmd *Command, c invocation) {
	args := slices.Clone(c.args[1:])
	for i, arg := range args {
		if len(arg) == 2 && arg[0] == '+' {
			args[i] = "-" + arg[1:]
		}
	}
	o := parseOptions(args, "-o -O --rcfile --init-file", true)
	c.executionAltered = c.executionAltered || !parsedArgs{options: o.options}.hasOnlyOptions("-c -s -e -u -x -v -n -o --noprofile --norc --posix")
	if o.hasOption("-O -k") || slices.Contains(o.getValues("-o"), "keyword") {
		a.recordOpaque(c.source)
	}
	s := c.state.newChildState()
	jumpCount := len(a.jumpStates)
	locals := a.locals
	a.locals = nil
	switch {
	case o.hasOption("-c") && len(o.operands) > 0:
		s.args = toPositionalParams(o.operands[1:])
		if len(s.args) == 0 {
			s.args = nil
		}
		a.analyzeInlineScript(cmd, c, o.operands[0], s)
	case len(o.operands) == 0, o.hasOption("-s"), o.operands[0] == "-":
		a.analyzeStdinScript(cmd, c, s)
	case o.hasUnknown && len(o.operands) > 1, maySplit(o.operands[0]):
		a.recordOpaque(c.source)
	default:
		cmd.Effect = a.analyzeScriptFile(cmd, invocation{args: append([]string{"source"}, o.operands...), state: s, coveredByWrapper: c.coveredByWrapper})
	}
	a.jumpStates = a.jumpStates[:jumpCount]
	a.locals = locals
}
