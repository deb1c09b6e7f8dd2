package suite

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/smithy-go/eventstream"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

func newGetenv(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func writeFile(t *testing.T, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// isolateAWS prevents the SDK from using the machine's credentials and metadata service.
func isolateAWS(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "none"))
}

func encodeFrame(t *testing.T, kind, encodeException string, payload any) string {
	var headers eventstream.Headers
	headers.Set(":message-type", eventstream.StringValue(kind))
	headers.Set(":exception-type", eventstream.StringValue(encodeException))
	data, _ := json.Marshal(payload)
	var out bytes.Buffer
	if err := eventstream.NewEncoder().Encode(&out, eventstream.Message{Headers: headers, Payload: data}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func encodeStopFrame(t *testing.T) string {
	return encodeFrame(t, "event", "", map[string][]byte{"bytes": []byte(`{"type":"message_stop"}`)})
}

func newBedrockProvider(endpoint llm.Endpoint, variables map[string]string) llm.Provider {
	return anthropic.New(anthropic.Config{Endpoint: endpoint, Model: "arn:aws/m-v1:0", Bedrock: &cloud.Bedrock{Getenv: newGetenv(variables)}})
}

// computeSignature implements Signature Version 4 from its specification.
func computeSignature(r *http.Request, body []byte, secret, scope, signedHeaders string) string {
	headers := ""
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		headers += name + ":" + value + "\n"
	}
	canonical := fmt.Sprintf("POST\n%s\n\n%s\n%s\n%x", strings.ReplaceAll(r.RequestURI, "%", "%25"), headers, signedHeaders, sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	signingKey := []byte("AWS4" + secret)
	for _, step := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, signingKey)
		mac.Write([]byte(step))
		signingKey = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", signingKey)
}

func TestBedrockSignsRequest(t *testing.T) {
	isolateAWS(t)
	reply := encodeStopFrame(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assertContains(t, body, `"anthropic_version":"bedrock-2023-05-31"`, `!"model"`, `!"stream"`)
		assertEqual(t, "path", r.RequestURI, "/model/arn%3Aaws%2Fm-v1%3A0/invoke-with-response-stream")
		match := regexp.MustCompile(`Credential=ID/(\d+/eu-west-1/bedrock/aws4_request), SignedHeaders=(.*), Signature=(.*)`).FindStringSubmatch(r.Header.Get("Authorization"))
		if match == nil || match[3] != computeSignature(r, body, "secret", match[1], match[2]) {
			http.Error(w, "The request signature we calculated does not match: "+r.Header.Get("X-Amz-Security-Token"), http.StatusForbidden)
			return
		}
		fmt.Fprint(w, reply)
	}))
	defer server.Close()
	endpoint := llm.Endpoint{BaseURL: server.URL}
	dir := t.TempDir()

	keys := map[string]string{"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "session-token"}
	mustStream(t, newBedrockProvider(endpoint, keys), newHelloRequest())
	keys["AWS_SECRET_ACCESS_KEY"] = "wrong"
	assertContains(t, assertStreamFails(t, newBedrockProvider(endpoint, keys), llm.Unauthenticated).Message, "[redacted]", "!session-token")

	mustStream(t, newBedrockProvider(endpoint, map[string]string{
		"AWS_PROFILE":                 "work",
		"AWS_CONFIG_FILE":             writeFile(t, filepath.Join(dir, "config"), "[profile work]\r\nregion = eu-west-1\r\n"),
		"AWS_SHARED_CREDENTIALS_FILE": writeFile(t, filepath.Join(dir, "keys"), "[work]\naws_access_key_id = ID\naws_secret_access_key = secret\n"),
	}), newHelloRequest())

	assertContains(t, assertStreamFails(t, newBedrockProvider(endpoint, map[string]string{"AWS_REGION": "eu-west-1"}), llm.Unauthenticated).Message, "no AWS credentials")
	delete(keys, "AWS_REGION")
	assertContains(t, assertStreamFails(t, newBedrockProvider(endpoint, keys), llm.Rejected).Message, "AWS_REGION")
}

func TestBedrockFrames(t *testing.T) {
	isolateAWS(t)
	stub := &recording.StubTransport{Response: encodeStopFrame(t)}
	variables := map[string]string{"AWS_BEARER_TOKEN_BEDROCK": dummyKey, "AWS_REGION": "us-east-1"}
	p := newBedrockProvider(llm.Endpoint{Client: stub.Endpoint().Client}, variables)
	mustStream(t, p, newHelloRequest())
	assertEqual(t, "host", stub.Request.URL.Host, "bedrock-runtime.us-east-1.amazonaws.com")
	assertEqual(t, "key", stub.Request.Header.Get("Authorization"), "Bearer "+dummyKey)

	encodeException := func(name, message string) string {
		return encodeFrame(t, "exception", name, map[string]string{"message": message})
	}
	for response, kind := range map[string]llm.ErrorKind{
		encodeException("throttlingException", "Too many tokens"):   llm.RateLimited,
		encodeException("validationException", "Input is too long"): llm.Overflow,
		encodeException("validationException", "No"):                llm.Rejected,
		encodeException("modelStreamErrorException", "No"):          llm.Transient,
		encodeStopFrame(t)[:30]:                                     llm.Transient,
		strings.Replace(encodeStopFrame(t), "bytes", "Bytes", 1):    llm.Transient, // The checksum fails.
	} {
		stub.Response = response
		assertStreamFails(t, p, kind)
	}
	variables["AWS_REGION"] = "a.example/"
	assertContains(t, assertStreamFails(t, p, llm.Rejected).Message, "invalid region")
}

func TestVertexURLs(t *testing.T) {
	for region, host := range map[string]string{
		"":         "aiplatform.googleapis.com/v1/projects/p/locations/global",
		"eu":       "aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu",
		"us-east5": "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5",
	} {
		vertex := &cloud.Vertex{Project: "p", Region: region}
		assertContains(t, captureRequest(t, anthropic.Config{Vertex: vertex}, newHelloRequest()), "https://"+host+"/publishers/anthropic/models/m:streamRawPredict\n",
			"Authorization: Bearer dummy", `"anthropic_version":"vertex-2023-10-16","stream":true`, `!"model"`)
		assertContains(t, captureRequest(t, gemini.Config{Vertex: vertex}, newHelloRequest()), "https://"+host+"/publishers/google/models/m:streamGenerateContent?alt=sse\n",
			"Authorization: Bearer dummy", "!X-Goog-Api-Key")
	}
}

func TestVertexCachesAccessToken(t *testing.T) {
	var tokenRequestCount atomic.Int32
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	release := make(chan struct{})
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.FormValue("refresh_token") {
		case "good":
			tokenRequestCount.Add(1)
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, dummyKey)
		case "slow":
			cancel()
			<-release
		default:
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		}
	}))
	defer tokens.Close()
	defer close(release)
	server, endpoint := startServer(t, llmtest.Say("Hi.").Always())
	endpoint.APIKey = ""
	// The variable is always set, so the library never queries a metadata service.
	file := filepath.Join(t.TempDir(), "credentials.json")
	writeCredentials := func(token string) {
		writeFile(t, file, fmt.Sprintf(`{"type":"authorized_user","client_id":"c","refresh_token":%q,"quota_project_id":"billed","token_uri":%q}`, token, tokens.URL))
	}
	buildProvider := func() llm.Provider {
		vertex := &cloud.Vertex{Getenv: newGetenv(map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": file})}
		return gemini.New(gemini.Config{Endpoint: endpoint, Model: "m", Vertex: vertex})
	}

	p := buildProvider()
	assertContains(t, assertStreamFails(t, p, llm.Unauthenticated).Message, "credentials.json")
	writeCredentials("good")
	mustStream(t, p, newHelloRequest())
	mustStream(t, p, newHelloRequest())
	assertEqual(t, "logins", tokenRequestCount.Load(), 1)
	assertEqual(t, "quota project", server.Requests()[1].Header.Get("X-Goog-User-Project"), "billed")

	writeCredentials("revoked")
	assertContains(t, assertStreamFails(t, buildProvider(), llm.Unauthenticated).Message, "invalid_grant", "!revoked")
	writeCredentials("slow")
	_, err := buildProvider().Stream(ctx, newHelloRequest(), nil)
	assertEqual(t, "error", err, context.Canceled)
}

func TestBedrockMantleSignsMessagesRequest(t *testing.T) {
	isolateAWS(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assertContains(t, body, `"model":"anthropic.m"`, `"stream":true`, `!"anthropic_version"`)
		assertEqual(t, "path", r.RequestURI, "/anthropic/v1/messages")
		assertEqual(t, "version", r.Header.Get("Anthropic-Version"), "2023-06-01")
		fields := regexp.MustCompile(`Credential=ID/(\d+/eu-west-1/bedrock-mantle/aws4_request), SignedHeaders=(.*), Signature=(.*)`).FindStringSubmatch(r.Header.Get("Authorization"))
		if fields == nil || fields[3] != computeSignature(r, body, "secret", fields[1], fields[2]) {
			http.Error(w, "invalid signature", http.StatusForbidden)
			return
		}
		fmt.Fprint(w, "data: {\"type\":\"message_stop\"}\n\n")
	}))
	defer server.Close()
	variables := map[string]string{"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "secret"}
	mustStream(t, anthropic.New(anthropic.Config{
		BaseURL: server.URL + "/anthropic", Model: "anthropic.m", Bedrock: &cloud.Bedrock{Mantle: true, Getenv: newGetenv(variables)},
	}), newHelloRequest())
}
