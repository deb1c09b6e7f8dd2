package llmtest_test

import (
	"context"
	"fmt"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func ExampleProvider() {
	provider := llmtest.NewProvider(
		llmtest.Call("Weather", `{"city":"Oslo"}`),
		llmtest.Func(func(req *llmtest.Request) llmtest.Step {
			return llmtest.Say("It is " + req.Results()[0].Text() + ".")
		}),
	)
	ctx := context.Background()
	req := &llm.Request{Messages: []*llm.Message{llm.UserText("How cold is Oslo?")}}
	reply, _ := provider.Stream(ctx, req, nil)

	req.Messages = append(req.Messages, reply.Message)
	_, err := provider.Stream(ctx, req, nil)
	fmt.Println(err)

	call := reply.Message.Calls()[0]
	req.Messages = append(req.Messages, &llm.Message{Role: llm.Tool, CallID: call.ID, Blocks: llm.Blocks("-4 °C")})
	reply, _ = provider.Stream(ctx, req, nil)
	fmt.Println(reply.Message.Text())
	// Output:
	// messages: calls without a result: ["call_1"]
	// It is -4 °C.
}
