// Package nofollow provides file operations that fail if any path component is a symlink.
//
// The file tools run outside the sandbox, concurrently with commands that can replace a directory
// with a symlink. Callers resolve a path, authorize the result, and pass it to this package, so
// that the kernel rejects a symlink created in between.
package nofollow

import "errors"

// ErrSymlink reports a symlink in a path that was already resolved.
var ErrSymlink = errors.New("the path was modified concurrently; retry the operation")
