package app

import "testing"

func TestTheHeapGrowsLessOnceItIsLarge(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 200, 9: 200, 18: 100, 24: 75, 36: 50, 60: 50, 500: 50} {
		if got := gcPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB: got %d, want %d", liveMiB, got, want)
		}
	}
}
