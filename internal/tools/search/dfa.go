package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// lazyDFA tests for a match with one table lookup per byte, whereas package regexp simulates every
// NFA thread at every byte. States are built on demand. It is not safe for concurrent use.
type lazyDFA struct {
	prog      *syntax.Prog
	multiline bool // if false, each line is matched separately
	// class maps each ASCII byte to an equivalence class, whose members share transitions. Other bytes
	// have class 0, which has no cached transition.
	class            [256]uint8
	usesWordBoundary bool

	startState, matchState *dfaState
	states                 map[string]*dfaState
	nonASCIITransitions    map[transitionKey]*dfaState // transitions on non-ASCII runes
	size                   int                         // approximate memory use in bytes

	visited []bool
	stack   []uint32
}

const (
	maxDFASize = 4 << 20
	endOfText  = -1
)

type dfaState struct {
	transitions  [utf8.RuneSelf + 1]*dfaState // indexed by class; nil until computed
	threads      []uint32                     // program counters of the active NFA threads
	previousRune rune                         // context class of the previous rune
}

type transitionKey struct {
	sourceState *dfaState
	char        rune
}

func newDFA(prog *syntax.Prog, multiline bool) *lazyDFA {
	d := &lazyDFA{prog: prog, multiline: multiline, matchState: &dfaState{}, visited: make([]bool, len(prog.Inst))}
	d.usesWordBoundary = slices.ContainsFunc(prog.Inst, func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0
	})
	classes := map[string]uint8{}
	for char := range rune(utf8.RuneSelf) {
		signature := []byte{byte(d.classifyContext(char))}
		for pc := range prog.Inst {
			if inst := &prog.Inst[pc]; len(inst.Rune) > 0 && inst.MatchRune(char) {
				signature = binary.AppendUvarint(signature, uint64(pc))
			}
		}
		if classes[string(signature)] == 0 {
			classes[string(signature)] = uint8(len(classes) + 1)
		}
		d.class[char] = classes[string(signature)]
	}
	d.resetCache()
	return d
}

// classifyContext maps char to one representative of the runes that ^ and \b treat identically.
func (d *lazyDFA) classifyContext(char rune) rune {
	switch {
	case char == endOfText || char == '\n':
		return char
	case d.usesWordBoundary && syntax.IsWordChar(char):
		return 'w'
	}
	return ' '
}

func (d *lazyDFA) resetCache() {
	d.states = map[string]*dfaState{}
	d.nonASCIITransitions = map[transitionKey]*dfaState{}
	d.size = 0
	d.startState = d.internState(nil, endOfText)
}

// findMatch returns an offset in the first matching line, possibly its end, or -1. text must begin
// at the start of a line.
func (d *lazyDFA) findMatch(text []byte) int {
	currentState := d.startState
	for i := 0; i < len(text); {
		var n int
		currentState, n = d.followCached(currentState, text[i:])
		i += n
		if i == len(text) {
			break
		}
		char, size := utf8.DecodeRune(text[i:])
		currentState = d.getTransition(currentState, char)
		if currentState == d.matchState {
			return i
		}
		i += size
	}
	if (currentState != d.startState || d.multiline) && d.getTransition(currentState, endOfText) == d.matchState {
		return len(text)
	}
	return -1
}

// followCached follows cached ASCII transitions, and stops before a missing transition or a match.
func (d *lazyDFA) followCached(currentState *dfaState, text []byte) (*dfaState, int) {
	for i, b := range text {
		nextState := currentState.transitions[d.class[b]]
		if nextState == nil || nextState == d.matchState {
			return currentState, i
		}
		currentState = nextState
	}
	return currentState, len(text)
}

func (d *lazyDFA) getTransition(sourceState *dfaState, char rune) (targetState *dfaState) {
	isASCII := uint32(char) < utf8.RuneSelf
	if isASCII {
		targetState = sourceState.transitions[d.class[char]]
	} else {
		targetState = d.nonASCIITransitions[transitionKey{sourceState, char}]
	}
	if targetState != nil {
		return targetState
	}
	if d.size > maxDFASize {
		d.resetCache()
		sourceState = d.internState(sourceState.threads, sourceState.previousRune)
	}
	targetState = d.computeTransition(sourceState, char)
	if isASCII {
		sourceState.transitions[d.class[char]] = targetState
	} else {
		d.nonASCIITransitions[transitionKey{sourceState, char}] = targetState
		d.size += 32
	}
	return targetState
}

// computeTransition advances every thread of sourceState, and a new thread at the program's start, over char.
func (d *lazyDFA) computeTransition(sourceState *dfaState, char rune) *dfaState {
	if char == '\n' && !d.multiline {
		char = endOfText
	}
	context := syntax.EmptyOpContext(sourceState.previousRune, char)
	var threads []uint32
	clear(d.visited)
	d.stack = append(append(d.stack[:0], sourceState.threads...), uint32(d.prog.Start))
	for len(d.stack) > 0 {
		pc := d.stack[len(d.stack)-1]
		d.stack = d.stack[:len(d.stack)-1]
		if d.visited[pc] {
			continue
		}
		d.visited[pc] = true
		switch inst := &d.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return d.matchState
		case syntax.InstAlt, syntax.InstAltMatch:
			d.stack = append(d.stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			d.stack = append(d.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				d.stack = append(d.stack, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if char != endOfText && inst.MatchRune(char) {
				threads = append(threads, inst.Out)
			}
		}
	}
	slices.Sort(threads)
	return d.internState(slices.Compact(threads), d.classifyContext(char))
}

func (d *lazyDFA) internState(threads []uint32, lastChar rune) *dfaState {
	key := []byte{byte(lastChar)}
	for _, pc := range threads {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	s := d.states[string(key)]
	if s == nil {
		s = &dfaState{threads: threads, previousRune: lastChar}
		d.states[string(key)] = s
		d.size += 8 * (len(s.transitions) + len(threads))
	}
	return s
}
