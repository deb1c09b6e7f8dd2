package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

const testToken = "test-token-7Qm2Xv9Lk4Rt8Zp3"

// fixture is a server on a loopback address. It validates responses against the OpenAPI document.
type fixture struct {
	*testing.T
	Config
	workDir, homeDir string
	model            *llmtest.Provider

	server *Server
	url    string
	client *http.Client
	stop   func() error
}

func newFixture(t *testing.T, steps ...llmtest.Step) *fixture {
	f := &fixture{T: t, model: llmtest.NewProvider(steps...), client: &http.Client{Transport: &http.Transport{}}}
	f.workDir, _ = pathutil.Canonicalize(t.TempDir())
	f.homeDir, _ = pathutil.Canonicalize(t.TempDir())
	f.Token = testToken
	f.Options.Dir = f.workDir
	f.Options.Models = []llm.Model{f.model.Model()}
	f.Options.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.homeDir}
	return f
}

func (f *fixture) requireNoError(err error) {
	if err != nil {
		f.Helper()
		f.Fatal(err)
	}
}

func (f *fixture) writeFile(name, content string) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(f.workDir, name)
	}
	f.requireNoError(os.MkdirAll(filepath.Dir(name), 0o755))
	f.requireNoError(os.WriteFile(name, []byte(content), 0o644))
}

func (f *fixture) fileExists(name string) bool {
	_, err := os.Stat(filepath.Join(f.workDir, name))
	return err == nil
}

func (f *fixture) startServer(adjustConfig ...func(*Server)) *fixture {
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	f.server, err = New(ctx, f.Config)
	f.requireNoError(err)
	for _, modifyConfig := range adjustConfig {
		modifyConfig(f.server)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.requireNoError(err)
	f.url = "http://" + listener.Addr().String()
	done := make(chan error)
	go func() { done <- f.server.Serve(listener) }()
	f.stop = sync.OnceValue(func() error { cancel(); return <-done })
	f.Cleanup(func() {
		f.client.CloseIdleConnections()
		_ = f.stop()
		f.requireNoError(f.model.Err())
	})
	return f
}

// sendRequest sends an authenticated request. headers alternates names and values.
func (f *fixture) sendRequest(method, path, body string, headers ...string) *http.Response {
	f.Helper()
	req, err := http.NewRequestWithContext(f.Context(), method, f.url+path, strings.NewReader(body))
	f.requireNoError(err)
	req.Header.Set("Authorization", "Bearer "+testToken)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := f.client.Do(req)
	f.requireNoError(err)
	return resp
}

func (f *fixture) requestJSON(status int, method, path, body string, headers ...string) gjson.Result {
	f.Helper()
	resp := f.sendRequest(method, path, body, headers...)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	f.requireNoError(err)
	if resp.StatusCode != status {
		f.Fatalf("%s %s %.200s: expected status %d, got %d: %s", method, path, body, status, resp.StatusCode, data)
	}
	if status != http.StatusNoContent {
		f.assertEqual(resp.Header.Get("Content-Type"), jsonType)
		f.assertMatchesSchema(findResponseSchema(resp.Request, status), string(data))
	}
	return gjson.ParseBytes(data)
}

// startRun starts a run with the given request body and returns the run's URL path.
func (f *fixture) startRun(body string) string {
	f.Helper()
	f.assertMatchesSchema("/components/schemas/RunRequest", body)
	return "/v1/runs/" + f.requestJSON(http.StatusCreated, "POST", "/v1/runs", body).Get("id").Str
}

func (f *fixture) waitForResult(run string) gjson.Result {
	f.Helper()
	return f.requestJSON(http.StatusOK, "GET", run+"/result", "")
}

func (f *fixture) assertRejected(body string, status int, reason, expectedMessage string) {
	f.Helper()
	response := f.requestJSON(status, "POST", "/v1/runs", body)
	if actual := response.Get("reason").Str; actual != reason {
		f.Errorf("%.200s: expected reason %q, got %q", body, reason, actual)
	}
	if actual := response.Get("message").Str; !strings.Contains(actual, expectedMessage) {
		f.Errorf("%.200s: expected a message containing %q, got %q", body, expectedMessage, actual)
	}
}

// readEvents yields the run's events with IDs greater than lastEventID, and asserts that the IDs are
// consecutive.
func (f *fixture) readEvents(run string, lastEventID int) iter.Seq2[int, gjson.Result] {
	return func(yield func(int, gjson.Result) bool) {
		resp := f.sendRequest("GET", run+"/events", "", "Last-Event-ID", fmt.Sprint(lastEventID))
		defer resp.Body.Close()
		f.parseFrames(resp, lastEventID)(yield)
	}
}

func (f *fixture) parseFrames(resp *http.Response, id int) iter.Seq2[int, gjson.Result] {
	return func(yield func(int, gjson.Result) bool) {
		f.assertEqual(resp.Header.Get("Content-Type"), eventStreamType)
		lines := bufio.NewScanner(resp.Body)
		checked := map[string]bool{}
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			if actualID, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
				id++
				f.assertEqual(actualID, fmt.Sprint(id))
			} else if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				event := gjson.Parse(data)
				if kind := event.Get("type").Str; !checked[kind] {
					checked[kind] = true
					f.assertMatchesSchema("/components/schemas/StreamEvent", data)
				}
				if !yield(id, event) {
					return
				}
			}
		}
		if err := lines.Err(); err != nil {
			f.Error(err)
		}
	}
}

func (f *fixture) waitForEvent(run, kind string) gjson.Result {
	f.Helper()
	for _, event := range f.readEvents(run, 0) {
		if event.Get("type").Str == kind {
			return event
		}
	}
	f.Fatalf("expected a %s event, got none", kind)
	return gjson.Result{}
}

func (f *fixture) assertEqual(actual, expected any) {
	f.Helper()
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		f.Errorf("expected %.300s, got %.300s", fmt.Sprint(expected), fmt.Sprint(actual))
	}
}

var loadOpenAPIDocument = sync.OnceValue(func() gjson.Result {
	servedDocument := httptest.NewRecorder()
	if err := serveOpenAPI(servedDocument, nil); err != nil {
		panic(err)
	}
	return gjson.Parse(servedDocument.Body.String())
})

// findResponseSchema returns the JSON pointer to the schema of a response, or "" if the OpenAPI
// document has none.
func findResponseSchema(req *http.Request, status int) string {
	if status == http.StatusMethodNotAllowed || status == http.StatusNotFound {
		return "/components/schemas/Error"
	}
	for path, item := range loadOpenAPIDocument().Get("paths").Map() {
		if !regexp.MustCompile("^" + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "[^/]+") + "$").MatchString(req.URL.Path) {
			continue
		}
		method := strings.ToLower(req.Method)
		for _, code := range []string{fmt.Sprint(status), fmt.Sprint(status/100, "XX")} {
			if response := item.Get(method + ".responses." + code); response.Exists() {
				inlineRef := "#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/" + method + "/responses/" + code
				return cmp.Or(response.Get("$ref").Str, inlineRef)[1:] + "/content/application~1json/schema"
			}
		}
	}
	return ""
}

var validators sync.Map

func (f *fixture) assertMatchesSchema(pointer, data string) {
	f.Helper()
	if _, ok := validators.Load(pointer); !ok {
		node := loadOpenAPIDocument()
		for key := range strings.SplitSeq(strings.TrimPrefix(pointer, "/"), "/") {
			node = node.Map()[strings.ReplaceAll(key, "~1", "/")]
		}
		schemaJSON := fmt.Sprintf(`{"allOf":[%s],"$defs":%s}`, node.Raw, loadOpenAPIDocument().Get("components.schemas").Raw)
		if !node.Exists() {
			f.Fatalf("expected the OpenAPI document to define the schema %q for %s", pointer, data)
		}
		var schema jsonschema.Schema
		f.requireNoError(json.Unmarshal([]byte(strings.ReplaceAll(schemaJSON, "#/components/schemas/", "#/$defs/")), &schema))
		resolvedSchema, err := schema.Resolve(nil)
		f.requireNoError(err)
		validators.Store(pointer, resolvedSchema)
	}
	validator, _ := validators.Load(pointer)
	var value any
	f.requireNoError(json.Unmarshal([]byte(data), &value))
	if err := validator.(*jsonschema.Resolved).Validate(value); err != nil {
		f.Errorf("expected a value that matches %s, got %.300s: %.500v", pointer, data, err)
	}
}
