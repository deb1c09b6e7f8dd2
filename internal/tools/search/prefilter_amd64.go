package search

import "golang.org/x/sys/cpu"

// skipBlocks skips the 32-byte blocks in which no window can start. It returns the offset of the
// next block and a bitmask of its candidate positions. The mask is 0 if too little text remains.
func skipBlocks(nibbles *[windowSize][2][16]uint8, text []byte) (offset int, hitMask uint32) {
	if !cpu.X86.HasAVX2 {
		return 0, 0
	}
	return skipBlocksAVX2(nibbles, text)
}

//go:noescape
func skipBlocksAVX2(nibbles *[windowSize][2][16]uint8, text []byte) (offset int, hitMask uint32)
