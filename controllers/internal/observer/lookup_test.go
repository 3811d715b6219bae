package observer

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

type answerFunc = func(int, providers.Result)

// askCloud asks about the machines 0 to n-1, and returns every state replied for each.
func askCloud(t *testing.T, n int, hook func(context.Context, []providers.Query, answerFunc, providertest.LookupFunc)) [][]providers.State {
	cloud := providertest.NewCloud("sky")
	cloud.Intercept(hook)
	replies := make([][]providers.State, n)
	var requests []request
	for i := range n {
		cloud.Put(providertest.Instance{ID: strconv.Itoa(i)})
		requests = append(requests, request{
			query: providers.Query{ID: strconv.Itoa(i), Node: cluster.NodeSpec{}.Node()},
			reply: func(r providers.Result) {
				if (r.State == providers.Unknown) != (r.Err != nil) {
					t.Errorf("exactly an unknown result must have an error, got %+v", r)
				}
				replies[i] = append(replies[i], r.State)
			},
		})
	}
	lookUp(t.Context(), cloud.Type(), providertest.NewOptions(t, "").Open(cloud.Type()), requests)
	return replies
}

func TestAPanicCostsOnlyTheNodeThatCausesIt(t *testing.T) {
	got := askCloud(t, 9, func(ctx context.Context, queries []providers.Query, answer answerFunc, next providertest.LookupFunc) {
		if slices.ContainsFunc(queries, func(q providers.Query) bool { return q.ID == "5" }) {
			for i := range queries {
				answer(i, providers.Result{Err: panics.ErrPanic})
			}
			return
		}
		next(ctx, queries, answer)
	})
	want := slices.Repeat([][]providers.State{{providers.Running}}, 9)
	want[5] = []providers.State{providers.Unknown}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheFirstTimelyAnswerCounts(t *testing.T) {
	var late answerFunc
	got := askCloud(t, 2, func(_ context.Context, _ []providers.Query, answer answerFunc, _ providertest.LookupFunc) {
		for _, i := range []int{-1, 2} {
			answer(i, providers.Result{State: providers.Terminated})
		}
		answer(0, providers.Result{State: providers.NotFound})
		answer(0, providers.Result{State: providers.Terminated})
		late = answer
	})
	late(1, providers.Result{State: providers.Terminated})
	if diff := cmp.Diff([][]providers.State{{providers.NotFound}, {providers.Unknown}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestResultsThatBreakTheContractDoNoHarm(t *testing.T) {
	known, claim := providers.Query{ID: "1"}, providers.Query{}
	found := func(providerID, scope string) providers.Result {
		return providers.Result{State: providers.Running, Machine: providers.Machine{ProviderID: providerID, Scope: scope}}
	}
	for name, c := range map[string]struct {
		query  providers.Query
		result providers.Result
		want   providers.State
	}{
		"a sound claim":             {claim, found("sky://1", "east"), providers.Running},
		"a claim without an ID":     {claim, found("", "east"), providers.Unknown},
		"a claim of another scheme": {claim, found("sea://1", "east"), providers.Unknown},
		"found nowhere":             {known, found("sky://1", ""), providers.Unknown},
		"terminated, with an error": {known, providers.Result{State: providers.Terminated, Err: errors.New("x")}, providers.Unknown},
		"terminated, by name":       {claim, providers.Result{State: providers.Terminated}, providers.NotFound},
		"vanished without a handle": {known, providers.Result{State: providers.Vanished}, providers.NotFound},
		"no such state":             {known, providers.Result{State: 99}, providers.Unknown},
	} {
		if got := validateResult(providertest.NewCloud("sky").Type(), c.query, c.result); got.State != c.want {
			t.Errorf("%s: got %v, want %v", name, got.State, c.want)
		}
	}
}

func TestPollInterval(t *testing.T) {
	const short, long = time.Minute, time.Hour
	ready, notReady, joining := cluster.NodeSpec{}, cluster.NodeSpec{NotReady: true}, cluster.NodeSpec{Uninitialized: true}
	marked := cluster.NodeSpec{Annotations: map[string]string{"multiccm.io/missing-since": "2030-01-01T00:00:00Z"}}
	for name, c := range map[string]struct {
		node      cluster.NodeSpec
		state     providers.State
		unchanged time.Duration
		want      int
	}{
		"healthy":              {ready, providers.Running, long, onRefresh},
		"healthy, unreadable":  {ready, providers.Unknown, long, afterErrors},
		"Ready but missing":    {marked, providers.NotFound, short, everyTick},
		"long not Ready":       {notReady, providers.Running, long, everyTick},
		"long unreadable":      {notReady, providers.Unknown, long, everyTick},
		"newly stopped":        {notReady, providers.Stopped, short, everyTick},
		"long stopped":         {notReady, providers.Stopped, long, backedOff},
		"joining, not visible": {joining, providers.NotFound, short, everyTick},
		"long unclaimed":       {joining, providers.NotFound, long, backedOff},
	} {
		status := nodestate.Status{Node: c.node.Node(), Observation: nodestate.Observation{Result: providers.Result{State: c.state}}}
		if got := pollInterval(status, c.unchanged); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestANewNodeIsPolledSeldomOnlyWhileItsKubeletAndItsMachineRun(t *testing.T) {
	for _, c := range []struct {
		ready v1.ConditionStatus
		state providers.State
		want  int
	}{
		{v1.ConditionFalse, providers.Running, backedOff},
		{v1.ConditionUnknown, providers.Running, everyTick},
		{v1.ConditionFalse, providers.NotFound, everyTick},
		{v1.ConditionFalse, providers.Unknown, everyTick},
	} {
		node := &v1.Node{Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: c.ready}}}}
		status := nodestate.Status{Node: node, Observation: nodestate.Observation{Result: providers.Result{State: c.state}}}
		if got := pollInterval(status, time.Minute); got != c.want {
			t.Errorf("Ready=%s and %v: got %d, want %d", c.ready, c.state, got, c.want)
		}
	}
}
