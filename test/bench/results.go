package main

import (
	"math"
	"slices"
	"strconv"
	"sync"
)

// quantity is something measured.
type quantity struct{ name, unit string }

var (
	burstTime    = quantity{"burst", " s"}
	serverShare  = quantity{"server", "%"}
	cloudCalls   = quantity{"calls", ""}
	peakMemory   = quantity{"memory", " MiB"}
	cpuTime      = quantity{"cpu", " s"}
	singleTime   = quantity{"single", " ms"}
	buryTime     = quantity{"bury", " s"}
	afterTerm    = quantity{"term", " s"}
	afterKill    = quantity{"kill", " s"}
	idleCalls    = quantity{"idle calls", ""}
	idleWrites   = quantity{"idle writes", ""}
	idleRenewals = quantity{"idle renewals", ""}

	cloudBurstTime  = quantity{"burst on Azure and GCE", " s"}
	cloudBurstCalls = quantity{"calls on Azure and GCE", ""}
)

// measure is a quantity in a cluster of some size.
type measure struct {
	quantity
	nodes int
}

// results holds one sample for each round.
type results struct {
	mu      sync.Mutex
	samples map[measure]map[contender][]float64
}

func (r *results) add(who contender, m measure, value float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.samples == nil {
		r.samples = map[measure]map[contender][]float64{}
	}
	if r.samples[m] == nil {
		r.samples[m] = map[contender][]float64{}
	}
	r.samples[m][who] = append(r.samples[m][who], value)
}

// ratios divides round by round.
func ratios(values, bases []float64, scale float64) []float64 {
	quotients := make([]float64, min(len(values), len(bases)))
	for i := range quotients {
		quotients[i] = values[i] / bases[i] * scale
	}
	return quotients
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// spread returns the median with its unit, and the range unless it would show nothing.
func spread(values []float64, unit string) string {
	text := figure(median(values)) + unit
	if low, high := figure(slices.Min(values)), figure(slices.Max(values)); low != high {
		text += " (" + low + "–" + high + ")"
	}
	return text
}

func figure(value float64) string {
	decimals := 2
	switch {
	case value >= 100 || value == math.Trunc(value):
		decimals = 0
	case value >= 10:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
