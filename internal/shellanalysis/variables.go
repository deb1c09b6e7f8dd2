package shellanalysis

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknownNumber is the placeholder for a number that is known only at run time. It is
// treated as unknown text, but is safe in arithmetic expressions.
const unknownNumber = Unknown + Unknown + Unknown + Unknown + Unknown + Unknown + Unknown

func isNumber(value string) bool {
	return value == unknownNumber || strings.Trim(value, "0123456789- ") == ""
}

// setVariable returns s with the shell variable name set to value.
func (a *analyzer) setVariable(s shellState, name, value, source string) shellState {
	switch {
	case !syntax.ValidName(name), isInList(name, "IFS CDPATH GLOBIGNORE BASH_CMDS BASH_ALIASES PS4"):
		a.recordOpaque(source) // these variables change how later words are expanded
	case affectsExecution(name, value):
		a.recordSideEffect(source)
	}
	if a.untrackedVars[name] || isInList(name, "_ RANDOM SRANDOM REPLY OPTARG OPTIND MAPFILE LINENO SECONDS UID EUID PPID BASH_REMATCH") {
		value = Unknown
	}
	return s.withVariable(name, value)
}

func (a *analyzer) analyzeAssignment(assign *syntax.Assign, s shellState, source string) shellState {
	value := a.expandAssignment(assign, &s)
	return a.setVariable(s, assign.Name.Value, value, source)
}

// expandAssignment returns the value that assign stores.
func (a *analyzer) expandAssignment(assign *syntax.Assign, s *shellState) string {
	value := a.expandWord(assign.Value, s)
	a.analyzeArithmetic(assign.Index, s)
	if assign.Array != nil {
		for _, element := range assign.Array.Elems {
			a.analyzeArithmetic(element.Index, s)
			a.expandWord(element.Value, s)
		}
	}
	switch {
	case assign.Array != nil, assign.Index != nil:
		return Unknown
	case assign.Append:
		return s.getVariable(assign.Name.Value) + value
	}
	return value
}

// analyzeDeclaration analyzes export, local, declare and readonly.
func (a *analyzer) analyzeDeclaration(clause *syntax.DeclClause, s shellState) shellState {
	kind := clause.Variant.Value
	source := a.getSourceText(clause)
	var attributes strings.Builder
	stateBefore := s // bash expands all arguments before it assigns any
	for _, assign := range clause.Args {
		if assign.Name == nil {
			option := a.expandWord(assign.Value, &stateBefore)
			attributes.WriteString(option)
			if !strings.HasPrefix(option, "-") || strings.ContainsAny(option, "ni"+Unknown) {
				a.recordOpaque(source) // assignments to namerefs and integer variables are evaluated as code
			}
			continue
		}
		name := assign.Name.Value
		value := a.expandAssignment(assign, &stateBefore)
		if strings.ContainsAny(attributes.String(), "aA") && containsSubstitution(value) {
			a.recordOpaque(source)
		}
		if assign.Naked && (kind == "export" || kind == "readonly") {
			value = s.getVariable(name)
		} else if assign.Naked || strings.ContainsAny(attributes.String(), "aAlucfFp") || kind == "local" && a.locals == nil {
			value = Unknown
		}
		s = a.setVariable(s, name, value, source)
		if kind == "export" {
			s = s.withVariable(exportedKeyPrefix+name, "")
		} else if a.locals != nil {
			a.locals = append(a.locals, name)
		}
		if kind == "readonly" || strings.ContainsAny(attributes.String(), "rluc") {
			if a.untrackedVars == nil {
				a.untrackedVars = map[string]bool{}
			}
			a.untrackedVars[name] = true
		}
	}
	return s
}

// analyzeArithmetic analyzes an arithmetic expression. Bash recursively evaluates a variable's
// value as an expression, and executes the command substitutions in its subscripts.
func (a *analyzer) analyzeArithmetic(expr syntax.ArithmExpr, s *shellState) {
	switch expr := expr.(type) {
	case nil:
	case *syntax.Word:
		a.analyzeNumericOperand(expr, s)
	case *syntax.ParenArithm:
		a.analyzeArithmetic(expr.X, s)
	case *syntax.UnaryArithm:
		a.analyzeArithmetic(expr.X, s)
		if expr.Op == syntax.Inc || expr.Op == syntax.Dec {
			a.setNumber(expr.X, s)
		}
	case *syntax.BinaryArithm:
		a.analyzeArithmetic(expr.Y, s)
		if expr.Op != syntax.Assgn {
			a.analyzeArithmetic(expr.X, s)
		}
		if op := expr.Op.String(); strings.HasSuffix(op, "=") && !isInList(op, "== != <= >=") {
			a.setNumber(expr.X, s)
		}
	default:
		a.recordOpaque(a.getSourceText(expr))
	}
}

func (a *analyzer) analyzeNumericOperand(word *syntax.Word, s *shellState) {
	value := a.expandWord(word, s)
	for depth := 0; syntax.ValidName(value) && depth < maxDepth; depth++ {
		value = s.getVariable(value)
	}
	switch {
	case containsSubstitution(value), strings.Contains(value, "="):
		a.recordOpaque(a.getSourceText(word))
	case !isNumber(value):
		a.recordSideEffect("((" + a.getSourceText(word) + "))")
	}
}

func (a *analyzer) setNumber(target syntax.ArithmExpr, s *shellState) {
	if word, ok := target.(*syntax.Word); ok && word.Lit() != "" {
		*s = a.setVariable(*s, word.Lit(), unknownNumber, a.getSourceText(word))
	} else {
		a.recordOpaque(a.getSourceText(target))
	}
}

// analyzeTestExpr analyzes the expression in [[ ]].
func (a *analyzer) analyzeTestExpr(expr syntax.TestExpr, s *shellState) {
	switch expr := expr.(type) {
	case *syntax.Word:
		a.expandWord(expr, s)
	case *syntax.ParenTest:
		a.analyzeTestExpr(expr.X, s)
	case *syntax.UnaryTest:
		if word, ok := expr.X.(*syntax.Word); ok && expr.Op == syntax.TsVarSet && !syntax.ValidName(word.Lit()) {
			a.recordOpaque(a.getSourceText(expr))
		}
		a.analyzeTestExpr(expr.X, s)
	case *syntax.BinaryTest:
		for _, operandExpr := range []syntax.TestExpr{expr.X, expr.Y} {
			if word, ok := operandExpr.(*syntax.Word); ok && isInList(expr.Op.String(), "-eq -ne -lt -le -gt -ge") {
				a.analyzeNumericOperand(word, s)
			} else {
				a.analyzeTestExpr(operandExpr, s)
			}
		}
	default:
		a.recordOpaque(a.getSourceText(expr))
	}
}
