package providertest_test

import "testing"

// This is not in example_test.go, because godoc shows a whole file only if it has no test.
func TestTheExampleKeepsTheContract(t *testing.T) { testContract(t) }
