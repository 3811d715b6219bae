package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/process"
)

func TestTheChartRunsAVendorsCCMFromItsImage(t *testing.T) {
	t.Parallel()
	images := []string{pause(t), todaysImage(t), stockAWSImage(t)}
	s := newSite(t)
	account := ec2double.StartForTest(t, ec2double.Options{}).Account("111111111111")
	s.createSecret("amazon", map[string]string{"id": account.AccessKey, "key": account.SecretKey})
	values := writeFile(t, s.dir, "values.yaml", fmt.Sprintf(`
providers:
  amazon:
    rawConfig: %s
    credentials: {secretName: amazon}
    stockCCM:
      image: %s:stock
      args: [--cloud-provider=aws]
      env: {AWS_EC2_METADATA_DISABLED: true, AWS_ENDPOINT_URL: %q}
      envFromSecret: {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}
      schemes: [aws]
image: {repository: %s, tag: %s, pullPolicy: Never}
apiServer: {host: 127.0.0.1, port: %s}
replicas: 1
port: %d
`, must(json.Marshal(account.Config())), stockImage, account.URL, repository, todaysTag, s.apiServerPort(), must(process.FreePort())))

	instance := account.Launch(ec2double.Instance{})
	s.boot(machine{name: "control-1", systemUUID: "ec2a5b1c-0000-4000-8000-000000000001", controlPlane: true, images: images,
		kubeletFlags: []string{"--provider-id=" + instance.ProviderID()}})
	s.helm("install", "multiccm", chart, "--values="+values, "--wait", "--timeout=3m")
	s.awaitNode("control-1", "is initialised on the child's answer", func(node *v1.Node) bool {
		return node.Labels["multiccm.io/shard"] == "amazon" && node.Labels[v1.LabelTopologyZone] == instance.Zone &&
			slices.Contains(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: instance.PrivateIP})
	})

	t.Log("The Job that checks an upgrade finds the program too.")
	s.helm("upgrade", "multiccm", chart, "--values="+values, "--wait", "--timeout=3m")
	s.helm("uninstall", "multiccm", "--wait")
}
