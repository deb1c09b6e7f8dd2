package sdkprotocol

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/mcp"
)

var validToolNamePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-]{1,64}$`) })

// mcpServerDefinition is an MCP server configuration in the host's JSON format.
type mcpServerDefinition struct {
	mcp.ServerConfig
	TimeoutMS float64 `json:"timeout"`
	Tools     []struct {
		Name   string `json:"name"`
		Policy string `json:"permission_policy"`
	} `json:"tools"`
}

func (initRequest initializeRequest) addServers(o *errand.Options) error {
	servers := map[string]mcpServerDefinition{}
	maps.Copy(servers, initRequest.MCPServers)
	for _, name := range initRequest.InProcess {
		inProcess := initRequest.InProcessConfigs[name]
		inProcess.Type = "sdk"
		servers[name] = inProcess
	}
	if len(servers) == 0 {
		return nil
	}
	configs := map[string]mcp.ServerConfig{}
	for name, server := range servers {
		if server.TimeoutMS > 0 {
			server.ToolTimeout = server.TimeoutMS / 1000
		}
		configs[name] = server.ServerConfig
		for _, tool := range server.Tools {
			rule := tools.MCPPrefix + name + "__" + tool.Name
			// A tool whose name does not match this pattern is renamed for the providers, so the rule would not
			// match it.
			if !validToolNamePattern().MatchString(rule) {
				return fmt.Errorf("the name of a tool with a permission policy must be at most 64 letters, digits, _ or -, got %q", rule)
			}
			switch tool.Policy {
			case "always_ask":
				o.Ask = append(o.Ask, rule)
			case "always_deny":
				o.Deny = append(o.Deny, rule)
			}
		}
	}
	inlineConfig, err := json.Marshal(struct {
		Servers map[string]mcp.ServerConfig `json:"mcpServers"`
	}{configs})
	o.MCPConfig = append(o.MCPConfig, string(inlineConfig))
	return err
}
