// Package attachment detects and validates the images and PDFs that are sent to models.
package attachment

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path/filepath"

	"github.com/errand/errand/llm"
)

// maxPDFSize is the strictest limit among providers. A larger PDF would fail
// every later request of the session, so it is rejected when it is read.
const maxPDFSize = 20 << 20

// Validate checks in-memory media against the limits, and returns it with the
// MIME type detected from its data.
func Validate(media llm.Media) (llm.Media, error) {
	validatedMedia, err := Read(bufio.NewReader(bytes.NewReader(media.Data)), cmp.Or(media.Name, "attachment"))
	if validatedMedia == nil {
		return media, cmp.Or(err, fmt.Errorf("it is not a PDF, or a PNG, JPEG, GIF or WebP image (detected type: %s)", http.DetectContentType(media.Data)))
	}
	return *validatedMedia, nil
}

// Read reads an image or a PDF from r and scales a large image down; name identifies it in errors.
// For any other content, Read consumes nothing and returns nil.
func Read(r *bufio.Reader, name string) (*llm.Media, error) {
	header, _ := r.Peek(512)
	media := &llm.Media{MIME: http.DetectContentType(header), Name: filepath.Base(name)}
	limit := maxImageFileBytes
	hint := "downscale it first"
	switch media.MIME {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
	case "application/pdf":
		limit = maxPDFSize
		hint = "split it or extract its text first"
	default:
		return nil, nil
	}
	var err error
	media.Data, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(media.Data) > limit {
		return nil, fmt.Errorf("%s exceeds the size limit of %.4g MiB; %s", name, float64(limit)/(1<<20), hint)
	}
	if media.IsImage() {
		if err := scaleImage(media, name); err != nil {
			return nil, err
		}
	}
	return media, nil
}
