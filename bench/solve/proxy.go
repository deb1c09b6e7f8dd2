//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
)

// socketName is the relay's Unix socket, the only connection out of the agents' network namespace.
const socketName = "model.sock"

// startRelay proxies HTTP requests from socket to server, adding key as the bearer token.
func startRelay(socket string, server *url.URL, key string) (io.Closer, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	relay := &http.Server{Handler: &httputil.ReverseProxy{
		// llama.cpp closes the connection after a stream without sending "Connection: close".
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			r.Out.Header.Set("Authorization", "Bearer "+key)
		},
	}}
	go func() { _ = relay.Serve(listener) }() // returns when relay is closed
	return relay, nil
}

func newRelayTransport(socket string) http.RoundTripper {
	dialSocket := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	return &http.Transport{DisableKeepAlives: true, DialContext: dialSocket}
}

// requestLimits apply to every agent and override the values in its requests.
type requestLimits struct {
	maxRequests, maxOutputTokens int
	temperature                  float64
}

// tokenUsage counts a run's requests and tokens. input includes cached tokens.
type tokenUsage struct{ requests, input, output int }

// meteringProxy proxies one run's requests, enforces the limits and sums the token usage that the
// server reports.
type meteringProxy struct {
	limits    requestLimits
	transport http.RoundTripper
	// stop terminates a run that has exceeded the request limit.
	stop func()

	mu                     sync.Mutex
	usage                  tokenUsage
	lastRequest, lastReply []byte
}

func (m *meteringProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	body, err := io.ReadAll(r.Body)
	isCompletion := r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "completions")
	if isCompletion && err == nil {
		body, err = m.limits.applyTo(body)
	}
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	case isCompletion && m.usage.requests == m.limits.maxRequests:
		m.stop()
		http.Error(w, "out of turns", http.StatusBadRequest)
		return
	}
	req, _ := http.NewRequestWithContext(r.Context(), r.Method, "http://relay"+r.URL.RequestURI(), bytes.NewReader(body)) // the method and URI are already validated
	req.Header.Set("Content-Type", "application/json")
	reply, err := m.transport.RoundTrip(req)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	// Buffer the response, so that its usage is counted even if the agent disconnects early.
	data, _ := io.ReadAll(reply.Body)
	m.lastReply = data
	if isCompletion {
		m.lastRequest = body
		m.usage.addReply(data)
	}
	w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
	w.WriteHeader(reply.StatusCode)
	_, _ = w.Write(data)
}

func (l requestLimits) applyTo(body []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil || fields == nil {
		return body, err
	}
	limit := "max_tokens"
	if fields["max_completion_tokens"] != nil {
		limit = "max_completion_tokens"
	}
	fields[limit] = json.RawMessage(strconv.Itoa(l.maxOutputTokens))
	if l.temperature >= 0 {
		fields["temperature"] = strconv.AppendFloat(nil, l.temperature, 'f', -1, 64)
	}
	if string(fields["stream"]) == "true" {
		fields["stream_options"] = json.RawMessage(`{"include_usage":true}`)
	}
	return jsonv2.Marshal(fields, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
}

// addReply adds the last usage object in reply, which may be a JSON body or an SSE stream.
func (u *tokenUsage) addReply(reply []byte) {
	var last struct {
		Usage struct {
			Input  int `json:"prompt_tokens"`
			Output int `json:"completion_tokens"`
		}
	}
	if json.Unmarshal(reply, &last) != nil {
		for line := range bytes.Lines(reply) {
			_ = json.Unmarshal(bytes.TrimPrefix(line, []byte("data:")), &last) // not every line is JSON
		}
	}
	u.requests++
	u.input += last.Usage.Input
	u.output += last.Usage.Output
}
