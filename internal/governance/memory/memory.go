// Package memory stores team memory: the accepted notes that every run reads, and the notes that
// runs have proposed.
package memory

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/governance/recorddir"
)

const (
	// Dir contains the accepted notes.
	Dir = ".errand/memory"
	// ProposalsDir contains the proposed notes that await review.
	ProposalsDir = ".errand/proposals"
	extension    = ".md"

	// MaxTotalBytes limits the size that notes add to a model request.
	MaxTotalBytes    = 16 << 10
	maxProposalBytes = 2 << 10
	maxProposalCount = 100
	maxFileBytes     = 1 << 20
)

// Note is an accepted or proposed note.
type Note struct {
	// ID is the file name without the extension.
	ID, Path, Text string
}

// Store is the memory of one work tree.
type Store struct{ root string }

// Open returns the store of the work tree at the real path root.
func Open(root string) Store { return Store{root} }

func (s Store) getNotesDir() recorddir.Dir { return recorddir.Dir{Root: s.root, Name: Dir} }

// getProposalsDir returns a directory in the main work tree, because a linked worktree may be deleted.
func (s Store) getProposalsDir() recorddir.Dir {
	return recorddir.Dir{Root: git.FindMainWorkTree(s.root), Name: ProposalsDir}
}

// Exists reports whether the notes directory exists.
func (s Store) Exists() bool { return s.getNotesDir().Exists() }

// ListNotes returns the accepted notes sorted by name, up to [MaxTotalBytes]. A non-nil error
// describes omitted notes; the others are still returned.
func (s Store) ListNotes() ([]Note, error) { return readNotes(s.getNotesDir(), MaxTotalBytes) }

// ListProposals returns the notes that await review.
func (s Store) ListProposals() ([]Note, error) {
	return readNotes(s.getProposalsDir(), maxProposalCount*maxFileBytes)
}

func listNoteFiles(dir recorddir.Dir) (names []string, err error) {
	entries, err := dir.List()
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), extension) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func readNotes(dir recorddir.Dir, remainingBytes int) (notes []Note, _ error) {
	fileNames, lastErr := listNoteFiles(dir)
	for i, name := range fileNames {
		data, err := dir.Read(name, maxFileBytes)
		if err != nil {
			lastErr = err
			continue
		}
		text := decodeNote(data)
		remainingBytes -= len(text) + len(separator)
		if remainingBytes < 0 {
			return notes, fmt.Errorf("%s exceeds the limit of %d KiB, so %d notes are omitted, starting at %s; shorten or delete notes", Dir, MaxTotalBytes>>10, len(fileNames)-i, name)
		}
		if text != "" {
			notes = append(notes, Note{ID: name[:len(name)-len(extension)], Path: dir.Path(name), Text: text})
		}
	}
	return notes, lastErr
}

func decodeNote(data []byte) string {
	text, _ := io.ReadAll(textfile.NewReader(bytes.NewReader(data)))
	return strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n"))
}

const separator = "\n\n"

// FormatNotes formats notes for a model request.
func FormatNotes(notes []Note) string {
	texts := []string{"Team memory, from " + Dir + ":"}
	for _, note := range notes {
		texts = append(texts, note.Text)
	}
	return strings.Join(texts, separator)
}

// Propose stores text as a proposal and returns its ID.
func (s Store) Propose(text string) (string, error) {
	pendingProposals, err := listNoteFiles(s.getProposalsDir())
	text = strings.TrimSpace(text)
	switch {
	case err != nil:
		return "", err
	case text == "":
		return "", errors.New("the note is empty")
	case len(text) > maxProposalBytes:
		return "", fmt.Errorf("the note exceeds the limit of %d bytes (got %d); shorten it", maxProposalBytes, len(text))
	case len(pendingProposals) >= maxProposalCount:
		return "", fmt.Errorf("the limit of %d pending proposals is reached", len(pendingProposals))
	}
	return s.saveProposal([]byte(text + "\n"))
}

// saveProposal names the file by the hash of data, so that duplicates are stored once.
func (s Store) saveProposal(data []byte) (string, error) {
	return computeID(data), s.getProposalsDir().Write(computeID(data)+extension, data)
}

func computeID(data []byte) string { return fmt.Sprintf("%.4x", sha256.Sum256(data)) }

// Accept stores proposal.Text as a note and deletes the proposal. It does not read the proposal's file again.
func (s Store) Accept(proposal Note) error {
	notes, _ := s.ListNotes()
	if slices.ContainsFunc(notes, func(note Note) bool { return note.Text == proposal.Text }) {
		return s.Reject(proposal)
	}
	size := len(proposal.Text) + len(separator)
	for _, note := range notes {
		size += len(note.Text) + len(separator)
	}
	if size > MaxTotalBytes {
		return fmt.Errorf("with this note, %s would exceed its limit of %d KiB; shorten or delete notes first", Dir, MaxTotalBytes>>10)
	}
	// The name is derived from the text, so that a crafted proposal cannot replace an existing note.
	data := []byte(proposal.Text + "\n")
	name := computeID(data) + extension
	if err := s.getNotesDir().CreateExclusive(name); err != nil {
		return fmt.Errorf("cannot add the note: %w", err)
	}
	if err := s.getNotesDir().Write(name, data); err != nil {
		return errors.Join(err, s.getNotesDir().Remove(name)) // remove the empty placeholder
	}
	return s.Reject(proposal)
}

// Reject deletes a proposal.
func (s Store) Reject(proposal Note) error {
	return s.getProposalsDir().Remove(filepath.Base(proposal.Path))
}

// Guard records the current notes. restore reverts them to that state, and saves any new content as proposals.
func (s Store) Guard() (restoreNotes func() (changed bool, err error)) {
	originalNotes := s.readNoteFiles()
	return func() (changed bool, err error) {
		currentNotes := s.readNoteFiles()
		for name, data := range currentNotes {
			if previousContent, existed := originalNotes[name]; existed && previousContent == data {
				continue
			}
			changed = true
			if _, err := s.saveProposal([]byte(data)); err != nil {
				return true, err
			}
			err = errors.Join(err, s.getNotesDir().Remove(name))
		}
		for name, data := range originalNotes {
			if currentContent, exists := currentNotes[name]; !exists || currentContent != data {
				changed = true
				err = errors.Join(err, s.getNotesDir().Write(name, []byte(data)))
			}
		}
		return changed, err
	}
}

func (s Store) readNoteFiles() map[string]string {
	fileNames, _ := listNoteFiles(s.getNotesDir())
	contents := make(map[string]string, len(fileNames))
	for _, name := range fileNames {
		if data, err := s.getNotesDir().Read(name, maxFileBytes); err == nil {
			contents[name] = string(data)
		}
	}
	return contents
}
