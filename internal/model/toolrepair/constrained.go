package toolrepair

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
)

// The final answer is written as a call too, so that one grammar covers every reply.
const (
	answerToolName = "FinalAnswer"
	answerSchema   = `{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`
	// nextStepReminder follows each result. Without it, a model repeats its last call.
	nextStepReminder = "If the task is done, call " + answerToolName + ". If not, take the next step."
)

// WithGrammar returns a provider for a server that cannot format or parse the
// model's tool calls. The tools are described in the system prompt, and a JSON
// Schema constrains each reply to exactly one well-formed call.
func WithGrammar(provider llm.Provider) llm.Provider { return constrainedProvider{provider} }

type constrainedProvider struct{ provider llm.Provider }

func (p constrainedProvider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	constrainedRequest := *req
	constrainedRequest.Tools = nil
	constrainedRequest.Messages = convertToPlainTurns(req.Messages, len(req.Tools) > 0)
	if len(req.Tools) == 0 {
		return p.provider.Stream(ctx, &constrainedRequest, onDelta)
	}
	specs := append(slices.Clone(req.Tools), llm.ToolSpec{
		Name: answerToolName, Description: "Give the final answer, once the task is done.", Schema: json.RawMessage(answerSchema),
	})
	constrainedRequest.System = strings.TrimSpace(req.System + "\n\n" + describeTools(specs))
	constrainedRequest.ReplySchema = buildCallSchema(specs)
	reply, err := p.provider.Stream(ctx, &constrainedRequest, ForwardReasoning(onDelta))
	if err != nil {
		return nil, err
	}
	calls, isComplete := parseCalls(reply.Message.Text())
	switch {
	case !isComplete || len(calls) != 1 || reply.Stop != llm.StopEndTurn:
	case calls[0].Name == answerToolName:
		args, _ := parseObject(calls[0].Args)
		value, _ := args.lookupValue("text")
		answer, _ := unquoteJSON(value)
		reply = ReplaceContent(reply, answer)
	default:
		reply = ReplaceContent(reply, "", calls...)
	}
	if text := reply.Message.Text(); text != "" && onDelta != nil {
		onDelta(llm.Delta{Text: text})
	}
	return reply, nil
}

func describeTools(specs []llm.ToolSpec) string {
	var text strings.Builder
	text.WriteString("You have these tools:\n")
	for _, spec := range specs {
		fmt.Fprintf(&text, "- %s(%s): %s\n", spec.Name, describeParameters(spec.Schema), strings.TrimSpace(spec.Description))
	}
	text.WriteString("\nEach reply is one call, as JSON: " + formatCall("TOOL", "{...}") + ". Its result comes in the next message.")
	return text.String()
}

// describeParameters lists the parameter names if all are required strings with
// no further keywords, and otherwise returns the schema itself.
func describeParameters(schema json.RawMessage) string {
	var root struct {
		Properties map[string]json.RawMessage
		Required   []string
	}
	if json.Unmarshal(schema, &root) != nil || len(root.Properties) != len(root.Required) ||
		slices.ContainsFunc(root.Required, func(name string) bool { return string(root.Properties[name]) != `{"type":"string"}` }) {
		return string(schema)
	}
	return strings.Join(root.Required, ", ")
}

// buildCallSchema returns a JSON Schema that matches one call of any of specs.
func buildCallSchema(specs []llm.ToolSpec) json.RawMessage {
	alternatives := make([]string, len(specs))
	for i, spec := range specs {
		schema := string(spec.Schema)
		// A reference would resolve against the wrong root once the schema is nested.
		if schema == "" || strings.Contains(schema, `"$ref"`) {
			schema = `{"type":"object"}`
		}
		alternatives[i] = fmt.Sprintf(`{"type":"object","properties":{"name":{"const":%s},"arguments":%s},`+
			`"required":["name","arguments"],"additionalProperties":false}`, quoteJSON(spec.Name), schema)
	}
	return json.RawMessage(`{"anyOf":[` + strings.Join(alternatives, ",") + `]}`)
}

func formatCall(name, args string) string {
	return `{"name": ` + quoteJSON(name) + `, "arguments": ` + args + `}`
}

// convertToPlainTurns rewrites history for a template that supports only
// alternating user and assistant messages.
func convertToPlainTurns(history []*llm.Message, answersAreCalls bool) []*llm.Message {
	var turns []*llm.Message
	for i, message := range history {
		role := llm.User
		text := message.Text()
		switch message.Role {
		case llm.Tool:
			text = "Result of " + message.CallName + ":\n" + text
			isLastResult := i+1 == len(history) || history[i+1].Role != llm.Tool
			if answersAreCalls && isLastResult {
				text += "\n\n" + nextStepReminder
			}
		case llm.Assistant:
			role = llm.Assistant
			text = formatAssistantMessage(message, answersAreCalls)
		}
		if len(turns) == 0 || turns[len(turns)-1].Role != role {
			turns = append(turns, &llm.Message{Role: role})
		} else {
			text = "\n\n" + text
		}
		turn := turns[len(turns)-1]
		turn.Blocks = append(turn.Blocks, llm.Blocks(text)...)
		for _, block := range message.Blocks {
			if block.Type == llm.MediaBlock {
				turn.Blocks = append(turn.Blocks, block)
			}
		}
	}
	return turns
}

func formatAssistantMessage(message *llm.Message, answersAreCalls bool) string {
	var lines []string
	for _, call := range message.Calls() {
		lines = append(lines, formatCall(call.Name, string(call.Input())))
	}
	switch {
	case len(lines) > 0:
		return strings.Join(lines, "\n")
	case answersAreCalls:
		return formatCall(answerToolName, `{"text": `+quoteJSON(message.Text())+`}`)
	}
	return message.Text()
}
