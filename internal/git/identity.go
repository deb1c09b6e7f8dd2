package git

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// Identity returns a name that is the same in all work trees and clones of the
// repository: the URL of its origin or, without one, the path of its main work tree.
func (r Repo) Identity(ctx context.Context) string {
	// If git fails, the path is a safe substitute, because it matches fewer repositories.
	origin, _ := r.Output(ctx, "config", "--local", "--get", "remote.origin.url")
	return normalizeOrigin(strings.TrimSpace(origin), FindMainWorkTree(r.Root))
}

// normalizeOrigin removes the scheme and the user information, which differ
// between clones. A local origin is resolved against root.
func normalizeOrigin(origin, root string) string {
	if host, path, found := strings.Cut(origin, ":"); found && len(host) > 1 && !strings.Contains(host, "/") && !strings.HasPrefix(path, "//") {
		origin = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	if strings.Contains(origin, "://") {
		address, err := url.Parse(origin)
		if err != nil {
			return root
		}
		origin = address.Path
		if address.Host != "" {
			return strings.ToLower(address.Host) + strings.TrimSuffix(strings.TrimRight(origin, "/"), ".git")
		}
	}
	return strings.TrimSuffix(pathutil.ResolveIfExists(pathutil.JoinIfRelative(root, origin)), string(filepath.Separator)+DotGit)
}
