package memory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newStore(t *testing.T, notes ...string) Store {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	s := Open(root)
	for i, text := range notes {
		if err := s.getNotesDir().Write(fmt.Sprintf("%d.MD", i), []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestSizeLimits(t *testing.T) {
	s := newStore(t, "\ufeffone\r\ntwo\r\n", "\n", strings.Repeat("x", MaxTotalBytes-20), strings.Repeat("y", 20))
	notes, err := s.ListNotes()
	if len(notes) != 2 {
		t.Fatalf("expected 2 notes, actual %d", len(notes))
	}
	if expected := "one\ntwo"; notes[0].Text != expected {
		t.Errorf("first note: expected %q, actual %q", expected, notes[0].Text)
	}
	if expected := "starting at 3.MD"; err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("expected an error containing %q, actual %v", expected, err)
	}
	if _, err := s.Propose(strings.Repeat("z", maxProposalBytes+1)); err == nil {
		t.Error("Propose above maxProposalBytes: expected an error, actual nil")
	}
	_, _ = s.Propose("a note that exceeds the capacity")
	proposals, _ := s.ListProposals()
	if err := s.Accept(proposals[0]); err == nil {
		t.Error("Accept above MaxTotalBytes: expected an error, actual nil")
	}
}

func TestAcceptStoresReviewedTextWithoutOverwriting(t *testing.T) {
	s := newStore(t, "old")
	_ = s.getProposalsDir().Write("0.MD", []byte("seen"))
	proposals, _ := s.ListProposals()
	_ = s.getProposalsDir().Write("0.MD", []byte("swapped"))
	if err := s.Accept(proposals[0]); err != nil {
		t.Fatal(err)
	}
	notes, _ := s.ListNotes()
	if expected := "old\n\nseen"; !strings.HasSuffix(FormatNotes(notes), expected) {
		t.Errorf("expected the suffix %q, actual %q", expected, FormatNotes(notes))
	}
}

func TestProposeRejectsSymlink(t *testing.T) {
	s := newStore(t, "old")
	if err := os.Symlink("memory", s.getProposalsDir().Path("")); err != nil {
		t.Skip(err)
	}
	if _, err := s.Propose("new"); err == nil {
		t.Error("Propose through a symlink: expected an error, actual nil")
	}
	if notes, _ := s.ListNotes(); len(notes) != 1 {
		t.Errorf("expected 1 note, actual %v", notes)
	}
}
