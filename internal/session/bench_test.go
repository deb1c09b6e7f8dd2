package session

import (
	"strings"
	"testing"

	"github.com/errand/errand/llm"
)

func appendTurn(s *Session) {
	call := llm.Block{Type: llm.CallBlock, Call: &llm.Call{ID: "call_1", Name: "Bash", Args: `{"command":"go test ./..."}`}}
	mustSucceed(s.Append(Step{Model: "a/b", Usage: llm.Usage{Input: 9}, Message: &llm.Message{Role: llm.Assistant, Blocks: append(llm.Blocks("Let me run the tests."), call)}}))
	mustSucceed(s.Append(Step{Message: &llm.Message{Role: llm.Tool, CallID: "call_1", Blocks: llm.Blocks(strings.Repeat("ok  \texample.com/shop/cart\t\"cached\" 0.01s\n", 50))}}))
}

func BenchmarkResume1000Turns(b *testing.B) {
	store := Store{b.TempDir()}
	s := must(store.Create("", Run{}))
	for range 1000 {
		appendTurn(s)
	}
	mustSucceed(s.Close())
	for b.Loop() {
		mustSucceed(must(store.Open(s.ID)).Close())
	}
}

func BenchmarkLatestOf10000(b *testing.B) {
	store := Store{b.TempDir()}
	for range 10_000 {
		createSavedSession(store, "", store.Dir, "hi")
	}
	for b.Loop() {
		must(store.Latest(store.Dir))
	}
}

func BenchmarkCreate(b *testing.B) {
	store := Store{b.TempDir()}
	for b.Loop() {
		createSavedSession(store, "", store.Dir, "hi")
	}
}

func BenchmarkTurn(b *testing.B) {
	s := must(Store{b.TempDir()}.Create("", Run{}))
	defer s.Close()
	for b.Loop() {
		appendTurn(s)
	}
}

func BenchmarkList20Of200Turns(b *testing.B) {
	store := Store{b.TempDir()}
	for range 20 {
		s := must(store.Create("", Run{}))
		appendUserText(s, "fix it")
		for range 200 {
			appendTurn(s)
		}
		mustSucceed(s.Close())
	}
	for b.Loop() {
		must(store.List("", 0))
	}
}
