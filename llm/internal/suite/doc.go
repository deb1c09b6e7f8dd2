// Package suite contains the tests that every provider must pass, and the tests of
// API-specific behavior.
package suite
