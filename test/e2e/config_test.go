package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestABadFileDisablesOnlyItsOwnShard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.newVCenter("vsphere-cidr")
	sound := vcenter.Config(vsphere.Server)
	bad := []struct {
		shard, config string
		want          []string
	}{
		{"vsphere-missing", "", []string{"no such file"}},
		{"aws-unreadable", "", []string{"is a directory"}},
		{"vsphere-huge", sound + strings.Repeat("#", 1<<20), []string{"1 MiB"}},
		{"vsphere-yaml", "global:\n  password: \"" + vcenter.Password + "\n", []string{"line"}},
		{"vsphere-ini", "[Global]\npassword = " + vcenter.Password + "\\x\n", []string{"Global: line 2", "backslash"}},
		{"aws-values", aws.config("NodeIPFamilies = ipv5", "RoleARN = admin"), []string{"Global.NodeIPFamilies", "Global.RoleARN"}},
		{
			"vsphere-cidr", sound + "nodes:\n  internalNetworkSubnetCidr: 10.0.0.0/33\n  excludeExternalNetworkSubnetCidr: lan\n",
			[]string{"nodes.internalNetworkSubnetCidr", "nodes.excludeExternalNetworkSubnetCidr"},
		},
	}
	w.must(os.Mkdir(w.configPath("aws-unreadable"), 0o700))
	for _, file := range bad {
		if w.enable(file.shard); file.config != "" {
			w.configure(file.shard, file.config)
		}
	}
	replica := w.start()

	w.addNode(aws)
	for _, file := range bad {
		report := append([]string{w.configPath(file.shard)}, file.want...)
		w.awaitEvent("Lease", "multiccm-"+file.shard, "ConfigInvalid", report...)
		w.awaitMetric(replica, "multiccm_shard_config_valid", file.shard, 0)
		if !containsAll(replica.Output(), report...) {
			t.Errorf("the log lacks some of %q", report)
		}
	}
	w.expectProbe(replica, "/healthz", http.StatusOK)
	w.expectProbe(replica, "/readyz", http.StatusInternalServerError)
	w.expectSecretsKept(replica, vcenter.Password, aws.SecretKey)

	w.configure("vsphere-cidr", sound)
	w.addNode(vsphere)
}

// Each file replaces a running shard's. Its message shows that the shard has read it.
func TestAReloadBeyondALimitKeepsTheRunningConfiguration(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	sound, path := vcenter.Config(vsphere.Server), w.configPath("vsphere")
	replica := w.start()
	w.addNode(vsphere)

	vcenters := sound
	for i := range 300 {
		vcenters += fmt.Sprintf("  more%d: {server: 127.0.0.1}\n", i)
	}
	write := func(config string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(config), 0o600) }
	}
	for message, create := range map[string]func(path string) error{
		": exceeds the limit of 10000 lines":               write(sound + strings.Repeat("key: value\n", 90000)),
		": vcenter: exceeds the limit of 256 entries":      write(vcenters),
		": exceeds the limit of 100 levels of nesting":     write(sound + "x: " + strings.Repeat("[", 50000)),
		": exceeds the limit of 2 MiB":                     write(sound + "x: &x " + strings.Repeat("x", 100000) + "\ny: [" + strings.Repeat("*x,", 100) + "]"),
		" is a pipe, socket or device, not a regular file": func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		w.must(create(path + ".new"))
		w.must(os.Rename(path+".new", path))
		w.awaitEvent("Lease", "multiccm-vsphere", "ConfigInvalid", "keeps the previous one", path+message)
		w.addNode(vsphere)
	}
	w.awaitMetric(replica, validMetric, "vsphere", 0)
	w.awaitMetric(replica, termsMetric, "vsphere", 1)
	w.expectProbe(replica, "/readyz", http.StatusOK)
	w.expectSecretsKept(replica, vcenter.Password)
}

func TestTheProcessExitsIfNoShardIsValid(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.enable("aws")
	w.enable("vsphere")
	options := w.options()
	options.NoWait = true
	replica := w.startWith(options)

	ctx, cancel := context.WithTimeout(t.Context(), cluster.Timeout)
	defer cancel()
	code, err := replica.Wait(ctx)
	w.must(err)
	if code != 1 || !containsAll(replica.Stderr(), "no shard has a valid configuration", w.configPath("aws"), w.configPath("vsphere")) {
		t.Errorf("exit code %d, want 1 with both files named", code)
	}
}

func TestUnknownKeysGetAWarningAndASuggestion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	w.configure("aws", aws.config("NodeIPFamily = ipv4"))
	w.configure("vsphere", vcenter.Config(vsphere.Server)+"global:\n  pasword: "+vcenter.Password+"\n")
	replica := w.start()

	w.addNode(aws)
	w.addNode(vsphere)
	w.awaitEvent("Lease", "multiccm-aws", "ConfigWarning", w.configPath("aws"), `did you mean "NodeIPFamilies"`)
	w.awaitEvent("Lease", "multiccm-vsphere", "ConfigWarning", w.configPath("vsphere"), `did you mean "password"`)
	w.expectProbe(replica, "/readyz", http.StatusOK)
	w.expectSecretsKept(replica, vcenter.Password)
}

// asSavedOnWindows adds a byte order mark, trailing spaces and CRLF line ends.
func asSavedOnWindows(config string) string {
	return "\ufeff" + strings.ReplaceAll(config, "\n", "  \r\n")
}

// Each file is the configuration of a shard that selects one Node.
func TestFilesAsPeopleSaveThemGiveTheSameNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws-clean", "us-east-1"), w.newVCenter("vsphere")
	const (
		yaml = "global:\n  server: 127.0.0.1\n  port: %s\n  user: %s\n  password: %s\n  thumbprint: %s\n  ipFamily: [%s]\n" +
			"nodes:\n  internalNetworkSubnetCidr: %s\n"
		ini = "[Global]\nserver = 127.0.0.1\nport = %s\nuser = %s\npassword = %s\nthumbprint = %s\nip-family = %s\n" +
			"[Nodes]\ninternal-network-subnet-cidr = %s\n"
	)
	clean := func(format string) string {
		return fmt.Sprintf(format, vsphere.Port(), vcenter.User, vcenter.Password, vsphere.Thumbprint(), "ipv6,ipv4", "10.2.0.0/16,fd02::/64")
	}
	untidy := func(format string) string {
		return asSavedOnWindows(fmt.Sprintf(format,
			`"`+vsphere.Port()+`"`, vcenter.User, vcenter.Password, vsphere.Thumbprint(), "IPv6 , IPV4", "10.2.0.0/16 , fd02::/64"))
	}
	files := map[string]string{
		"vsphere-clean-yaml": clean(yaml), "vsphere-untidy-yaml": untidy(yaml),
		"vsphere-clean-ini": clean(ini), "vsphere-untidy-ini": untidy(ini),
		"aws-clean":  aws.config("NodeIPFamilies = ipv6", "NodeIPFamilies = ipv4"),
		"aws-untidy": asSavedOnWindows(aws.config("NodeIPFamilies = IPv6 , IPV4")),
	}

	w.shardArgs = nil
	var selectors []string
	want := map[string][]string{}
	for shard, config := range files {
		w.configure(shard, config)
		w.enable(shard)
		selectors = append(selectors, "--node-selector="+shard+"=file="+shard)
		var spec cluster.NodeSpec
		if strings.HasPrefix(shard, "aws") {
			host := aws.Launch(ec2double.Instance{Interfaces: []ec2double.Interface{{IPv4: []string{"10.2.0.1"}, IPv6: []string{"fd02::1"}}}}).Host
			spec = hostNode(host)
			want[shard] = []string{"InternalIP fd02::1", "InternalIP 10.2.0.1", "InternalDNS " + spec.Name, "Hostname " + spec.Name}
		} else {
			spec = vmNode(vsphere.create(vcenter.VM{NICs: []vcenter.NIC{nic("lan", "10.1.0.1", "fd01::1", "10.2.0.1", "fd02::1")}}))
			want[shard] = []string{"Hostname " + spec.Name, "InternalIP fd02::1", "InternalIP 10.2.0.1"}
		}
		spec.Name, spec.Labels = shard, map[string]string{"file": shard}
		w.join(spec)
	}
	replica := w.start(selectors...)

	for shard := range files {
		if diff := cmp.Diff(want[shard], addressesOf(w.awaitNode(shard, initializedBy(shard)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", shard, diff)
		}
	}
	if lines := replica.Grep("ConfigWarning"); len(lines) > 0 {
		t.Errorf("unwanted warnings: %q", lines)
	}
}
