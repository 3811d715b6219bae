package vcenter

import (
	"fmt"
	"runtime"
	"testing"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// BenchmarkIndex reports the memory that the index keeps for 20,000 VMs.
func BenchmarkIndex(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, x := heap(), newIndex(clock.RealClock{})
		for i := range 20000 {
			x.put(fmt.Sprint("vm-", i), smbios.UUID{8: 1, 14: byte(i >> 8), 15: byte(i)})
		}
		b.ReportMetric(heap()-before, "MiB")
		runtime.KeepAlive(x)
	}
}
