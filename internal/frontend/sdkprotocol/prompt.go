package sdkprotocol

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

// queuedPrompt is a prompt in the session's queue.
type queuedPrompt struct {
	errand.Prompt
	id string
	// parseFailure is set if the prompt is invalid. The turn then fails immediately, but still produces a
	// result.
	parseFailure *agent.Failure
}

// contentBlock is a content block of a prompt, in Anthropic's format.
type contentBlock struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Title  string `json:"title"`
	Source struct {
		Type string `json:"type"`
		Data string `json:"data"`
	} `json:"source"`
}

func parsePrompt(line inputLine) queuedPrompt {
	p := queuedPrompt{id: line.UUID}
	if err := p.decodeContent(line); err != nil {
		return queuedPrompt{id: line.UUID, parseFailure: agent.Fail(agent.BadUsage, "invalid prompt on line %d of stdin: %v", line.lineNumber, err)}
	}
	p.Literal = line.Verbatim
	return p
}

func (p *queuedPrompt) decodeContent(line inputLine) error {
	content := line.Message.Content
	switch {
	case line.err != nil:
		return line.err
	case line.Message.Role != "" && line.Message.Role != "user":
		return fmt.Errorf("message.role must be user, got %.40q", line.Message.Role)
	case line.ShouldQuery != nil && !*line.ShouldQuery:
		return errors.New("errand does not support shouldQuery: false; send the text with the next prompt")
	case len(content) > 0 && content[0] == '"':
		return decodeJSON(content, &p.Text)
	case len(content) == 0 || content[0] != '[':
		return fmt.Errorf(`"message.content" must be a string or a list of blocks, got %.40q`, string(content))
	}
	var blocks []contentBlock
	if err := decodeJSON(content, &blocks); err != nil {
		return err
	}
	var texts []string
	for i, b := range blocks {
		switch {
		case b.Type == "text":
			texts = append(texts, b.Text)
		case b.Type == "document" && b.Source.Type == "text":
			texts = append(texts, b.Source.Data)
		default:
			media, err := b.decodeMedia()
			if err != nil {
				return fmt.Errorf("block %d: %w", i+1, err)
			}
			p.Media = append(p.Media, media)
		}
	}
	p.Text = strings.Join(texts, "\n\n")
	return nil
}

// decodeMedia decodes an image or document block. It omits the media type, which the agent detects
// from the content.
func (b contentBlock) decodeMedia() (llm.Media, error) {
	switch {
	case b.Type != "image" && b.Type != "document":
		return llm.Media{}, fmt.Errorf("type must be text, image or document, got %.40q", b.Type)
	case b.Source.Type != "base64":
		return llm.Media{}, fmt.Errorf("source.type must be base64, got %.40q", b.Source.Type)
	}
	data, err := base64.StdEncoding.DecodeString(b.Source.Data)
	return llm.Media{Name: b.Title, Data: data}, err
}
