package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	harness "github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/process"
)

const (
	stockImage = "localhost/cloud-controller-manager"
	stockUser  = "system:serviceaccount:kube-system:cloud-controller-manager"
	ourUser    = "system:serviceaccount:kube-system:multiccm-aws"
)

// migration is a cluster on AWS that the stock CCM's own chart has set up.
type migration struct {
	*site
	account *moto.Balancing
	router  *moto.Router
	table   string
	node    string
}

func TestMigrateFromTheStockAWSCCMAndBack(t *testing.T) {
	t.Parallel()
	m := newMigration(t)
	m.serve("classic", nil)
	m.serve("network", map[string]string{"service.beta.kubernetes.io/aws-load-balancer-type": "nlb"})
	m.awaitNode(m.node, "is routed", func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Reason == "RouteCreated" })
	})
	before := m.cloudState()
	m.account.Proxy.ResetCalls()

	t.Log("The plan changes nothing, and shows no secret.")
	values := m.dir + "/values.yaml"
	plan := run(t, m.migrate("--values-file="+values))
	expectMentions(t, plan, "daemonset/kube-system/aws-cloud-controller-manager", "replaceLease: cloud-controller-manager", "10.244.0.0/16",
		"aws node/"+m.node+": would", "aws service/default/classic: would")
	if strings.Contains(plan, m.account.SecretKey) || strings.Contains(plan, "would create") || len(m.writesBy("operator-of-migrate")) > 0 {
		t.Errorf("the plan has a secret or a new resource, or it wrote %v:\n%s", m.writesBy("operator-of-migrate"), plan)
	}

	t.Log("The hand-over is interrupted twice. The stock CCM serves until multiccm is ready.")
	m.interrupt("2. Install multiccm", "--apply")
	m.helm("install", "multiccm-aws", chart, "--values="+values, "--set=image.repository="+repository, "--set=image.tag="+todaysTag, "--set=image.pullPolicy=Never", "--wait")
	m.interrupt("4. Wait until shard aws acts", "--apply")
	run(t, m.migrate("--apply"))
	m.awaitNode(m.node, "has an owner", func(node *v1.Node) bool { return node.Labels["multiccm.io/shard"] == "aws" })
	m.awaitEnsuredAgain("Shard aws")
	m.expectTurns(stockUser, ourUser, time.Time{})

	t.Log("The way back is refused while it would strand a Service.")
	classy := m.serve("classy", nil, "multiccm.io/aws")
	refusal := must(process.Run(t.Context(), m.migrate("--back", "--apply")))
	expectMentions(t, refusal.Stderr(), "delete default/classy first")
	m.deleteService(classy)
	m.expectNothingRecreated(before, classy)

	wentBack := time.Now()
	m.interrupt("2. Remove the shard's owner records", "--back", "--apply")
	run(t, m.migrate("--back", "--apply"))
	m.awaitEnsuredAgain("Ensured load balancer")
	m.expectTurns(ourUser, stockUser, wentBack)
	m.expectNothingRecreated(before, classy)
	expectMentions(t, run(t, m.command("doctor")), "Errors: 0.")
}

func newMigration(t *testing.T) *migration {
	t.Helper()
	stock := stockAWSImage(t)
	images := []string{pause(t), todaysImage(t), stock}

	accounts := &moto.Shared{}
	t.Cleanup(accounts.Close)
	plain := accounts.Account(t, moto.AccountOptions{})
	m := &migration{site: newSite(t), router: plain.NewRouter(), account: must(plain.ForLoadBalancers(t.Context()))}
	m.table = must(m.router.CreateTable(t.Context(), true))
	host := must(m.account.LaunchNodes(t.Context(), 1))[0]
	m.node = host.PrivateDNSName
	m.boot(machine{name: m.node, systemUUID: "ec2", controlPlane: true, networked: true, images: images, kubeletFlags: []string{"--provider-id=" + host.ProviderID()}})

	m.createSecret("stock", map[string]string{"cloud.conf": m.account.Config(), "key": m.account.SecretKey})
	values := writeFile(t, m.dir, "stock.yaml", fmt.Sprintf(`
image: {repository: %s, tag: stock}
hostNetworking: true
args: [--cloud-provider=aws, --cloud-config=/etc/aws/cloud.conf, --cluster-cidr=10.244.0.0/16, --allocate-node-cidrs, --webhook-secure-port=0]
env:
  - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
  - {name: KUBERNETES_SERVICE_PORT, value: %q}
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
  - {name: AWS_ACCESS_KEY_ID, value: %s}
  - {name: AWS_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: stock, key: key}}}
extraVolumes: [{name: config, secret: {secretName: stock, items: [{key: cloud.conf, path: cloud.conf}]}}]
extraVolumeMounts: [{name: config, mountPath: /etc/aws}]
`, stockImage, m.apiServerPort(), m.account.AccessKey))
	source := goOutput(t, "-C", "../tools", "list", "-m", "-f", "{{.Dir}}", "k8s.io/cloud-provider-aws")
	m.helm("install", "stock", source+"/charts/aws-cloud-controller-manager", "--values="+values, "--wait")
	m.awaitNode(m.node, "has a zone", func(node *v1.Node) bool { return node.Labels[v1.LabelTopologyZone] != "" })
	return m
}

func (m *migration) command(args ...string) process.Options {
	kubeconfig := must(m.Kubeconfig(harness.User{Name: "operator-of-migrate", Admin: true}))
	return process.Options{Path: must(ccm.Binary()), Args: append(args, "--kubeconfig="+kubeconfig), Env: m.account.Env()}
}

func (m *migration) migrate(args ...string) process.Options {
	return m.command(append([]string{"migrate", "--timeout=2m"}, args...)...)
}

// interrupt kills migrate once it has begun a step.
func (m *migration) interrupt(step string, args ...string) {
	m.t.Helper()
	p := process.StartForTest(m.t, m.migrate(args...))
	defer p.Kill()
	check(m.t, p.WaitUntil(m.t.Context(), func(context.Context) error {
		if !strings.Contains(p.Stdout(), step) {
			return fmt.Errorf("it has yet to print %q", step)
		}
		return nil
	}))
}

// serve creates a Service, and returns once it has an address.
func (m *migration) serve(name string, annotations map[string]string, class ...string) *v1.Service {
	m.t.Helper()
	services := m.Client.CoreV1().Services(metav1.NamespaceDefault)
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
	}
	if len(class) > 0 {
		service.Spec.LoadBalancerClass = &class[0]
	}
	must(services.Create(m.t.Context(), service, metav1.CreateOptions{}))
	harness.Eventually(m.t, "Service "+name+" has an address", func(ctx context.Context) (err error) {
		service, err = services.Get(ctx, name, metav1.GetOptions{})
		if err == nil && len(service.Status.LoadBalancer.Ingress) == 0 {
			err = fmt.Errorf("its status is %v", service.Status)
		}
		return err
	})
	return service
}

func (m *migration) deleteService(service *v1.Service) {
	m.t.Helper()
	services := m.Client.CoreV1().Services(service.Namespace)
	check(m.t, services.Delete(m.t.Context(), service.Name, metav1.DeleteOptions{}))
	harness.Eventually(m.t, "Service "+service.Name+" is gone", func(ctx context.Context) error {
		if _, err := services.Get(ctx, service.Name, metav1.GetOptions{}); err == nil {
			return errors.New("it exists")
		}
		return nil
	})
}

// awaitEnsuredAgain waits until the new leader has been through both Services, and then forgets their Events.
func (m *migration) awaitEnsuredAgain(message string) {
	m.t.Helper()
	events := m.Client.CoreV1().Events(metav1.NamespaceDefault)
	harness.Eventually(m.t, "both Services have an Event with "+message, func(ctx context.Context) error {
		list, err := events.List(ctx, metav1.ListOptions{FieldSelector: "reason=EnsuredLoadBalancer"})
		for _, name := range []string{"classic", "network"} {
			if err == nil && !slices.ContainsFunc(list.Items, func(e v1.Event) bool { return e.InvolvedObject.Name == name && strings.Contains(e.Message, message) }) {
				err = fmt.Errorf("%s has none", name)
			}
		}
		return err
	})
	check(m.t, events.DeleteCollection(m.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (m *migration) writesBy(user string) []harness.AuditEntry {
	return m.AuditForTest(m.t, harness.AuditQuery{User: user})
}

// expectTurns checks that, since a time, the successor has touched no Node and no Service before the predecessor's last write of any kind.
func (m *migration) expectTurns(predecessor, successor string, since time.Time) {
	m.t.Helper()
	earlier := m.writesBy(predecessor)
	last := earlier[len(earlier)-1]
	for _, write := range m.writesBy(successor) {
		acts := write.Resource == "nodes" || write.Resource == "services" || write.Name == stockLease
		if acts && write.Received.After(since) && write.Received.Before(last.Received) {
			m.t.Errorf("%v came before %v", write, last)
		}
	}
}

func (m *migration) cloudState() moto.Snapshot {
	state := must(m.account.Snapshot(m.t.Context()))
	for _, route := range must(m.router.Routes(m.t.Context(), m.table)) {
		state["routes"] = append(state["routes"], aws.ToString(route.DestinationCidrBlock)+" "+aws.ToString(route.InstanceId))
	}
	return state
}

// expectNothingRecreated allows creations and deletions only for the one Service that came and went.
func (m *migration) expectNothingRecreated(before moto.Snapshot, passing *v1.Service) {
	m.t.Helper()
	if diff := cmp.Diff(before, m.cloudState()); diff != "" {
		m.t.Errorf("the cloud has changed (-before +after):\n%s", diff)
	}
	name := "a" + strings.ReplaceAll(string(passing.UID), "-", "")[:31]
	for _, call := range m.account.Writes() {
		replaces := slices.Contains([]string{"CreateLoadBalancer", "DeleteLoadBalancer", "CreateTargetGroup", "CreateListener", "CreateRoute", "DeleteRoute"}, call.Operation)
		if replaces && !strings.Contains(string(call.Body), name) {
			m.t.Errorf("something was recreated: %v", call.Form)
		}
	}
}
