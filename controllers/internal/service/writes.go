package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/sharding"
)

// mergePatch is a JSON merge patch that fails if the Service has changed since it was read.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Finalizers      *[]string          `json:"finalizers,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		LoadBalancer struct {
			Ingress *[]v1.LoadBalancerIngress `json:"ingress,omitempty"`
		} `json:"loadBalancer"`
	} `json:"status,omitzero"`
}

// Writer writes to Services. Each method returns the Service as it is afterwards,
// and sends nothing if nothing would change.
type Writer interface {
	// Update gives current the finalizers and the shard annotation of desired.
	Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error)

	// SetStatus replaces the load balancer's addresses in the status of current.
	SetStatus(ctx context.Context, current *v1.Service, status *v1.LoadBalancerStatus) (*v1.Service, error)
}

// NewWriter returns a Writer that writes to the API server.
func NewWriter(client coreclient.ServicesGetter) Writer {
	return apiWriter{client: client, applier: dryrun.Execute}
}

type apiWriter struct {
	client  coreclient.ServicesGetter
	applier dryrun.Applier
}

func (w apiWriter) Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error) {
	patch, differs := metadataPatch(current, desired)
	if !differs {
		return current, nil
	}
	var written *v1.Service
	err := w.applier.ForRoutine(ctx, subjectOf(current))(description, func() (err error) {
		written, err = w.patch(ctx, current, patch)
		return err
	})
	return written, err
}

func (w apiWriter) SetStatus(ctx context.Context, current *v1.Service, status *v1.LoadBalancerStatus) (*v1.Service, error) {
	if servicehelpers.LoadBalancerStatusEqual(&current.Status.LoadBalancer, status) {
		return current, nil
	}
	var patch mergePatch
	patch.Status.LoadBalancer.Ingress = &status.Ingress
	written, err := w.patch(ctx, current, patch, "status")
	if err == nil {
		klog.FromContext(ctx).V(3).Info("Wrote the Service's status", "ingress", status.Ingress)
	}
	return written, err
}

func (w apiWriter) patch(ctx context.Context, current *v1.Service, patch mergePatch, subresource ...string) (*v1.Service, error) {
	patch.Metadata.ResourceVersion = current.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of the Service: %w", err)
	}
	written, err := w.client.Services(current.Namespace).Patch(ctx, current.Name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return nil, fmt.Errorf("patching the Service: %w", err)
	}
	return written, nil
}

// NewDryRunWriter returns a Writer that prints each write through applier.
func NewDryRunWriter(applier dryrun.Applier) Writer { return dryRunWriter{applier: applier} }

type dryRunWriter struct{ applier dryrun.Applier }

func (w dryRunWriter) Update(ctx context.Context, current, desired *v1.Service, description string) (*v1.Service, error) {
	if _, differs := metadataPatch(current, desired); !differs {
		return current, nil
	}
	return desired, w.applier(ctx, subjectOf(current), description, nil)
}

// SetStatus prints nothing, since only the cloud can say what the address will be.
func (dryRunWriter) SetStatus(_ context.Context, current *v1.Service, _ *v1.LoadBalancerStatus) (*v1.Service, error) {
	return current, nil
}

func subjectOf(service *v1.Service) string {
	return "service/" + cache.MetaObjectToName(service).String()
}

func metadataPatch(current, desired *v1.Service) (patch mergePatch, differs bool) {
	if !slices.Equal(current.Finalizers, desired.Finalizers) {
		patch.Metadata.Finalizers = &desired.Finalizers
	}
	if owner := desired.Annotations[sharding.ShardKey]; owner != current.Annotations[sharding.ShardKey] {
		patch.Metadata.Annotations = map[string]*string{sharding.ShardKey: nil}
		if owner != "" {
			patch.Metadata.Annotations[sharding.ShardKey] = &owner
		}
	}
	return patch, patch.Metadata.Finalizers != nil || patch.Metadata.Annotations != nil
}
