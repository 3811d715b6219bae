package manager

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// clusterIDReader returns the function for providers.Options.ClusterID.
//
// The ID is the UID of the Service "kubernetes", which the API server creates in
// every cluster. The UID of the namespace kube-system would do as well, but the
// stock CCMs' roles do not allow reading it. Some of them allow "list" on
// Services and not "get", so the Service is listed by name.
func clusterIDReader(kube *rest.Config) (func(context.Context) (string, error), error) {
	client, err := kubernetes.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client: %w", err)
	}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", "kubernetes").String()}
	var known atomic.Pointer[string]
	return func(ctx context.Context) (string, error) {
		if id := known.Load(); id != nil {
			return *id, nil
		}
		services, err := client.CoreV1().Services(metav1.NamespaceDefault).List(ctx, byName)
		switch {
		case apierrors.IsForbidden(err):
			return "", nil
		case err != nil:
			return "", fmt.Errorf("reading the cluster's ID: %w", err)
		case len(services.Items) == 0:
			return "", errors.New("reading the cluster's ID: the Service default/kubernetes does not exist")
		}
		id := string(services.Items[0].UID)
		known.Store(&id)
		return id, nil
	}, nil
}
