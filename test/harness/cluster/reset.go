package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// maxTxnOps is etcd's default limit on the operations in one transaction.
const maxTxnOps = 128

// Reset removes every object that was created since Start, whatever its kind
// and finalizers, starts the API server if it is stopped, and empties the audit
// log. It does not undo changes to the API server's own bootstrap objects.
// Stop the cluster's clients first.
func (c *Cluster) Reset(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		c.StartAPIServer, c.deleteServices, c.deleteNewKeys, c.waitForCaches,
	} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("reset the cluster: %w", err)
		}
	}
	return c.audit.forget()
}

// deleteServices goes through the API server, which alone can free node ports.
func (c *Cluster) deleteServices(ctx context.Context) error {
	return retry.OnError(retry.DefaultRetry, func(error) bool { return true }, func() error {
		list, err := c.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{LabelSelector: notBuiltInService})
		if err != nil {
			return err
		}
		var errs []error
		for _, service := range list.Items {
			services := c.Client.CoreV1().Services(service.Namespace)
			_, err := services.Patch(ctx, service.Name, types.MergePatchType,
				[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			if err == nil && service.DeletionTimestamp == nil {
				err = services.Delete(ctx, service.Name, metav1.DeleteOptions{})
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

const notBuiltInService = "component!=apiserver"

// deleteNewKeys goes behind the API server's back, past finalizers and admission
// policies. Its watches see ordinary deletions.
func (c *Cluster) deleteNewKeys(ctx context.Context) error {
	return c.withEtcd(func(etcd *clientv3.Client) error {
		created, err := etcd.Get(ctx, "/registry/",
			clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithMinCreateRev(c.baseline+1))
		if err != nil {
			return err
		}
		var deletes []clientv3.Op
		for _, pair := range created.Kvs {
			if key := string(pair.Key); !strings.HasPrefix(key, "/registry/leases/kube-system/apiserver-") {
				deletes = append(deletes, clientv3.OpDelete(key))
			}
		}
		for batch := range slices.Chunk(deletes, maxTxnOps) {
			if _, err := etcd.Txn(ctx).Then(batch...).Commit(); err != nil {
				return err
			}
		}
		return nil
	})
}

// waitForCaches keeps the next informer's first list, which the API server may
// serve from its cache, free of old objects.
func (c *Cluster) waitForCaches(ctx context.Context) error {
	cached := func(selector string) metav1.ListOptions {
		return metav1.ListOptions{ResourceVersion: "0", LabelSelector: selector}
	}
	return Poll(ctx, func(ctx context.Context) error {
		nodes, nodesErr := c.Client.CoreV1().Nodes().List(ctx, cached(""))
		services, servicesErr := c.Client.CoreV1().Services("").List(ctx, cached(notBuiltInService))
		leases, leasesErr := c.Client.CoordinationV1().Leases("").List(ctx, cached("!apiserver.kubernetes.io/identity"))
		if err := errors.Join(nodesErr, servicesErr, leasesErr); err != nil {
			return err
		}
		if len(nodes.Items)+len(services.Items)+len(leases.Items) > 0 {
			return fmt.Errorf("%d Nodes, %d Services and %d Leases remain: is a client still running?",
				len(nodes.Items), len(services.Items), len(leases.Items))
		}
		return nil
	})
}

func (c *Cluster) revision(ctx context.Context) (revision int64, err error) {
	err = c.withEtcd(func(etcd *clientv3.Client) error {
		resp, err := etcd.Get(ctx, "/")
		if err == nil {
			revision = resp.Header.Revision
		}
		return err
	})
	return revision, err
}

func (c *Cluster) withEtcd(use func(*clientv3.Client) error) error {
	etcd, err := clientv3.NewFromURL(c.plane.Etcd.URL.String())
	if err != nil {
		return fmt.Errorf("connect to etcd: %w", err)
	}
	defer etcd.Close()
	return use(etcd)
}
