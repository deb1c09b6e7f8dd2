//go:build !linux

package process

// HideEnvironment does nothing on systems other than Linux.
func HideEnvironment() error { return nil }
