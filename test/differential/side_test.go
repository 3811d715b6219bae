package differential

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// side is a cluster and an AWS account, and the program that serves them now. Its
// methods fail the test on an error.
type side struct {
	*cluster.Cluster
	t       *testing.T
	account *moto.Balancing
	config  string

	program *ccm.CCM
	isStock bool

	// ids has each ID that differs between the sides, by the name that stands for it.
	ids      map[string]string
	machines map[string]machine

	// changed is when the last round began. wantSyncs is how many syncs of Services
	// the program will have finished, at least, when it has seen that round.
	changed   time.Time
	wantSyncs int
}

// machine is an instance, and what its Node is called on this side.
type machine struct {
	awsaccess.Host
	node string
}

func newSide(t *testing.T, global []string) *side {
	t.Helper()
	ctx := t.Context()
	account, err := accounts.Account(t, moto.AccountOptions{}).ForLoadBalancers(ctx)
	must(t, err)

	s := &side{Cluster: clusters.Get(t), t: t, account: account, config: filepath.Join(t.TempDir(), "aws.conf"), machines: map[string]machine{}}
	must(t, os.WriteFile(s.config, []byte(account.Config(global...)), 0o600))
	s.ids = map[string]string{"<account>": account.Access.Account, "<vpc>": account.VPC}
	for _, zone := range []string{"a", "b"} {
		s.ids["<public-"+zone+">"] = account.PublicSubnets[account.Region+zone]
		s.ids["<private-"+zone+">"] = account.Subnets[account.Region+zone]
	}
	for i := 1; i <= 4; i++ {
		s.ids[fmt.Sprintf("<group-%d>", i)], err = account.NewSecurityGroup(ctx, fmt.Sprint("group-", i))
		must(t, err)
		s.ids[fmt.Sprintf("<address-%d>", i)], err = account.NewAddress(ctx)
		must(t, err)
	}
	for i := 1; i <= 2; i++ {
		s.ids[fmt.Sprintf("<certificate-%d>", i)], err = account.NewCertificate(ctx, fmt.Sprint("certificate-", i))
		must(t, err)
	}
	return s
}

func (s *side) start(stock bool) {
	s.t.Helper()
	args := []string{"--configure-cloud-routes=false", "--node-monitor-period=1s"}
	if stock {
		args = append(args, "--cloud-config="+s.config, "--leader-elect=false")
	} else {
		// The Lease is so long that a loaded machine ends no term.
		args = append(args, "--enabled-providers=aws", "--provider-config=aws="+s.config, "--not-found-grace=1s",
			"--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m")
	}
	program, err := ccm.Start(s.t.Context(), s.Cluster, ccm.Options{StockAWS: stock, Args: args, Env: s.account.Env()})
	must(s.t, err)
	s.t.Cleanup(program.Close)
	s.program, s.isStock, s.changed, s.wantSyncs = program, stock, time.Now(), len(s.listServices())
}

func (s *side) String() string {
	if s.isStock {
		return "the stock CCM"
	}
	return "multiccm"
}

func (s *side) services() coreclient.ServiceInterface {
	return s.Client.CoreV1().Services(metav1.NamespaceDefault)
}

func (s *side) listServices() []v1.Service {
	s.t.Helper()
	list, err := s.services().List(s.t.Context(), metav1.ListOptions{LabelSelector: "component!=apiserver"})
	must(s.t, err)
	return list.Items
}

// apply takes a round's steps, and does not wait for the program.
func (s *side) apply(r round) {
	s.t.Helper()
	s.account.Proxy.ResetCalls()
	// A program that has just started does not know yet who may read its metrics.
	cluster.Eventually(s.t, s.String()+" shows its metrics", func(ctx context.Context) error {
		finished, _, err := s.syncs(ctx)
		s.wantSyncs = finished + len(r.services)
		return err
	})
	for _, step := range r.nodes {
		must(s.t, s.changeNode(s.t.Context(), step))
	}
	for _, step := range r.services {
		must(s.t, s.changeService(s.t.Context(), step))
	}
	s.changed = time.Now()
}

func (s *side) changeService(ctx context.Context, step serviceStep) error {
	var pairs []string
	for name, id := range s.ids {
		pairs = append(pairs, name, id)
	}
	ids := strings.NewReplacer(pairs...)
	switch {
	case step.after == nil:
		return s.services().Delete(ctx, step.before.name, metav1.DeleteOptions{})
	case step.before == nil:
		object := &v1.Service{}
		step.after.writeTo(object, ids)
		created, err := s.services().Create(ctx, object, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		groupHash := sha256.Sum256([]byte("kubernetes" + created.Name + created.Namespace + string(created.UID)))
		s.ids["<"+created.Name+">"] = ("a" + strings.ReplaceAll(string(created.UID), "-", ""))[:32]
		s.ids["<hash of "+created.Name+">"] = fmt.Sprintf("%x", groupHash[:5])
		s.ids["<UID of "+created.Name+">"] = string(created.UID)
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object, err := s.services().Get(ctx, step.after.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		step.after.writeTo(object, ids)
		_, err = s.services().Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}

func (s *side) changeNode(ctx context.Context, step nodeStep) error {
	m := s.machines[step.name]
	var err error
	switch step.action {
	case join, joinByName:
		return s.join(ctx, step)
	case relabel:
		return s.label(ctx, m.node, "pool", step.pool)
	case exclude:
		return s.label(ctx, m.node, v1.LabelNodeExcludeBalancers, "true")
	case include:
		return s.label(ctx, m.node, v1.LabelNodeExcludeBalancers, "")
	case remove:
		return s.Client.CoreV1().Nodes().Delete(ctx, m.node, metav1.DeleteOptions{})
	case stop:
		err = s.account.Stop(ctx, m.ID)
	case resume:
		err = s.account.Resume(ctx, m.ID)
	case terminate:
		err = s.account.Terminate(ctx, m.ID)
	}
	if err != nil {
		return err
	}
	err = s.SetReady(ctx, m.node, step.action == resume)
	if step.action == terminate && apierrors.IsNotFound(err) {
		return nil // It was not Ready already, and the program was quick.
	}
	return err
}

func (s *side) join(ctx context.Context, step nodeStep) error {
	hosts, err := s.account.LaunchNodes(ctx, 1)
	if err != nil {
		return err
	}
	host := hosts[0]
	spec := cluster.NodeSpec{Name: host.PrivateDNSName, Uninitialized: true}
	if step.action == join {
		spec.ProviderID = host.ProviderID()
	}
	if step.pool != "" {
		spec.Labels = map[string]string{"pool": step.pool}
	}
	s.machines[step.name] = machine{host, spec.Name}
	s.ids["<"+step.name+">"] = host.ID
	s.ids["<name of "+step.name+">"] = host.PrivateDNSName
	_, err = s.RegisterNode(ctx, spec)
	return err
}

// label removes the label if the value is empty.
func (s *side) label(ctx context.Context, node, key, value string) error {
	text := "null"
	if value != "" {
		text = `"` + value + `"`
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, key, text)
	_, err := s.Client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
