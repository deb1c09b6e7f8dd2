//go:build !amd64

package search

// skipBlocks skips nothing on this architecture, so the portable loop scans all of the text.
func skipBlocks(*[windowSize][2][16]uint8, []byte) (offset int, hitMask uint32) { return 0, 0 }
