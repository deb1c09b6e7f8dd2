package git

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
)

// ListFiles returns the sorted names of tracked files, including deleted ones, and of untracked
// files that are not ignored. A nested repository is listed as one name.
func (r Repo) ListFiles(ctx context.Context) ([]string, error) {
	names, err := r.OutputFields(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	return normalizeNames(names), err
}

func normalizeNames(names []string) []string {
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, "/")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ListFilesAndIgnored returns the result of ListFiles, and the ignored files and fully ignored
// directories. It traverses the tracked directories only once.
func (r Repo) ListFilesAndIgnored(ctx context.Context) (names, ignoredPaths []string, err error) {
	tagged, err := r.OutputFields(ctx, "ls-files", "-z", "-t", "--cached", "--others", "--directory")
	if err != nil {
		return nil, nil, err
	}
	var untrackedPaths, dirs []string
	names = tagged[:0]
	for _, entry := range tagged {
		if name, isUntracked := strings.CutPrefix(entry, "? "); isUntracked {
			untrackedPaths = append(untrackedPaths, name)
		} else {
			names = append(names, entry[len("H "):])
		}
	}
	matches, err := r.checkIgnore(ctx, untrackedPaths)
	for i, isIgnored := range matches {
		switch name, isDir := strings.CutSuffix(untrackedPaths[i], "/"); {
		case isIgnored:
			ignoredPaths = append(ignoredPaths, name)
		case isDir:
			dirs = append(dirs, ":(literal)"+name)
		default:
			names = append(names, name)
		}
	}
	const pathsPerCall = 200
	for chunk := range slices.Chunk(dirs, pathsPerCall) {
		chunkNames, namesErr := r.OutputFields(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard", "--"}, chunk...)...)
		chunkIgnored, ignoredErr := r.listIgnored(ctx, chunk)
		names = append(names, chunkNames...)
		ignoredPaths = append(ignoredPaths, chunkIgnored...)
		err = cmp.Or(err, namesErr, ignoredErr)
	}
	return normalizeNames(names), ignoredPaths, err
}

func (r Repo) checkIgnore(ctx context.Context, names []string) (isIgnored []bool, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	var in, out strings.Builder
	for _, name := range names {
		in.WriteString("./" + strings.TrimSuffix(name, "/") + "\x00")
	}
	// check-ignore also exits with status 1 if no path is ignored.
	err = r.Run(ctx, strings.NewReader(in.String()), &out, "check-ignore", "-z", "--stdin", "--no-index", "--verbose", "--non-matching")
	for fields := strings.Split(out.String(), "\x00"); len(fields) > 4; fields = fields[4:] {
		isIgnored = append(isIgnored, fields[2] != "" && fields[2][0] != '!')
	}
	if len(isIgnored) == len(names) {
		return isIgnored, nil
	}
	return nil, cmp.Or(err, io.ErrUnexpectedEOF)
}

func (r Repo) listIgnored(ctx context.Context, dirs []string) (ignoredPaths []string, err error) {
	names, err := r.OutputFields(ctx, append([]string{"ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard", "--"}, dirs...)...)
	slices.Sort(names)
	for i, name := range names {
		// Git lists a directory that is not itself ignored, but contains only ignored files, before those files. Skip it.
		if dir, isDir := strings.CutSuffix(name, "/"); !isDir || i+1 == len(names) || !strings.HasPrefix(names[i+1], name) {
			ignoredPaths = append(ignoredPaths, dir)
		}
	}
	return ignoredPaths, err
}
