package wire

import (
	"io"
	"net"
	"slices"

	"github.com/errand/errand/llm"
)

// The JSON fields that make Claude cache a request up to the block that contains
// them, for five minutes and for one hour.
const (
	CacheMarker     = `,"cache_control":{"type":"ephemeral"}`
	LongCacheMarker = `,"cache_control":{"type":"ephemeral","ttl":"1h"}`
)

// SelectCacheMarker returns the marker for req, or "" if req.NoCache is set.
func SelectCacheMarker(req *llm.Request) string {
	switch {
	case req.NoCache:
		return ""
	case req.LongCache:
		return LongCacheMarker
	}
	return CacheMarker
}

// Body is a JSON request whose last field is the message list, so that each request has
// the previous one as a prefix. It references its segments without copying them.
type Body struct {
	segments    net.Buffers
	size        int64
	hasElements bool
}

// NewBody returns a body that holds the fields of params, followed by an open array
// named listName.
func NewBody(params any, listName string) (*Body, error) {
	fields, err := marshalUnescaped(params)
	if err != nil {
		return nil, Errorf(llm.Rejected, "cannot encode the request: %v", err)
	}
	fields = fields[:len(fields)-1]
	if len(fields) > 1 {
		fields = append(fields, ',')
	}
	return new(Body).AppendBytes(fields).AppendString(`"` + listName + `":[`), nil
}

// AppendBytes appends encoded JSON. The caller must not modify data afterward.
func (b *Body) AppendBytes(data []byte) *Body {
	b.segments = append(b.segments, data)
	b.size += int64(len(data))
	return b
}

// AppendString appends literal JSON.
func (b *Body) AppendString(literal string) *Body { return b.AppendBytes([]byte(literal)) }

// StartElement starts an array element, adding a comma if it is not the first.
func (b *Body) StartElement() *Body {
	if b.hasElements {
		b.AppendString(",")
	}
	b.hasElements = true
	return b
}

// AppendJoined appends segments with separator between them.
func (b *Body) AppendJoined(separator string, segments [][]byte) *Body {
	separatorBytes := []byte(separator)
	for i, segment := range segments {
		if i > 0 {
			b.AppendBytes(separatorBytes)
		}
		b.AppendBytes(segment)
	}
	return b
}

// AppendElements appends each segment as an array element.
func (b *Body) AppendElements(segments [][]byte) {
	for _, segment := range segments {
		b.StartElement().AppendBytes(segment)
	}
}

// MarkCache inserts marker, which may be empty, before closingDelimiters. The last segment
// must end with closingDelimiters.
func (b *Body) MarkCache(marker, closingDelimiters string) {
	lastSegment := &b.segments[len(b.segments)-1]
	*lastSegment = (*lastSegment)[:len(*lastSegment)-len(closingDelimiters)]
	b.size -= int64(len(closingDelimiters))
	b.AppendString(marker + closingDelimiters)
}

// Close terminates the array and the enclosing object.
func (b *Body) Close() *Body { return b.AppendString("]}") }

// Reader returns a new reader of the whole body.
func (b *Body) Reader() io.Reader {
	segments := slices.Clone(b.segments) // Reading a net.Buffers modifies the slice.
	return &segments
}
