package web

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed fetch.md
var fetchDescription string

const (
	maxRedirects = 10
	pageSize     = 40_000
)

type fetchArgs struct {
	URL    string `json:"url"`
	Offset int    `json:"offset"`
	url    *url.URL
}

// NewFetchTool returns the WebFetch tool.
func (c Client) NewFetchTool() tool.Tool {
	return tool.New(tool.Def[*fetchArgs]{
		Name:        tools.WebFetch,
		Description: fetchDescription,
		Schema:      `{"type":"object","properties":{"url":{"type":"string"},"offset":{"type":"integer"}},"required":["url"]}`,
		Concurrent:  true,
		Needs: func(in *fetchArgs) (_ []tool.Access, err error) {
			in.URL = strings.TrimSpace(in.URL)
			if !strings.Contains(in.URL, "://") {
				in.URL = "https://" + in.URL
			}
			in.url, err = resolveURL(&url.URL{}, in.URL)
			if err != nil {
				return nil, err
			}
			return []tool.Access{newFetchAccess(in.url)}, nil
		},
		Run: c.fetchPage,
	})
}

func newFetchAccess(u *url.URL) tool.Access { return tool.Access{Kind: tool.Fetch, Target: u.String()} }

// resolveURL resolves reference against base. It normalizes the host to the form that is dialed,
// so that permission rules match it.
func resolveURL(base *url.URL, reference string) (*url.URL, error) {
	u, err := base.Parse(reference)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%.200q is not an http or https URL", reference)
	}
	if host := u.Hostname(); utf8.RuneCountInString(host) != len(host) {
		ascii, err := idna.Lookup.ToASCII(host)
		if err != nil {
			return nil, fmt.Errorf("%q is not a valid host name", host)
		}
		u.Host = strings.Replace(u.Host, host, ascii, 1)
	}
	u.Host = strings.ToLower(u.Host)
	u.Fragment = ""
	return u, nil
}

func (c Client) fetchPage(ctx context.Context, call *tool.Call, in *fetchArgs) (tool.Result, error) {
	u := in.url
	r, err := c.getURL(ctx, u, false)
	if errors.Is(err, errPrivateAddress) {
		// The URL is already permitted. A private address also requires a rule that names it.
		if isExplicitlyAllowed, _ := call.Permit(ctx, newFetchAccess(u)); isExplicitlyAllowed {
			r, err = c.getURL(ctx, u, true)
		}
	}
	for redirectCount := 0; err == nil && r.status/100 == 3 && r.header.Get("Location") != ""; redirectCount++ {
		if redirectCount == maxRedirects {
			return tool.Result{}, fmt.Errorf("%s exceeds the limit of %d redirects", in.url.Redacted(), maxRedirects)
		}
		u, err = resolveURL(u, r.header.Get("Location"))
		if err != nil {
			return tool.Result{}, fmt.Errorf("a redirect was not followed: %w", err)
		}
		isExplicitlyAllowed, denial := call.Permit(ctx, newFetchAccess(u))
		if denial != nil {
			return tool.Result{}, fmt.Errorf("the redirect to %s was not followed: %w", u.Redacted(), denial)
		}
		r, err = c.getURL(ctx, u, isExplicitlyAllowed)
	}
	if errors.Is(err, errPrivateAddress) {
		return tool.Result{}, fmt.Errorf("%s is a private or local address; only the user can allow it, with --allow 'WebFetch(domain:%[1]s)'", u.Hostname())
	}
	var text string
	if err == nil {
		text, err = renderBody(r, u)
	}
	switch {
	case r.status != 0 && r.isError():
		return tool.Result{}, fmt.Errorf("%s returned %s\n%s", u.Redacted(), r.statusText(), sanitize.Line(text, 500))
	case err != nil:
		return tool.Result{}, fmt.Errorf("%s: %w", u.Redacted(), err)
	}
	text, err = paginateText(text, in.Offset)
	if u != in.url {
		text = "[redirected to " + u.Redacted() + "]\n" + text
	}
	return tool.Result{Text: text}, err
}

func (c Client) getURL(ctx context.Context, u *url.URL, allowPrivate bool) (bufferedResponse, error) {
	proxy, err := c.selectProxy(u)
	if err != nil {
		return bufferedResponse{}, err
	}
	var dialer net.Dialer
	switch {
	case allowPrivate:
	case proxy == nil:
		dialer.Control = rejectPrivateAddress
	case !c.isPublicHost(ctx, u.Hostname()):
		return bufferedResponse{}, errPrivateAddress
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return bufferedResponse{}, err
	}
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.5")
	return sendRequest(request, proxy, &dialer)
}

// paginateText returns up to pageSize bytes of text from offset, aligned to rune boundaries.
func paginateText(text string, offset int) (string, error) {
	if text == "" {
		return "[the page has no text; it may need JavaScript]", nil
	}
	if offset < 0 || offset >= len(text) {
		return "", fmt.Errorf("offset must be from 0 to %d, got %d", len(text)-1, offset)
	}
	end := min(offset+pageSize, len(text))
	for offset > 0 && !utf8.RuneStart(text[offset]) {
		offset--
	}
	if end == len(text) {
		return text[offset:], nil
	}
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return fmt.Sprintf("%s\n[the page has %d bytes; continue at offset %d]", text[offset:end], len(text), end), nil
}
