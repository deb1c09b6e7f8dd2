// Package conformance tests errand's clients against the vendors' SDKs. It is a
// separate module, so that those large SDKs are not dependencies of errand:
//
//	cd llm/conformance && go test ./...
//
// With ERRAND_RECORDINGS set, it also compares the decoding of real traffic.
package conformance
