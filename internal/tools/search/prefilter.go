package search

import "math/bits"

const (
	windowSize  = 4
	bucketCount = 8
)

// teddyPrefilter searches for multiple needles in one pass, with the Teddy algorithm. Each needle
// is assigned to one of eight buckets. For each position in a short window, a table maps a byte to
// the buckets that accept it. A bucket's needles are compared only where it accepts the whole
// window.
type teddyPrefilter struct {
	// nibbles is the allowed table split by low and high nibble, for vector shuffles.
	nibbles     [windowSize][2][16]uint8
	bucketMasks [windowSize][256]uint8
	needles     [bucketCount][]windowedNeedle
}

type windowedNeedle struct {
	needle
	windowOffset int
}

// newPrefilter returns nil if needles would produce too many candidates to speed up the search.
func newPrefilter(needles []needle) *teddyPrefilter {
	if len(needles) == 0 || len(needles) > 4*maxNeedles || estimateCost(needles) > 0.03 {
		return nil
	}
	s := &teddyPrefilter{}
	for i, n := range needles {
		bucket := i * bucketCount / len(needles) // adjacent needles are usually similar
		window, _ := n.findRarestWindow()
		s.needles[bucket] = append(s.needles[bucket], windowedNeedle{n, window})
		for position := range windowSize {
			for b := range 256 {
				if window+position >= len(n) || n[window+position].isMember[b] {
					s.bucketMasks[position][b] |= 1 << bucket
					s.nibbles[position][0][b&15] |= 1 << bucket
					s.nibbles[position][1][b>>4] |= 1 << bucket
				}
			}
		}
	}
	return s
}

// findCandidate returns an offset within the first needle occurrence in text, or -1.
func (s *teddyPrefilter) findCandidate(text []byte) int {
	offset := 0
	for {
		skippedBytes, hitMask := skipBlocks(&s.nibbles, text[offset:])
		offset += skippedBytes
		if hitMask == 0 {
			break
		}
		for ; hitMask != 0; hitMask &= hitMask - 1 {
			if i := offset + bits.TrailingZeros32(hitMask); s.verifyCandidate(text, i, s.getBucketMask(text[i:])) {
				return i
			}
		}
		offset += 32
	}
	for ; offset+windowSize <= len(text); offset++ {
		if bucketMask := s.getBucketMask(text[offset : offset+windowSize]); bucketMask != 0 && s.verifyCandidate(text, offset, bucketMask) {
			return offset
		}
	}
	for ; offset < len(text); offset++ {
		if s.verifyCandidate(text, offset, s.bucketMasks[0][text[offset]]) {
			return offset
		}
	}
	return -1
}

func (s *teddyPrefilter) getBucketMask(w []byte) uint8 {
	return s.bucketMasks[3][w[3]] & s.bucketMasks[2][w[2]] & s.bucketMasks[1][w[1]] & s.bucketMasks[0][w[0]]
}

func (s *teddyPrefilter) verifyCandidate(text []byte, offset int, bucketMask uint8) bool {
	for ; bucketMask != 0; bucketMask &= bucketMask - 1 {
		for _, n := range s.needles[bits.TrailingZeros8(bucketMask)] {
			if offset >= n.windowOffset && n.matchesPrefix(text[offset-n.windowOffset:]) {
				return true
			}
		}
	}
	return false
}

func (n needle) matchesPrefix(text []byte) bool {
	if len(text) < len(n) {
		return false
	}
	for i, set := range n {
		if !set.isMember[text[i]] {
			return false
		}
	}
	return true
}
