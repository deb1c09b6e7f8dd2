package session

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/pathutil"
)

// indexPath returns the path of the index file for cwd. The index has one session ref
// per run, oldest first. Runs only append to it, so no lock is required.
func (s Store) indexPath(cwd string) string {
	sum := sha256.Sum256([]byte(filepath.Clean(pathutil.ResolveIfExists(cwd))))
	return filepath.Join(s.sessionsDir(), "by-directory", hex.EncodeToString(sum[:16]))
}

func (s Store) appendToIndex(cwd, ref string) error {
	path := s.indexPath(cwd)
	if err := s.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// Write the newline first, so that a partial write cannot corrupt the next line.
	_, err = file.WriteString("\n" + url.PathEscape(ref))
	return errors.Join(err, file.Close())
}

// readIndex returns the session refs in the index for cwd, newest first.
func (s Store) readIndex(cwd string) ([]string, error) {
	if s.Dir == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.indexPath(cwd))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var refs []string
	for _, line := range slices.Backward(strings.Fields(string(data))) {
		if ref, err := url.PathUnescape(line); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs, err
}

// statRef returns the file for an index ref. ok is false if it is not an existing regular file.
func (s Store) statRef(ref string) (path string, info fs.FileInfo, ok bool) {
	path = ref
	if !filepath.IsAbs(ref) {
		path = s.sessionPath(ref)
	}
	info, err := os.Stat(path)
	return path, info, err == nil && info.Mode().IsRegular()
}

// Latest returns the ref of the most recent session in cwd, for use with Open or Fork.
func (s Store) Latest(cwd string) (string, error) {
	refs, err := s.readIndex(cwd)
	if err != nil {
		return "", err
	}
	for _, ref := range refs {
		if _, _, ok := s.statRef(ref); ok {
			return ref, nil
		}
	}
	return "", fmt.Errorf("%w: no session has run in %s; run `errand sessions list --all` to list those of other directories", ErrNotFound, cwd)
}

// Summary describes one session in the result of [Store.List].
type Summary struct {
	ID string `json:"id"`
	Run
	// Title is the first prompt, truncated to one line and sanitized for terminal output.
	Title   string    `json:"title"`
	Updated time.Time `json:"updated"`
	// Status is the last outcome's subtype, "unfinished" or "unreadable".
	Status string `json:"status"`
	Turns  int    `json:"turns"`
	// CostUSD is the total for all runs of the session. It is nil if a model's price is unknown.
	CostUSD *float64 `json:"cost_usd"`
	Path    string   `json:"path"`
}

// List returns up to limit sessions, newest first; a limit of 0 returns all.
// If cwd is not empty, it returns only the sessions that ran in that directory.
func (s Store) List(cwd string, limit int) ([]Summary, error) {
	listRefs := s.listIDs
	if cwd != "" {
		listRefs = func() ([]string, error) { return s.readIndex(cwd) }
	}
	refs, err := listRefs()
	if err != nil {
		return nil, err
	}
	var found []Summary
	seenIDs := map[string]bool{}
	for _, ref := range refs {
		path, info, ok := s.statRef(ref)
		if !ok {
			continue
		}
		target, _ := os.Readlink(path) // a file outside the store may be indexed by both ID and path
		if file := cmp.Or(target, path); !seenIDs[file] {
			seenIDs[file] = true
			found = append(found, Summary{ID: ref, Path: path, Updated: info.ModTime().UTC(), Status: "unreadable"})
		}
	}
	slices.SortStableFunc(found, func(a, b Summary) int { return b.Updated.Compare(a.Updated) })
	if limit > 0 {
		found = found[:min(limit, len(found))]
	}
	for i := range found {
		if log, err := s.readForListing(found[i].Path); err == nil {
			found[i].populateFromLog(log)
		}
	}
	return found, nil
}

func (s Store) readForListing(path string) (*Log, error) {
	if _, err := s.resolveRef(path); err != nil { // enforces MaxSize
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseLog(path, data, (*Log).addRecordForListing)
}

func (s *Summary) populateFromLog(log *Log) {
	totals := log.computeTotals()
	s.ID = log.ID
	s.Run = log.Last
	s.Title = log.formatTitle()
	s.Status = totals.formatStatus()
	s.Turns = totals.turnCount
	s.CostUSD = totals.overallUsage.costUSD()
}
