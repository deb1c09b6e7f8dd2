package filetool

import (
	"fmt"
	"strings"

	"github.com/errand/errand/internal/base/textfile"
)

// resultPage collects one page of results, and reports the offset of the next page.
type resultPage struct {
	skipCount, limit int
	firstOffset      int // the offset of the first result: 0 or 1

	out     strings.Builder
	heading string
	count   int // number of results skipped or added
	isFull  bool
}

// addResult appends result, preceded by heading if that changed. It returns false if the page is full.
func (p *resultPage) addResult(heading, result string) bool {
	p.isFull = p.count-p.skipCount >= p.limit || p.out.Len() >= maxOutput
	if p.isFull {
		return false
	}
	p.count++
	if p.count > p.skipCount {
		if heading != p.heading {
			p.heading = heading
			p.out.WriteString(heading + "\n")
		}
		p.out.WriteString(result + "\n")
	}
	return true
}

func (p *resultPage) formatText(emptyMessage string) string {
	switch {
	case p.count == 0:
		return emptyMessage
	case p.count <= p.skipCount:
		return fmt.Sprintf("The offset is past the end of %s.", formatCount(p.count, "result"))
	case p.isFull:
		return fmt.Sprintf("%s[more results; continue at offset %d]", textfile.ReplaceInvalid(p.out.String()), p.count+p.firstOffset)
	}
	return textfile.ReplaceInvalid(strings.TrimSuffix(p.out.String(), "\n"))
}
