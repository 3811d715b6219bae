package release

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/released"
)

func TestReleasedExamplesRenderEveryObjectThatTheyDid(t *testing.T) {
	released.ForEach(t, func(t *testing.T, release released.Release) {
		releasedChart := filepath.Join(release.Dir, "charts", "multiccm")
		for name, flags := range exampleFlags(t, releasedChart) {
			before := split(t, run(t, "helm", append([]string{"template", fullName, releasedChart}, flags...)...))
			// helm upgrade --reuse-values brings the old defaults along.
			flags = append([]string{"--values=" + releasedChart + "/values.yaml"}, flags...)
			now := split(t, run(t, "helm", append([]string{"template", fullName, chart}, flags...)...))
			for _, key := range slices.Sorted(maps.Keys(before)) {
				if now[key] == nil {
					t.Errorf("%s no longer renders %s", name, key)
				} else if strings.HasPrefix(key, "Deployment/") {
					want := decode[appsv1.Deployment](t, before, key).Spec.Selector
					if diff := cmp.Diff(want, decode[appsv1.Deployment](t, now, key).Spec.Selector); diff != "" {
						t.Errorf("%s: the selector of %s is immutable, and has changed (-released +now):\n%s", name, key, diff)
					}
				}
			}
		}
	})
}

func TestReleasedValuesKeepTheirDefaultsAndTakeEffect(t *testing.T) {
	defaults := map[string]string{}
	for _, v := range documentedValues(t) {
		defaults[v.path] = v.fallback
	}
	released.ForEach(t, func(t *testing.T, release released.Release) {
		for _, row := range released.Rows(t, release.File(t, "docs/reference/values.md")) {
			path, want := row[0], strings.TrimPrefix(row[1], "see values.yaml")
			if got, documented := defaults[path]; !documented || got != want {
				t.Errorf("%s defaults to %q (documented: %t), and was released with %q", path, got, documented, want)
			}
			expectEffect(t, path)
		}
	})
}

// expectEffect checks that the chart accepts the value's sample, and renders something else for it.
func expectEffect(t *testing.T, path string) {
	t.Helper()
	sample, exists := samples()[path]
	if !exists {
		t.Errorf("add a sample for %s", path)
		return
	}
	args := templateArgs("--kube-version=1.34.0", "--values="+writeFile(t, []byte(sample.given)))
	// Without the value, the chart may refuse to render at all.
	without, err := process.Run(t.Context(), process.Options{Path: "helm", Args: args})
	must(t, err)
	key := strings.NewReplacer("SHARD", "aws", "SCHEME", "aws").Replace(path)
	with := run(t, "helm", append(args, "--set-json="+key+"="+sample.value)...)
	// verifyReferences has an effect only with a cluster, where test/e2e tries it.
	if with == without.Stdout() && path != "verifyReferences" {
		t.Errorf("%s=%s changes nothing", key, sample.value)
	}
}

// sample is a value in JSON that is not the default, and the other values that it needs.
type sample struct{ value, given string }

// samples has an entry for each documented value, by its path.
func samples() map[string]sample {
	const (
		noFile    = "providers: {aws: {rawConfig: ''}}"
		guard     = "guard: {enabled: true, stockCCMs: {aws: {users: [stock]}}}"
		host      = "apiServer: {host: api.example.com}"
		openshift = "openshift: {enabled: true}"
		monitor   = "metrics: {serviceMonitor: {enabled: true}}"
		rule      = "metrics: {prometheusRule: {enabled: true}}"
		labels    = `{"team":"blue"}`
	)
	return map[string]sample{
		"providers":                                 {value: `{"hcloud":{"credentials":{"ambient":true}}}`},
		"providers.SHARD.enabled":                   {`false`, guard},
		"providers.SHARD.config":                    {`{"Global":{"Region":"us-west-2"}}`, noFile},
		"providers.SHARD.rawConfig":                 {value: `"[Global]"`},
		"providers.SHARD.configFrom":                {`{"configMapKeyRef":{"name":"aws","key":"cloud.conf"}}`, noFile},
		"providers.SHARD.credentials.secretName":    {value: `"keys"`},
		"providers.SHARD.credentials.namedSecrets":  {value: `[{"namespace":"default","name":"keys"}]`},
		"providers.SHARD.credentials.ambient":       {`true`, "providers: {aws: {credentials: {ambient: false}}}"},
		"providers.SHARD.nodeSelector":              {value: `"pool=edge"`},
		"providers.SHARD.replaceLease":              {value: `"cloud-controller-manager"`},
		"providers.SHARD.soleOwner":                 {value: `true`},
		"args":                                      {value: `{"cluster-cidr":"10.244.0.0/16"}`},
		"env":                                       {value: `{"AWS_REGION":"us-west-2"}`},
		"leaseNamespace":                            {value: `"leases"`},
		"verifyReferences":                          {value: `false`},
		"guard.enabled":                             {`false`, guard},
		"guard.stockCCMs":                           {`{"oci":{"users":["other"]}}`, guard},
		"guard.stockCCMs.SCHEME.users":              {`["other"]`, guard},
		"guard.stockCCMs.SCHEME.providerIDPrefixes": {`["aws:///us-east-1a/"]`, guard},
		"image.repository":                          {value: `"registry.example.com/multiccm"`},
		"image.tag":                                 {value: `"custom"`},
		"image.pullPolicy":                          {value: `"Always"`},
		"image.pullSecrets":                         {value: `["registry"]`},
		"replicas":                                  {value: `3`},
		"hostNetwork":                               {value: `false`},
		"port":                                      {value: `12345`},
		"apiServer.host":                            {value: `"api.example.com"`},
		"apiServer.port":                            {`443`, host},
		"openshift.enabled":                         {value: `true`},
		"openshift.scc":                             {`"hostnetwork"`, openshift},
		"openshift.createNamespace":                 {`true`, openshift},
		"serviceAccount.annotations":                {value: labels},
		"metrics.serviceMonitor.enabled":            {value: `true`},
		"metrics.serviceMonitor.interval":           {`"1m"`, monitor},
		"metrics.serviceMonitor.labels":             {labels, monitor},
		"metrics.prometheusRule.enabled":            {value: `true`},
		"metrics.prometheusRule.labels":             {labels, rule},
		"resources":                                 {value: `{"limits":{"memory":"1Gi"}}`},
		"priorityClassName":                         {value: `"high"`},
		"controlPlaneOnly":                          {value: `false`},
		"nodeSelector":                              {value: labels},
		"affinity":                                  {value: `{"podAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"zone"}]}}`},
		"tolerations":                               {value: `[{"key":"dedicated","operator":"Exists"}]`},
		"podLabels":                                 {value: labels},
		"podAnnotations":                            {value: labels},
		"extraVolumes":                              {value: `[{"name":"ca","configMap":{"name":"ca"}}]`},
		"extraVolumeMounts":                         {value: `[{"name":"ca","mountPath":"/etc/ca"}]`},
	}
}
