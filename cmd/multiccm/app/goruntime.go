package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// cores is how many the process runs on. It mostly waits for the network, and with
	// more, Go spends CPU and memory on handing small tasks from one to another.
	cores = 1

	// Between two collections the heap grows by heapGrowth, within these two percentages.
	// A large heap does not double as in other Go programs, because a control plane
	// reserves a process's peak memory all the time, and needs its CPU only in rare bursts.
	// The lower percentage keeps the CPU for collections in proportion to the Nodes.
	heapGrowth     = 18 << 20
	leastGCPercent = 50
	mostGCPercent  = 200
)

// tuneGoRuntime sets what the environment leaves open.
func tuneGoRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(cores)
	}
	if os.Getenv("GOGC") == "" {
		adjustGCPercent()
	}
}

// adjustGCPercent suits GOGC to the live heap, now and after each collection.
func adjustGCPercent() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))

	garbage := new(*int) // The next collection frees it.
	runtime.AddCleanup(garbage, func(struct{}) { adjustGCPercent() }, struct{}{})
}

func gcPercent(liveBytes uint64) int {
	percent := int(100 * heapGrowth / max(liveBytes, 1))
	return min(max(percent, leastGCPercent), mostGCPercent)
}
