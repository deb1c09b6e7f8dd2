package llamaserver

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
)

// GGUF metadata value types that need special handling.
const (
	ggufUint32 = 4
	ggufString = 8
	ggufArray  = 9
)

// readContextLength returns the training context length in the GGUF file at path, or 0 if the metadata
// omits it. llama-server allocates memory for a larger context window but does not use it.
func readContextLength(path string) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	r := ggufReader{Reader: bufio.NewReader(file)}
	if r.readString(4) != "GGUF" {
		return 0, fmt.Errorf("%w: %s is not a GGUF file", ErrNoModel, path)
	}
	r.skipBytes(4 + 8) // the version and the number of tensors
	for n := r.readUint(8); n > 0 && !r.hasFailed; n-- {
		key := r.readString(r.readUint(8))
		kind := r.readUint(4)
		if kind == ggufUint32 && strings.Count(key, ".") == 1 && strings.HasSuffix(key, ".context_length") {
			return int(r.readUint(4)), nil
		}
		r.skipValues(kind, 1)
	}
	return 0, nil
}

// ggufReader returns zero values after its first read error.
type ggufReader struct {
	*bufio.Reader
	hasFailed bool
}

func (r *ggufReader) readString(size uint64) string {
	const maxKeyLength = 1 << 16
	data := make([]byte, min(size, maxKeyLength))
	if _, err := io.ReadFull(r, data); err != nil || size > maxKeyLength {
		r.hasFailed = true
		return ""
	}
	return string(data)
}

func (r *ggufReader) readUint(size uint64) uint64 {
	var data [8]byte
	copy(data[:], r.readString(size))
	return binary.LittleEndian.Uint64(data[:])
}

func (r *ggufReader) skipBytes(size uint64) {
	if _, err := r.Discard(int(size)); err != nil {
		r.hasFailed = true
	}
}

func (r *ggufReader) skipValues(kind, count uint64) {
	sizes := [...]uint64{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8}
	switch {
	case kind >= uint64(len(sizes)):
		r.hasFailed = true
	case kind == ggufString:
		for ; count > 0 && !r.hasFailed; count-- {
			r.skipBytes(r.readUint(8))
		}
	case kind == ggufArray:
		elementType := r.readUint(4)
		length := r.readUint(8)
		r.hasFailed = r.hasFailed || elementType == ggufArray
		if !r.hasFailed {
			r.skipValues(elementType, length)
		}
	default:
		r.skipBytes(sizes[kind] * count)
	}
}
