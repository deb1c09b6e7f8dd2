package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/process"
)

const formatVersion = 1

// A snapshot's directory contains these files, and file contents named by blob ID.
const (
	metadataFile = "about.json"
	// beforeFile and watchedFile list the captured files during the run. beforeFile is also the [writeLease] file.
	beforeFile  = "before"
	watchedFile = "watched"
	// changesFile has two records for each changed file: before and after.
	changesFile = "changes"
	undoneFile  = "undone"
)

type metadata struct {
	Version int         `json:"version"`
	Root    string      `json:"root"`
	Taken   time.Time   `json:"taken"`
	Repos   []repoState `json:"repos,omitempty"`
	Skip    []string    `json:"skip,omitempty"`
	Ignored []string    `json:"ignored,omitempty"`
	// MovedIn is a set of indexes into the changes; see [Snapshot.findMovedIn].
	MovedIn map[int]bool `json:"strays,omitempty"`
}

// GetStoreDir returns the directory for the snapshots of sessionID, under the state directory stateDir.
func GetStoreDir(stateDir, sessionID string) string {
	return filepath.Join(stateDir, "snapshots", sessionID)
}

// Exists reports whether store contains a snapshot, including one that was undone.
func Exists(store string) bool {
	entries, _ := os.ReadDir(store)
	return slices.ContainsFunc(entries, fs.DirEntry.IsDir)
}

func (s *Snapshot) getStorePath(name string) string { return filepath.Join(s.dir, name) }

// saveInitialState saves the data that undo needs if errand is killed.
func (s *Snapshot) saveInitialState() error {
	if s.config.NoUndo {
		return nil
	}
	if err := writeStoreFile(s.getStorePath(beforeFile), encodeRecords(s.files...)); err != nil {
		return err
	}
	return s.saveMetadata()
}

// saveWatched appends f to watchedFile. A kill can truncate only the last record, whose file is still unmodified.
func (s *Snapshot) saveWatched(f fileRecord) error {
	if s.config.NoUndo {
		return nil
	}
	list, err := os.OpenFile(s.getStorePath(watchedFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = list.Write(encodeRecords(f))
	return cmp.Or(err, list.Close())
}

func (s *Snapshot) saveMetadata() error {
	data, err := json.Marshal(s.metadata)
	if err == nil && !bytes.Equal(data, s.savedMetadata) {
		err = writeStoreFile(s.getStorePath(metadataFile), data)
	}
	if err == nil {
		s.savedMetadata = data
	}
	return err
}

// saveFinalState saves changes, and removes the stored files that they do not reference.
func (s *Snapshot) saveFinalState(changes Changes) error {
	var records []fileRecord
	needed := map[string]bool{metadataFile: true, changesFile: true}
	for _, change := range changes {
		records = append(records, fileRecord{change.Name, change.Before}, fileRecord{change.Name, change.After})
		needed[change.Before.id] = true
		needed[change.After.id] = true
	}
	for _, state := range s.metadata.Repos {
		if state.StagedAfter != "" {
			for _, name := range append(state.StagedBlobs, state.Index) {
				needed[name] = true
			}
		}
	}
	if !s.config.NoUndo {
		if err := cmp.Or(s.saveMetadata(), writeStoreFile(s.getStorePath(changesFile), encodeRecords(records...))); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.Remove(s.getStorePath(entry.Name())) // a failure only wastes disk space
		}
	}
	return err
}

// encodeRecords writes "mode size mtime ctime inode id name" and a NUL for each file. JSON would
// be ten times slower, and would corrupt names that are not UTF-8.
func encodeRecords(files ...fileRecord) []byte {
	data := make([]byte, 0, 128*len(files))
	for _, f := range files {
		for _, number := range [...]uint64{uint64(f.Mode), uint64(f.Size), uint64(f.ModTime), uint64(f.ChangeTime), f.Inode} {
			data = append(strconv.AppendUint(data, number, 16), ' ')
		}
		data = append(append(append(append(data, f.id...), ' '), f.name...), 0)
	}
	return data
}

func (s *Snapshot) readRecords(name string) (files []fileRecord, err error) {
	data, err := os.ReadFile(s.getStorePath(name))
	records := strings.Split(string(data), "\x00")
	for _, record := range records[:len(records)-1] {
		var numbers [5]uint64
		fields := strings.SplitN(record, " ", len(numbers)+2)
		for i := range numbers {
			numbers[i], err = strconv.ParseUint(fields[min(i, len(fields)-1)], 16, 64)
			if err != nil || len(fields) != len(numbers)+2 {
				return nil, fmt.Errorf("%s is corrupt", s.getStorePath(name))
			}
		}
		files = append(files, fileRecord{fields[6], Version{fingerprint{Mode: fs.FileMode(numbers[0]), Size: int64(numbers[1]), ModTime: int64(numbers[2]), ChangeTime: int64(numbers[3]), Inode: numbers[4]}, fields[5], s.dir}})
	}
	return files, err
}

func loadSnapshot(dir string, git process.Launcher) (*Snapshot, error) {
	s := &Snapshot{dir: dir, watched: map[string]Version{}, config: Config{Git: git}}
	data, err := os.ReadFile(s.getStorePath(metadataFile))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &s.metadata)
	if s.metadata.Version > formatVersion {
		return nil, fmt.Errorf("the snapshot in %s has format version %d, but the highest supported version is %d; upgrade errand", dir, s.metadata.Version, formatVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", s.getStorePath(metadataFile), err)
	}
	return s, nil
}
