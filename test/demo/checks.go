package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// A check says what is still wrong with a machine's Node, which is nil if there is none.
type check func(machine, *corev1.Node) error

var errGone = errors.New("it is gone")

// await waits until the check passes for each of the machines.
func (d *demo) await(ctx context.Context, machines []machine, check check) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	// The last poll must still get an answer, as it gives the reason for a timeout.
	readCtx, cancelReads := context.WithTimeout(context.WithoutCancel(ctx), 2*cluster.Timeout)
	defer cancelReads()
	return d.multiccm.WaitUntil(ctx, func(context.Context) error {
		nodes, err := d.nodes(readCtx)
		if err != nil {
			return err
		}
		for _, m := range machines {
			if err := check(m, nodes[m.node]); err != nil {
				return fmt.Errorf("node %s: %w", m.node, err)
			}
		}
		return nil
	})
}

func initialised(m machine, node *corev1.Node) error {
	switch {
	case node == nil:
		return errGone
	case len(node.Spec.Taints) > 0:
		return fmt.Errorf("it is tainted: %s", taints(node))
	case node.Spec.ProviderID != m.providerID:
		return fmt.Errorf("its providerID is %q, not %q", node.Spec.ProviderID, m.providerID)
	case node.Labels[sharding.ShardKey] != m.shard:
		return fmt.Errorf("its shard is %q, not %q", node.Labels[sharding.ShardKey], m.shard)
	case internalIP(node) == "":
		return errors.New("it has no address")
	case node.Labels[corev1.LabelTopologyZone] == "":
		return errors.New("it has no zone")
	}
	return nil
}

func shutDown(m machine, node *corev1.Node) error {
	switch {
	case node == nil:
		return errGone
	case !nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown):
		return errors.New("it has no shutdown taint")
	case m.shard == "static" && !nodeinfo.HasTaint(node, corev1.TaintNodeOutOfService):
		return errors.New("it has no out-of-service taint")
	}
	return nil
}

func deleted(_ machine, node *corev1.Node) error {
	if node != nil {
		return errors.New("it still exists")
	}
	return nil
}

// onlyOwnWritten also wants writes to the other Nodes, so that an audit log that
// records nothing cannot pass.
func onlyOwnWritten(names []string, writes map[string]int) error {
	for _, name := range names {
		if own := name != hollowNode; own != (writes[name] > 0) {
			return fmt.Errorf("the audit log has %d writes to node %s", writes[name], name)
		}
	}
	return nil
}
