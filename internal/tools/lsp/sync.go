package lsp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/tools/search"
	"github.com/errand/errand/tool"
)

const (
	maxFileSize = 4 << 20
	// maxOpenedPerSync limits how many changed files one synchronization opens.
	maxOpenedPerSync = 50
	// Servers may publish syntax errors before other diagnostics. Those without document versions
	// need a longer delay.
	debounceDelay            = 150 * time.Millisecond
	unversionedDebounceDelay = time.Second
	// diagnosticsTimeout limits the wait for diagnostics, and indexTimeout the wait for initial
	// indexing.
	diagnosticsTimeout = 15 * time.Second
	indexTimeout       = 30 * time.Second
)

type openDocument struct {
	text    string
	version int
}

// readSource reads path, whose symlinks must already be resolved. It follows no symlink, because a
// sandboxed command could have created one after the permission check.
func readSource(path string) (string, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileSize:
		return "", fmt.Errorf("%s exceeds the limit of %d MiB; use Grep", path, maxFileSize>>20)
	}
	file, err := nofollow.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(textfile.NewReader(io.LimitReader(file, maxFileSize)))
	return string(text), err
}

func (c *serverClient) fingerprintFiles(ctx context.Context) (map[string]fileutil.Fingerprint, error) {
	fingerprints := map[string]fileutil.Fingerprint{}
	for entry := range (search.Tree{Root: c.root}).Files(ctx) {
		if !c.handlesFile(entry.Path) && !isManifest(entry.Path) {
			continue
		}
		if fingerprint := fileutil.Lstat(entry.Path); fingerprint.Exists() {
			fingerprints[entry.Path] = fingerprint
		}
	}
	return fingerprints, ctx.Err()
}

// syncWorkspace notifies the server of changes on disk. Shell commands also edit files, and
// servers rely on the client to watch them.
func (c *serverClient) syncWorkspace(ctx context.Context, call *tool.Call) error {
	currentFiles, err := c.fingerprintFiles(ctx)
	if err != nil {
		return err
	}
	for path, document := range c.openDocuments {
		if text, err := readSource(path); err != nil {
			delete(c.openDocuments, path)
			c.sendNotification("textDocument/didClose", newDocumentParams(path))
		} else if text != document.text {
			c.sendDocument(path, text)
			c.sendNotification("textDocument/didSave", newDocumentParams(path))
		}
	}
	var events struct {
		Changes []fileEvent `json:"changes"`
	}
	for path, currentFingerprint := range currentFiles {
		if previousFingerprint, existed := c.fingerprints[path]; !existed {
			events.Changes = append(events.Changes, fileEvent{convertPathToURI(path), fileCreated})
		} else if !previousFingerprint.SameContent(currentFingerprint) {
			events.Changes = append(events.Changes, fileEvent{convertPathToURI(path), fileChanged})
		}
	}
	for path := range c.fingerprints {
		if _, exists := currentFiles[path]; !exists {
			events.Changes = append(events.Changes, fileEvent{convertPathToURI(path), fileDeleted})
		}
	}
	c.fingerprints = currentFiles
	if len(events.Changes) > 0 {
		c.sendNotification("workspace/didChangeWatchedFiles", events)
	}
	// Some servers defer file events, but process an opened document immediately.
	for _, event := range events.Changes[:min(len(events.Changes), maxOpenedPerSync)] {
		if path := convertURIToPath(event.URI); c.openDocuments[path] == nil && c.handlesFile(path) && !call.Hidden(path) {
			if text, err := readSource(path); err == nil {
				c.sendDocument(path, text)
			}
		}
	}
	return nil
}

// sendDocument sends a new version of the document at path and discards its diagnostics.
func (c *serverClient) sendDocument(path, text string) {
	c.mu.Lock()
	delete(c.diagnosticsByPath, path)
	c.mu.Unlock()
	params := newDocumentParams(path)
	document := c.openDocuments[path]
	if document == nil {
		c.openDocuments[path] = &openDocument{text, 1}
		params.TextDocument = textDocument{convertPathToURI(path), detectLanguageID(path), 1, &text}
		c.sendNotification("textDocument/didOpen", params)
		return
	}
	document.text = text
	document.version++
	params.TextDocument.Version = document.version
	params.ContentChanges = []contentChange{{text}}
	params.ForceRebuild = !c.supportsPullDiagnostics
	c.sendNotification("textDocument/didChange", params)
}

var errDiagnosticsTimeout = errors.New("timed out waiting for diagnostics; run the compiler or the tests instead")

// fetchDiagnostics returns the diagnostics for text as the content of path, never stale ones.
func (c *serverClient) fetchDiagnostics(ctx context.Context, path, text string) ([]diagnostic, error) {
	c.mu.Lock()
	previousDiagnostics, wasReported := c.diagnosticsByPath[path]
	c.mu.Unlock()
	if (c.hasUnversionedDiagnostics || wasReported && previousDiagnostics.Version == 0) && c.openDocuments[path] != nil {
		// A server without document versions may publish nothing for a file that still has no
		// errors, unless it is reopened.
		delete(c.openDocuments, path)
		c.sendNotification("textDocument/didClose", newDocumentParams(path))
		_ = c.sendRequest(ctx, "$/barrier", nil, nil) // The error response follows any diagnostics that didClose triggers.
	}
	c.sendDocument(path, text) // Send unchanged text too, because its imports may have changed.
	if c.supportsPullDiagnostics {
		var report struct{ Items []diagnostic }
		err := c.sendRequest(ctx, "textDocument/diagnostic", newDocumentParams(path), &report)
		return report.Items, err
	}
	var latestDiagnostics publishedDiagnostics
	hasCurrentReport := func() bool {
		report, ok := c.diagnosticsByPath[path]
		isCurrent := ok && (report.Version == 0 || report.Version == c.openDocuments[path].version)
		if isCurrent {
			latestDiagnostics = report
		}
		return isCurrent
	}
	if !c.waitUntil(ctx, diagnosticsTimeout, hasCurrentReport) {
		return nil, errDiagnosticsTimeout
	}
	delay := debounceDelay
	c.hasUnversionedDiagnostics = latestDiagnostics.Version == 0
	if c.hasUnversionedDiagnostics {
		delay = unversionedDebounceDelay
	}
	c.waitUntil(ctx, delay, func() bool { return hasCurrentReport() && len(latestDiagnostics.Diagnostics) > 0 })
	return latestDiagnostics.Diagnostics, nil
}
