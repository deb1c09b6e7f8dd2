package filetool

import (
	"bufio"
	"fmt"
	"io"
	"os"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/prompt/attachment"
	"github.com/errand/errand/llm"
)

// LoadAttachment reads a file that the user attached, and returns either its text or its media. path may be
// a pipe, as from a shell's <(command).
func LoadAttachment(path string) (text string, media *llm.Media, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	r := bufio.NewReaderSize(file, textfile.SniffSize)
	media, err = attachment.Read(r, path)
	if media != nil || err != nil {
		return "", media, err
	}
	data, err := io.ReadAll(io.LimitReader(r, textfile.MaxSize+1))
	switch {
	case err != nil:
	case len(data) > textfile.MaxSize:
		err = fmt.Errorf("%s exceeds the limit of %d MiB; put its path in the prompt", path, textfile.MaxSize>>20)
	case textfile.IsBinary(data):
		err = fmt.Errorf("%s is not text, a PDF, or a PNG, JPEG, GIF or WebP image", path)
	default:
		text, _, err = textfile.Decode(data)
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}
	return textfile.ReplaceInvalid(text), nil, err
}
