package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	annotationPrefix = "service.beta.kubernetes.io/aws-load-balancer-"
	ownerCondition   = "multiccm.io/Owner"
	stockFinalizer   = "service.kubernetes.io/load-balancer-cleanup"

	reasonEnsured    = "EnsuredLoadBalancer"
	reasonSyncFailed = "SyncLoadBalancerFailed"
)

// settings holds annotations by what follows annotationPrefix.
type settings map[string]string

// newService describes a LoadBalancer Service whose port 80 has the given node port.
func newService(name string, nodePort int32, annotations settings, edits ...func(*v1.ServiceSpec)) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Name: "web", Port: 80, NodePort: nodePort}}},
	}
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, annotationPrefix+key, value)
	}
	for _, edit := range edits {
		edit(&service.Spec)
	}
	return service
}

// bothKinds describes a Classic load balancer and an NLB.
func bothKinds() []*v1.Service {
	return []*v1.Service{newService("classic", 30010, nil), newService("network", 30020, settings{"type": "nlb"})}
}

func withClass(class string) func(*v1.ServiceSpec) {
	return func(spec *v1.ServiceSpec) { spec.LoadBalancerClass = &class }
}

func withSourceRanges(ranges ...string) func(*v1.ServiceSpec) {
	return func(spec *v1.ServiceSpec) { spec.LoadBalancerSourceRanges = ranges }
}

// withSecurePort and withLocalTraffic take the node ports that follow the first.
func withSecurePort(spec *v1.ServiceSpec) {
	spec.Ports = append(spec.Ports, v1.ServicePort{Name: "secure", Port: 443, NodePort: spec.Ports[0].NodePort + 1})
}

func withLocalTraffic(spec *v1.ServiceSpec) {
	spec.ExternalTrafficPolicy, spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, spec.Ports[0].NodePort+2
}

func withUDP(spec *v1.ServiceSpec) { spec.Ports[0].Protocol = v1.ProtocolUDP }

func (w *world) services() coreclient.ServiceInterface {
	return w.Client.CoreV1().Services(metav1.NamespaceDefault)
}

// createServices returns the Services as they were stored.
func (w *world) createServices(services ...*v1.Service) (created []*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		// The API server frees a deleted Service's node ports after the object is gone.
		w.eventually("Service "+service.Name+" is created", func(ctx context.Context) error {
			stored, err := w.services().Create(ctx, service, metav1.CreateOptions{})
			if err == nil {
				created = append(created, stored)
			}
			return err
		})
	}
	return created
}

// serve creates Services, and returns them once they have load balancers.
func (w *world) serve(services ...*v1.Service) []*v1.Service {
	w.t.Helper()
	return w.awaitServed(w.createServices(services...)...)
}

func (w *world) awaitServed(services ...*v1.Service) (served []*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		w.eventually("Service "+service.Name+" has its load balancer's address", func(ctx context.Context) error {
			current, err := w.services().Get(ctx, service.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if ingress := current.Status.LoadBalancer.Ingress; len(ingress) != 1 || !strings.Contains(ingress[0].Hostname, balancerName(service)) {
				return fmt.Errorf("it has %v, and the Events %q", ingress, w.serviceEvents(service))
			}
			served = append(served, current)
			return nil
		})
	}
	return served
}

// serviceEvents returns "REASON: MESSAGE" for each Event of this very Service, not of a namesake.
func (w *world) serviceEvents(service *v1.Service) (lines []string) {
	w.t.Helper()
	events, err := w.Events(w.t.Context(), "Service", service.Name)
	w.must(err)
	for _, event := range events {
		if event.InvolvedObject.UID == service.UID {
			lines = append(lines, event.Reason+": "+event.Message)
		}
	}
	return lines
}

func (w *world) serviceHasEvent(service *v1.Service, reasons ...string) error {
	w.t.Helper()
	lines := w.serviceEvents(service)
	for _, line := range lines {
		if reason, _, _ := strings.Cut(line, ":"); slices.Contains(reasons, reason) {
			return nil
		}
	}
	return fmt.Errorf("it has the Events %q", lines)
}

// awaitServiceEvents waits until each Service has an Event with one of the reasons.
func (w *world) awaitServiceEvents(services []*v1.Service, reasons ...string) {
	w.t.Helper()
	for _, service := range services {
		w.eventually(fmt.Sprintf("Service %s has one of %v", service.Name, reasons), func(context.Context) error {
			return w.serviceHasEvent(service, reasons...)
		})
	}
}

// forgetEvents lets a test tell the next CCM's Events from the last one's.
func (w *world) forgetEvents() {
	w.t.Helper()
	w.must(w.Client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(w.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (w *world) patchService(name, patch string, subresource ...string) {
	w.t.Helper()
	_, err := w.services().Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	if !apierrors.IsNotFound(err) {
		w.must(err)
	}
}

func (w *world) annotateService(name, key, value string) {
	w.t.Helper()
	w.patchService(name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

// touch makes a CCM sync the Services now, whatever their back-off.
func (w *world) touch(services ...*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		w.annotateService(service.Name, "example.com/touched", time.Now().Format(time.RFC3339Nano))
	}
}

// deleteServices returns when the Services are gone, and so their finalizers.
func (w *world) deleteServices(services ...*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		w.must(w.services().Delete(w.t.Context(), service.Name, metav1.DeleteOptions{}))
	}
	for _, service := range services {
		w.eventually("Service "+service.Name+" is gone", func(context.Context) error { return w.serviceIsGone(service) })
	}
}

func (w *world) serviceIsGone(service *v1.Service) error {
	current, err := w.services().Get(w.t.Context(), service.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(err, fmt.Errorf("it has the finalizers %v, and the Events %q", current.Finalizers, w.serviceEvents(service)))
}

// expectServicesUntouched checks that the replica's user never tried to write to the Services, or about them.
func (w *world) expectServicesUntouched(replica *ccm.CCM, services ...*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		for _, write := range w.AuditForTest(w.t, cluster.AuditQuery{User: replica.User, Resource: "services", Name: service.Name}) {
			w.t.Errorf("unwanted write: %v", write)
		}
		if events := w.serviceEvents(service); len(events) > 0 {
			w.t.Errorf("Service %s has the unwanted Events %q", service.Name, events)
		}
	}
}
