package approval

import "testing"

func TestCanonicalize(t *testing.T) {
	for input, expected := range map[string]string{
		`{ "b": 12345678901234567891, "a": "\u0041<" }`: `{"a":"A<","b":12345678901234567891}`,
		`{"a": "shown", "a": "run"}`:                    "",
		`{"command": "shown", "Command": "run"}`:        "",
		`{"sk": "shown", "\u017f\u212a": "run"}`:        "",
		`["a"]`:                                         "",
	} {
		actual, err := Canonicalize([]byte(input))
		if string(actual) != expected {
			t.Errorf("%s: expected %q, actual %q", input, expected, actual)
		}
		if (err != nil) != (expected == "") {
			t.Errorf("%s: expected an error: %t, actual error %v", input, expected == "", err)
		}
	}
}

// Stored approvals are located by the action ID and contain its exact encoding, so neither may change.
func TestActionIDIsStable(t *testing.T) {
	arguments, err := Canonicalize([]byte(`{"z":[{"b":1.50,"a":-0,"É":1e2,"B":null}],"command":"a \u0026 <b>\n\t\b\f\u001b\u007f\/ \u2028 é 😀 \ud83d\ude00 \ud800"}`))
	if err != nil {
		t.Fatal(err)
	}
	action := Action{Repository: "example.com/a/b", Directory: ".", Intent: "T-1 <x>", Tool: "Bash", Arguments: arguments}
	if expected := "144acb3eaf5d88c0"; action.ID() != expected {
		t.Errorf("ID for %s: expected %s, actual %s", arguments, expected, action.ID())
	}
}
