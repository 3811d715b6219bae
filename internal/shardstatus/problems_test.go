package shardstatus

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestManyLongProblemsStaySmallOnALease(t *testing.T) {
	var problems Problems
	for i := range 5000 {
		problems.Set(NodeController, fmt.Sprint("node/", i), "NodeUpdateFailed", strings.Repeat("long ", 1000))
	}
	listed := problems.List()
	encoded, err := json.Marshal(listed)
	if err != nil || len(listed) != 1 || listed[0].Count != 5000 || len(encoded) > 4096 {
		t.Errorf("got %d bytes and the error %v: %.200s", len(encoded), err, encoded)
	}
}

func TestAProblemIsNewOnlyWhenItsReasonIs(t *testing.T) {
	var problems Problems
	set := func(reason, message string) bool {
		return problems.Set(ServiceController, "service/a/b", reason, message)
	}
	got := []bool{set("Waiting", "x"), set("Waiting", "y"), set("SyncLoadBalancerFailed", "y")}
	problems.Clear(ServiceController, "service/a/b")
	got = append(got, set("SyncLoadBalancerFailed", "y"))
	if fmt.Sprint(got) != "[true false true true]" {
		t.Errorf("got %v", got)
	}
}
