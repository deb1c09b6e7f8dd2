// Package compose builds the user message of a prompt from its text, piped input and attachments.
package compose

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/async"
	"github.com/errand/errand/internal/prompt/attachment"
	"github.com/errand/errand/internal/prompt/input"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools/filetool"
	"github.com/errand/errand/llm"
)

// ErrEmpty is returned for a prompt without text or media.
var ErrEmpty error = &agent.Failure{Reason: agent.BadUsage, Message: `a prompt is required; pass it as an argument, as in errand -p "fix the failing test", or on stdin`}

// Input holds the parts of a prompt.
type Input struct {
	Text string
	// Literal disables the expansion of /name and @path in Text.
	Literal bool
	Files   []string
	Media   []llm.Media
	Piped   io.Reader
}

// Composer builds user messages for one model.
type Composer struct {
	Model  llm.Model
	Masker *secret.Masker
	// NewFormatter is called after ExpandCommand, because a skill can enable tools.
	NewFormatter func() input.Formatter
	// ExpandCommand replaces a leading /name with the skill's instructions.
	ExpandCommand func(text string) string
	// ExpandPath returns the absolute path for a file name.
	ExpandPath func(name string) string
	// CanRead reports whether the model may read path without approval.
	CanRead func(path string) bool
}

// BuildMessage returns in as a pinned user message with its secrets masked.
func (c Composer) BuildMessage(ctx context.Context, in Input) (*llm.Message, error) {
	text, mentionedFiles, err := c.expandText(in)
	if err != nil {
		return nil, err
	}
	var media []llm.Media
	for i, mediaItem := range in.Media {
		validatedMedia, err := attachment.Validate(mediaItem)
		if err != nil {
			return nil, agent.Fail(agent.BadUsage, "cannot attach image or document %d: %v", i+1, err)
		}
		media = append(media, validatedMedia)
	}
	parts := []string{text}
	if in.Piped != nil {
		pipedText, err := c.ReadPiped(ctx, in.Piped, isBlank(text))
		if err != nil {
			return nil, err
		}
		parts = append(parts, pipedText)
	}
	parts = slices.DeleteFunc(parts, isBlank)
	if len(parts) == 0 && len(media) == 0 {
		return nil, ErrEmpty
	}
	remainingBytes := c.NewFormatter().MaxInlineBytes() - len(strings.Join(parts, ""))
	for _, name := range slices.Concat(in.Files, mentionedFiles) {
		file, err := async.Await(ctx, func() (llm.Block, error) { return c.loadFile(name, remainingBytes) })
		switch {
		case err != nil:
			return nil, err
		case file.Media != nil:
			media = append(media, *file.Media)
		default:
			parts = append(parts, file.Text)
			remainingBytes -= len(file.Text)
		}
	}
	for _, mediaItem := range media {
		if !c.Model.Takes(mediaItem) {
			return nil, agent.Fail(agent.BadUsage, "%s cannot read %s (%s); select a model that can, or provide it as text", c.Model.Name, cmp.Or(mediaItem.Name, "the attachment"), mediaItem.MIME)
		}
	}
	text = c.Masker.MaskText(strings.Join(parts, "\n\n"))
	return &llm.Message{Role: llm.User, Blocks: llm.Blocks(text, media...), Pinned: true}, nil
}

// ReadPiped is [input.Formatter.FormatPiped], but returns as soon as ctx is canceled.
func (c Composer) ReadPiped(ctx context.Context, pipedInput io.Reader, isPrompt bool) (string, error) {
	formatter := c.NewFormatter()
	return async.Await(ctx, func() (string, error) { return formatter.FormatPiped(pipedInput, isPrompt) })
}

// loadFile returns a file as media or as formatted text. Text over maxBytes is stored instead of inlined.
func (c Composer) loadFile(name string, maxBytes int) (file llm.Block, err error) {
	path := c.ExpandPath(name)
	c.Masker.ReadFile(path)
	file.Text, file.Media, err = filetool.LoadAttachment(path)
	if err != nil {
		return file, agent.Fail(agent.BadUsage, "cannot attach %s: %v", name, err)
	}
	if file.Media == nil {
		file.Text, err = c.NewFormatter().FormatFile(name, file.Text, maxBytes)
	}
	return file, err
}

func (c Composer) expandText(in Input) (text string, mentionedFiles []string, err error) {
	if in.Literal {
		text, err = c.NewFormatter().FormatLiteral(in.Text)
		return text, nil, err
	}
	text = c.ExpandCommand(in.Text)
	return text, c.findMentionedFiles(text), nil
}

// findMentionedFiles returns the files that text names as @path. They are subject to
// CanRead, because a script may have inserted untrusted text into the prompt.
func (c Composer) findMentionedFiles(text string) (names []string) {
	for word := range strings.FieldsSeq(text) {
		name, isMention := strings.CutPrefix(strings.TrimRight(word, ".,;:!?)"), "@")
		if !isMention || slices.Contains(names, name) {
			continue
		}
		path := c.ExpandPath(name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !c.CanRead(path) {
			continue
		}
		if _, _, err := filetool.LoadAttachment(path); err == nil {
			names = append(names, name)
		}
	}
	return names
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
