package cart

import "testing"

func TestTotal(t *testing.T) {
	if got := Total(250, 3); got != 750 {
		t.Errorf("Total(250, 3) = %d, want 750", got)
	}
}
