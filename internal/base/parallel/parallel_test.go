package parallel_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/errand/errand/internal/base/parallel"
)

func TestEachVisitsEveryIndexOnce(t *testing.T) {
	for _, count := range []int{0, 1, 7, 8, 9, 1000} {
		callCounts := make([]int, count)
		err := parallel.ForEach(count, 8, func(i int) error {
			callCounts[i]++
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if expected := slices.Repeat([]int{1}, count); !slices.Equal(callCounts, expected) {
			t.Errorf("calls per index: expected %v, actual %v", expected, callCounts)
		}
	}
}

func TestEachReturnsError(t *testing.T) {
	injectedErr := errors.New("full")
	err := parallel.ForEach(1000, 8, func(i int) error { return map[int]error{500: injectedErr}[i] })
	if !errors.Is(err, injectedErr) {
		t.Errorf("expected %v, actual %v", injectedErr, err)
	}
}
