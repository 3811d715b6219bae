package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/providertest"
)

func load(t *testing.T, text string) (*List, *providertest.Shard, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"static.yaml": text, "login": "root:s3cret\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	shard := providertest.NewOptions(t, filepath.Join(dir, "static.yaml"))
	list, err := Load(shard.Options)
	return list, shard, err
}

func TestAFileAsPeopleWriteIt(t *testing.T) {
	list, shard, err := load(t, "\ufeff---\r\n"+`machines:
  - &rack
    name: 0123 # Not a number.
    zone: 01
    instanceType: 1.10
    labels: {example.com/gpu: true, example.com/spare: }
    taints: example.com/gpu=true:NoSchedule, dedicated:NoExecute
    addresses:
      - 192.0.2.1
      - ::ffff:192.0.2.1
      - FD00::1
    bmc: {url: "https://BMC.example.com:443/redfish/v1/Systems/1/", credentialsFile: login}
  - {name: b, zone: own, addresses: [], bmc: , <<: *rack}
schemes: [metal3://, static, k3s]
---
`)
	if err != nil || len(shard.Disabled())+len(shard.Warnings()) > 0 {
		t.Fatalf("got %v, %v and %q", err, shard.Disabled(), shard.Warnings())
	}
	a, b := list.Entries[0], list.Entries[1]
	got := fmt.Sprintln(a.name, a.Zone, a.InstanceType, a.Labels, a.Addresses, a.BMC.URL, a.BMC.User, a.BMC.Password, b.Zone, b.InstanceType, b.BMC, list.Schemes)
	const want = "0123 01 1.10 map[example.com/gpu:true example.com/spare:] [192.0.2.1 fd00::1] https://bmc.example.com/redfish/v1/Systems/1/ root s3cret own 1.10 <nil> [metal3 k3s]\n"
	taints := []v1.Taint{{Key: "example.com/gpu", Value: "true", Effect: "NoSchedule"}, {Key: "dedicated", Effect: "NoExecute"}}
	if diff := cmp.Diff(want, got) + cmp.Diff(taints, a.Taints); diff != "" {
		t.Error(diff)
	}
}

func TestEachFaultNamesTheFileAndTheEntry(t *testing.T) {
	const (
		uuid = "4c4c4544-0042-3510-8052-b4c04f565931"
		bmc  = "bmc: {credentialsFile: login, url: "
	)
	for second, want := range map[string]string{
		"{name: FIRST}": "machines[1].name (line 3): is the same as machines[0].name (line 2)",
		"{systemUUID: " + uuid + "}\n- {systemUUID: 44454C4C-4200-1035-8052-B4C04F565931}": "machines[2].systemUUID (line 4): is the same as machines[1].systemUUID",
		"{name: b, addresses: [192.0.2.1]}":                                                "machines[1].addresses (line 3): is the same as machines[0].addresses",
		"{name: b, " + bmc + "'https://BMC:443/redfish/v1/Systems/1/'}}":                   "machines[1].bmc.url (line 3): is the same as machines[0].bmc.url",
		"{selector: 'a=b,c=d'}\n- {selector: 'c = d, a = b'}":                              "machines[2].selector (line 4): is the same as",
		"{name: b, addresses: [192.0.2.300]}":                                              "machines[1].addresses (line 3): item 1 must be an IP address",
		"{name: b, addresses: [192.0.2.2/24]}":                                             "without a prefix length",
		"{name: b, addresses: [0.0.0.0]}":                                                  "0.0.0.0 is no address at which",
		"{name: b, adresses: [192.0.2.2]}":                                                 `machines[1] (line 3): unknown key "adresses"; did you mean "addresses"?`,
		"{name: b, bmc: {password: s3cret}}":                                               `machines[1].bmc (line 3): unknown key "password"; the keys are url, credentialsFile`,
		"{name: b, bmc: {root:s3cret}}":                                                    "machines[1].bmc (line 3): unknown key in line 3",
		"name: b\n  zone: z\n  name: c":                                                    `machines[1] (line 3): line 5 repeats a key. If a new entry begins there, put "- " before it`,
		"b":                                                                                `machines[1] (line 3): must be made of "key: value" lines`,
		"{zone: z}":                                                                        "machines[1] (line 3): must have exactly one of name, systemUUID and selector",
		"{name: b, selector: a=b}":                                                         "must have exactly one of",
		"name: *-gpu":                                                                      `a value that starts with "*" is an alias`,
		"selector: !example.com/cloud":                                                     "machines[1].selector (line 3): a first word that starts with",
		"{selector: {rack: r1}}":                                                           "machines[1].selector (line 3): must be text",
		"{selector: 'rack in r1'}":                                                         "must be a label selector",
		"{name: 'gpu-[1'}":                                                                 "must be the name of a Node, or a glob",
		"{name: gpu_1}":                                                                    "must be the name of a Node, or a glob",
		"{systemUUID: 4c4c4544}":                                                           "must be a UUID",
		"{systemUUID: 03000200-0400-0500-0006-000700080009}":                               "is a placeholder",
		"{systemUUID: 00000000-0000-0000-0000-000000000000}":                               "is a placeholder",
		"{name: 'b*', addresses: [192.0.2.2]}":                                             "matches many machines",
		"{name: b, zone: rack 2}":                                                          "machines[1].zone (line 3): must be a label value",
		"{name: b, labels: {'a b': c}}":                                                    "must be a label's key",
		"{name: b, labels: {multiccm.io/shard: aws}}":                                      "multiccm's own labels",
		"{selector: a=b, labels: {node-role.kubernetes.io/gpu: ''}}":                       "any kubelet can make its Node match",
		"{systemUUID: " + uuid + ", labels: {node-restriction.kubernetes.io/pci: 'true'}}": "any kubelet can make its Node match",
		"{name: b, taints: [a=b]}": "item 1 must be KEY=VALUE:EFFECT",
		"{name: b, taints: ['node.kubernetes.io/out-of-service:NoExecute']}":  "a taint that controllers set and lift",
		"{name: b, waitForProviderID: true}":                                  "machines[1].waitForProviderID (line 3): needs schemes",
		"{name: b, waitForProviderID: maybe}":                                 "must be true or false",
		"{name: b, " + bmc + "'http://b/redfish/v1/Systems/1'}}":              "must use https",
		"{name: b, " + bmc + "'https://root:s3cret@b/redfish/v1/Systems/1'}}": "must not hold a user or a password",
		"{name: b, " + bmc + "'https://b'}}":                                  "must be the URL of one Redfish system",
		"{name: b, bmc: {url: 'https://b/redfish/v1/Systems/1'}}":             "machines[1].bmc.credentialsFile (line 3): is missing",
		"{name: b}\n---\nmachines: []":                                        "line 5: a second YAML document",
		"{name: b}\nschemes: ['metal 3']":                                     "schemes (line 4): item 1 must be the scheme",
	} {
		_, _, err := load(t, "machines:\n- {name: first, addresses: [192.0.2.1], "+bmc+"'https://bmc/redfish/v1/Systems/1'}}\n- "+second+"\n")
		if err == nil || !strings.Contains(err.Error(), "static.yaml: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s:\ngot  %v\nwant %s", second, err, want)
		}
	}
}

func TestAFileThatIsCutShortIsNoEmptyList(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "is missing or empty",
		"# A comment.\n":            "is missing or empty",
		"machines:\n":               "is missing or empty",
		"machines:\n  name: a\n":    `must be a list, with "- " before each entry`,
		"- name: a\n":               `must be made of "key: value" lines`,
		"machines: []\n":            "",
		strings.Repeat("\n", 1e5+1): "limit of 100000 lines",
	} {
		if _, _, err := load(t, text); (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestRestrictedLabelsGoByWhatNoKubeletCanWrite(t *testing.T) {
	const role = ", labels: {node-role.kubernetes.io/gpu: ''}}"
	_, _, err := load(t, "machines:\n- {name: a"+role+"\n- {name: 'b-*'"+role+"\n- {selector: example.com.node-restriction.kubernetes.io/rack=r1"+role)
	if err != nil {
		t.Error(err)
	}
}

func TestAnEntryBehindAGlobIsAWarning(t *testing.T) {
	_, shard, err := load(t, "machines:\n- name: gpu-*\n- name: gpu-1\n")
	if warnings := shard.Warnings(); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "machines[1] (line 3): never applies, because machines[0] (line 2)") {
		t.Errorf("got %v and %q", err, warnings)
	}
}
