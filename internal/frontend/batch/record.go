package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

const recordVersion = 1

// recordEntry is a line of the progress record: one step of a task in one session.
type recordEntry struct {
	Version int        `json:"version"`
	Job     string     `json:"job"`
	Session string     `json:"session"`
	Step    recordStep `json:"step"`
	// Temp is the batch's temporary directory. It is set only for stepStarted.
	Temp   string         `json:"temp,omitempty"`
	Result *errand.Result `json:"result,omitempty"`
}

type recordStep string

const (
	stepStarted   recordStep = "started"
	stepSucceeded recordStep = "succeeded"
	stepFailed    recordStep = "failed"
	// stepCleanedUp means that the task's worktree and temporary files were removed.
	stepCleanedUp recordStep = "tidied"
)

// progressRecord is the append-only log of a batch's runs. A crash loses at most its last line.
type progressRecord struct {
	lock  *flock.Flock
	file  *os.File
	lines *output.Lines

	// succeededJobs maps job keys to results. abandoned maps session IDs to the tasks that never
	// reached stepCleanedUp.
	succeededJobs  map[string]*errand.Result
	abandonedTasks map[string]recordEntry
}

// openRecord opens and exclusively locks the record at path. The caller must close it.
func openRecord(path string) (*progressRecord, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A separate lock file in the workspace would be committed to every task's branch.
	lock := flock.New(path)
	if runtime.GOOS == "windows" {
		lock = flock.New(path + ".lock") // Windows locks also block the owner's writes.
	}
	r := &progressRecord{lock: lock, file: file, lines: output.NewLines(file), succeededJobs: map[string]*errand.Result{}, abandonedTasks: map[string]recordEntry{}}
	isLocked, err := lock.TryLock()
	if isLocked {
		err = r.loadEntries(path)
	} else if err == nil {
		err = agent.Fail(agent.DuringExecution, "another errand batch is running these tasks; wait for it to finish, or stop it")
	}
	if err != nil {
		_ = r.close() // Report the first error.
		return nil, err
	}
	return r, nil
}

func (r *progressRecord) loadEntries(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	completeLines := data[:bytes.LastIndexByte(data, '\n')+1]
	// An unrelated file without a newline must not be mistaken for a truncated record.
	head := fmt.Appendf(nil, `{"version":%d,"job":`, recordVersion)
	if len(completeLines) == 0 && !bytes.HasPrefix(data, head) && !bytes.HasPrefix(head, data) {
		completeLines = data
	}
	for line := range bytes.Lines(completeLines) {
		var e recordEntry
		switch err := json.Unmarshal(line, &e); {
		case e.Version > recordVersion:
			return agent.Fail(agent.DuringExecution, "the progress record %s has format version %d, but the maximum supported version is %d; upgrade errand, or delete the file to rerun every task", path, e.Version, recordVersion)
		case err != nil || e.Version < 1 || e.Job == "":
			return agent.Fail(agent.DuringExecution, "%s is corrupt or is not a progress record; set another file with --progress", path)
		case e.Step == stepStarted:
			r.abandonedTasks[e.Session] = e
			delete(r.succeededJobs, e.Job)
		case e.Step == stepCleanedUp:
			delete(r.abandonedTasks, e.Session)
		default:
			r.succeededJobs[e.Job] = e.Result
			if e.Result != nil && len(e.Result.LeftOut) > 0 {
				delete(r.abandonedTasks, e.Session) // Its worktree has the only copy of some changes.
			}
		}
	}
	if len(completeLines) == len(data) {
		return nil
	}
	return os.Truncate(path, int64(len(completeLines)))
}

// appendEntry writes e to the record. It does nothing if r is nil.
func (r *progressRecord) appendEntry(e recordEntry) error {
	if r == nil {
		return nil
	}
	e.Version = recordVersion
	if err := r.lines.Write(e); err != nil {
		return agent.Fail(agent.DuringExecution, "cannot record the batch's progress: %v", err)
	}
	return nil
}

func (r *progressRecord) close() error {
	if r == nil {
		return nil
	}
	return errors.Join(r.file.Close(), r.lock.Unlock())
}
