package mcp

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// ServerConfig is an entry of the "mcpServers" setting. Its strings may contain ${VAR} and
// ${VAR:-default}.
type ServerConfig struct {
	// Type is "stdio", "http" (or "streamable-http"), "sse" or "sdk". When it
	// is empty, Command means stdio and URL means http.
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Name is sent by SDK hosts and ignored. The map key is the server's name.
	Name string `json:"name,omitempty"`
	// Roots exposes the workspace directories to the server. It is off by default, because the
	// filesystem server would use them instead of the directories in Args.
	Roots bool `json:"roots,omitempty"`
	// Optional lets the run continue if this server fails to start.
	Optional bool `json:"optional,omitempty"`
	// Disabled prevents the server from starting.
	Disabled bool `json:"disabled,omitempty"`
	// ToolTimeout is the timeout of each tool call, in seconds.
	ToolTimeout float64 `json:"toolTimeout,omitempty"`
}

// Validate returns an error for the first invalid field of an enabled server.
func (c ServerConfig) Validate() error {
	switch kind := c.transportType(); {
	case c.Disabled:
	case c.ToolTimeout < 0:
		return fmt.Errorf(`"toolTimeout" must be a positive number of seconds, got %v`, c.ToolTimeout)
	case kind == "":
		return errors.New(`set either "command" or "url"`)
	case kind == "stdio" && c.Command == "":
		return errors.New(`a stdio server requires "command"`)
	case (kind == "http" || kind == "sse") && c.URL == "":
		return fmt.Errorf(`an %s server requires "url"`, kind)
	case kind != "stdio" && kind != "http" && kind != "sse" && kind != "sdk":
		return fmt.Errorf("the type %q is not supported; use stdio, http or sse", c.Type)
	}
	return nil
}

func (c ServerConfig) transportType() string {
	switch kind := strings.ToLower(strings.TrimSpace(c.Type)); {
	case kind == "streamable-http" || kind == "streamablehttp":
		return "http"
	case kind != "":
		return kind
	case c.Command != "" && c.URL == "":
		return "stdio"
	case c.URL != "" && c.Command == "":
		return "http"
	}
	return ""
}

var variablePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-([^}]*))?\}`)
})

// expandVariables returns c with its variable references expanded by lookupEnv. References to unset
// variables are left unchanged, and their names are returned.
func (c ServerConfig) expandVariables(lookupEnv func(string) (string, bool)) (_ ServerConfig, unsetNames []string) {
	expandText := func(text string) string {
		return variablePattern().ReplaceAllStringFunc(text, func(reference string) string {
			parts := variablePattern().FindStringSubmatch(reference)
			name := parts[1]
			hasDefault := parts[2] != ""
			value, isSet := lookupEnv(name)
			switch {
			case value == "" && hasDefault:
				return parts[3]
			case !isSet:
				unsetNames = append(unsetNames, name)
				return reference
			}
			return value
		})
	}
	expandAll := func(values map[string]string) map[string]string {
		expandedValues := make(map[string]string, len(values))
		for key, value := range values {
			expandedValues[key] = expandText(value)
		}
		return expandedValues
	}
	args := make([]string, len(c.Args))
	for i, arg := range c.Args {
		args[i] = expandText(arg)
	}
	c.Command = expandText(c.Command)
	c.Args = args
	c.Cwd = expandText(c.Cwd)
	c.URL = expandText(c.URL)
	c.Env = expandAll(c.Env)
	c.Headers = expandAll(c.Headers)
	return c, unsetNames
}

// parseEndpoint parses c.URL. The error omits the URL, which may contain a key.
func (c ServerConfig) parseEndpoint() (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New(`"url" must be an http:// or https:// URL`)
	}
	return endpoint, nil
}
