package llamaserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/llm"
)

// hubFile is an entry in a Hugging Face repository listing.
type hubFile struct {
	Path string
	LFS  struct {
		Size   int64
		SHA256 string `json:"oid"`
	}
}

// resolveWeights returns the path of a model's weights, downloading them if necessary. name is a file
// path, or "owner/name" with an optional ":QUANT" or "/FILE.gguf" suffix.
func (r Runner) resolveWeights(ctx context.Context, name string) (string, error) {
	localPath := pathutil.NewBase(r.Dir, r.Getenv).Expand(filepath.FromSlash(name))
	if info, err := os.Stat(localPath); err == nil && info.Mode().IsRegular() {
		return filepath.Abs(localPath)
	}
	repo, selector, ok := parseRepo(name)
	if !ok {
		return "", fmt.Errorf("%w: %s is not a file; specify a GGUF file (local//abs/path.gguf, local/./here.gguf) "+
			"or a Hugging Face repository (local/owner/name)", ErrNoModel, localPath)
	}
	if r.CacheDir == "" {
		return "", fmt.Errorf("no cache directory for downloading %s: set HOME or XDG_CACHE_HOME", repo)
	}
	return r.ensureDownloaded(ctx, repo, selector)
}

func parseRepo(name string) (repo, selector string, ok bool) {
	for _, host := range []string{"https://", "huggingface.co/", "hf.co/"} {
		name = strings.TrimPrefix(name, host)
	}
	name, selector, _ = strings.Cut(name, ":")
	parts := strings.SplitN(name, "/", 3)
	if len(parts) == 3 {
		selector = strings.TrimPrefix(strings.TrimPrefix(parts[2], "blob/main/"), "resolve/main/")
	}
	ok = len(parts) >= 2 && isValidRepoName(parts[0]) && isValidRepoName(parts[1]) && !strings.HasSuffix(parts[1], ".gguf")
	if !ok {
		return "", "", false
	}
	return parts[0] + "/" + parts[1], selector, true
}

// isValidRepoName reports whether name contains only the characters that Hugging Face allows, which
// are all safe in paths and URLs.
func isValidRepoName(name string) bool {
	const allowedCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return name != "" && name[0] != '.' && strings.Trim(name, allowedCharacters) == ""
}

// ensureDownloaded returns the cached weights that selector matches in repo, downloading them if
// necessary. It also caches the listing, so that later runs work offline and select the same file.
func (r Runner) ensureDownloaded(ctx context.Context, repo, selector string) (string, error) {
	dir := filepath.Join(r.CacheDir, "models", filepath.FromSlash(repo))
	listingPath := filepath.Join(dir, "listing.json")
	if listing, err := os.ReadFile(listingPath); err == nil {
		files, err := selectFiles(listing, repo, selector)
		if err == nil && !slices.ContainsFunc(files, func(f hubFile) bool { return !fileExists(filepath.Join(dir, f.Path)) }) {
			return filepath.Join(dir, files[0].Path), nil
		}
	}
	listing, err := r.fetchListing(ctx, repo)
	if err != nil {
		return "", err
	}
	files, err := selectFiles(listing, repo, selector)
	if err != nil {
		return "", err
	}
	for _, file := range files {
		if err := r.downloadFile(ctx, repo, file, filepath.Join(dir, file.Path)); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, files[0].Path), os.WriteFile(listingPath, listing, 0o644)
}

func (r Runner) fetchListing(ctx context.Context, repo string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, &llm.Error{Kind: llm.Unreachable, Message: fmt.Sprintf(
		"timed out after %v listing %s: check the network, or set HF_ENDPOINT to a mirror", stallTimeout, repo)})
	defer cancel()
	resp, err := r.sendGet(ctx, "/api/models/"+repo+"/tree/main?recursive=true", 0)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, newStatusError(repo, resp)
	}
	const maxListing = 32 << 20
	listing, err := io.ReadAll(io.LimitReader(resp.Body, maxListing))
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", repo, err)
	}
	return listing, nil
}

// selectFiles returns the file in listing that selector matches, or all of its shards in order.
func selectFiles(listing []byte, repo, selector string) ([]hubFile, error) {
	var files []hubFile
	if err := json.Unmarshal(listing, &files); err != nil {
		return nil, fmt.Errorf("invalid Hugging Face listing for %s (check HF_ENDPOINT): %w", repo, err)
	}
	shards := map[string][]hubFile{}
	var stems []string
	slices.SortFunc(files, func(a, b hubFile) int { return cmp.Compare(a.Path, b.Path) })
	for _, file := range files {
		if isWeightsFile(file.Path) {
			stem := getStem(file.Path)
			if shards[stem] == nil {
				stems = append(stems, stem)
			}
			shards[stem] = append(shards[stem], file)
		}
	}
	if len(stems) == 0 {
		return nil, fmt.Errorf("%w: %s has no GGUF file; GGUF conversions are usually named %s-GGUF", ErrNoModel, repo, repo)
	}
	suffixes := []string{getStem(selector)}
	if selector == "" {
		// 4-bit quantization loses little accuracy and takes half the memory and time of 8-bit.
		suffixes = []string{"Q4_K_M", "Q4_0", "Q5_K_M", "Q8_0"}
	}
	for _, suffix := range suffixes {
		for _, stem := range stems {
			remainder, found := strings.CutSuffix(strings.ToUpper(stem), strings.ToUpper(suffix))
			if found && (remainder == "" || strings.ContainsAny(remainder[len(remainder)-1:], "-._/")) {
				return shards[stem], nil
			}
		}
	}
	if selector == "" && len(stems) == 1 {
		return shards[stems[0]], nil
	}
	return nil, fmt.Errorf("%w: use local/%s:NAME, where NAME is a suffix of one of %s", ErrNoModel, repo, strings.Join(stems, ", "))
}

// isWeightsFile reports whether name is a GGUF weights file whose path stays inside the cache
// directory.
func isWeightsFile(name string) bool {
	baseName := strings.ToLower(path.Base(name))
	return fs.ValidPath(name) && filepath.IsLocal(name) && strings.HasSuffix(baseName, ".gguf") &&
		!strings.Contains(baseName, "mmproj") && !strings.HasPrefix(baseName, "imatrix")
}

// getStem returns name without its extension and shard suffix.
func getStem(name string) string {
	const shardSuffix = "-00001-of-00002"
	stem := strings.TrimSuffix(name, ".gguf")
	if suffixIndex := len(stem) - len(shardSuffix); suffixIndex > 0 && stem[suffixIndex] == '-' && stem[suffixIndex+6:suffixIndex+10] == "-of-" {
		return stem[:suffixIndex]
	}
	return stem
}

// sendGet requests route from Hugging Face, starting at byte offset. The HTTP client removes the
// Authorization header on a cross-domain redirect.
func (r Runner) sendGet(ctx context.Context, route string, offset int64) (*http.Response, error) {
	endpoint := strings.TrimRight(cmp.Or(r.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+route, nil)
	if err != nil {
		return nil, fmt.Errorf("HF_ENDPOINT: %w", err)
	}
	if token := strings.TrimSpace(cmp.Or(r.Getenv("HF_TOKEN"), r.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := http.DefaultClient.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// Omit the URL from the error, because a redirect URL contains a signature.
		return nil, cmp.Or(context.Cause(ctx), error(&llm.Error{Kind: llm.Unreachable, Message: fmt.Sprintf(
			"cannot reach %s (%v): check the network, or set HF_ENDPOINT to a mirror", req.URL.Host, failure.Err)}))
	}
	return resp, err
}

func newStatusError(repo string, resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return fmt.Errorf("%w: Hugging Face returned %s for %s; check the name, and set HF_TOKEN if it is private or gated",
			ErrNoModel, resp.Status, repo)
	}
	return fmt.Errorf("fetching %s: Hugging Face returned %s; retry later", repo, resp.Status)
}

func fileExists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
