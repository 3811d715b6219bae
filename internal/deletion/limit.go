package deletion

import (
	"fmt"
	"strconv"
	"strings"
)

// tolerated is how many machines may be missing under any percentage, so that a
// small scope can still lose a Node.
const tolerated = 3

// Limit is how many of a scope's Nodes may be alive without a machine before the
// brake holds. It is the value of --not-found-limit: a percentage or a count.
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

// exceeded reports whether n of a scope's total Nodes are too many.
func (l Limit) exceeded(n, total int) bool {
	if !l.percent {
		return n > l.value
	}
	return n > tolerated && n*100 > total*l.value
}

// several reports whether n missing machines are too many for a scope that shows none.
func (l Limit) several(n int) bool { return n > tolerated && (l.percent || n > l.value) }

// unlimited is true for 100%, which turns the brake off.
func (l Limit) unlimited() bool { return l.percent && l.value == 100 }
