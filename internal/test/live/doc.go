// Package live tests errand with a real model behind real servers. The tests
// take minutes, so they have the build tag "live": run make test-live.
package live
