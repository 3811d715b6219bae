package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
)

// Gather reads what the checks need beyond the cluster. A refused read only skips its checks.
func Gather(ctx context.Context, reader *inspect.Reader, cluster *inspect.Cluster) (Input, error) {
	c := Input{Cluster: cluster}
	var faults []error
	note := func(err error) {
		if apierrors.IsForbidden(err) {
			c.Unread = append(c.Unread, err)
		} else {
			faults = append(faults, err)
		}
	}
	var err error
	c.Services, err = reader.Services(ctx, metav1.NamespaceAll)
	note(err)
	c.LeaseWarnings, err = inspect.List[*v1.Event](ctx, "Events", reader.Client.CoreV1().Events(c.Namespace).List, "involvedObject.kind=Lease,type=Warning")
	note(err)
	c.AllLeases, err = reader.Leases(ctx, metav1.NamespaceAll)
	if err != nil {
		c.AllLeases = c.Leases
		note(err)
	}
	workloads, err := workload.List(ctx, reader.Client)
	c.StockCCMs = workload.StockCCMs(workloads)
	c.NodeManagers = workload.NodeManagers(workloads)
	if len(c.stockLeases()) > 0 || !apierrors.IsForbidden(err) {
		note(err)
	}
	c.Allocators, err = findAllocators(ctx, reader, workloads)
	if len(c.pools()) > 0 || !apierrors.IsForbidden(err) {
		note(err)
	}
	if len(c.stockLeases())+len(c.StockCCMs) > 0 {
		c.Guards, err = reader.Guards(ctx)
		c.GuardsUnread = err != nil
		note(err)
	}
	c.Infrastructure, err = readInfrastructure(ctx, reader)
	if !apierrors.IsNotFound(err) {
		note(err)
	}
	return c, errors.Join(faults...)
}

// findAllocators looks at the workloads, and at the static pods of kube-controller-manager.
func findAllocators(ctx context.Context, reader *inspect.Reader, workloads []workload.Workload) ([]string, error) {
	var found []string
	for _, w := range workloads {
		if w.Wanted > 0 && workload.AllocatesPodCIDRs(w.Pod) {
			found = append(found, w.String())
		}
	}
	pods, err := inspect.List[*v1.Pod](ctx, "Pods", reader.Client.CoreV1().Pods(metav1.NamespaceSystem).List, "")
	for _, pod := range pods {
		if metav1.HasAnnotation(pod.ObjectMeta, v1.MirrorPodAnnotationKey) && workload.AllocatesPodCIDRs(pod.Spec) {
			found = append(found, "pod/"+pod.Namespace+"/"+pod.Name)
		}
	}
	return found, err
}

// readInfrastructure asks for the API group first. Anyone may, whereas a request
// for the object would be refused even where it does not exist.
func readInfrastructure(ctx context.Context, reader *inspect.Reader) (*Infrastructure, error) {
	const group = "/apis/config.openshift.io/v1"
	var body []byte
	for _, path := range []string{group, group + "/infrastructures/cluster"} {
		result := reader.Client.Discovery().RESTClient().Get().AbsPath(path).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, fmt.Errorf("reading OpenShift's Infrastructure: %w", err)
		}
		body, _ = result.Raw()
	}
	var infrastructure Infrastructure
	if err := json.Unmarshal(body, &infrastructure); err != nil {
		return nil, fmt.Errorf("decoding OpenShift's Infrastructure: %w", err)
	}
	return &infrastructure, nil
}
