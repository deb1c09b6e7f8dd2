package session

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// inputFiles holds the files that a conversation refers to, such as input too large for a prompt.
// They are stored separately from the session file, which every listing has to read.
type inputFiles struct {
	// dir contains the input files of a stored session. It is empty if there is no store.
	dir string
	// embeddedFiles maps file names to the contents embedded in an exported session.
	embeddedFiles map[string][]byte
}

// inputRecord is an input file embedded in an exported session.
type inputRecord struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

func (s Store) inputsDir(id string) string {
	if s.Dir == "" {
		return ""
	}
	return filepath.Join(s.Dir, "inputs", id)
}

// SaveInput stores a copy of file, whose name must match input-*.txt. It is a no-op for an unsaved session.
func (s *Session) SaveInput(file *os.File) error {
	if s.Path == "" {
		return nil
	}
	dir, err := s.store.makeInputsDir(s.ID)
	if err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return writeNewFile(filepath.Join(dir, filepath.Base(file.Name())), file)
}

// RestoreInputs copies the session's input files to the directory returned by makeDir, which
// is called only if there are any. It returns the paths of the newly created files.
func (s *Session) RestoreInputs(makeDir func() (string, error)) (paths []string, err error) {
	return s.inputs.copyTo(makeDir)
}

// copyInputs copies the files in source to the input directory of session id.
func (s Store) copyInputs(id string, source inputFiles) error {
	_, err := source.copyTo(func() (string, error) { return s.makeInputsDir(id) })
	return err
}

func (s Store) makeInputsDir(id string) (string, error) {
	return s.inputsDir(id), s.makeDir(s.inputsDir(id))
}

// addEmbedded adds an embedded file. It accepts only input-N.txt names, because the
// file is later restored to a directory that commands can access.
func (in *inputFiles) addEmbedded(line *inputRecord) error {
	if !isInputName(line.Name) {
		return fmt.Errorf("input file name must match input-N.txt, got %.60q", line.Name)
	}
	if in.embeddedFiles == nil {
		in.embeddedFiles = map[string][]byte{}
	}
	in.embeddedFiles[line.Name] = line.Data
	return nil
}

func isInputName(name string) bool {
	numberText, hasPrefix := strings.CutPrefix(name, "input-")
	numberText, hasSuffix := strings.CutSuffix(numberText, ".txt")
	return hasPrefix && hasSuffix && strings.Trim(numberText, "0123456789") == ""
}

// listStoredNames returns the names of the files in dir that are not also embedded.
func (in inputFiles) listStoredNames() (names []string) {
	entries, _ := os.ReadDir(in.dir) // the directory does not exist for most sessions
	for _, entry := range entries {
		if _, embedded := in.embeddedFiles[entry.Name()]; !embedded && isInputName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (in inputFiles) readFile(name string, use func(io.Reader) error) error {
	if data, embedded := in.embeddedFiles[name]; embedded {
		return use(bytes.NewReader(data))
	}
	file, err := os.Open(filepath.Join(in.dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func (in inputFiles) copyTo(makeDir func() (string, error)) (paths []string, err error) {
	for _, name := range append(slices.Sorted(maps.Keys(in.embeddedFiles)), in.listStoredNames()...) {
		dir, err := makeDir()
		if err != nil {
			return paths, err
		}
		path := filepath.Join(dir, name)
		switch err := in.readFile(name, func(r io.Reader) error { return writeNewFile(path, r) }); {
		case err == nil:
			paths = append(paths, path)
		case !errors.Is(err, fs.ErrExist):
			return paths, err
		}
	}
	return paths, nil
}

func writeNewFile(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Close()); err != nil {
		// Remove the partial file, so that it is not mistaken for a complete copy.
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Export writes the session file to w, without a truncated last line, followed by one record per stored input file.
func (l *Log) Export(w io.Writer) error {
	const lineOverhead = 200
	names := l.inputs.listStoredNames()
	size := int64(len(l.data))
	for _, name := range names {
		info, err := os.Stat(filepath.Join(l.inputs.dir, name))
		if err != nil {
			return err
		}
		size += info.Size()*4/3 + lineOverhead
	}
	if size > MaxSize {
		return fmt.Errorf("the session and its input files exceed the import limit of %d MiB; move files out of %s and copy them separately", MaxSize>>20, l.inputs.dir)
	}
	_, err := w.Write(ensureTrailingNewline(l.data))
	for _, name := range names {
		if err == nil {
			err = l.inputs.readFile(name, func(r io.Reader) error { return l.exportInput(w, name, r) })
		}
	}
	return err
}

// exportInput streams the JSON encoding of an input [logRecord], to avoid buffering a large file.
func (l *Log) exportInput(w io.Writer, name string, content io.Reader) error {
	out := bufio.NewWriterSize(w, 64<<10) // Flush returns the first write error
	fmt.Fprintf(out, `{"input":{"name":%q,"data":"`, name)
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	if _, err := io.Copy(encoder, content); err != nil {
		return err
	}
	_ = encoder.Close()
	fmt.Fprintf(out, `"},"time":%q}`+"\n", l.records[0].Time.Format(time.RFC3339Nano))
	return out.Flush()
}
