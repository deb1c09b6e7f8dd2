package shellanalysis

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// analyzer abstractly interprets every branch of a script.
type analyzer struct {
	env    Env
	result Script

	source  string // the source text of the current syntax tree
	stdin   string // the standard input of the current statement
	isPiped bool   // whether stdin is a pipe
	// coveredByWrapper is set inside a script run by a wrapper that requires its own permission.
	coveredByWrapper bool
	// jumpStates collects the states at break, continue and return statements.
	jumpStates []shellState

	functions     []*shellFunction
	traps         []trapHandler
	locals        []string        // variables declared by the current function
	untrackedVars map[string]bool // variables whose attributes change assignments
	createdDirs   []string        // directories created by mkdir and mktemp
	moves         []fileMove
	// hasDownload is set after the script has run curl or wget.
	hasDownload bool

	depth, stepCount, dirEntryCount, expandedBytes int
}

// recordOpaque records source, a construct that cannot be analyzed, as an Opaque command.
func (a *analyzer) recordOpaque(source string) {
	a.addCommand(Command{Args: []string{unknownWords}, Source: source, Effect: Opaque})
}

// abortAnalysis stops the analysis of a script that exceeds a limit. The recorded command
// is marked dangerous, because otherwise padding could hide any command.
func (a *analyzer) abortAnalysis() {
	if a.stepCount <= 2*maxSteps {
		a.addCommand(Command{Args: []string{unknownWords}, Source: "…", Effect: Opaque, Danger: "is too long or too deeply nested to be analyzed"})
		a.stepCount = 2*maxSteps + 1
	}
}

// recordSideEffect records source, a construct that executes no command but may have side effects.
func (a *analyzer) recordSideEffect(source string) {
	a.addCommand(Command{Args: []string{source}, Source: source, Effect: ArbitraryEffects})
}

func (a *analyzer) addCommand(c Command) {
	if c.NormalizedArgs == nil {
		c.NormalizedArgs = c.Args
	}
	a.result.Commands = append(a.result.Commands, c)
}

func (a *analyzer) getSourceText(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(a.source))
	return a.source[min(int(node.Pos().Offset()), end):end]
}

// analyzeScript parses and analyzes source, which may contain Unknown placeholders.
func (a *analyzer) analyzeScript(source string, s shellState, stdin string) statementResult {
	if len(source) > maxScriptBytes || a.depth >= maxDepth {
		a.abortAnalysis()
		return newResult(s)
	}
	if !IsKnown(source) {
		a.recordOpaque(FormatWord(source))
		source = strings.ReplaceAll(source, Unknown, "${_}")
	}
	// The parser treats a carriage return as whitespace, but bash treats it as part of a word.
	source = strings.ReplaceAll(source, "\r", "␍")

	outerSource := a.source
	outerStdin := a.stdin
	a.source = source
	a.stdin = stdin
	a.depth++
	defer func() {
		a.source = outerSource
		a.stdin = outerStdin
		a.depth--
	}()

	parser := syntax.NewParser(syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(source), "")
	if err == nil {
		a.checkComments(file)
		return a.analyzeStatements(file.Stmts, s)
	}
	// Bash executes the lines before a syntax error, and accepts some syntax that the
	// parser rejects, so analyze each line that parses by itself.
	a.recordOpaque(source)
	for line := range strings.Lines(source) {
		a.source = line
		for stmt, err := range parser.StmtsSeq(strings.NewReader(line)) {
			if err == nil {
				s = a.analyzeStatement(stmt, s).mergeBranches()
			}
		}
	}
	return newResult(s)
}

// checkComments reports a comment that ends in a backslash as dangerous. The parser may
// join the next line to the preceding command, whereas bash starts a new command.
func (a *analyzer) checkComments(file *syntax.File) {
	if !strings.Contains(a.source, "\\\n") || !strings.Contains(a.source, "#") {
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if comment, ok := node.(*syntax.Comment); ok && comment.Hash.Col() > 1 && strings.HasSuffix(comment.Text, "\\\n") {
			a.addCommand(Command{Args: []string{unknownWords}, Source: "#" + comment.Text, Effect: Opaque, Danger: "ends a comment with a backslash, which excludes the next line from analysis"})
		}
		return true
	})
}

func (a *analyzer) analyzeStatements(stmts []*syntax.Stmt, s shellState) statementResult {
	result := newResult(s)
	for _, stmt := range stmts {
		result = a.analyzeStatement(stmt, result.mergeBranches())
	}
	if len(stmts) != 1 {
		result.output = Unknown
	}
	return result
}

func (a *analyzer) analyzeStatement(stmt *syntax.Stmt, s shellState) statementResult {
	a.stepCount++
	if a.stepCount > maxSteps || a.expandedBytes > maxExpandedBytes {
		a.abortAnalysis()
		return newResult(s)
	}
	stateBefore := s
	outerStdin := a.stdin
	stdoutRedirected := false
	mayFail := false
	for _, redirect := range stmt.Redirs {
		stdoutRedirected = stdoutRedirected || redirect.N == nil && strings.Contains(redirect.Op.String(), ">") || redirect.N != nil && redirect.N.Value != "2"
		mayFail = a.analyzeRedirect(redirect, &s) || mayFail
	}
	result := a.analyzeCommand(stmt.Cmd, s)
	a.stdin = outerStdin
	if stdoutRedirected {
		result.output = Unknown
	}
	if mayFail {
		result.failureState = mergeStates(result.failureState, stateBefore)
	}
	if stmt.Negated {
		result = statementResult{result.failureState, result.successState, result.output}
	}
	if stmt.Background || stmt.Coprocess {
		result = newResult(stateBefore)
	}
	for i := range a.traps {
		a.traps[i].state = mergeStates(a.traps[i].state, result.mergeBranches())
	}
	return result
}

func (a *analyzer) analyzeCommand(cmd syntax.Command, s shellState) statementResult {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return a.analyzeCallExpr(cmd, s)
	case *syntax.BinaryCmd:
		return a.analyzeBinaryCommand(cmd, s)
	case *syntax.Block:
		return a.analyzeStatements(cmd.Stmts, s)
	case *syntax.Subshell:
		a.analyzeSubshell(cmd.Stmts, s)
	case *syntax.IfClause:
		return a.analyzeIf(cmd, s)
	case *syntax.CaseClause:
		return a.analyzeCase(cmd, s)
	case *syntax.ForClause:
		return newResult(a.analyzeBodyOnce(s, func(s shellState) shellState { return a.analyzeFor(cmd, s) }))
	case *syntax.WhileClause:
		return newResult(a.analyzeToFixedPoint(s, func(s shellState) shellState {
			s = a.analyzeStatements(cmd.Cond, s).mergeBranches()
			return mergeStates(s, a.analyzeStatements(cmd.Do, s).mergeBranches())
		}))
	case *syntax.FuncDecl:
		s = a.defineFunction(cmd, s)
	case *syntax.DeclClause:
		s = a.analyzeDeclaration(cmd, s)
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			return a.analyzeStatement(cmd.Stmt, s)
		}
	case *syntax.TestClause:
		a.analyzeTestExpr(cmd.X, &s)
	case *syntax.ArithmCmd:
		a.analyzeArithmetic(cmd.X, &s)
	case *syntax.LetClause:
		for _, expr := range cmd.Exprs {
			a.analyzeArithmetic(expr, &s)
		}
	case *syntax.CoprocClause:
		a.recordOpaque(a.getSourceText(cmd))
		a.analyzeStatement(cmd.Stmt, s)
	default:
		a.recordOpaque(a.getSourceText(cmd))
	}
	return newResult(s)
}

// analyzeSubshell analyzes stmts without affecting the parent shell's state, and returns their output.
func (a *analyzer) analyzeSubshell(stmts []*syntax.Stmt, s shellState) string {
	jumpCount := len(a.jumpStates)
	output := a.analyzeStatements(stmts, s).output
	a.jumpStates = a.jumpStates[:jumpCount]
	return output
}

func (a *analyzer) analyzeBinaryCommand(cmd *syntax.BinaryCmd, s shellState) statementResult {
	leftResult := a.analyzeStatement(cmd.X, s)
	switch cmd.Op {
	case syntax.AndStmt:
		rightResult := a.analyzeStatement(cmd.Y, leftResult.successState)
		return statementResult{rightResult.successState, mergeStates(leftResult.failureState, rightResult.failureState), Unknown}
	case syntax.OrStmt:
		rightResult := a.analyzeStatement(cmd.Y, leftResult.failureState)
		return statementResult{mergeStates(leftResult.successState, rightResult.successState), rightResult.failureState, Unknown}
	}
	_, isSimpleCommand := cmd.Y.Cmd.(*syntax.CallExpr)
	a.stdin = leftResult.output
	a.isPiped = isSimpleCommand && len(cmd.Y.Redirs) == 0
	output := a.analyzeStatement(cmd.Y, s).output
	a.isPiped = false
	return statementResult{s, s, output}
}

func (a *analyzer) analyzeIf(clause *syntax.IfClause, s shellState) statementResult {
	condition := a.analyzeStatements(clause.Cond, s)
	end := a.analyzeStatements(clause.Then, condition.successState).mergeBranches()
	switch {
	case len(clause.Cond) == 0: // else
		return newResult(end)
	case clause.Else != nil:
		return newResult(mergeStates(end, a.analyzeIf(clause.Else, condition.failureState).mergeBranches()))
	}
	return newResult(mergeStates(end, condition.failureState))
}

func (a *analyzer) analyzeCase(clause *syntax.CaseClause, s shellState) statementResult {
	a.expandWord(clause.Word, &s)
	end := s
	for _, item := range clause.Items {
		for _, pattern := range item.Patterns {
			a.expandWord(pattern, &s)
		}
		stateAfter := a.analyzeStatements(item.Stmts, s).mergeBranches()
		end = mergeStates(mergeStates(end, s), stateAfter)
		if item.Op != syntax.Break {
			s = mergeStates(s, stateAfter)
		}
	}
	return newResult(end)
}

func (a *analyzer) analyzeFor(clause *syntax.ForClause, s shellState) shellState {
	switch loop := clause.Loop.(type) {
	case *syntax.WordIter:
		items := a.expandFields(loop.Items, &s)
		analyzeIteration := func(s shellState, item string) shellState {
			return a.analyzeStatements(clause.Do, a.setVariable(s, loop.Name.Value, item, a.getSourceText(loop))).mergeBranches()
		}
		if len(items) == 0 || clause.Select || a.stepCount+len(items) > maxUnrolledSteps {
			items = []string{Unknown}
		}
		for _, item := range items {
			if IsKnown(item) {
				s = a.analyzeBodyOnce(s, func(s shellState) shellState { return analyzeIteration(s, item) })
			} else {
				s = a.analyzeToFixedPoint(s, func(s shellState) shellState {
					return analyzeIteration(s, strings.ReplaceAll(item, unknownWords, Unknown))
				})
			}
		}
	case *syntax.CStyleLoop:
		a.analyzeArithmetic(loop.Init, &s)
		s = a.analyzeToFixedPoint(s, func(s shellState) shellState {
			a.analyzeArithmetic(loop.Cond, &s)
			s = a.analyzeBodyOnce(s, func(s shellState) shellState { return a.analyzeStatements(clause.Do, s).mergeBranches() })
			a.analyzeArithmetic(loop.Post, &s)
			return s
		})
	}
	return s
}

// analyzeBodyOnce analyzes one execution of a body that may exit early. It preserves the jump
// states, because a jump may also exit outer loops or the enclosing function.
func (a *analyzer) analyzeBodyOnce(s shellState, body func(shellState) shellState) shellState {
	jumpCount := len(a.jumpStates)
	s = body(s)
	if len(a.jumpStates) == jumpCount {
		return s
	}
	exitState := a.jumpStates[jumpCount]
	for _, jumpState := range a.jumpStates[jumpCount:] {
		exitState = mergeStates(exitState, jumpState)
	}
	a.jumpStates = append(a.jumpStates[:jumpCount], exitState)
	return mergeStates(s, exitState)
}

// analyzeToFixedPoint analyzes a body that runs any number of times, until the state reaches a
// fixed point. It terminates because each iteration can only remove known values.
func (a *analyzer) analyzeToFixedPoint(s shellState, body func(shellState) shellState) shellState {
	for {
		declarationCount := len(a.untrackedVars) + len(a.functions)
		nextState := mergeStates(s, a.analyzeBodyOnce(s, body))
		if nextState.equal(s) && declarationCount == len(a.untrackedVars)+len(a.functions) {
			return s
		}
		s = nextState
	}
}
