package web

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"

	"github.com/errand/errand/internal/base/textfile"
)

// renderBody returns the body of response as valid UTF-8. HTML is converted to Markdown.
func renderBody(response bufferedResponse, pageURL *url.URL) (string, error) {
	contentType := response.header.Get("Content-Type")
	body := response.body
	detectedType := http.DetectContentType(body)
	mediaType, _, _ := mime.ParseMediaType(contentType)
	isHTML := strings.Contains(mediaType, "html") || mediaType == "" && strings.HasPrefix(detectedType, "text/html")
	if !strings.HasPrefix(mediaType, "text/") && !strings.HasPrefix(detectedType, "text/") {
		return "", fmt.Errorf("unsupported content type %s (%d bytes); download it with a shell command", detectedType, len(body))
	}
	// DetermineEncoding would detect UTF-8 with an ASCII prefix and no charset label as
	// Windows-1252.
	if !utf8.Valid(body) {
		encoding, _, _ := charset.DetermineEncoding(body, contentType)
		body, _ = encoding.NewDecoder().Bytes(body) // Invalid bytes are replaced.
	}
	body = textfile.TrimBOM(bytes.ToValidUTF8(body, []byte("\ufffd")))
	if !isHTML {
		return string(body), nil
	}
	page, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	simplifyHTML(page, pageURL, 0)
	markdown, err := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorNone)),
	)).ConvertNode(page)
	return string(markdown), err
}

// simplifyHTML removes navigation, graphics and inline data below parent, and resolves links
// against pageURL. It also limits nesting and table width, which could make the Markdown much
// larger than the HTML.
func simplifyHTML(parent *html.Node, pageURL *url.URL, indents int) {
	const maxIndents, maxColumns = 10, 64
	columns := 0
	for _, node := range slices.Collect(parent.ChildNodes()) {
		depth := indents
		switch node.DataAtom {
		case atom.Nav, atom.Svg, atom.Template:
			parent.RemoveChild(node)
			continue
		case atom.Blockquote, atom.Ul, atom.Ol:
			depth++
			if depth > maxIndents {
				node.DataAtom = atom.Div
				node.Data = "div"
			}
		case atom.Td, atom.Th:
			// The widest row sets the width of every row.
			columns += clampSpan(node, "colspan") * clampSpan(node, "rowspan")
			if columns > maxColumns {
				node.DataAtom = atom.Span
				node.Data = "span"
			}
		}
		node.Attr = slices.DeleteFunc(node.Attr, func(a html.Attribute) bool {
			return a.Key == "src" && strings.HasPrefix(a.Val, "data:")
		})
		for i, a := range node.Attr {
			if (a.Key == "href" || a.Key == "src") && !strings.HasPrefix(a.Val, "#") {
				if link, err := pageURL.Parse(strings.TrimSpace(a.Val)); err == nil {
					link.User = nil
					node.Attr[i].Val = link.String()
				}
			}
		}
		simplifyHTML(node, pageURL, depth)
	}
}

// clampSpan limits the colspan or rowspan attribute of cell and returns its value.
func clampSpan(cell *html.Node, key string) int {
	const maxSpan = 16
	n := 1
	for i, a := range cell.Attr {
		if a.Key == key {
			span, _ := strconv.Atoi(a.Val)
			n = min(max(span, n), maxSpan)
			cell.Attr[i].Val = strconv.Itoa(n)
		}
	}
	return n
}
