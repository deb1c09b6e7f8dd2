package llamaserver

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fakeHub serves the repository "owner/model". Every file in it has the content weights.
type fakeHub struct {
	*httptest.Server
	weights []byte
	// downloadHandler, if set, replaces the default handler for file downloads.
	downloadHandler func(http.ResponseWriter, *http.Request)

	mu           sync.Mutex
	rangeHeaders []string
}

func buildListing(weights []byte, names ...string) []byte {
	var entries []string
	for _, name := range names {
		entries = append(entries, fmt.Sprintf(`{"path":%q,"lfs":{"oid":"%x","size":%d}}`, name, sha256.Sum256(weights), len(weights)))
	}
	return []byte("[" + strings.Join(entries, ",") + "]")
}

func newFakeHub(t *testing.T, names ...string) (*fakeHub, Runner) {
	h := &fakeHub{weights: bytes.Repeat([]byte("weights "), 1000)}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/owner/model/tree/main", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(buildListing(h.weights, names...))
	})
	mux.HandleFunc("/owner/model/resolve/main/", func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.rangeHeaders = append(h.rangeHeaders, r.Header.Get("Range"))
		h.mu.Unlock()
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case h.downloadHandler != nil:
			h.downloadHandler(w, r)
		default:
			h.serveWeights(w, r)
		}
	})
	h.Server = httptest.NewServer(mux)
	t.Cleanup(h.Close)
	env := map[string]string{"HF_ENDPOINT": h.URL + "/", "HF_TOKEN": "token"}
	return h, Runner{Getenv: func(name string) string { return env[name] }, Dir: t.TempDir(), CacheDir: t.TempDir()}
}

func (h *fakeHub) serveWeights(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.weights))
}

func (h *fakeHub) verifyResolvedWeights(t *testing.T, r Runner) string {
	t.Helper()
	file, err := r.resolveWeights(t.Context(), "owner/model")
	if err != nil {
		t.Errorf("expected no error, got %v", err)
		return file
	}
	if actual, _ := os.ReadFile(file); !bytes.Equal(actual, h.weights) {
		t.Errorf("expected the %d bytes of weights, got %d different bytes", len(h.weights), len(actual))
	}
	return file
}

func TestCachedModelResolvesOffline(t *testing.T) {
	h, r := newFakeHub(t, "q8/m-Q8_0-00001-of-00002.gguf", "q8/m-Q8_0-00002-of-00002.gguf")
	var lastProgress Progress
	r.Progress = func(p Progress) { lastProgress = p }
	firstPath := h.verifyResolvedWeights(t, r)
	if expected := (Progress{"m-Q8_0-00002-of-00002.gguf", 8000, 8000}); lastProgress != expected {
		t.Errorf("final progress: expected %v, got %v", expected, lastProgress)
	}
	if !strings.Contains(firstPath, "00001-of") {
		t.Errorf("expected the path of the first shard, got %s", firstPath)
	}
	h.Close()
	h.verifyResolvedWeights(t, r)
}

func TestInterruptedDownloadResumes(t *testing.T) {
	h, r := newFakeHub(t, "m.gguf")
	h.downloadHandler = func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Range") != "" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Length", "8000")
		_, _ = w.Write(h.weights[:3000])
	}
	if _, err := r.resolveWeights(t.Context(), "owner/model"); err == nil {
		t.Fatal("expected an error for a truncated download, got nil")
	}
	h.downloadHandler = nil
	h.verifyResolvedWeights(t, r)
	if expected := []string{"", "bytes=3000-", "bytes=3000-"}; !slices.Equal(h.rangeHeaders, expected) {
		t.Errorf("Range headers: expected %q, got %q", expected, h.rangeHeaders)
	}
}

func TestDownloadRestartsWithoutRangeSupport(t *testing.T) {
	h, r := newFakeHub(t, "m.gguf")
	h.downloadHandler = func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Range") == "" {
			_, _ = w.Write(h.weights[:10])
		} else {
			_, _ = w.Write(h.weights)
		}
	}
	h.verifyResolvedWeights(t, r)
}

func TestCorruptDownloadIsDiscarded(t *testing.T) {
	h, r := newFakeHub(t, "m.gguf")
	h.downloadHandler = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bytes.ToUpper(h.weights)) }
	if _, err := r.resolveWeights(t.Context(), "owner/model"); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Fatalf("expected a checksum error, got %v", err)
	}
	h.downloadHandler = nil
	h.verifyResolvedWeights(t, r)
}

func TestConcurrentRunsDownloadOnce(t *testing.T) {
	h, r := newFakeHub(t, "m.gguf")
	var waitGroup sync.WaitGroup
	for range 4 {
		waitGroup.Go(func() { h.verifyResolvedWeights(t, r) })
	}
	waitGroup.Wait()
	if len(h.rangeHeaders) != 1 {
		t.Errorf("expected 1 download, got %d", len(h.rangeHeaders))
	}
}

type hangingTransport struct{}

func (hangingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestListingTimesOut(t *testing.T) {
	http.DefaultClient.Transport = hangingTransport{}
	defer func() { http.DefaultClient.Transport = nil }()
	synctest.Test(t, func(t *testing.T) {
		env := map[string]string{"HF_ENDPOINT": "http://127.0.0.1:1"}
		r := Runner{Getenv: func(name string) string { return env[name] }, CacheDir: t.TempDir()}
		const expected = "timed out after 2m0s listing owner/model"
		if _, err := r.resolveWeights(t.Context(), "owner/model"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected an error that contains %q, got %v", expected, err)
		}
	})
}

func TestInvalidNameReturnsErrNoModel(t *testing.T) {
	h, r := newFakeHub(t, "model.safetensors", "../../escape.gguf")
	for name, expected := range map[string]string{
		"owner/model":      "no GGUF file",
		"owner/other":      "HF_TOKEN",
		"missing.gguf":     "not a file",
		"models/lost.gguf": "not a file",
		"../up":            "not a file",
	} {
		_, err := r.resolveWeights(t.Context(), name)
		if !errors.Is(err, ErrNoModel) {
			t.Fatalf("%s: expected ErrNoModel, got %v", name, err)
		}
		if !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected an error that contains %q, got %v", name, expected, err)
		}
	}
	if len(h.rangeHeaders) > 0 {
		t.Errorf("expected no downloads, got %d", len(h.rangeHeaders))
	}
}

func TestRelativePathResolvesAgainstDir(t *testing.T) {
	_, r := newFakeHub(t)
	expected := filepath.Join(r.Dir, "m.gguf")
	if err := os.WriteFile(expected, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if actual, err := r.resolveWeights(t.Context(), "./m.gguf"); actual != expected {
		t.Errorf("expected %s, got %s (error: %v)", expected, actual, err)
	}
}

func TestSelectFiles(t *testing.T) {
	files := buildListing(nil, "m-BF16.gguf", "m-F16.gguf", "m.q4_k_m.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf")
	for name, expected := range map[string]string{
		"o/m":            "m.q4_k_m.gguf",
		"hf.co/o/m:q8_0": "m-Q8_0.gguf",
		"o/m:F16":        "m-F16.gguf",
		"o/m/m-F16.gguf": "m-F16.gguf",
		"o/m:Q2_K":       "",

		"https://huggingface.co/o/m/blob/main/m-BF16.gguf": "m-BF16.gguf",
	} {
		repo, selector, _ := parseRepo(name)
		selectedFiles, err := selectFiles(files, repo, selector)
		if repo != "o/m" {
			t.Errorf("%s: expected repository o/m, got %q", name, repo)
		}
		if expectError := expected == ""; (err != nil) != expectError {
			t.Errorf("%s: expected error %t, got %v", name, expectError, err)
		}
		if err == nil && path.Base(selectedFiles[0].Path) != expected {
			t.Errorf("%s: expected file %q, got %q", name, expected, selectedFiles[0].Path)
		}
	}
}
