package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/retry"
)

// RegisterNode creates a Node, status included, in one request as a kubelet does.
func (c *Cluster) RegisterNode(ctx context.Context, spec NodeSpec) (*corev1.Node, error) {
	node, err := c.Client.CoreV1().Nodes().Create(ctx, spec.Node(), metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("register node %s: %w", spec.Name, err)
	}
	return node, nil
}

// Node reads a Node.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// SetReady makes a Node Ready, or else Unknown, as a dead machine's Node becomes.
func (c *Cluster) SetReady(ctx context.Context, name string, ready bool) error {
	if ready {
		return c.SetReadyStatus(ctx, name, corev1.ConditionTrue)
	}
	return c.SetReadyStatus(ctx, name, corev1.ConditionUnknown)
}

// SetReadyStatus sets a Node's Ready condition. The transition time moves only
// if the status changes.
func (c *Cluster) SetReadyStatus(ctx context.Context, name string, status corev1.ConditionStatus) error {
	return c.updateReady(ctx, name, func(ready *corev1.NodeCondition) {
		if ready.Status != status {
			ready.Status, ready.LastTransitionTime = status, metav1.Now()
		}
	})
}

// Heartbeat changes a Node's heartbeat time and nothing else. Times are stored
// in seconds, so it adds one if need be: every heartbeat reaches the watchers.
func (c *Cluster) Heartbeat(ctx context.Context, name string) error {
	return c.updateReady(ctx, name, func(ready *corev1.NodeCondition) {
		ready.LastHeartbeatTime = metav1.Unix(max(time.Now().Unix(), ready.LastHeartbeatTime.Unix()+1), 0)
	})
}

func (c *Cluster) updateReady(ctx context.Context, name string, change func(*corev1.NodeCondition)) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	err := retry.RetryOnConflict(backoff, func() error {
		node, err := c.Node(ctx, name)
		if err != nil {
			return err
		}
		for i := range node.Status.Conditions {
			if condition := &node.Status.Conditions[i]; condition.Type == corev1.NodeReady {
				change(condition)
				_, err := c.Client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
				return err
			}
		}
		return fmt.Errorf("it has no %s condition", corev1.NodeReady)
	})
	if err != nil {
		return fmt.Errorf("update the status of node %s: %w", name, err)
	}
	return nil
}

// Events returns the Events, from any namespace, about the objects of a kind,
// such as "Node", that have the given name. It leaves out those of the API server,
// whose repair loops may report a Service that is created while they run.
func (c *Cluster) Events(ctx context.Context, kind, name string) ([]corev1.Event, error) {
	selector := fields.Set{"involvedObject.kind": kind, "involvedObject.name": name}
	list, err := c.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("list the events of %s %s: %w", kind, name, err)
	}
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		return strings.HasSuffix(event.ReportingController, "allocator-repair-controller")
	}), nil
}
