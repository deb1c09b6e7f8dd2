package linux

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// encode serializes c for the supervisor: the scalar fields, then each list element as a NUL byte,
// a tag byte and its text. Paths need not be valid UTF-8.
func (c Config) encode() []byte {
	data := fmt.Appendln(nil, c.Namespaces, c.Landlock, c.OpenNetwork, c.UID, c.GID)
	appendItems := func(tag byte, texts ...string) {
		for _, text := range texts {
			data = append(append(data, 0, tag), text...)
		}
	}
	for _, rule := range c.Rules {
		appendItems('0'+byte(rule.Access), rule.Path)
	}
	for _, link := range c.Links {
		appendItems('l', link.Path)
		appendItems('t', link.Target)
	}
	appendItems('a', c.Absent...)
	appendItems('p', c.Pinned...)
	for _, port := range c.Listen {
		appendItems(':', strconv.Itoa(port))
	}
	return data
}

func decodeConfig(data []byte) (c Config, err error) {
	items := strings.Split(string(data), "\x00")
	_, err = fmt.Sscanln(items[0], &c.Namespaces, &c.Landlock, &c.OpenNetwork, &c.UID, &c.GID)
	for _, item := range items[1:] {
		switch tag, text := item[0], item[1:]; tag {
		case 'l':
			c.Links = append(c.Links, pathutil.Symlink{Path: text})
		case 't':
			c.Links[len(c.Links)-1].Target = text
		case 'a':
			c.Absent = append(c.Absent, text)
		case 'p':
			c.Pinned = append(c.Pinned, text)
		case ':':
			port, _ := strconv.Atoi(text)
			c.Listen = append(c.Listen, port)
		default:
			c.Rules = append(c.Rules, Rule{text, Access(tag - '0')})
		}
	}
	return c, err
}
