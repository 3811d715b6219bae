package chaos

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const clusterCIDR = "10.244.0.0/16"

// westShards are those of the moto account.
var westShards = []string{westBlue, westGreen}

// addRoutedNodes gives out all the podCIDRs that the run has.
func (f *fleet) addRoutedNodes(ctx context.Context) error {
	for i, owner := range []string{westBlue, westGreen, vsphere, vsphere, vsphere} {
		h, err := f.joinRouted(ctx, owner, fmt.Sprintf("10.244.%d.0/24", i+1))
		if err != nil {
			return err
		}
		f.routed = append(f.routed, h)
	}
	return nil
}

func (f *fleet) joinRouted(ctx context.Context, owner, podCIDR string) (*host, error) {
	h, err := f.shards[owner].launch(ctx)
	if err != nil {
		return nil, err
	}
	h.podCIDR, h.spec.PodCIDRs = podCIDR, []string{podCIDR}
	return h, f.register(ctx, h)
}

// applyToPodCIDR ends the machine that has a podCIDR, and may give that to a new Node.
func (f *fleet) applyToPodCIDR(ctx context.Context, s step) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := s.pick % len(f.routed)
	// A podCIDR whose machine is dead already is the first to be given out again.
	dead := slices.IndexFunc(f.routed, func(h *host) bool { return !h.died.IsZero() })
	if dead >= 0 && s.kind != routedNodeDies {
		i = dead
	}
	if s.kind == routedNodeDies {
		return f.kill(ctx, f.routed[i])
	}
	owner := vsphere
	if (f.routed[i].owner == vsphere) == (s.kind == reuseByOtherProvider) {
		owner = westShards[s.pick/len(f.routed)%len(westShards)]
	}
	return f.passOn(ctx, i, owner)
}

// reuseWithin passes a podCIDR to a new Node of one of the shards, from a Node of
// theirs if they have one.
func (f *fleet) reuseWithin(ctx context.Context, shards []string, pick int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.routed, func(h *host) bool { return slices.Contains(shards, h.owner) })
	return f.passOn(ctx, max(i, 0), shards[pick%len(shards)])
}

// passOn replaces the Node of the ith podCIDR as an autoscaler does, which does not
// wait for a shard to delete it.
func (f *fleet) passOn(ctx context.Context, i int, owner string) error {
	old := f.routed[i]
	if err := f.kill(ctx, old); err != nil {
		return err
	}
	if err := f.removeNode(ctx, old); err != nil {
		return err
	}
	h, err := f.joinRouted(ctx, owner, old.podCIDR)
	if err == nil {
		f.routed[i] = h
	}
	return err
}

func (f *fleet) removeNode(ctx context.Context, h *host) error {
	err := f.cluster.Client.CoreV1().Nodes().Delete(ctx, h.spec.Name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
