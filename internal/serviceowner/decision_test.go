package serviceowner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/property"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// newService reads words such as "class=multiccm.io/sky deleting".
func newService(words string) *v1.Service {
	service := &v1.Service{Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
	for word := range strings.FieldsSeq(words) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "class":
			service.Spec.LoadBalancerClass = &value
		case "named":
			service.Annotations = map[string]string{sharding.ShardKey: value}
		case "finalizer":
			service.Finalizers = append(service.Finalizers, Finalizer(sharding.Name(value)))
		case "record":
			setCondition(service, ownerCondition, "Recorded", value)
		case "notFoundBy":
			AddNotFound(service, sharding.Name(value))
		case "stock":
			service.Finalizers = append(service.Finalizers, stockFinalizer)
		case "address":
			service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
		case "deleting":
			service.DeletionTimestamp = &metav1.Time{Time: now}
		case "clusterIP":
			service.Spec.Type = v1.ServiceTypeClusterIP
		}
	}
	return service
}

// The view is that of shard "sky". "sky-live" has a holder, and "sky-down" has long had none.
func TestDecide(t *testing.T) {
	peers := sharding.Peers{"sky-live": {Holder: "a", HeldUntil: now.Add(time.Second)}, "sky-down": {HeldUntil: now.Add(-time.Hour)}}
	const otherShard = sharding.OtherShard
	for words, want := range map[string]struct {
		action Action
		reason Reason
	}{
		// With a class.
		"class=multiccm.io/sky":                                    {Serve, OwnClass},
		"class=multiccm.io/sky external":                           {Ignore, OtherController},
		"class=multiccm.io/sky deleting":                           {Ignore, NoLoadBalancer},
		"class=multiccm.io/sky finalizer=sky":                      {Serve, OwnerRecorded},
		"class=multiccm.io/sky finalizer=sky deleting":             {CleanUp, OwnerRecorded},
		"class=multiccm.io/sky finalizer=sky-live":                 {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky-live":               {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky":                    {CleanUp, OwnerRecorded},
		"class=multiccm.io/sky-live default":                       {Ignore, OtherClass},
		"class=multiccm.io/sky-live finalizer=sky":                 {CleanUp, OwnerRecorded},
		"class=multiccm.io/sky-live finalizer=sky-live record=sky": {Ignore, OtherClass},
		"clusterIP finalizer=sky":                                  {CleanUp, OwnerRecorded},
		"finalizer=sky-live default":                               {Ignore, AwaitsCleanUp},

		// New, and without a class.
		"":                            {Ignore, NotDefault},
		"default":                     {Serve, ByDefault},
		"named=sky":                   {Serve, OwnerRecorded},
		"named=SKY":                   {Serve, OwnerRecorded},
		"named=none default":          {Ignore, OtherController},
		"named=sky-live default":      {Ignore, otherShard},
		"named=typo default":          {Report, otherShard},
		"clusterIP named=sky default": {Ignore, NoLoadBalancer},
		"address default":             {Search, MayExist},
		"address default absent":      {Ignore, OtherController},
		"external default":            {Ignore, OtherController},

		// The record counts, and not the annotation.
		"stock record=sky named=sky-live":                  {Serve, OwnerRecorded},
		"stock record=sky named=sky-live address present":  {Serve, OwnerRecorded},
		"stock record=sky named=sky-live address deleting": {CleanUp, OwnerRecorded},
		"stock record=sky-live named=sky address default":  {Ignore, otherShard},
		"record=sky clusterIP":                             {CleanUp, OwnerRecorded},
		"record=sky address present":                       {Serve, OwnerRecorded},
		"stock record=sky external present":                {Serve, OwnerRecorded},
		"stock named=sky clusterIP":                        {CleanUp, OwnerRecorded},

		// A record that outlived a rollback.
		"stock record=sky named=sky-live address absent": {CleanUp, OwnerRecorded},
		"record=sky address absent":                      {CleanUp, OwnerRecorded},

		// Made by a stock CCM.
		"stock":                                                   {Search, MayExist},
		"stock absent":                                            {Ignore, NotDefault},
		"stock address present":                                   {Serve, Adopted},
		"stock address deleting present":                          {CleanUp, Adopted},
		"stock address absent default":                            {Serve, ByDefault},
		"stock address absent default deleting":                   {CleanUp, ByDefault},
		"stock address absent deleting":                           {Report, NotDefault},
		"stock address absent default stockCCM":                   {Ignore, OtherController},
		"stock address absent default stockCCM deleting":          {Report, OtherController},
		"stock address absent default beside":                     {Report, AwaitsSearch},
		"stock address absent default beside notFoundBy=sky-live": {Serve, ByDefault},
		"stock address absent beside otherDefault":                {RecordNotFound, NotDefault},
		"stock address absent beside otherDefault notFoundBy=sky": {Ignore, NotDefault},
		"external stock address absent default":                   {Ignore, OtherController},
		"external stock address absent default deleting":          {CleanUp, ByDefault},
		"class=example.com/other stock absent default deleting":   {CleanUp, ByDefault},

		// Of a shard that is down, or has no Lease.
		"stock address named=sky-live present":                         {Ignore, otherShard},
		"stock address named=sky-down present":                         {Ignore, otherShard},
		"stock address record=sky-down deleting default":               {Report, otherShard},
		"stock address record=sky-renamed present":                     {Serve, Adopted},
		"stock named=sky-renamed absent default":                       {Report, otherShard},
		"stock named=sky-renamed absent default deleting":              {CleanUp, ByDefault},
		"class=multiccm.io/sky-old finalizer=sky-old present":          {Report, OtherClass},
		"class=multiccm.io/sky-old finalizer=sky-old present deleting": {CleanUp, Adopted},
	} {
		has := func(word string) bool { return strings.Contains(" "+words+" ", " "+word+" ") }
		existence := NotSearched
		if has("present") {
			existence = Present
		} else if has("absent") {
			existence = Absent
		}
		view := View{Shard: "sky", StockCCM: has("stockCCM"), Peers: peers, Now: now}
		if has("default") {
			view.Default = "sky"
		} else if has("otherDefault") {
			view.Default = "sky-live"
		}
		if has("beside") {
			view.Others = []sharding.Name{"sky-live"}
		}
		if got := view.Decide(newService(words), !has("external"), existence); got.Action != want.action || got.Reason != want.reason {
			t.Errorf("%q: got %+v, want %v %s", words, got, want.action, want.reason)
		}
	}
}

func TestStoredFormOfTheOwner(t *testing.T) {
	for words, finalizer := range map[string]string{
		"class=multiccm.io/sky": "multiccm.io/lb-sky",
		"":                      "service.kubernetes.io/load-balancer-cleanup",
		"named=sky":             "service.kubernetes.io/load-balancer-cleanup",
	} {
		service, want := newService(words), newService(words)
		SetOwner(service, "sky")
		SetOwner(service, "sky")
		want.Finalizers = []string{finalizer}
		want.Status.Conditions = []metav1.Condition{{Type: "multiccm.io/Owner", Status: "True", Reason: "Recorded", Message: "sky"}}
		if diff := cmp.Diff(want, service, cmpopts.IgnoreTypes(metav1.Time{})); diff != "" {
			t.Error(diff)
		}
		RemoveOwner(service, "sky")
		if diff := cmp.Diff(newService(words), service, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}

var shardNames = []sharding.Name{"sky", "sky-b", "sea"}

func drawService(t *rapid.T, more ...string) *v1.Service {
	words := append([]string{
		"class=multiccm.io/sky", "class=multiccm.io/sea", "class=other", "named=sky-b", "named=gone", "stock", "address", "clusterIP",
	}, more...)
	return newService(strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 4).Draw(t, "words"), " "))
}

// viewOf returns the view of one of three running shards.
func viewOf(name, defaultShard sharding.Name) View {
	view := View{Shard: name, Default: defaultShard, Peers: sharding.Peers{}, Now: now}
	for _, peer := range shardNames {
		view.Peers[peer] = sharding.Peer{Holder: "a", HeldUntil: now.Add(time.Second)}
		if peer != name {
			view.Others = append(view.Others, peer)
		}
	}
	return view
}

func TestPropertyAnOwnedServiceConcernsNoOtherLiveShard(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		decide := func(name sharding.Name, service *v1.Service) Action {
			view := viewOf(name, rapid.SampledFrom(shardNames).Draw(t, "default"))
			return view.Decide(service, true, Existence(rapid.IntRange(0, 2).Draw(t, "existence"))).Action
		}
		service, owner := drawService(t), rapid.SampledFrom(shardNames).Draw(t, "owner")
		if decide(owner, service) != Serve {
			return
		}
		SetOwner(service, owner)
		// Whatever its user makes of it afterwards.
		edited := drawService(t, "deleting")
		service.Spec, service.Annotations, service.DeletionTimestamp = edited.Spec, edited.Annotations, edited.DeletionTimestamp
		if rapid.Bool().Draw(t, "replaced") {
			service.Finalizers = nil
		}
		for _, name := range shardNames {
			if action := decide(name, service); (action != Ignore) != (name == owner) {
				t.Fatalf("%s has action %v for a Service of %s: %+v", name, action, owner, service)
			}
		}
	})
}

// The shards take turns in any order, and at most one of them has the load balancer.
func TestPropertyEveryDeletedServiceGoesOrIsReportedAndLeavesNothing(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		service := drawService(t, "stock", "finalizer=sky", "finalizer=gone", "record=sea", "record=gone")
		service.DeletionTimestamp = &metav1.Time{Time: now}
		defaultShard := rapid.SampledFrom(append([]sharding.Name{"", NoShard}, shardNames...)).Draw(t, "default")
		holder := rapid.SampledFrom(append([]sharding.Name{""}, shardNames...)).Draw(t, "holder")
		if owner := Of(service); slices.Contains(shardNames, owner) || !HasFinalizer(service) {
			holder = ""
		}

		reported := false
		for range 5 {
			reported = false
			for _, name := range rapid.Permutation(shardNames).Draw(t, "order") {
				action := takeTurn(t, viewOf(name, defaultShard), service, name == holder)
				if action == CleanUp && name == holder {
					holder = ""
				}
				reported = reported || action == Report
			}
		}
		if holder != "" {
			t.Fatalf("the load balancer stays with %s: %+v", holder, service)
		}
		if HasFinalizer(service) && (!reported || slices.Contains(shardNames, defaultShard)) {
			t.Fatalf("it hangs: %+v", service)
		}
	})
}

// takeTurn changes a deleted Service as the shard's controller would.
func takeTurn(t *rapid.T, view View, service *v1.Service, hasLoadBalancer bool) Action {
	existence := Absent
	if hasLoadBalancer {
		existence = Present
	}
	action := view.Decide(service, true, existence).Action
	switch action {
	case CleanUp:
		SetOwner(service, view.Shard)
		RemoveOwner(service, view.Shard)
	case RecordNotFound:
		AddNotFound(service, view.Shard)
	case Serve, Search:
		t.Fatalf("%s serves or searches again: %+v", view.Shard, service)
	case Report, Ignore:
	}
	return action
}
