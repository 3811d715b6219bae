package cloudapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/providers"
)

func servedService(uid types.UID) *v1.Service {
	service := &v1.Service{}
	service.UID = uid
	service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	return service
}

// countingCloud answers each listing with its number.
type countingCloud struct{ reads int }

func (c *countingCloud) list(ctx context.Context) int {
	items, _ := Listing(ctx, "objects", func() ([]int, error) {
		c.reads++
		return []int{c.reads}, nil
	})
	return items[0]
}

func TestAServiceGetsOnlyRecentListingsFromAfterItsLastSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared SharedListings
		var cloud countingCloud
		var got []int
		sync := func(uid types.UID) {
			got = append(got, cloud.list(shared.Join(t.Context(), servedService(uid))))
			shared.Done(servedService(uid))
		}
		sync("a")
		sync("b")
		sync("a") // It may have written since the first listing.
		sync("b")
		shared.Done(servedService("c")) // A deletion, say.
		sync("c")
		time.Sleep(listingsTTL + time.Second)
		sync("d")
		if want := []int{1, 1, 2, 2, 3, 4}; !slices.Equal(got, want) {
			t.Errorf("got the listings %v, want %v", got, want)
		}
	})
}

func TestOnlyTheFirstSearchForOrphansSharesItsListingsAndOnlyUntilASyncHasEnded(t *testing.T) {
	for steps, want := range map[string][]int{
		"search sync":           {1, 1},
		"sync search":           {1, 1},
		"search search sync":    {1, 2, 1},
		"sync done search":      {1, 2},
		"sync done sync search": {1, 2, 3},
	} {
		var shared SharedListings
		var cloud countingCloud
		var got []int
		for step := range strings.FieldsSeq(steps) {
			switch step {
			case "search":
				got = append(got, cloud.list(shared.JoinAtStart(t.Context())))
			case "sync":
				got = append(got, cloud.list(shared.Join(t.Context(), servedService("a"))))
			case "done":
				shared.Done(servedService("a"))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got the listings %v, want %v", steps, got, want)
		}
	}
}

func TestAfterTheStartAServiceThatIsAloneIsSyncedInOnePass(t *testing.T) {
	var shared SharedListings
	var passesShared []bool
	for _, uid := range []types.UID{"a", "a", "b"} {
		_, err := shared.Ensure(t.Context(), servedService(uid), nil, func(ctx context.Context, _, _ providers.Apply) (*v1.LoadBalancerStatus, error) {
			passesShared = append(passesShared, SharesListings(ctx))
			return &v1.LoadBalancerStatus{}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := []bool{true, false, true}; !slices.Equal(passesShared, want) {
		t.Errorf("which passes shared their listings: %v, want %v", passesShared, want)
	}
}

func TestNoChangeButOfTargetsRestsOnASharedListing(t *testing.T) {
	var shared SharedListings
	var cloud countingCloud
	var changedOn []int
	ensure := func(uid types.UID, needsChange bool) {
		apply := func(_ string, change func() error) error { return change() }
		_, err := shared.Ensure(t.Context(), servedService(uid), apply, func(ctx context.Context, apply, _ providers.Apply) (*v1.LoadBalancerStatus, error) {
			listing := cloud.list(ctx)
			if needsChange {
				_ = apply("change", func() error { // A backend may go on after an error.
					changedOn = append(changedOn, listing)
					return nil
				})
			}
			return &v1.LoadBalancerStatus{}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, uid := range []types.UID{"first", "second", "third", "fourth"} {
		ensure(uid, false)
	}
	ensure("drifted", true)
	if cloud.reads != 2 || !slices.Equal(changedOn, []int{2}) {
		t.Errorf("after %d listings, the changes rested on %v; want one on the second", cloud.reads, changedOn)
	}
}

func TestAListingThatFailsOrHangsIsNotShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared SharedListings
		ctx, cancel := context.WithCancel(shared.Join(t.Context(), servedService("a")))
		defer cancel()
		if _, err := Listing(ctx, "objects", func() ([]int, error) { return nil, errors.ErrUnsupported }); !errors.Is(err, errors.ErrUnsupported) {
			t.Fatalf("got %v", err)
		}
		go func() {
			_, _ = Listing(ctx, "objects", func() ([]int, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
		}()
		synctest.Wait()
		if got := new(countingCloud).list(ctx); got != 1 {
			t.Errorf("got listing %d", got)
		}
	})
}
