package release

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	serviceKey = "Service/" + fullName
	monitorKey = "ServiceMonitor/" + fullName
	rulesKey   = "PrometheusRule/" + fullName
	readerKey  = "ClusterRole/" + fullName + "." + namespace + ".metrics-reader"
)

type serviceMonitor struct {
	Spec struct {
		Selector  metav1.LabelSelector
		Endpoints []scrapeEndpoint
	}
}

type scrapeEndpoint struct {
	Port, Scheme, Interval string
	HonorLabels            bool
	BearerTokenFile        string
	Authorization          struct{ Credentials v1.SecretKeySelector }
}

func TestMonitoringIsOptIn(t *testing.T) {
	for name, test := range map[string]struct{ flags, want []string }{
		"by default":        {},
		"the monitor alone": {[]string{withMonitor}, []string{serviceKey, readerKey, monitorKey}},
		"a release with no pods": {flags: []string{
			withMonitor, withRules, "--set=providers.aws.enabled=false",
			"--set=guard.enabled=true", "--set=guard.stockCCMs.aws.users={stock}",
		}},
		"the rules alone": {[]string{withRules}, []string{serviceKey, readerKey, rulesKey}},
	} {
		t.Run(name, func(t *testing.T) {
			documents := render(t, test.flags...)
			for _, key := range []string{serviceKey, readerKey, monitorKey, rulesKey} {
				if got, want := documents[key] != nil, slices.Contains(test.want, key); got != want {
					t.Errorf("%s is rendered: %t, want %t", key, got, want)
				}
			}
		})
	}
}

func TestTheServiceMonitorLeadsToThePods(t *testing.T) {
	documents := render(t, withMonitor, "--set=metrics.serviceMonitor.interval=17s")
	monitor := decode[serviceMonitor](t, documents, monitorKey).Spec
	service := decode[v1.Service](t, documents, serviceKey)
	pod := decode[appsv1.Deployment](t, documents, "Deployment/"+fullName).Spec.Template

	expectSelects(t, monitor.Selector.MatchLabels, service.Labels)
	expectSelects(t, service.Spec.Selector, pod.Labels)
	port := service.Spec.Ports[0]
	want := []scrapeEndpoint{{Port: port.Name, Scheme: "https", Interval: "17s", HonorLabels: true}}
	// The peer cannot be verified, so it must get a token that has no other right.
	account := decode[rbacv1.ClusterRoleBinding](t, documents, strings.Replace(readerKey, "ClusterRole", "ClusterRoleBinding", 1)).Subjects[0].Name
	token := decode[v1.Secret](t, documents, "Secret/"+account)
	if token.Annotations[v1.ServiceAccountNameKey] != account || account == pod.Spec.ServiceAccountName {
		t.Errorf("the Secret %v is not the token of the reader %s alone", token.ObjectMeta, account)
	}
	want[0].Authorization.Credentials = v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: token.Name}, Key: v1.ServiceAccountTokenKey}
	if diff := cmp.Diff(want, monitor.Endpoints); diff != "" {
		t.Errorf("endpoints (-want +got):\n%s", diff)
	}
	if !slices.ContainsFunc(pod.Spec.Containers[0].Ports, func(p v1.ContainerPort) bool { return p.Name == port.TargetPort.StrVal }) {
		t.Errorf("the container has no port %s", port.TargetPort.String())
	}
	rights := []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}
	if diff := cmp.Diff(rights, decode[rbacv1.ClusterRole](t, documents, readerKey).Rules); diff != "" {
		t.Errorf("the reader's rights (-want +got):\n%s", diff)
	}
}

func expectSelects(t *testing.T, selector, target labels.Set) {
	t.Helper()
	if len(selector) == 0 || !selector.AsSelector().Matches(target) {
		t.Errorf("the selector %q does not single out %q", selector, target)
	}
}

func TestPrometheusCanSelectByTheOperatorsLabels(t *testing.T) {
	documents := render(t, withMonitor, withRules,
		"--set=metrics.serviceMonitor.labels.release=scraper", "--set=metrics.prometheusRule.labels.release=ruler")
	for key, want := range map[string]string{monitorKey: "scraper", rulesKey: "ruler"} {
		if got := decode[metav1.PartialObjectMetadata](t, documents, key).Labels["release"]; got != want {
			t.Errorf("%s has the label release=%q, want %q", key, got, want)
		}
	}
}
