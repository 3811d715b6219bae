package app

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
)

// stopTimeout is longer than a pod's grace period. A pod that outlasts it is on a Node that is down.
const stopTimeout = 45 * time.Second

// stopDeploymentCommand is what the chart runs before an uninstall. Helm deletes the roles
// without waiting for the pods, which could then no longer release their Leases.
func stopDeploymentCommand(opts *options) *cobra.Command {
	command := &cobra.Command{
		Use:    "stop-deployment NAMESPACE/NAME",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(c *cobra.Command, args []string) error { return stopDeployment(c.Context(), opts, args[0]) },
	}
	opts.addTo(command.Flags())
	return command
}

func stopDeployment(ctx context.Context, opts *options, key string) error {
	name, nameErr := cache.ParseObjectName(key)
	kube, err := opts.kubeConfig()
	if err := errors.Join(nameErr, err); err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(kube)
	if err != nil {
		return err
	}
	deployment, err := client.AppsV1().Deployments(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	replicas := workload.OfDeployment(deployment)
	if err := replicas.Suspend(ctx, client); err != nil {
		return err
	}
	// The uninstall goes on either way: a Lease that is not released expires.
	_ = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, stopTimeout, true, func(ctx context.Context) (bool, error) {
		return replicas.CheckNoPods(ctx, client) == nil, nil
	})
	return nil
}
