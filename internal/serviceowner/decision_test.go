package serviceowner

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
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

func TestDecide(t *testing.T) {
	peers := sharding.Peers{"sky-live": {HeldUntil: now}, "sky-left": {HeldUntil: now.Add(-time.Hour)}}
	for words, want := range map[string]struct {
		action Action
		reason Reason
	}{
		"class=multiccm.io/sky":                          {Serve, OwnClass},
		"class=multiccm.io/sky external":                 {Ignore, OtherController},
		"class=multiccm.io/sky deleting":                 {Ignore, NoLoadBalancer},
		"class=multiccm.io/sky finalizer=sky":            {Serve, OwnerRecorded},
		"class=multiccm.io/sky finalizer=sky deleting":   {CleanUp, OwnerRecorded},
		"class=multiccm.io/sky finalizer=sky-live":       {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky-live":     {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky":          {CleanUp, OwnerRecorded},
		"class=multiccm.io/sky-live default":             {Ignore, OtherClass},
		"class=multiccm.io/sky-live finalizer=sky":       {CleanUp, OwnerRecorded},
		"class=example.com/other stock deleting default": {Ignore, OtherClass},
		"clusterIP finalizer=sky":                        {CleanUp, OwnerRecorded},
		"finalizer=sky-live default":                     {Ignore, AwaitsCleanUp},
		"clusterIP named=sky default":                    {Ignore, NoLoadBalancer},
		"":                                               {Ignore, NotDefault},
		"default":                                        {Serve, ByDefault},
		"named=sky":                                      {Serve, OwnerRecorded},
		"named=sky-live default":                         {Ignore, sharding.OtherShard},
		"address default":                                {Search, MayExist},
		"address default absent":                         {Ignore, OtherController},
		"stock":                                          {Search, MayExist},
		"stock absent":                                   {Ignore, NotDefault},
		"stock absent default":                           {Serve, ByDefault},
		"stock address present":                          {Serve, Adopted},
		"stock address deleting present":                 {CleanUp, Adopted},
		"stock address deleting absent default":          {Ignore, OtherController},
		"stock named=sky clusterIP":                      {CleanUp, OwnerRecorded},
		"stock address named=sky-live present":           {Ignore, sharding.OtherShard},
		"stock address named=sky-left present":           {Serve, Adopted},
		"stock address named=sky-renamed present":        {Serve, Adopted},
		"stock named=sky-renamed absent default":         {Ignore, sharding.OtherShard},
		"external default":                               {Ignore, OtherController},
		"external stock address default":                 {Ignore, OtherController},
		"external stock address deleting default":        {CleanUp, ByDefault},
		"external stock address deleting":                {Ignore, OtherController},
	} {
		has := func(word string) bool { return strings.Contains(" "+words+" ", " "+word+" ") }
		existence := NotSearched
		if has("present") {
			existence = Present
		} else if has("absent") {
			existence = Absent
		}
		view := View{Shard: "sky", Default: has("default"), Peers: peers, Now: now}
		if action, reason := view.Decide(newService(words), !has("external"), existence); action != want.action || reason != want.reason {
			t.Errorf("%q: got %v %s, want %v %s", words, action, reason, want.action, want.reason)
		}
	}
}

func TestStoredFormOfTheOwner(t *testing.T) {
	for words, want := range map[string]metav1.ObjectMeta{
		"class=multiccm.io/sky": {Finalizers: []string{"multiccm.io/lb-sky"}},
		"": {
			Finalizers:  []string{"service.kubernetes.io/load-balancer-cleanup"},
			Annotations: map[string]string{"multiccm.io/shard": "sky"},
		},
	} {
		service := newService(words)
		AddFinalizer(service, "sky")
		AddFinalizer(service, "sky")
		if diff := cmp.Diff(want, service.ObjectMeta); diff != "" {
			t.Error(diff)
		}
		RemoveFinalizer(service, "sky")
		if len(service.Finalizers)+len(service.Annotations) > 0 {
			t.Errorf("left %+v", service.ObjectMeta)
		}
	}
}

func TestPropertyAnOwnedServiceConcernsNoOtherLiveShard(t *testing.T) {
	names := []sharding.Name{"sky", "sky-b", "sea"}
	peers := sharding.Peers{"sky": {HeldUntil: now}, "sky-b": {HeldUntil: now}, "sea": {HeldUntil: now}}
	words := rapid.SliceOfN(rapid.SampledFrom([]string{
		"class=multiccm.io/sky", "class=multiccm.io/sea", "class=other", "named=sky-b", "stock", "address", "deleting", "clusterIP",
	}), 0, 4)
	property.Check(t, func(t *rapid.T) {
		decide := func(name sharding.Name, service *v1.Service) Action {
			view := View{Shard: name, Default: rapid.Bool().Draw(t, "default"), Peers: peers, Now: now}
			action, _ := view.Decide(service, true, Existence(rapid.IntRange(0, 2).Draw(t, "existence")))
			return action
		}
		service, owner := newService(strings.Join(words.Draw(t, "before"), " ")), rapid.SampledFrom(names).Draw(t, "owner")
		if decide(owner, service) != Serve {
			return
		}
		AddFinalizer(service, owner)
		// Whatever its user makes of it afterwards.
		service.Spec = newService(strings.Join(words.Draw(t, "after"), " ")).Spec
		for _, name := range names {
			if action := decide(name, service); (action != Ignore) != (name == owner) {
				t.Fatalf("%s has action %v for a Service of %s: %+v", name, action, owner, service)
			}
		}
	})
}
