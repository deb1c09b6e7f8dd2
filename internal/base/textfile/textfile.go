// Package textfile decodes text files by their byte order mark (BOM), or else as UTF-8.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the maximum decoded size in bytes of a file that this package reads.
const MaxSize = 16 << 20

// NewReader returns a reader that decodes r as UTF-8, or as UTF-16 if it has a BOM, and strips the BOM.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// Read returns the decoded text of path. It accepts only regular files, because a project could
// contain a symlink to a device or a FIFO that never reaches EOF.
func Read(path string) ([]byte, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	return readDecoded(path, NewReader)
}

// ReadStrict is like [Read], but invalid UTF-8 is an error. Use it for files that contain commands or rules.
func ReadStrict(path string) ([]byte, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	return ReadFileOrPipe(path)
}

// ReadFileOrPipe is like [ReadStrict], but also accepts a pipe, as from a shell's <(command). Use it for
// paths that the user supplied.
func ReadFileOrPipe(path string) ([]byte, error) {
	text, err := readDecoded(path, func(r io.Reader) io.Reader {
		return transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
	})
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("invalid UTF-8 on line %d; save it as UTF-8", 1+bytes.Count(text, []byte("\n")))}
	}
	return text, err
}

func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return err
}

func readDecoded(path string, decodeText func(io.Reader) io.Reader) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(decodeText(file), MaxSize+1))
	if len(text) > MaxSize {
		return nil, fmt.Errorf("%s exceeds the size limit of %d MiB", path, MaxSize>>20)
	}
	return text, err
}
