package suggest

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"mode", "model", "port", "ports", "run"}
	for input, expected := range map[string]string{"ports": "ports", "porst": "ports", "MODE": "mode", "mod": "mode", "modell": "model", "rnu": "run", "fix": "", "": ""} {
		if actual := FindNearest(input, names); actual != expected {
			t.Errorf("Nearest(%q): expected %q, actual %q", input, expected, actual)
		}
	}
}
