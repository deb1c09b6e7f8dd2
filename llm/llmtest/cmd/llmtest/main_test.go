package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServerReportsRejectionsAtEOF(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script")
	log := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(script, []byte("say x\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	stdin, closeStdin := io.Pipe()
	stdoutReader, stdout := io.Pipe()
	done := make(chan error)
	go func() { done <- runServer(t.Context(), []string{"-log", log, script}, stdin, stdout) }()
	url, _ := bufio.NewReader(stdoutReader).ReadString('\n')
	for _, expected := range []int{http.StatusOK, http.StatusBadRequest} {
		resp, err := http.Post(strings.TrimSpace(url)+"/api/chat", "", strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"hello"}]}`))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != expected {
			t.Errorf("expected status %d, got %s", expected, resp.Status)
		}
	}
	closeStdin.Close()
	if err := <-done; err == nil || !strings.Contains(err.Error(), "request 2") {
		t.Errorf("expected a rejection of request 2, got %v", err)
	}
	if data, _ := os.ReadFile(log); strings.Count(string(data), "hello") != 2 {
		t.Errorf("expected 2 requests in the log, got %s", data)
	}
}
