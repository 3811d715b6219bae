package sharding

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/test/harness/property"
)

// newService reads words such as "class=multiccm.io/sky deleting".
func newService(words string) *v1.Service {
	service := &v1.Service{Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
	for word := range strings.FieldsSeq(words) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "class":
			service.Spec.LoadBalancerClass = &value
		case "named":
			service.Annotations = map[string]string{ShardKey: value}
		case "finalizer":
			service.Finalizers = append(service.Finalizers, Name(value).Finalizer())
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

func TestJudgeService(t *testing.T) {
	peers := Peers{"sky-live": peer("sky", "", 0), "sky-left": peer("sky", "", time.Hour)}
	for words, want := range map[string]struct {
		duty   Duty
		reason Reason
	}{
		"class=multiccm.io/sky":                          {Serve, OwnClass},
		"class=multiccm.io/sky external":                 {Ignore, OtherController},
		"class=multiccm.io/sky deleting":                 {Ignore, NoLoadBalancer},
		"class=multiccm.io/sky finalizer=sky":            {Serve, Pinned},
		"class=multiccm.io/sky finalizer=sky deleting":   {CleanUp, Pinned},
		"class=multiccm.io/sky finalizer=sky-live":       {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky-live":     {Ignore, AwaitsCleanUp},
		"class=multiccm.io/sky stock named=sky":          {CleanUp, Pinned},
		"class=multiccm.io/sky-live default":             {Ignore, OtherClass},
		"class=multiccm.io/sky-live finalizer=sky":       {CleanUp, Pinned},
		"class=example.com/other stock deleting default": {Ignore, OtherClass},
		"clusterIP finalizer=sky":                        {CleanUp, Pinned},
		"finalizer=sky-live default":                     {Ignore, AwaitsCleanUp},
		"clusterIP named=sky default":                    {Ignore, NoLoadBalancer},
		"":                                               {Ignore, NotDefault},
		"default":                                        {Serve, ByDefault},
		"named=sky":                                      {Serve, Pinned},
		"named=sky-live default":                         {Ignore, OtherShard},
		"address default":                                {Search, MayExist},
		"address default absent":                         {Ignore, OtherController},
		"stock":                                          {Search, MayExist},
		"stock absent":                                   {Ignore, NotDefault},
		"stock absent default":                           {Serve, ByDefault},
		"stock address present":                          {Serve, Adopted},
		"stock address deleting present":                 {CleanUp, Adopted},
		"stock address deleting absent default":          {Ignore, OtherController},
		"stock named=sky clusterIP":                      {CleanUp, Pinned},
		"stock address named=sky-live present":           {Ignore, OtherShard},
		"stock address named=sky-left present":           {Serve, Adopted},
		"stock address named=sky-renamed present":        {Serve, Adopted},
		"stock named=sky-renamed absent default":         {Ignore, OtherShard},
		"external default":                               {Ignore, OtherController},
		"external stock address default":                 {Ignore, OtherController},
		"external stock address deleting default":        {CleanUp, ByDefault},
		"external stock address deleting":                {Ignore, OtherController},
	} {
		has := func(word string) bool { return strings.Contains(" "+words+" ", " "+word+" ") }
		finding := NotSearched
		if has("present") {
			finding = Present
		} else if has("absent") {
			finding = Absent
		}
		view := ServiceView{Shard: "sky", Default: has("default"), Peers: peers, Now: now}
		if duty, reason := view.Judge(newService(words), !has("external"), finding); duty != want.duty || reason != want.reason {
			t.Errorf("%q: got %v %s, want %v %s", words, duty, reason, want.duty, want.reason)
		}
	}
}

func TestStoredFormOfAPin(t *testing.T) {
	for words, want := range map[string]metav1.ObjectMeta{
		"class=multiccm.io/sky": {Finalizers: []string{"multiccm.io/lb-sky"}},
		"": {
			Finalizers:  []string{"service.kubernetes.io/load-balancer-cleanup"},
			Annotations: map[string]string{"multiccm.io/shard": "sky"},
		},
	} {
		service := newService(words)
		Name("sky").Pin(service)
		Name("sky").Pin(service)
		if diff := cmp.Diff(want, service.ObjectMeta); diff != "" {
			t.Error(diff)
		}
		if Name("sky").Unpin(service); len(service.Finalizers)+len(service.Annotations) > 0 {
			t.Errorf("left %+v", service.ObjectMeta)
		}
	}
}

func TestPropertyAPinnedServiceConcernsNoOtherLiveShard(t *testing.T) {
	names := []Name{"sky", "sky-b", "sea"}
	peers := Peers{"sky": peer("sky", "", 0), "sky-b": peer("sky", "", 0), "sea": peer("sea", "", 0)}
	words := rapid.SliceOfN(rapid.SampledFrom([]string{
		"class=multiccm.io/sky", "class=multiccm.io/sea", "class=other", "named=sky-b", "stock", "address", "deleting", "clusterIP",
	}), 0, 4)
	property.Check(t, func(t *rapid.T) {
		judge := func(name Name, service *v1.Service) Duty {
			view := ServiceView{Shard: name, Default: rapid.Bool().Draw(t, "default"), Peers: peers, Now: now}
			duty, _ := view.Judge(service, true, Finding(rapid.IntRange(0, 2).Draw(t, "finding")))
			return duty
		}
		service, owner := newService(strings.Join(words.Draw(t, "before"), " ")), rapid.SampledFrom(names).Draw(t, "owner")
		if judge(owner, service) != Serve {
			return
		}
		owner.Pin(service)
		// Whatever its user makes of it afterwards.
		service.Spec = newService(strings.Join(words.Draw(t, "after"), " ")).Spec
		for _, name := range names {
			if duty := judge(name, service); (duty != Ignore) != (name == owner) {
				t.Fatalf("%s has duty %v for a Service of %s: %+v", name, duty, owner, service)
			}
		}
	})
}
