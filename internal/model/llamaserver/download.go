package llamaserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	stallTimeout     = 2 * time.Minute
	progressInterval = 100 * time.Millisecond
)

// downloadFile downloads file to destinationPath, resuming a partial download if one exists. The file is created only
// after the SHA-256 checksum is verified.
func (r Runner) downloadFile(ctx context.Context, repo string, file hubFile, destinationPath string) error {
	if file.LFS.SHA256 == "" {
		return fmt.Errorf("the repository listing has no checksum for %s: download the file manually and pass its path", file.Path)
	}
	if err := os.MkdirAll(filepath.Dir(destinationPath), 0o755); err != nil {
		return err
	}
	lock := flock.New(destinationPath + ".lock")
	if _, err := lock.TryLockContext(ctx, progressInterval); err != nil {
		return err
	}
	defer lock.Close()
	if fileExists(destinationPath) {
		return nil // another process completed the download
	}
	partialFile, err := os.OpenFile(destinationPath+".part", os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer partialFile.Close()

	t := downloadWriter{runner: r, repo: repo, file: file, partialFile: partialFile}
	t.offset, err = partialFile.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for previousOffset := t.offset; t.offset < file.LFS.Size; previousOffset = t.offset {
		// Reconnect after a failure as long as the previous attempt made progress.
		if err := t.resumeDownload(ctx); ctx.Err() != nil || t.offset <= previousOffset {
			return fmt.Errorf("downloading %s (rerun to resume): %w", file.Path, cmp.Or(ctx.Err(), err, io.ErrUnexpectedEOF))
		}
	}
	t.reportProgress()

	hasher := sha256.New()
	if _, err := io.Copy(hasher, io.NewSectionReader(partialFile, 0, t.offset)); err != nil {
		return err
	}
	if err := errors.Join(partialFile.Sync(), partialFile.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(hasher.Sum(nil)) != file.LFS.SHA256 {
		return errors.Join(fmt.Errorf("%s does not match its checksum and was discarded: retry the download", file.Path), os.Remove(partialFile.Name()))
	}
	return os.Rename(partialFile.Name(), destinationPath)
}

// downloadWriter appends response data to a partial file and reports progress.
type downloadWriter struct {
	runner         Runner
	repo           string
	file           hubFile
	partialFile    *os.File
	offset         int64
	stallTimer     *time.Timer
	lastReportTime time.Time
}

func (t *downloadWriter) resumeDownload(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.stallTimer = time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("timed out after %v without receiving data", stallTimeout)) })
	defer t.stallTimer.Stop()

	route := url.URL{Path: "/" + t.repo + "/resolve/main/" + t.file.Path}
	resp, err := t.runner.sendGet(ctx, route.EscapedPath(), t.offset)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusPartialContent:
	case http.StatusOK: // the server ignored the Range header
		t.offset = 0
	default:
		return newStatusError(t.repo, resp)
	}
	_, err = io.Copy(t, io.LimitReader(resp.Body, t.file.LFS.Size-t.offset))
	return err
}

func (t *downloadWriter) Write(p []byte) (int, error) {
	n, err := t.partialFile.WriteAt(p, t.offset)
	t.offset += int64(n)
	t.stallTimer.Reset(stallTimeout)
	if t.offset < t.file.LFS.Size && time.Since(t.lastReportTime) >= progressInterval {
		t.reportProgress()
	}
	return n, err
}

func (t *downloadWriter) reportProgress() {
	t.lastReportTime = time.Now()
	if t.runner.Progress != nil {
		t.runner.Progress(Progress{path.Base(t.file.Path), min(t.offset, t.file.LFS.Size), t.file.LFS.Size})
	}
}
