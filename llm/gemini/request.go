package gemini

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// placeholderSignature replaces the signature of a tool call that another model
// generated.
const placeholderSignature = "skip_thought_signature_validator"

// requestParams holds all request fields except the contents.
type requestParams struct {
	Generation generationOptions `json:"generationConfig,omitzero"`
	Tools      []toolGroup       `json:"tools,omitempty"`
	System     turnContent       `json:"systemInstruction,omitzero"`

	ContinuationToken string `json:"continuationToken,omitempty"`
}

type generationOptions struct {
	MaxTokens   int             `json:"maxOutputTokens,omitempty"`
	Temperature *float64        `json:"temperature,omitempty"`
	Thinking    thinkingOptions `json:"thinkingConfig,omitzero"`
}

type thinkingOptions struct {
	IncludeThoughts bool   `json:"includeThoughts,omitempty"`
	Level           string `json:"thinkingLevel,omitempty"`
	Budget          *int   `json:"thinkingBudget,omitempty"`
}

type toolGroup struct {
	Functions []functionDeclaration `json:"functionDeclarations"`
}

type functionDeclaration struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"parametersJsonSchema"`
}

type turnContent struct {
	Parts []contentPart `json:"parts"`
}

type contentPart struct {
	Text      *string           `json:"text,omitempty"`
	IsThought bool              `json:"thought,omitempty"`
	Media     *inlineData       `json:"inlineData,omitempty"`
	Call      *functionCall     `json:"functionCall,omitempty"`
	Result    *functionResponse `json:"functionResponse,omitempty"`
	Signature string            `json:"thoughtSignature,omitempty"`
}

type inlineData struct {
	MIME string `json:"mimeType"`
	Data []byte `json:"data"`
}

type functionCall struct {
	ID   string          `json:"id,omitempty"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

type functionResponse struct {
	ID       string `json:"id,omitempty"`
	Name     string `json:"name"`
	Response struct {
		Output string `json:"output,omitempty"`
		Error  string `json:"error,omitempty"`
	} `json:"response"`
	Parts []contentPart `json:"parts,omitempty"`
}

// isGemini3OrLater reports whether the model uses thinking levels. Those models also
// require signed tool calls and accept media inside a result.
func (p *Provider) isGemini3OrLater() bool { return p.config.Thinking == ThinkingLevel }

func (p *Provider) buildBody(req *llm.Request, continuationToken string) (*wire.Body, error) {
	params := requestParams{Generation: generationOptions{req.MaxTokens, req.Temperature, p.buildThinkingOptions(req.Reasoning)}}
	params.ContinuationToken = continuationToken
	if !wire.IsBlank(req.System) {
		params.System.Parts = []contentPart{{Text: &req.System}}
	}
	var functions []functionDeclaration
	for _, spec := range req.Tools {
		functions = append(functions, functionDeclaration{spec.Name, spec.Description, wire.NormalizeSchema(spec.Schema)})
	}
	if functions != nil {
		params.Tools = []toolGroup{{functions}}
	}
	body, err := wire.NewBody(params, "contents")
	if err != nil {
		return nil, err
	}
	for _, turn := range p.codec.EncodeTurns(req.Messages) {
		turnPrefix := `{"role":"user","parts":[`
		if turn.Assistant {
			turnPrefix = `{"role":"model","parts":[`
		}
		// Results must be in a separate turn, with one part for each tool call.
		for _, parts := range [][][]byte{turn.Results, slices.Concat(turn.Media, turn.Content)} {
			if len(parts) > 0 {
				body.StartElement().AppendString(turnPrefix).AppendJoined(",", parts).AppendString("]}")
			}
		}
	}
	return body.Close(), nil
}

func (p *Provider) buildThinkingOptions(effort llm.Effort) thinkingOptions {
	options := thinkingOptions{IncludeThoughts: effort != llm.EffortOff}
	supportedEfforts := p.config.Efforts
	switch {
	case p.config.Thinking == ThinkingNone:
		return thinkingOptions{}
	case effort == "":
		return thinkingOptions{IncludeThoughts: p.config.IncludeThoughts}
	case p.config.Thinking == ThinkingBudget:
		options.Budget = new(wire.ThinkingBudget(wire.NearestEffort(effort, supportedEfforts)))
		return options
	case len(supportedEfforts) == 0:
		supportedEfforts = wire.BasicEfforts()
	}
	switch level := wire.NearestEffort(effort, supportedEfforts); level {
	case llm.EffortOff:
		options.Level = "MINIMAL"
	case llm.EffortMax:
		options.Level = "XHIGH"
	default:
		options.Level = strings.ToUpper(string(level))
	}
	return options
}

func (p *Provider) encodeMessage(m *llm.Message, sameOrigin bool) (content, media []byte) {
	if m.Role == llm.Assistant {
		return wire.EncodeItems(p.encodeOutputParts(wire.SelectReplayableBlocks(m, sameOrigin), sameOrigin)), nil
	}
	blocks := wire.SelectInputBlocks(m)
	if m.Role != llm.Tool {
		return wire.EncodeItems(encodeInputParts(blocks)), nil
	}
	r := &functionResponse{ID: selectServerCallID(m.CallID, sameOrigin), Name: wire.NormalizeCallName(m.CallName)}
	if text, _ := wire.SplitTextAndMedia(blocks); m.Failed {
		r.Response.Error = text
	} else {
		r.Response.Output = text
	}
	attachments := slices.DeleteFunc(encodeInputParts(blocks), func(p contentPart) bool { return p.Media == nil })
	if p.isGemini3OrLater() {
		r.Parts = attachments
		attachments = nil
	}
	return wire.EncodeJSON(contentPart{Result: r}), wire.EncodeItems(attachments)
}

func encodeInputParts(blocks []llm.Block) []contentPart {
	var parts []contentPart
	for _, b := range blocks {
		if b.Type == llm.MediaBlock {
			parts = append(parts, contentPart{Media: &inlineData{b.Media.MIME, b.Media.Data}})
		} else {
			parts = append(parts, contentPart{Text: &b.Text})
		}
	}
	return parts
}

func (p *Provider) encodeOutputParts(blocks []llm.Block, sameOrigin bool) []contentPart {
	var parts []contentPart
	mustSign := p.isGemini3OrLater() // Of parallel calls, only the first is signed.
	for _, b := range blocks {
		outputPart := contentPart{Signature: wire.DecodeOpaque[string](b)}
		if b.Type == llm.CallBlock {
			outputPart.Call = &functionCall{selectServerCallID(b.Call.ID, sameOrigin), wire.NormalizeCallName(b.Call.Name), b.Call.Input()}
			if mustSign {
				outputPart.Signature = cmp.Or(outputPart.Signature, placeholderSignature)
				mustSign = false
			}
		} else {
			outputPart.Text = &b.Text
			outputPart.IsThought = b.Type == llm.ThinkingBlock
		}
		parts = append(parts, outputPart)
	}
	return parts
}

// selectServerCallID returns id if this server generated it, and otherwise "". Vertex
// rejects other ids, and matches results without one by order.
func selectServerCallID(id string, sameOrigin bool) string {
	if !sameOrigin || wire.IsGeneratedID(id) {
		return ""
	}
	return id
}
