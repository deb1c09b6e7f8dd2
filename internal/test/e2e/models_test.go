package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"reflect"

	"sync/atomic"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

func TestCustomCAAndNoExtraRequests(t *testing.T) {
	f := newFixture(t)
	scriptedServer := f.serveModel(llmtest.Anthropic, llmtest.Say("hello"))
	var modelRequests, proxyRequests atomic.Int32
	tlsServer := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		modelRequests.Add(1)
		scriptedServer.ServeHTTP(out, r)
	}))
	defer tlsServer.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { proxyRequests.Add(1) }))
	defer proxy.Close()
	f.setenv("HTTP_PROXY", proxy.URL)
	f.setenv("HTTPS_PROXY", proxy.URL)
	f.setenv("ANTHROPIC_BASE_URL", tlsServer.URL)

	assertContains(t, "stderr", f.runErrand(1, "-p", "hi").stderr.String(), "SSL_CERT_FILE")
	f.writeFile("~/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw})))
	f.setenv("SSL_CERT_FILE", f.resolvePath("~/ca.pem"))
	f.runErrand(0, "-p", "hi")
	assertEqual(t, "requests to the model", modelRequests.Load(), 1)
	assertEqual(t, "requests to the proxy", proxyRequests.Load(), 0)
}

func TestPromptPrefixIsIndependentOfWorkspace(t *testing.T) {
	f := newFixture(t)
	server := f.serveModel(llmtest.Anthropic, llmtest.Say("hello").Times(2))
	f.setenv("TZ", "Etc/GMT+12")
	f.runErrand(0, "-p", "first")

	f.workDir = f.createTempDir()
	f.writeFile("listed.txt", "its contents")
	f.gitInit(f.workDir)
	f.setenv("TZ", "Etc/GMT-14")
	f.runErrand(0, "-p", "second")

	firstRequest := server.Requests()[0]
	secondRequest := server.Requests()[1]
	assertEqual(t, "second system prompt", secondRequest.System, firstRequest.System)
	if !reflect.DeepEqual(firstRequest.Tools, secondRequest.Tools) {
		t.Errorf("second tool list: expected %s, actual %s", firstRequest.Body, secondRequest.Body)
	}
	firstMessage := secondRequest.Messages[0].Text()
	assertContains(t, "first message", firstMessage, f.workDir, "Date: ", "main", "listed.txt")
	assertNotContains(t, "first message", firstMessage, "its contents")
}
