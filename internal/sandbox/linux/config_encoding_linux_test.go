package linux

import (
	"reflect"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
)

func TestConfigEncodingRoundTrip(t *testing.T) {
	const nonUTF8Path = "/a \"b\"\n\xff"
	expected := Config{
		Namespaces: true, Landlock: 9, OpenNetwork: true, UID: 1, GID: 2,
		Rules: Rules{{"/", Read}, {"/h", Hidden}, {"/s", Scratch}, {nonUTF8Path, Write}},
		Links: []pathutil.Symlink{{Path: nonUTF8Path, Target: "../\xfe"}, {Path: "/l", Target: "t"}}, Absent: []string{nonUTF8Path}, Pinned: []string{"/p", nonUTF8Path}, Listen: []int{80, 61128},
	}
	for field, value := range reflect.ValueOf(expected).Fields() {
		if value.IsZero() {
			t.Errorf("field %s: expected the fixture to set it, got the zero value", field.Name)
		}
	}
	actual, err := decodeConfig(expected.encode())
	if err != nil {
		t.Fatalf("decodeConfig: %v", err)
	}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("expected %+v, got %+v", expected, actual)
	}
}
