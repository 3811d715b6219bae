package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
)

// guardLabel is on the chart's ValidatingAdmissionPolicy and its binding.
const guardLabel = "multiccm.io/guard"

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
	if len(c.stockCCMs()) > 0 {
		c.Guarded, err = readGuard(ctx, reader)
		c.Guarded = c.Guarded || err != nil // What cannot be read is reported as skipped, not as absent.
		note(err)
	}
	c.Infrastructure, err = readInfrastructure(ctx, reader)
	if !apierrors.IsNotFound(err) {
		note(err)
	}
	return c, errors.Join(faults...)
}

func readGuard(ctx context.Context, reader *inspect.Reader) (bool, error) {
	admission := reader.Client.AdmissionregistrationV1()
	policies, err := inspect.List[*admissionv1.ValidatingAdmissionPolicy](ctx, "admission policies", admission.ValidatingAdmissionPolicies().List, "")
	if apierrors.IsNotFound(err) { // Before Kubernetes 1.30.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	bindings, err := inspect.List[*admissionv1.ValidatingAdmissionPolicyBinding](ctx, "their bindings", admission.ValidatingAdmissionPolicyBindings().List, "")
	return slices.ContainsFunc(bindings, func(b *admissionv1.ValidatingAdmissionPolicyBinding) bool {
		return slices.Contains(b.Spec.ValidationActions, admissionv1.Deny) && slices.ContainsFunc(policies, func(p *admissionv1.ValidatingAdmissionPolicy) bool {
			return p.Name == b.Spec.PolicyName && p.Labels[guardLabel] == "true"
		})
	}), err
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
