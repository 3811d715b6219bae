package main

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
)

// column is the heading of a column in a table of Nodes.
type column string

const (
	shardColumn      column = "SHARD"
	statusColumn     column = "STATUS"
	taintsColumn     column = "TAINTS"
	addressColumn    column = "ADDRESS"
	zoneColumn       column = "ZONE"
	providerIDColumn column = "PROVIDER ID"
)

func (c column) of(node *corev1.Node) string {
	status := "NotReady"
	if nodeinfo.ReadinessOf(node).Ready {
		status = "Ready"
	}
	return map[column]string{
		shardColumn:      node.Labels[sharding.ShardKey],
		statusColumn:     status,
		taintsColumn:     taints(node),
		addressColumn:    internalIP(node),
		zoneColumn:       node.Labels[corev1.LabelTopologyZone],
		providerIDColumn: node.Spec.ProviderID,
	}[c]
}

// showNodes prints the Nodes that exist now.
func (d *demo) showNodes(ctx context.Context, columns ...column) error {
	nodes, err := d.nodes(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NODE"}}
	for _, c := range columns {
		rows[0] = append(rows[0], string(c))
	}
	for _, name := range d.nodeNames() {
		if node := nodes[name]; node != nil {
			row := []string{name}
			for _, c := range columns {
				row = append(row, cmp.Or(c.of(node), "-"))
			}
			rows = append(rows, row)
		}
	}
	d.table(rows)
	return nil
}

// nodeNames lists every Node that ever joined, in the order of the tables.
func (d *demo) nodeNames() []string {
	var names []string
	for _, m := range slices.Concat(d.vms, d.instances, d.servers) {
		names = append(names, m.node)
	}
	return append(names, hollowNode)
}

func (d *demo) nodes(ctx context.Context) (map[string]*corev1.Node, error) {
	list, err := d.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	byName := map[string]*corev1.Node{}
	for _, node := range list.Items {
		byName[node.Name] = &node
	}
	return byName, nil
}

// taints lists the keys without their domain.
func taints(node *corev1.Node) string {
	var keys []string
	for _, taint := range node.Spec.Taints {
		keys = append(keys, path.Base(taint.Key))
	}
	return strings.Join(keys, ",")
}

func internalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
