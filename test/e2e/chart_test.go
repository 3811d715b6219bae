package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// awkward has what YAML, INI, Helm's templates and the kubelet would each like to change.
const awkward = "a \"b\" 'c' \\d\\n #e; $f $$ $(AWS_REGION) {{ g }} <no value>\n\th: ü"

// portValue keeps the releases of parallel tests off each other's port.
func (w *world) portValue() string {
	w.t.Helper()
	port, err := process.FreePort()
	w.must(err)
	return fmt.Sprintf("port: %d\n", port)
}

func awsValues(a awsaccess.Access) string {
	var overrides []string
	for _, service := range []string{"EC2", "STS", "Elastic Load Balancing", "Elastic Load Balancing v2"} {
		overrides = append(overrides, fmt.Sprintf("%q: {Service: %[1]q, Region: %s, SigningRegion: %[2]s, URL: %q}", service, a.Region, a.URL))
	}
	return fmt.Sprintf("{credentials: {secretName: aws}, config: {Global: {Region: %s, KubernetesClusterID: %q, VPC: %q}, ServiceOverride: {%s}}}",
		a.Region, a.ClusterID, a.VPC, strings.Join(overrides, ", "))
}

// vCenterValues is the value of a shard's config, with the keys of its login.
func vCenterValues(c *vSphereCloud, login string) string {
	return fmt.Sprintf("{vcenter: {main: {server: 127.0.0.1, port: %s, thumbprint: %q, %s}}}", c.Port(), c.Thumbprint(), login)
}

func TestTheChartsPodDoesTheWholeJobWithItsOwnRights(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	routed, vsphere := w.addRoutedMoto(), w.newVCenter("vsphere")
	balancing, err := routed.ForLoadBalancers(t.Context())
	w.must(err)
	account, table := &balancerCloud{Balancing: balancing, w: w, shard: "aws"}, routed.newTable(true)

	r := w.newRelease("multiccm", "cloud")
	w.createSecret("cloud", "aws", map[string]string{"credentials": routed.CredentialsFile("")})
	w.createSecret("default", "vcenter", vCenterLogin(vcenter.Password))
	values := w.portValue() + fmt.Sprintf("providers: {aws: %s, vsphere: {config: %s}}\nargs: {cluster-cidr: 10.244.0.0/16, default-load-balancer: aws}",
		awsValues(routed.Access), vCenterValues(vsphere, "secretName: vcenter, secretNamespace: default"))
	w.must(r.apply("install", values))
	replica := r.start()

	spec := account.launchNodes(1)[0]
	spec.PodCIDRs = []string{"10.244.1.0/24"}
	w.awaitNode(w.join(spec), initializedBy("aws"), networkCondition(v1.ConditionFalse, "RouteCreated"))
	routed.awaitRoutes(table, routeTargets{"10.244.1.0/24": spec.Name})
	services := w.serve(newService("kept", 30010, nil), newService("deleted", 30020, nil, withClass("multiccm.io/aws")))
	w.deleteServices(services[1])
	dead := w.addNode(vsphere)
	dead.terminate()
	w.setReady(false, dead.Name)
	w.awaitDeleted(dead.Name)
	w.awaitEvent("Node", dead.Name, "DeletingNode")
	w.awaitMetric(replica, leadingMetric, "aws", 1)

	t.Log("An upgrade reaches the running pod through its volume.")
	w.must(r.apply("upgrade", values, "--set=providers.aws.config.Global.NodeIPFamilies=ipv4"))
	r.syncVolumes()
	w.awaitEvent("Lease", "multiccm-aws", "ConfigReloaded")
	w.must(replica.Stop())
	for _, refused := range w.AuditForTest(t, cluster.AuditQuery{User: r.user(), Forbidden: true}) {
		t.Errorf("forbidden: %v", refused)
	}
	r.expectNoOtherRights()

	t.Log("The rights follow the values.")
	w.must(r.apply("upgrade", values, "--set=args.node-deletion=false"))
	r.awaitRight(false, authorizationv1.ResourceAttributes{Verb: "delete", Resource: "nodes"})

	w.must(r.helm("uninstall"))
	r.awaitRight(false, authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"})
	w.awaitNode(spec.Name, initializedBy("aws"))
	account.awaitTargets(w.awaitServed(services[0]), spec.Name)
}

func (r release) expectNoOtherRights() {
	w, ctx, client := r.w, r.w.t.Context(), r.client()
	other, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).
		Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "kube-scheduler"}}, metav1.CreateOptions{})
	w.must(err)
	w.createSecret("default", "other", map[string]string{"key": "value"})

	leases, core := client.CoordinationV1().Leases(metav1.NamespaceSystem), client.CoreV1()
	attempts := map[string]error{"delete another Lease": leases.Delete(ctx, other.Name, metav1.DeleteOptions{})}
	_, attempts["take another Lease"] = leases.Update(ctx, other, metav1.UpdateOptions{})
	_, attempts["read a Secret beside its own"] = core.Secrets("default").Get(ctx, "other", metav1.GetOptions{})
	_, attempts["list the Secrets beside its own"] = core.Secrets("default").List(ctx, metav1.ListOptions{})
	_, attempts["list the Secrets of its namespace"] = core.Secrets(r.namespace).List(ctx, metav1.ListOptions{})
	_, attempts["create a Node"] = core.Nodes().Create(ctx, cluster.NodeSpec{Name: "new"}.Node(), metav1.CreateOptions{})
	for attempt, err := range attempts {
		if !apierrors.IsForbidden(err) {
			w.t.Errorf("the pods' token tried to %s, and got %v", attempt, err)
		}
	}
}

func TestAPasswordReachesTheVCenterByteForByteAndNeverTheDeployment(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.newRelease("multiccm", "cloud")
	clouds, providers := map[string]*vSphereCloud{}, "providers:\n"
	for shard, values := range map[string]func(*vSphereCloud) string{
		"vsphere-values": func(c *vSphereCloud) string {
			return "config: " + vCenterValues(c, fmt.Sprintf("user: %s, password: %q", vcenter.User, awkward))
		},
		"vsphere-text": func(c *vSphereCloud) string {
			return fmt.Sprintf("rawConfig: %q, credentials: {ambient: true}", vcenter.Config(c.Server))
		},
		"vsphere-file": func(c *vSphereCloud) string {
			w.createSecret("cloud", "file", map[string]string{"vsphere.conf": vcenter.Config(c.Server)})
			return "configFrom: {secretKeyRef: {name: file, key: vsphere.conf}}, credentials: {ambient: true}"
		},
		"vsphere-secret": func(c *vSphereCloud) string {
			w.createSecret("cloud", "login", vCenterLogin(awkward))
			return "credentials: {secretName: login}, config: " + vCenterValues(c, "")
		},
	} {
		clouds[shard] = w.newVCenter(shard)
		clouds[shard].SetPassword(awkward)
		providers += fmt.Sprintf("  %s: {%s}\n", shard, values(clouds[shard]))
	}
	w.must(r.apply("install", w.portValue()+providers))
	r.start()
	for _, c := range clouds {
		w.addNode(c)
	}

	pod := r.pod()
	configMaps, err := w.Client.CoreV1().ConfigMaps("cloud").List(t.Context(), metav1.ListOptions{})
	w.must(err)
	if strings.Contains(pod.String()+configMaps.String(), "#e;") {
		t.Error("the password is in the Deployment or a ConfigMap")
	}
}

func TestArgumentsVariablesAndINIValuesReachTheProcessByteForByte(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addMoto("aws")
	access := aws.Access
	access.ClusterID = awkward
	r := w.newRelease("multiccm", "cloud")
	w.createSecret("cloud", "aws", map[string]string{"credentials": aws.CredentialsFile("")})
	tag := strings.NewReplacer("\n", "", `"`, "").Replace(awkward) // The flag is CSV.
	w.must(r.apply("install", w.portValue()+fmt.Sprintf(
		"providers: {aws: %s}\nenv: {AWS_REGION: us-east-1, AWS_SDK_UA_APP_ID: %q}\n"+
			"args: {cluster-cidr: 10.244.0.0/16, controllers: '*,tagging', resources: instance, tags: %q}",
		awsValues(access), "$(AWS_REGION)$$", "key="+tag)))
	replica := r.start()
	w.join(hostNode(aws.create(moto.InstanceOptions{})))

	for _, want := range []string{tag, "kubernetes.io/cluster/" + awkward} {
		w.eventually(fmt.Sprintf("EC2 is sent %q", want), func(context.Context) error {
			sent := slices.ContainsFunc(aws.Proxy.Calls(), func(call faultproxy.Call) bool {
				return slices.ContainsFunc(slices.Collect(maps.Values(call.Form)), func(values []string) bool { return slices.Contains(values, want) })
			})
			if !sent {
				return fmt.Errorf("it got %v", aws.Proxy.Counts())
			}
			return nil
		})
	}
	if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", replica.PID())); err == nil {
		if want := "AWS_SDK_UA_APP_ID=$(AWS_REGION)$$"; !slices.Contains(strings.Split(string(environment), "\x00"), want) {
			t.Errorf("the environment lacks %s", want)
		}
	}
}

func TestReleasesShareAClusterAndItsLeaseNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ports := map[int32]bool{10258: true}
	for i, r := range []release{
		w.newRelease("multiccm", metav1.NamespaceSystem), w.newRelease("multiccm-b", metav1.NamespaceSystem), w.newRelease("multiccm", "team"),
	} {
		c := w.newVCenter(fmt.Sprint("vsphere-", i))
		values := fmt.Sprintf("providers: {%s: {rawConfig: %q, credentials: {ambient: true}}}\n", c.shard, vcenter.Config(c.Server))
		w.must(r.apply("install", values))
		port := r.pod().Containers[0].Ports[0].HostPort
		if ports[port] {
			t.Errorf("release %s in %s has port %d, which is taken", r.name, r.namespace, port)
		}
		ports[port] = true

		w.must(r.apply("upgrade", values+w.portValue()))
		r.start()
		w.addNode(c)
		w.lease("multiccm-" + c.shard)
	}
}

func TestOnOpenShiftThePodFindsTheAPIServerInTheHostsFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.newVCenter("vsphere")
	relay := faultproxy.NewRelayForTest(t, w.Addr())
	host, port, err := net.SplitHostPort(relay.Addr())
	w.must(err)
	w.must(os.WriteFile(filepath.Join(w.hostDir("/etc/kubernetes"), "apiserver-url.env"),
		fmt.Appendf(nil, "KUBERNETES_SERVICE_HOST='%s'\nKUBERNETES_SERVICE_PORT='%s'\n", host, port), 0o600))

	r := w.newRelease("multiccm", "cloud")
	w.must(r.apply("install", w.portValue()+fmt.Sprintf("providers: {vsphere: {rawConfig: %q, credentials: {ambient: true}}}", vcenter.Config(c.Server)),
		"--values="+chartPath+"/examples/openshift.yaml"))
	replica := r.start()
	w.addNode(c)
	if len(replica.Grep(`server="https://`+relay.Addr())) == 0 {
		t.Error("the pod did not connect to the file's address")
	}
}

func TestHelmInstallNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.newRelease("multiccm", "cloud")
	w.createSecret("cloud", "other-keys", map[string]string{"key": "value"})
	for values, want := range map[string]string{
		"{}":         "no provider is enabled",
		"replica: 2": "'replica'",
		"providers: {aws: {credentials: {secretName: absent}}}":                                                    "providers.aws.credentials.secretName: the Secret cloud/absent does not exist",
		"providers: {aws: {credentials: {secretName: other-keys}}}":                                                `needs a key "credentials"`,
		"providers: {aws: {credentials: {ambient: true}, configFrom: {configMapKeyRef: {name: absent, key: k}}}}":  "providers.aws.configFrom.configMapKeyRef",
		"providers: {aws: {credentials: {ambient: true}, configFrom: {secretKeyRef: {name: other-keys, key: k}}}}": `has no key "k"`,
		"providers: {vsphere: {config: {global: {server: vc, secretName: absent, secretNamespace: default}}}}":     "providers.vsphere names the Secret default/absent",
	} {
		if err := r.apply("install", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a failure that says %q", values, err, want)
		}
	}
	if err := r.helm("status"); err == nil {
		t.Error("a refused installation left a release behind")
	}
}
