//go:build unix

package pathutil

import "testing"

func TestExpand(t *testing.T) {
	for _, test := range []struct{ home, dir, path, expected string }{
		{"/home/u", "/work", "~", "/home/u"},
		{"/home/u", "/work", "~/x", "/home/u/x"},
		{"/home/u", "/work", "~x", "/work/~x"},
		{"/home/u", "/work", "./~/x", "/work/~/x"},
		{"/home/u", "/work", "x", "/work/x"},
		{"/home/u", "/work", "", "/work"},
		{"/home/u", "/work", "/link/../x", "/link/../x"},
		{"/home/u", "~/work", "x", "/home/u/work/x"},
		{"/home/u", "", "x", "x"},
		{"", "/work", "~/x", "/work/~/x"},
		{"relative", "/work", "~/x", "/work/~/x"},
	} {
		base := NewBase(test.dir, func(string) string { return test.home })
		if actual := base.Expand(test.path); actual != test.expected {
			t.Errorf("HOME=%q, dir %q: Expand(%q): expected %q, actual %q", test.home, test.dir, test.path, test.expected, actual)
		}
	}
}
