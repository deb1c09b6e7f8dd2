#include "textflag.h"

// ALLOWED sets each byte of out to the buckets that allow the text's byte at
// the given position of the window.
#define ALLOWED(position, low, high, out) \
	VMOVDQU position(SI)(AX*1), out; \
	VPSRLW  $4, out, Y12;            \
	VPAND   Y8, out, out;            \
	VPAND   Y8, Y12, Y12;            \
	VPSHUFB out, low, out;           \
	VPSHUFB Y12, high, Y12;          \
	VPAND   Y12, out, out

// func skipBlocksAVX2(nibbles *[4][2][16]uint8, text []byte) (offset int, hitMask uint32)
TEXT ·skipBlocksAVX2(SB), NOSPLIT, $0-44
	MOVQ nibbles+0(FP), DI
	MOVQ text_base+8(FP), SI
	MOVQ text_len+16(FP), CX
	SUBQ $35, CX // a block, and the rest of its last window
	XORQ AX, AX
	XORL BX, BX

	VBROADCASTI128 0(DI), Y0
	VBROADCASTI128 16(DI), Y1
	VBROADCASTI128 32(DI), Y2
	VBROADCASTI128 48(DI), Y3
	VBROADCASTI128 64(DI), Y4
	VBROADCASTI128 80(DI), Y5
	VBROADCASTI128 96(DI), Y6
	VBROADCASTI128 112(DI), Y7
	MOVL           $15, DX
	VMOVD          DX, X8
	VPBROADCASTB   X8, Y8
	VPXOR          Y9, Y9, Y9

block:
	CMPQ AX, CX
	JGT  done
	ALLOWED(0, Y0, Y1, Y10)
	ALLOWED(1, Y2, Y3, Y11)
	VPAND Y11, Y10, Y10
	ALLOWED(2, Y4, Y5, Y11)
	VPAND Y11, Y10, Y10
	ALLOWED(3, Y6, Y7, Y11)
	VPAND Y11, Y10, Y10
	VPCMPEQB  Y9, Y10, Y10
	VPMOVMSKB Y10, BX
	XORL      $-1, BX
	JNZ       done
	ADDQ      $32, AX
	JMP       block

done:
	VZEROUPPER
	MOVQ AX, offset+32(FP)
	MOVL BX, hitMask+40(FP)
	RET
