package stockccm

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

var pool cluster.Pool

func TestMain(m *testing.M) { os.Exit(pool.Run(m)) }

// fixture is a delegate in front of a real API server. The test plays the child, with client-go.
type fixture struct {
	*delegate
	t            *testing.T
	child, admin coreclient.CoreV1Interface

	mu     sync.Mutex
	events []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t *testing.T, vendor string) *fixture {
	t.Helper()
	c := pool.Get(t)
	path := filepath.Join(t.TempDir(), "stock.yaml")
	if err := os.WriteFile(path, []byte("command: [/bin/sh]\nenv: {PASSWORD: s3cret}"), 0o600); err != nil {
		t.Fatal(err)
	}
	opts := providertest.NewOptions(t, "").Options
	opts.Kube = c.Config
	f := &fixture{t: t, admin: c.Client.CoreV1()}
	f.delegate = newDelegate(must(load(providers.Type{Name: vendor}, path, opts)), providers.DelegateHooks{
		Changed: func(types.NamespacedName) {},
		Event: func(service *v1.Service, _, _, message string) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.events = append(f.events, service.Name+": "+message)
		},
	})
	f.setState(nil)
	api := f.api
	api.Watching = func() {}
	server := must(gateway.Listen(api))
	t.Cleanup(server.Close)
	config := must(clientcmd.RESTConfigFromKubeConfig(server.Kubeconfig))
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	f.child = kubernetes.NewForConfigOrDie(config).CoreV1()
	return f
}

// create makes a real Service of the shard's class, with a finalizer of somebody else's beside the shard's.
func (f *fixture) create(name string, annotations map[string]string) *v1.Service {
	return must(f.admin.Services("default").Create(f.t.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations, Finalizers: []string{"multiccm.io/lb-test", "example.com/other"}},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, LoadBalancerClass: new("multiccm.io/test"), Ports: []v1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}))
}

func (f *fixture) get(client coreclient.CoreV1Interface) *v1.Service {
	return must(client.Services("default").Get(f.t.Context(), "web", metav1.GetOptions{}))
}

func (f *fixture) patch(name string, kind types.PatchType, patch string, subresource ...string) error {
	_, err := f.child.Services("default").Patch(f.t.Context(), name, kind, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

// Oracle's CCM cannot be built as a Go module. These are the requests that its source makes, as of v1.35.0.
func TestTheRequestsOfOraclesCCM(t *testing.T) {
	f := newFixture(t, "oci")
	ctx := t.Context()
	for _, name := range []string{"tls", "unnamed"} {
		must(f.admin.Secrets("default").Create(ctx, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
		must(f.admin.ServiceAccounts("default").Create(ctx, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
	}
	_ = f.Serve(f.create("web", map[string]string{
		"service.beta.kubernetes.io/oci-load-balancer-tls-secret": "default/tls", "oci.oraclecloud.com/workload-service-account": "tls",
	}))
	f.create("anothers", map[string]string{"service.beta.kubernetes.io/oci-load-balancer-tls-secret": "unnamed"})

	t.Log("It reads only the Secrets and tokens that its own Services name.")
	must(f.child.ServiceAccounts("").List(ctx, metav1.ListOptions{}))
	must(f.child.ServiceAccounts("").Watch(ctx, metav1.ListOptions{})).Stop()
	for name, allowed := range map[string]bool{"tls": true, "unnamed": false} {
		_, secretErr := f.child.Secrets("default").Get(ctx, name, metav1.GetOptions{})
		_, tokenErr := f.child.ServiceAccounts("default").CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if allowed && (secretErr != nil || tokenErr != nil) || !allowed && (!apierrors.IsForbidden(secretErr) || !apierrors.IsForbidden(tokenErr)) {
			t.Errorf("%s: got %v and %v", name, secretErr, tokenErr)
		}
	}
	if _, err := f.child.Services("default").Get(ctx, "anothers", metav1.GetOptions{}); !apierrors.IsNotFound(err) || f.get(f.child).Spec.LoadBalancerClass != nil {
		t.Errorf("another's Service gives %v, and its own is %+v", err, f.get(f.child).Spec)
	}

	t.Log("It finds on a Node the annotation that it has written, though the real Node never gets it.")
	const compartment = "oci.oraclecloud.com/compartment-id"
	actual := must(f.admin.Nodes().Create(ctx, cluster.NodeSpec{Name: "a"}.Node(), metav1.CreateOptions{}))
	f.SetNodes([]*v1.Node{actual})
	must(f.child.Nodes().Patch(ctx, "a", types.StrategicMergePatchType, []byte(`{"metadata":{"annotations":{"`+compartment+`":"c"}}}`), metav1.PatchOptions{}))
	actual = must(f.admin.Nodes().Patch(ctx, "a", types.MergePatchType, []byte(`{"metadata":{"labels":{"pool":"new"}}}`), metav1.PatchOptions{}))
	f.SetNodes([]*v1.Node{actual})
	if shown := must(f.child.Nodes().Get(ctx, "a", metav1.GetOptions{})); shown.Annotations[compartment] != "c" || shown.Labels["pool"] != "new" || len(actual.Annotations) > 0 {
		t.Errorf("the child sees %+v, and the Node has %v", shown.ObjectMeta, actual.Annotations)
	}
}

func TestServiceWritesReachTheRealServiceAndSpareTheShardsOwn(t *testing.T) {
	f := newFixture(t, "openstack")
	_ = f.Serve(f.create("web", nil))
	const strategic, vendors = types.StrategicMergePatchType, "gke.networking.io/l4-netlb-v1"

	// The user edits the Service, and the shard passes that on only after the child has begun to write.
	edited := must(f.admin.Services("default").Patch(t.Context(), "web", strategic, []byte(`{"metadata":{"labels":{"team":"a"}}}`), metav1.PatchOptions{}))
	var passing sync.WaitGroup
	passing.Go(func() { _ = f.Serve(edited) })
	for _, err := range []error{
		f.patch("web", strategic, `{"metadata":{"annotations":{"loadbalancer.openstack.org/load-balancer-id":"1","multiccm.io/shard":"other"}}}`),
		f.patch("web", strategic, `{"metadata":{"finalizers":["`+vendors+`"]}}`, "status"),
		f.patch("web", strategic, `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}`, "status"),
		f.patch("web", types.ApplyYAMLPatchType, "status: {conditions: [{type: Up, status: 'True', reason: R, lastTransitionTime: '2026-01-01T00:00:00Z'}]}", "status"),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	passing.Wait()
	got := f.get(f.admin)
	if len(got.Annotations) != 1 || got.Labels["team"] != "a" || len(got.Status.LoadBalancer.Ingress)+len(got.Status.Conditions) != 2 ||
		!slices.Equal(got.Finalizers, []string{"multiccm.io/lb-test", "example.com/other", vendors}) || f.Serve(got) != nil {
		t.Errorf("the Service is %+v with %+v", got.ObjectMeta, got.Status)
	}
	if err := f.patch("web", strategic, `{"spec":{"loadBalancerIP":"192.0.2.2"}}`); !apierrors.IsForbidden(err) {
		t.Errorf("a change of the spec: got %v", err)
	}

	t.Log("Dropping the stock finalizer counts only while the shard wants the load balancer gone, and takes no other along.")
	const noFinalizers = `{"metadata":{"finalizers":null}}`
	if err := f.patch("web", strategic, noFinalizers, "status"); !apierrors.IsConflict(err) || f.Delete(got) == nil {
		t.Errorf("got %v", err)
	}
	view := f.get(f.child)
	updated := view.DeepCopy()
	updated.Finalizers = slices.DeleteFunc(updated.Finalizers, func(finalizer string) bool { return finalizer == vendors })
	must(servicehelpers.PatchService(f.child, view, updated))
	if err := f.patch("web", strategic, noFinalizers, "status"); err != nil || view.DeletionTimestamp == nil || f.Delete(got) != nil {
		t.Errorf("got %v for %+v", err, view.ObjectMeta)
	}
	if left := f.get(f.admin).Finalizers; !slices.Equal(left, []string{"multiccm.io/lb-test", "example.com/other"}) {
		t.Errorf("the finalizers are %q", left)
	}
}

func TestOnlyEventsAboutTheShardsServicesArePassedOn(t *testing.T) {
	f := newFixture(t, "aws")
	own, spared := f.create("own", nil), f.create("spared", nil)
	_ = f.Serve(own)
	f.Spare(spared)
	for _, about := range []v1.ObjectReference{
		{Kind: "Service", Name: "own", UID: own.UID}, {Kind: "Service", Name: "own", UID: "of-a-namesake"},
		{Kind: "Service", Name: "spared", UID: spared.UID}, {Kind: "Node", Name: "own", UID: own.UID},
	} {
		about.Namespace = "default"
		event := &v1.Event{InvolvedObject: about, Type: v1.EventTypeWarning, Reason: "SyncLoadBalancerFailed", Message: "login s3cret failed"}
		must(f.child.Events("default").Create(t.Context(), event, metav1.CreateOptions{}))
	}
	if err := f.Serve(own); !slices.Equal(f.events, []string{"own: login [masked] failed"}) || err == nil || err.Error() != "the stock CCM reports: login [masked] failed" {
		t.Errorf("got %q and %v", f.events, err)
	}
	if err := f.patch("spared", types.MergePatchType, `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}`, "status"); !apierrors.IsForbidden(err) {
		t.Errorf("a write to a Service that is only spared: got %v", err)
	}
}

func TestGCEsListOfAllConfigMapsGetsOnlyItsOwn(t *testing.T) {
	f := newFixture(t, "gce")
	for _, name := range []string{"ingress-uid", "another"} {
		must(f.admin.ConfigMaps("kube-system").Create(t.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
	}
	listed := must(f.child.ConfigMaps("kube-system").List(t.Context(), metav1.ListOptions{})).Items
	if _, err := f.child.ConfigMaps("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) || len(listed) != 1 || listed[0].Name != "ingress-uid" {
		t.Errorf("it lists %v, and in all namespaces gets %v", listed, err)
	}
}
