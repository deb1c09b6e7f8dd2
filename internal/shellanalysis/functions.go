package shellanalysis

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// shellFunction is a function definition. Its body is analyzed at each call site,
// with that call's arguments.
type shellFunction struct {
	name, source         string
	body                 *syntax.Stmt
	definitionState      shellState
	wasCalled, isRunning bool
}

// trapHandler is a script that may run at any later point. Its state is the merge of
// the states at all those points.
type trapHandler struct {
	script string
	state  shellState
}

func (a *analyzer) defineFunction(decl *syntax.FuncDecl, s shellState) shellState {
	if decl.Name == nil || len(a.functions) >= maxVariables {
		a.abortAnalysis()
		return s
	}
	s = s.withVariable(functionKeyPrefix+decl.Name.Value, "")
	for _, f := range a.functions {
		if f.body == decl.Body {
			return s
		}
	}
	a.functions = append(a.functions, &shellFunction{name: decl.Name.Value, source: a.source, body: decl.Body, definitionState: s})
	return s
}

// callFunctions analyzes every function definition with the name of c, and reports whether
// one is certain to be defined. If not, a program with that name may run instead.
func (a *analyzer) callFunctions(c invocation) (end shellState, isDefined bool) {
	isDefined = IsKnown(c.state.getVariable(functionKeyPrefix + c.args[0]))
	end = c.state
	end.isUnreachable = end.isUnreachable || isDefined
	for _, f := range a.functions {
		if f.name == c.args[0] {
			end = mergeStates(a.callFunction(f, c.state, toPositionalParams(append([]string{Unknown}, c.args[1:]...))), end)
		}
	}
	return end, isDefined
}

func (a *analyzer) callFunction(f *shellFunction, s shellState, args []string) shellState {
	if f.isRunning { // recursive calls are not analyzed
		a.recordOpaque(f.name)
		return s
	}
	outerSource := a.source
	outerLocals := a.locals
	outerArgs := s.args
	jumpCount := len(a.jumpStates)
	a.source = f.source
	a.locals = []string{}
	s.args = args
	f.wasCalled = true
	f.isRunning = true
	s = a.analyzeBodyOnce(s, func(s shellState) shellState { return a.analyzeStatement(f.body, s).mergeBranches() })
	for _, name := range a.locals {
		s = s.withVariable(name, Unknown)
	}
	f.isRunning = false
	a.source = outerSource
	a.locals = outerLocals
	s.args = outerArgs
	a.jumpStates = a.jumpStates[:jumpCount]
	return s
}

// toPositionalParams returns args as positional parameters, or nil if their count is unknown.
func toPositionalParams(args []string) []string {
	if slices.ContainsFunc(args, maySplit) {
		return nil
	}
	return args
}

// analyzeDeferredCode analyzes traps and uncalled functions, which may run without an explicit call.
func (a *analyzer) analyzeDeferredCode(end shellState) {
	for len(a.traps) > 0 && a.stepCount <= maxSteps {
		t := a.traps[0]
		a.traps = a.traps[1:]
		a.analyzeScript(t.script, mergeStates(t.state, end), Unknown)
	}
	a.stdin = Unknown
	for i := 0; i < len(a.functions); i++ {
		if f := a.functions[i]; !f.wasCalled {
			a.callFunction(f, mergeStates(f.definitionState, end), nil)
		}
	}
}
