package errand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

const (
	defaultSubagent = "code"
	// exploreSubagent uses the cheap model if the main model is "auto".
	exploreSubagent = "explore"
	maxReportBytes  = 40_000
)

type subagentInput struct {
	Prompt string `json:"prompt"`
	Type   string `json:"subagent_type"`
}

func (in subagentInput) findDefinition(loadedProject *project.Project) (*project.Agent, error) {
	return loadedProject.Agent(cmp.Or(in.Type, defaultSubagent))
}

// newSubagentTool returns the Agent tool. contextWindow limits the length of its list of definitions.
func newSubagentTool(loadedProject *project.Project, contextWindow int) tool.Tool {
	description := "Hand a large, separate job to a subagent, which sees only the prompt and reports back. Several run at once. Types:" +
		loadedProject.AgentListing(contextWindow)
	return tool.New(tool.Def[subagentInput]{
		Name: tools.Agent, Description: description, Concurrent: true,
		Schema: `{"type":"object","properties":{"prompt":{"type":"string"},"subagent_type":{"type":"string"}},"required":["prompt"]}`,
		Needs: func(in subagentInput) ([]tool.Access, error) {
			if isBlank(in.Prompt) {
				return nil, errors.New("prompt must not be empty; describe the subagent's task")
			}
			definition, err := in.findDefinition(loadedProject)
			if err != nil {
				return nil, err
			}
			accesses := []tool.Access{{Kind: tool.Invoke, Target: definition.Name}}
			if alias := project.ClaudeName(definition.Name); alias != "" { // permission rules may match the definition's name or its alias
				accesses = append(accesses, tool.Access{Kind: tool.Invoke, Target: alias})
			}
			return accesses, nil
		},
		Run: runSubagent,
	})
}

// runSubagent returns a failure as a failed result, unless it must end the whole run, as an exhausted budget does.
func runSubagent(ctx context.Context, call *tool.Call, in subagentInput) (tool.Result, error) {
	run := getInvocation(call).run
	definition, err := in.findDefinition(run.project)
	if err != nil {
		return tool.Result{}, err
	}
	model, err := selectSubagentModel(ctx, run, definition)
	if err != nil {
		return tool.Result{}, err
	}
	c := newSubagentConversation(run.mainConversation, call.ID, definition, model)
	answer, err := runSubagentLoop(ctx, run, c, in.Prompt)
	failure := agent.FailureOf(ctx, err)
	switch {
	case failure == nil:
		return tool.Result{Text: tool.Clip(run.maskText(answer.Text), maxReportBytes)}, nil
	case failure.Reason == agent.OverBudget, failure.Reason == agent.MaxCost, failure.Reason == agent.Interrupted, c.hooks.HasHalted():
		return tool.Result{}, failure
	}
	return tool.Result{Failed: true, Text: "The subagent failed: " + failure.Message}, nil
}

func selectSubagentModel(ctx context.Context, run *promptRun, definition *project.Agent) (llm.Model, error) {
	switch {
	case definition.Model != "":
		model, err := run.models.Resolve(ctx, definition.Model)
		if err == nil || ctx.Err() != nil {
			return model, err
		}
		// A definition that was written for another product may name a model that is not configured.
		run.events.emitWarning(fmt.Sprintf("the subagent %s uses its parent's model: %v", definition.Name, err))
	case definition.Name == exploreSubagent && run.models.Cheap != nil:
		return *run.models.Cheap, nil
	}
	return run.mainLoop.Model, nil
}

// newSubagentConversation returns a conversation whose permissions and tools are a subset of parent's.
func newSubagentConversation(parent *conversation, callID string, definition *project.Agent, model llm.Model) *conversation {
	c := newConversation(parent.services, agent.Scope{Parent: callID}, definition, parent.gate.NewChild(definition.Limits), model, nil)
	c.callableTools = slices.DeleteFunc(c.callableTools, func(t tool.Tool) bool {
		_, parentHasTool := parent.findTool(t.Name)
		return !parentHasTool
	})
	return c
}

func runSubagentLoop(ctx context.Context, run *promptRun, c *conversation, prompt string) (agent.Answer, error) {
	defer c.revokeSkillRules()
	loop := c.newLoop(run)
	if model := loop.Model; model.Name != run.mainLoop.Model.Name {
		loop.Model = run.mainLoop.Model // the notice names the previous model
		loop.SwitchModel(model, "for the subagent "+c.definition.Name)
	}
	loop.Request.Reasoning = cmp.Or(c.definition.Reasoning, loop.Request.Reasoning)
	loop.Review = c.hooks.NewStopReviewer(hook.SubagentStop)
	message := &llm.Message{Role: llm.User, Blocks: llm.Blocks(prompt), Pinned: true}
	return loop.Run(ctx, append(c.buildContextMessages(run.message, true), message)...)
}
