package main

import (
	"slices"
	"testing"
)

func TestARatioPairsTheSamplesOfOneRound(t *testing.T) {
	for name, c := range map[string]struct{ values, bases, want []float64 }{
		"as many trials":         {[]float64{2, 9}, []float64{1, 3}, []float64{2, 3}},
		"more trials of a base":  {[]float64{20, 60}, []float64{1, 2, 9, 4, 5, 3}, []float64{10, 15}},
		"more trials of a value": {[]float64{1, 2, 9, 4, 6, 3}, []float64{2, 8}, []float64{1, 0.5}},
		"one trial of a base":    {[]float64{2, 4, 9}, []float64{2}, []float64{2}},
		"a failed scenario":      {[]float64{2, 4, 9}, []float64{1, 3}, []float64{2}},
		"no base":                {[]float64{2}, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			if got := ratios(c.values, c.bases); !slices.Equal(got, c.want) {
				t.Errorf("the ratios are %v, want %v", got, c.want)
			}
		})
	}
}
