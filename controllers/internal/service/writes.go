package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/dryrun"
)

// writeAddress describes the write of a load balancer's address.
const writeAddress = "write the load balancer's address"

// errOutdated marks a write to a Service that has changed or gone since it was
// read. Only a Writer can tell: a backend's NotFound may be about any object.
var errOutdated = errors.New("the Service has changed since it was read")

// Writer writes to Services.
type Writer interface {
	// Update gives current the finalizers and the status of desired, and returns the result.
	Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error)
}

// differs reports whether Update would change anything.
func differs(current, desired *v1.Service) bool {
	return !slices.Equal(current.Finalizers, desired.Finalizers) ||
		!equality.Semantic.DeepEqual(current.Status.Conditions, desired.Status.Conditions) ||
		!sameAddresses(current.Status.LoadBalancer, desired.Status.LoadBalancer)
}

// sameAddresses allows for the IP mode that the API server gives an address without one.
func sameAddresses(stored, desired v1.LoadBalancerStatus) bool {
	stored = *stored.DeepCopy()
	for i := range min(len(stored.Ingress), len(desired.Ingress)) {
		mode := stored.Ingress[i].IPMode
		if desired.Ingress[i].IPMode == nil && mode != nil && *mode == v1.LoadBalancerIPModeVIP {
			stored.Ingress[i].IPMode = nil
		}
	}
	return len(stored.Ingress)+len(desired.Ingress) == 0 || servicehelpers.LoadBalancerStatusEqual(&stored, &desired)
}

// NewWriter returns a Writer that writes to the API server. It writes only through
// services/status, as the stock controller does. Admission policies for Services
// do not match that, so they cannot freeze a load balancer.
func NewWriter(client coreclient.ServicesGetter) Writer {
	return &apiWriter{client: client, applier: dryrun.Execute}
}

type apiWriter struct {
	client  coreclient.ServicesGetter
	applier dryrun.Applier
	repeats queue.Repeats
}

// mergePatch is a JSON merge patch that fails if the Service has changed since it was read.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string   `json:"resourceVersion"`
		Finalizers      []string `json:"finalizers"`
	} `json:"metadata"`
	Status struct {
		Conditions   []metav1.Condition `json:"conditions"`
		LoadBalancer struct {
			Ingress []v1.LoadBalancerIngress `json:"ingress"`
		} `json:"loadBalancer"`
	} `json:"status"`
}

func (w *apiWriter) Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error) {
	if err := w.repeats.Check(time.Now(), string(current.UID), description); err != nil {
		return nil, err
	}
	var patch mergePatch
	patch.Metadata.ResourceVersion = current.ResourceVersion
	patch.Metadata.Finalizers = desired.Finalizers
	patch.Status.Conditions = desired.Status.Conditions
	patch.Status.LoadBalancer.Ingress = desired.Status.LoadBalancer.Ingress
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of the Service: %w", err)
	}

	var written *v1.Service
	err = w.applier.ForRoutine(ctx, "service/"+keyOf(current))(description, func() (err error) {
		written, err = w.client.Services(current.Namespace).Patch(ctx, current.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
		return err
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: %w", errOutdated, err)
	}
	if err != nil {
		return nil, err
	}
	w.repeats.Record(time.Now(), string(current.UID), description)
	return written, nil
}

// NewDryRunWriter returns a Writer that prints each write through applier.
func NewDryRunWriter(applier dryrun.Applier) Writer { return dryRunWriter{applier: applier} }

type dryRunWriter struct{ applier dryrun.Applier }

func (w dryRunWriter) Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error) {
	if description == writeAddress {
		return current, nil // Only the cloud can say what the address will be.
	}
	return desired, w.applier(ctx, "service/"+keyOf(current), description, nil)
}
