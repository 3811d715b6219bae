// Package awsaccess points multiccm or the stock AWS CCM at a simulated account.
package awsaccess

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// Access is the way into one account and region. Change URL to put a proxy in between.
type Access struct {
	// URL serves every AWS API.
	URL string

	Account, Region, ClusterID, VPC, Subnet string
	AccessKey, SecretKey                    string
}

// Scope returns the scope that multiccm gives the account.
func (a Access) Scope() string { return "aws/" + a.Account + "/" + a.Region }

// ClusterTag returns the key of the tag that marks the cluster's resources.
func (a Access) ClusterTag() string { return "kubernetes.io/cluster/" + a.ClusterID }

// Config returns a cloud-config for multiccm or the stock CCM, with more lines for
// [Global]. It carries the endpoints, so that each shard of a process can have its own.
func (a Access) Config(global ...string) string {
	text := fmt.Sprintf("[Global]\nRegion = %s\nKubernetesClusterID = %s\nVPC = %s\nSubnetID = %s\n", a.Region, a.ClusterID, a.VPC, a.Subnet)
	for _, line := range global {
		text += line + "\n"
	}
	return text + a.Overrides()
}

// Overrides returns the ServiceOverride sections of Config.
func (a Access) Overrides() string {
	var text string
	for i, service := range []string{"EC2", "STS", "Elastic Load Balancing", "Elastic Load Balancing v2"} {
		text += fmt.Sprintf("\n[ServiceOverride \"%d\"]\nService = %s\nRegion = %s\nURL = %s\nSigningRegion = %[3]s\n", i+1, service, a.Region, a.URL)
	}
	return text
}

// CredentialsFile returns a shared credentials file that holds the keys as a profile, "default" if empty.
func (a Access) CredentialsFile(profile string) string {
	return fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", cmp.Or(profile, "default"), a.AccessKey, a.SecretKey)
}

// Env returns KEY=VALUE entries that give either CCM the keys, and keep it away
// from real AWS, the instance metadata address and the user's own AWS files.
func (a Access) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + a.AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + a.SecretKey,
		"AWS_ENDPOINT_URL=" + a.URL,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + a.URL,
		"AWS_CONFIG_FILE=/nonexistent/aws/config",
		"AWS_SHARED_CREDENTIALS_FILE=/nonexistent/aws/credentials",
	}
}

// StockCCMFile returns a file for --stock-ccm that runs the stock AWS CCM at program with
// these keys. Further flags follow the program, and further lines end the file.
func (a Access) StockCCMFile(program string, flags []string, lines ...string) string {
	command, _ := json.Marshal(append([]string{program, "--cloud-provider=aws"}, flags...)) // Strings always encode.
	text := fmt.Sprintf("command: %s\nenv:\n", command)
	for _, variable := range a.Env() {
		name, value, _ := strings.Cut(variable, "=")
		text += fmt.Sprintf("  %s: %q\n", name, value)
	}
	return text + strings.Join(lines, "\n")
}

// Host is an instance as its own kubelet sees it.
type Host struct {
	ID, Zone, PrivateIP, PrivateDNSName string
}

// ProviderID returns the canonical providerID.
func (h Host) ProviderID() string { return "aws:///" + h.Zone + "/" + h.ID }

// Node returns what a kubelet with --cloud-provider=external and --provider-id registers.
func (h Host) Node() *v1.Node {
	node := h.NodeWithoutID()
	node.Spec.ProviderID = h.ProviderID()
	return node
}

// NodeWithoutID returns what a kubelet without --provider-id registers.
func (h Host) NodeWithoutID() *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   h.PrivateDNSName,
			Labels: map[string]string{v1.LabelHostname: h.PrivateDNSName, v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"},
		},
		Spec: v1.NodeSpec{Taints: []v1.Taint{
			{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule},
		}},
	}
}
