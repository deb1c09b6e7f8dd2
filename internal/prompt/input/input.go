// Package input formats the piped input and attached files of a prompt. Text that does
// not fit the context window is stored in a file that the model can search.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/llm"
)

// MaxPipedBytes is the maximum size of piped input, in bytes.
const MaxPipedBytes = 256 << 20

// ErrTooLarge is returned for piped input that exceeds MaxPipedBytes.
var ErrTooLarge error = &agent.Failure{Reason: agent.BadUsage, Message: "stdin exceeds the size limit of 256 MiB; write it to a file in the workspace, and put its path in the prompt"}

const (
	pipedLabel = "Piped stdin"
	fileLabel  = "File "
	// previewBytes is the size of the excerpt of a stored input that the prompt includes.
	previewBytes = 2000
)

// Formatter formats the input of one prompt.
type Formatter struct {
	// Window is the model's context window in tokens, or zero if it is unknown.
	Window int
	// Searchable reports that the model has a tool that can search a file.
	Searchable bool
	// Dir creates the directory for stored input, and SaveFile saves a stored file with the session.
	Dir      func() (string, error)
	SaveFile func(*os.File) error
	Masker   *secret.Masker
	Warn     func(text string)
}

// MaxInlineBytes returns the maximum bytes of inline input: about half of the context window.
func (p Formatter) MaxInlineBytes() int {
	const assumedWindow = 128_000
	return cmp.Or(p.Window, assumedWindow) / 2 * llm.BytesPerToken
}

// FormatPiped reads input until EOF and formats it. If isPrompt is set, it adds no label or fence.
func (p Formatter) FormatPiped(input io.Reader, isPrompt bool) (string, error) {
	limitedReader := &io.LimitedReader{R: input, N: MaxPipedBytes + 1}
	text, err := p.formatInput(textfile.NewReader(limitedReader), pipedLabel, isPrompt, p.MaxInlineBytes())
	if limitedReader.N == 0 {
		err = ErrTooLarge
	}
	return text, err
}

// FormatLiteral formats a prompt that comes from a third party, storing it in a file if it is too large.
func (p Formatter) FormatLiteral(text string) (string, error) {
	return p.formatInput(strings.NewReader(text), "The prompt", true, p.MaxInlineBytes())
}

// FormatFile formats an attached file. It stores text that exceeds maxBytes instead of inlining it.
func (p Formatter) FormatFile(name, text string, maxBytes int) (string, error) {
	if strings.TrimSpace(text) == "" {
		p.Warn(name + " is empty")
		return fileLabel + name + " is empty.", nil
	}
	return p.formatInput(strings.NewReader(text), fileLabel+name, false, maxBytes)
}

func (p Formatter) formatInput(input io.Reader, label string, omitLabel bool, maxBytes int) (string, error) {
	inlineLimit := max(maxBytes, 2*previewBytes)
	head, err := io.ReadAll(io.LimitReader(input, int64(inlineLimit)+1))
	text := string(head)
	switch invalidCount := strings.Count(text, "\uFFFD"); {
	case err != nil:
		return "", agent.Fail(agent.BadUsage, "%s cannot be read: %v", label, err)
	case invalidCount+strings.Count(text, "\x00") > utf8.RuneCountInString(text)/4:
		return "", agent.Fail(agent.BadUsage, "%s is not text; send UTF-8, or UTF-16 with a BOM, and attach images and PDFs with --file", label)
	case invalidCount > 0:
		p.Warn(label + " contains bytes that are not UTF-8, which are replaced with \uFFFD")
	}
	switch {
	case len(head) > inlineLimit:
		return p.storeInput(head, input, label)
	case strings.TrimSpace(text) == "":
		return "", nil
	case omitLabel:
		return text, nil
	default:
		return label + ":\n" + sanitize.Fence("", text), nil
	}
}

func (p Formatter) storeInput(head []byte, remainder io.Reader, label string) (string, error) {
	if !p.Searchable {
		return "", agent.Fail(agent.BadUsage, "%s exceeds the context window, and no enabled tool can search it; add --tools Read,Grep", label)
	}
	dir, err := p.Dir()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "input-*.txt")
	if err != nil {
		return "", err
	}
	size, err := p.copyMasked(file, io.MultiReader(bytes.NewReader(head), remainder))
	if err == nil && size < MaxPipedBytes {
		if err := p.SaveFile(file); err != nil {
			p.Warn(label + " is not saved with the session: " + err.Error())
		}
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return "", agent.Fail(agent.DuringExecution, "%s cannot be stored: %v", label, err)
	}
	p.Warn(label + " exceeds the context window, so the model will search it as a file")
	maskedHead := p.Masker.MaskText(string(head))
	return fmt.Sprintf("%s exceeds the inline limit (size: %d bytes). The full content is in %s; search it with Grep and Read. Preview:\n%s",
		label, size, filepath.ToSlash(file.Name()), sanitize.Fence("", strings.ToValidUTF8(maskedHead[:min(previewBytes, len(maskedHead))], ""))), nil
}

func (p Formatter) copyMasked(to io.StringWriter, source io.Reader) (size int, err error) {
	maskingStream := p.Masker.NewStream()
	buffer := make([]byte, 256<<10)
	for err == nil {
		var n int
		n, err = source.Read(buffer)
		size += n
		if _, err := to.WriteString(maskingStream.MaskChunk(string(buffer[:n]))); err != nil {
			return size, err
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = to.WriteString(maskingStream.Flush())
	}
	return size, err
}

// OffloadInputs returns message with its large inline inputs moved to files; the user's own
// text is unchanged. It handles inline input that overflowed, because the context
// window was unknown or the token estimate was too low.
func (p Formatter) OffloadInputs(message *llm.Message) *llm.Message {
	labelPattern := pipedLabel
	if !message.Note {
		labelPattern += "|" + fileLabel + ".+"
	}
	openingFence := regexp.MustCompile("(?m)^(" + labelPattern + "):\n(`{3,})\n")
	blocks := slices.Clone(message.Blocks)
	for i, block := range blocks {
		var rewrittenText strings.Builder
		remainder := block.Text
		for match := openingFence.FindStringSubmatch(remainder); match != nil; match = openingFence.FindStringSubmatch(remainder) {
			precedingText, fencedText, _ := strings.Cut(remainder, match[0])
			input, followingText, isClosed := strings.Cut(fencedText, "\n"+match[2])
			if !isClosed {
				break
			}
			replacement := remainder[len(precedingText) : len(remainder)-len(followingText)]
			if len(input) > 2*previewBytes {
				storageNotice, err := p.storeInput([]byte(input), strings.NewReader("\n"), match[1])
				if err == nil {
					replacement = storageNotice
				}
			}
			rewrittenText.WriteString(precedingText + replacement)
			remainder = followingText
		}
		blocks[i].Text = rewrittenText.String() + remainder
	}
	return message.With(blocks)
}
