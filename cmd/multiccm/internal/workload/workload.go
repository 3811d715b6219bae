// Package workload finds the Deployments and DaemonSets that run CCMs, and stops and restarts them.
package workload

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// suspendedKey marks a workload that Suspend has stopped. On a Deployment it is an annotation
// with the former number of replicas. On a DaemonSet it is a node selector that no Node matches.
const suspendedKey = "multiccm.io/suspended"

// Kind is the kind of a Workload, as kubectl spells it.
type Kind string

// The kinds.
const (
	Deployment Kind = "deployment"
	DaemonSet  Kind = "daemonset"
)

// Workload is a Deployment or a DaemonSet, as it was when it was read.
type Workload struct {
	Kind            Kind
	Namespace, Name string
	Labels          map[string]string
	Selector        *metav1.LabelSelector
	Pod             v1.PodSpec

	// Wanted is how many pods it should have.
	Wanted int32

	// Suspended is true between Suspend and Resume.
	Suspended bool
}

func (w Workload) String() string { return fmt.Sprintf("%s/%s/%s", w.Kind, w.Namespace, w.Name) }

// OfDeployment returns the Workload of a Deployment.
func OfDeployment(d *appsv1.Deployment) Workload {
	w := Workload{Kind: Deployment, Namespace: d.Namespace, Name: d.Name, Labels: d.Labels, Selector: d.Spec.Selector, Pod: d.Spec.Template.Spec}
	if d.Spec.Replicas != nil {
		w.Wanted = *d.Spec.Replicas
	}
	w.Suspended = w.Wanted == 0 && metav1.HasAnnotation(d.ObjectMeta, suspendedKey)
	return w
}

// OfDaemonSet returns the Workload of a DaemonSet.
func OfDaemonSet(d *appsv1.DaemonSet) Workload {
	w := Workload{Kind: DaemonSet, Namespace: d.Namespace, Name: d.Name, Labels: d.Labels, Selector: d.Spec.Selector, Pod: d.Spec.Template.Spec}
	_, w.Suspended = w.Pod.NodeSelector[suspendedKey]
	if !w.Suspended {
		w.Wanted = d.Status.DesiredNumberScheduled
	}
	return w
}

// NodeSelector returns the pods' own, which is without the mark of Suspend.
func (w Workload) NodeSelector() map[string]string {
	selector := maps.Clone(w.Pod.NodeSelector)
	delete(selector, suspendedKey)
	return selector
}

// List returns the Workloads of all namespaces.
func List(ctx context.Context, client kubernetes.Interface) ([]Workload, error) {
	daemonSets, err := client.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing DaemonSets: %w", err)
	}
	deployments, err := client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Deployments: %w", err)
	}
	var all []Workload
	for i := range daemonSets.Items {
		all = append(all, OfDaemonSet(&daemonSets.Items[i]))
	}
	for i := range deployments.Items {
		all = append(all, OfDeployment(&deployments.Items[i]))
	}
	return all, nil
}

// Suspend makes the workload want no pods, in a way that Resume can undo. It may be repeated.
func (w Workload) Suspend(ctx context.Context, client kubernetes.Interface) error {
	if w.Kind == DaemonSet {
		return w.editDaemonSet(ctx, client, func(selector map[string]string) { selector[suspendedKey] = "true" })
	}
	return w.editDeployment(ctx, client, func(d *appsv1.Deployment) {
		if replicas := OfDeployment(d).Wanted; replicas > 0 {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, suspendedKey, strconv.Itoa(int(replicas)))
			d.Spec.Replicas = new(int32(0))
		}
	})
}

// Resume undoes Suspend. It leaves any other workload as it is.
func (w Workload) Resume(ctx context.Context, client kubernetes.Interface) error {
	if w.Kind == DaemonSet {
		return w.editDaemonSet(ctx, client, func(selector map[string]string) { delete(selector, suspendedKey) })
	}
	return w.editDeployment(ctx, client, func(d *appsv1.Deployment) {
		replicas, err := strconv.ParseInt(d.Annotations[suspendedKey], 10, 32)
		if err == nil && OfDeployment(d).Suspended {
			d.Spec.Replicas = new(int32(replicas))
		}
		delete(d.Annotations, suspendedKey)
	})
}

func (w Workload) editDeployment(ctx context.Context, client kubernetes.Interface, edit func(*appsv1.Deployment)) error {
	deployments := client.AppsV1().Deployments(w.Namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d, err := deployments.Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(d)
		_, err = deployments.Update(ctx, d, metav1.UpdateOptions{})
		return err
	})
}

func (w Workload) editDaemonSet(ctx context.Context, client kubernetes.Interface, edit func(nodeSelector map[string]string)) error {
	daemonSets := client.AppsV1().DaemonSets(w.Namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d, err := daemonSets.Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pod := &d.Spec.Template.Spec
		if pod.NodeSelector == nil {
			pod.NodeSelector = map[string]string{}
		}
		edit(pod.NodeSelector)
		_, err = daemonSets.Update(ctx, d, metav1.UpdateOptions{})
		return err
	})
}

// CheckNoPods returns an error that names the workload's pods, if any of them may still run.
func (w Workload) CheckNoPods(ctx context.Context, client kubernetes.Interface) error {
	pods, err := client.CoreV1().Pods(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Selector)})
	if err != nil {
		return fmt.Errorf("listing the pods of %s: %w", w, err)
	}
	var names []string
	for _, pod := range pods.Items {
		if pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			names = append(names, pod.Name)
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("%s still has the pods %s", w, strings.Join(names, ", "))
	}
	return nil
}
