package main

import (
	"math"
	"slices"
	"strconv"
	"sync"
)

// workload is something that a contender is made to do.
type workload int

const (
	readyJoins workload = iota + 1
	kubeadmJoins
	cloudJoins // on Azure and GCE
	ociJoins
	singleJoin
	deaths
	largeInventory
	afterTerm
	afterKill
	idleHour

	// These have Services.
	restart
	joinWithServices
	unrelatedChanges
)

// quantity is something measured.
type quantity struct{ name, unit string }

var (
	seconds      = quantity{"time", " s"}
	milliseconds = quantity{"time", " ms"}
	serverShare  = quantity{"share", "%"}
	peakMemory   = quantity{"memory", " MiB"}
	cpuTime      = quantity{"CPU", " s"}
	cloudCalls   = quantity{"calls", ""}
	listings     = quantity{"listings", ""}
	throttled    = quantity{"throttled calls", ""}
	bytesRead    = quantity{"bytes", " kB"}
	renewals     = quantity{"renewals", ""}
	otherWrites  = quantity{"writes", ""}
	warnings     = quantity{"warnings", ""}
)

// measure is a quantity of a workload. size counts its Nodes or its Services.
type measure struct {
	workload workload
	size     int
	quantity
}

// results holds one sample for each trial, in the order of the trials.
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

// ratios divides each value by the base that was measured at about the same time. Where one
// side has several samples for each of the other's, their median stands for them.
func ratios(values, bases []float64) []float64 {
	count := min(len(values), len(bases))
	if count == 0 {
		return nil
	}
	if len(values)%count != 0 || len(bases)%count != 0 {
		count = 1 // A scenario has failed midway, and the samples no longer pair up.
	}
	values, bases = medians(values, count), medians(bases, count)
	quotients := make([]float64, count)
	for i := range quotients {
		quotients[i] = values[i] / bases[i]
	}
	return quotients
}

// medians cuts the values into count equal parts, and returns the median of each.
func medians(values []float64, count int) []float64 {
	var result []float64
	for part := range slices.Chunk(values, len(values)/count) {
		result = append(result, median(part))
	}
	return result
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
