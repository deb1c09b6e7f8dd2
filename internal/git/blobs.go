package git

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"
	"sync"
)

// Format is the hash function of a repository. The zero value is SHA-1.
type Format struct{ SHA256 bool }

// FormatKey is the config key that names the object format.
const FormatKey = "extensions.objectformat"

// FormatOf returns the format of the hexadecimal object ID id.
func FormatOf(id string) Format { return Format{len(id) == 2*sha256.Size} }

// Format returns the repository's object format. It is derived from the ID commit; if commit is empty, git is run.
func (r Repo) Format(ctx context.Context, commit string) Format {
	if commit != "" {
		return FormatOf(commit)
	}
	name, _ := r.ListConfig(ctx).Lookup(FormatKey)
	return Format{name == "sha256"}
}

func (f Format) newHash() hash.Hash {
	if f.SHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// BlobID returns the object ID of a blob that contains data.
func (f Format) BlobID(data []byte) string {
	return f.ComputeBlobID(bytes.NewReader(data), int64(len(data)))
}

var copyBufferPool = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// ComputeBlobID is BlobID for a reader of size bytes. After a read error, the result matches no blob.
func (f Format) ComputeBlobID(content io.Reader, size int64) string {
	sum := f.newHash()
	fmt.Fprintf(sum, "blob %d\x00", size)
	buffer := copyBufferPool.Get().(*[32 << 10]byte)
	defer copyBufferPool.Put(buffer)
	_, _ = io.CopyBuffer(sum, content, buffer[:])
	return hex.EncodeToString(sum.Sum(nil))
}

// ReadBlobs calls visit with the content of each blob in ids. It skips missing objects.
func (r Repo) ReadBlobs(ctx context.Context, ids []string, visitBlob func(id string, data []byte) error) error {
	return r.runCatFileBatch(ctx, "--batch", ids, func(id string, size int64, out io.Reader) error {
		data := make([]byte, size+1) // includes the trailing newline
		if _, err := io.ReadFull(out, data); err != nil {
			return err
		}
		return visitBlob(id, data[:size])
	})
}

// GetBlobSizes returns the size in bytes of each blob in ids. It omits missing objects.
func (r Repo) GetBlobSizes(ctx context.Context, ids []string) (map[string]int64, error) {
	sizes := make(map[string]int64, len(ids))
	return sizes, r.runCatFileBatch(ctx, "--batch-check", ids, func(id string, size int64, _ io.Reader) error {
		sizes[id] = size
		return nil
	})
}

func (r Repo) runCatFileBatch(ctx context.Context, mode string, ids []string, visitBlob func(id string, size int64, out io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(r.Run(ctx, strings.NewReader(strings.Join(ids, "\n")+"\n"), writer, "cat-file", "--buffer", mode+"=%(objectsize)"))
	}()
	out := bufio.NewReaderSize(reader, 64<<10)
	for _, id := range ids {
		line, err := out.ReadString('\n')
		if size, parseErr := strconv.ParseInt(strings.TrimSpace(line), 10, 64); err == nil && parseErr == nil {
			err = visitBlob(id, size, out)
		}
		if err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, out)
	return err
}
