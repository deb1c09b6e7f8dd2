package tool

import "context"

// Call gives a running action access to its run. The zero value allows every access
// and hides no file, for use in tests.
type Call struct {
	ID string
	// Unsandboxed is set when the user exempted this call from the sandbox.
	Unsandboxed bool
	// Gate checks the accesses that an action discovers during execution.
	Gate Gate
	// OnProgress and OnNotice are called by Progress and Notice. Either may be nil.
	OnProgress, OnNotice func(text string)
}

// Gate is the permission check available to a running action.
type Gate interface {
	// Permit checks an additional access, such as the target of a redirect, and returns an
	// error if it is denied. isNamed reports that a user rule matches the target explicitly.
	Permit(ctx context.Context, access Access) (isNamed bool, err error)
	// Hidden reports whether the file at path must be omitted from listings and searches.
	// It is fast and does not follow symlinks.
	Hidden(path string) bool
}

// Permit checks an additional access with c.Gate.
func (c *Call) Permit(ctx context.Context, access Access) (isNamed bool, err error) {
	if c.Gate == nil {
		return false, nil
	}
	return c.Gate.Permit(ctx, access)
}

// Hidden reports whether the file at an absolute path must not be shown.
func (c *Call) Hidden(path string) bool {
	return c.Gate != nil && c.Gate.Hidden(path)
}

// Progress reports the status of a long-running call.
func (c *Call) Progress(text string) {
	if c.OnProgress != nil {
		c.OnProgress(text)
	}
}

// Notice shows the user an actionable message.
func (c *Call) Notice(text string) {
	if c.OnNotice != nil {
		c.OnNotice(text)
	}
}
