package deletion

import (
	"fmt"
	"strconv"
	"strings"
)

// tolerated is how many machines may be missing under any percentage, so that a
// small scope can still lose a Node.
const tolerated = 3

// Limit is how many of a scope's machines may be missing before the brake holds.
// It is the value of a flag: a percentage or a count.
type Limit struct {
	value   int
	percent bool
}

// DefaultLimit returns 20%.
func DefaultLimit() Limit { return Limit{value: 20, percent: true} }

// ParseLimit parses a percentage such as "20%", or a count such as "5".
func ParseLimit(text string) (Limit, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.Atoi(number)
	if err != nil || value < 0 || percent && value > 100 {
		return Limit{}, fmt.Errorf("%q is neither a percentage such as 20%% nor a count such as 5", text)
	}
	return Limit{value: value, percent: percent}, nil
}

// Set implements pflag.Value.
func (l *Limit) Set(text string) (err error) {
	*l, err = ParseLimit(text)
	return err
}

func (l Limit) String() string {
	if l.percent {
		return strconv.Itoa(l.value) + "%"
	}
	return strconv.Itoa(l.value)
}

// Type names the value in help texts.
func (Limit) Type() string { return "limit" }

// Exceeded reports whether the brake holds when missing of a scope's total Nodes
// are missing. anyReady is whether any of those Nodes is Ready: if not one machine
// can be seen while a kubelet still reports, the fault is in the view, however
// small the scope.
func (l Limit) Exceeded(missing, total int, anyReady bool) bool {
	if !l.percent {
		return missing > l.value
	}
	blind := missing == total && anyReady && l.value < 100
	return blind || missing > tolerated && missing*100 > total*l.value
}
