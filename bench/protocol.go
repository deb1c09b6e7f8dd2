//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/tidwall/gjson"
)

// runTwoWay runs cmd and acts as the host of the two-way protocol.
func runTwoWay(cmd *exec.Cmd, m *scriptedModel) (end runRecord, err error) {
	prompt, err := formatUserMessage(m.trial)
	if err != nil {
		return end, err
	}
	cmd.Args = append(cmd.Args, m.flags...)
	var initRequest string
	switch m.host {
	case rolePermissionPrompts:
		cmd.Args = append(cmd.Args, "--permission-prompt-tool=stdio")
	case roleHook:
		initRequest = formatControlRequest("initialize", `"hooks":{"PreToolUse":[{"hookCallbackIds":["h"]}]}`)
	case roleTool:
		initRequest = formatControlRequest("initialize", `"sdkMcpServers":["host"]`)
	}
	var output, stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	end.startTime = time.Now()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return end, err
	}

	fmt.Fprint(stdin, initRequest, prompt)
	m.onInterrupt(func() { fmt.Fprint(stdin, formatControlRequest("interrupt", `"cancel_queued":true`)) })
	lines := newLineScanner(io.TeeReader(stdout, &output))
	for remaining := m.followUps; lines.Scan(); {
		switch line := lines.Bytes(); gjson.GetBytes(line, "type").Str {
		case "control_request":
			fmt.Fprintf(stdin, `{"type":"control_response","response":{"subtype":"success","request_id":%s,"response":%s}}`+"\n",
				gjson.GetBytes(line, "request_id").Raw, formatHostResponse(gjson.GetBytes(line, "request")))
		case "result":
			remaining--
			if remaining < 0 {
				err = stdin.Close()
			} else {
				fmt.Fprint(stdin, prompt)
			}
		}
	}
	err = errors.Join(err, lines.Err(), m.verifyExit(cmd.Wait()))
	end.endTime = time.Now()
	end.output = output.String() + stderr.String()
	return end, err
}

func formatControlRequest(subtype, members string) string {
	return fmt.Sprintf(`{"type":"control_request","request_id":%[1]q,"request":{"subtype":%[1]q,%[2]s}}`+"\n", subtype, members)
}

func formatUserMessage(t trial) (string, error) {
	content := fmt.Sprintf(`{"type":"text","text":%q}`, t.prompt+t.input)
	if t.imagePath != "" {
		image, err := os.ReadFile(t.imagePath)
		if err != nil {
			return "", err
		}
		content += `,{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + base64.StdEncoding.EncodeToString(image) + `"}}`
	}
	return `{"type":"user","message":{"role":"user","content":[` + content + "]}}\n", nil
}

func formatHostResponse(request gjson.Result) string {
	switch request.Get("subtype").Str {
	case "can_use_tool":
		return `{"behavior":"allow"}`
	case "hook_callback":
		return hookOutput
	}
	message := request.Get("message")
	result := `{}`
	switch message.Get("method").Str {
	case "initialize":
		result = fmt.Sprintf(`{"protocolVersion":%s,"capabilities":{"tools":{}},"serverInfo":{"name":"host","version":"1"}}`, message.Get("params.protocolVersion").Raw)
	case "tools/list":
		result = `{"tools":[{"name":"add","inputSchema":{"type":"object"}}]}`
	case "tools/call":
		result = fmt.Sprintf(`{"content":[{"type":"text","text":"%d"}]}`, message.Get("params.arguments.a").Int()+message.Get("params.arguments.b").Int())
	}
	return fmt.Sprintf(`{"mcp_response":{"jsonrpc":"2.0","id":%s,"result":%s}}`, cmp.Or(message.Get("id").Raw, "0"), result)
}

func newLineScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), 64<<20)
	return lines
}
