package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/sharding"
)

// mergePatch is a JSON merge patch that fails if the Service has changed since it was judged.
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

// setPin applies Pin or Unpin, and sends nothing if that changes nothing.
func (c *Controller) setPin(ctx context.Context, judged *v1.Service, description string, edit func(*v1.Service)) (*v1.Service, error) {
	desired := judged.DeepCopy()
	edit(desired)
	var patch mergePatch
	if !slices.Equal(judged.Finalizers, desired.Finalizers) {
		patch.Metadata.Finalizers = &desired.Finalizers
	}
	if owner := desired.Annotations[sharding.ShardKey]; owner != judged.Annotations[sharding.ShardKey] {
		patch.Metadata.Annotations = map[string]*string{sharding.ShardKey: nil}
		if owner != "" {
			patch.Metadata.Annotations[sharding.ShardKey] = &owner
		}
	}
	if patch.Metadata.Finalizers == nil && patch.Metadata.Annotations == nil {
		return judged, nil
	}
	written := desired
	err := c.Applier.Quietly(ctx, "service/"+cache.MetaObjectToName(judged).String())(description, func() (err error) {
		written, err = c.patch(ctx, judged, patch)
		return err
	})
	return written, err
}

// setStatus is no part of a plan, since only the cloud can say what the address will be.
func (c *Controller) setStatus(ctx context.Context, judged *v1.Service, status *v1.LoadBalancerStatus) (*v1.Service, error) {
	if c.Applier.DryRun() || servicehelpers.LoadBalancerStatusEqual(&judged.Status.LoadBalancer, status) {
		return judged, nil
	}
	var patch mergePatch
	patch.Status.LoadBalancer.Ingress = &status.Ingress
	return c.patch(ctx, judged, patch, "status")
}

func (c *Controller) patch(ctx context.Context, judged *v1.Service, patch mergePatch, subresource ...string) (*v1.Service, error) {
	patch.Metadata.ResourceVersion = judged.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of the Service: %w", err)
	}
	written, err := c.Client.Services(judged.Namespace).Patch(ctx, judged.Name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return nil, fmt.Errorf("patching the Service: %w", err)
	}
	return written, nil
}
