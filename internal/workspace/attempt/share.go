package attempt

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/errand/errand/internal/prompt/input"
)

// ShareReader returns a function that creates independent readers of piped, or nil readers if piped is
// nil. piped is read once, on the first Read.
func ShareReader(pipedReader io.Reader) func() io.Reader {
	if pipedReader == nil {
		return func() io.Reader { return nil }
	}
	readAll := sync.OnceValues(func() ([]byte, error) { return io.ReadAll(io.LimitReader(pipedReader, input.MaxPipedBytes+1)) })
	return func() io.Reader { return &sharedReader{readAll: readAll} }
}

// ShareLateReader is [ShareReader] for a reader that arrives later on late. It returns count channels, which
// each receive an independent reader.
func ShareLateReader(ctx context.Context, lateInput <-chan io.Reader, count int) []chan io.Reader {
	channels := make([]chan io.Reader, count)
	if lateInput == nil {
		return channels
	}
	for i := range channels {
		channels[i] = make(chan io.Reader, 1)
	}
	go func() {
		select {
		case pipedReader := <-lateInput:
			newReader := ShareReader(pipedReader)
			for _, channel := range channels {
				channel <- newReader()
			}
		case <-ctx.Done():
		}
	}()
	return channels
}

type sharedReader struct {
	readAll   func() ([]byte, error)
	remaining *bytes.Reader
}

func (r *sharedReader) Read(p []byte) (int, error) {
	if r.remaining == nil {
		data, err := r.readAll()
		if err != nil {
			return 0, err
		}
		r.remaining = bytes.NewReader(data)
	}
	return r.remaining.Read(p)
}
