package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const (
	loadsMetric = "multiccm_shard_config_loads_total"
	validMetric = "multiccm_shard_config_valid"

	rotatedPassword = "rotated-s3cret"
)

// mount creates or updates a volume as the kubelet does: each file is a link into
// ..data, which is swapped in one step. It returns the volume's path.
func (w *world) mount(volume string, files map[string]string) string {
	w.t.Helper()
	dir := filepath.Join(w.dir, volume)
	w.must(os.MkdirAll(dir, 0o700))
	version, err := os.MkdirTemp(dir, "..version")
	w.must(err)
	for name, content := range files {
		w.must(os.WriteFile(filepath.Join(version, name), []byte(content), 0o600))
	}
	data := filepath.Join(dir, "..data")
	previous, err := os.Readlink(data)
	updating := err == nil
	w.must(os.Symlink(filepath.Base(version), data+"_tmp"))
	w.must(os.Rename(data+"_tmp", data))
	if updating {
		w.must(os.RemoveAll(filepath.Join(dir, previous)))
		return dir
	}
	for name := range files {
		w.must(os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	return dir
}

// mountConfig makes the shard's file one of a volume, or updates that volume.
func (w *world) mountConfig(shard, config string) {
	w.t.Helper()
	link := w.configPath(shard)
	w.must(os.Symlink(filepath.Join(w.mount(shard, map[string]string{"cloud.conf": config}), "cloud.conf"), link+".new"))
	w.must(os.Rename(link+".new", link))
}

func vCenterLogin(password string) map[string]string {
	return map[string]string{"127.0.0.1.username": vcenter.User, "127.0.0.1.password": password}
}

// reloadable is a shard with an input that can change. inUse reports whether the cloud has seen the new one.
type reloadable struct {
	cloud
	shard  string
	change func()
	inUse  func() bool
}

func withMountedConfig(w *world) reloadable {
	aws := w.addEC2("aws", "us-east-1")
	w.mountConfig(aws.shard, aws.config())
	aws.proxy = faultproxy.NewForTest(w.t, faultproxy.Options{Handler: aws.server})
	return reloadable{aws, aws.shard, func() { w.mountConfig(aws.shard, aws.config()) }, func() bool { return aws.proxy.Count() > 0 }}
}

func withMountedKeys(w *world) reloadable {
	aws := w.addEC2("aws", "us-east-1")
	mount := func(token string) string {
		return w.mount("keys", map[string]string{"credentials": aws.CredentialsFile("") + "aws_session_token = " + token + "\n"})
	}
	access := aws.Access
	access.URL = aws.proxy.URL()
	w.configure(aws.shard, access.Config("CredentialsFile = "+filepath.Join(mount("first"), "credentials")))
	rotated := func(call faultproxy.Call) bool { return call.Header.Get("X-Amz-Security-Token") == rotatedPassword }
	return reloadable{aws, aws.shard, func() { mount(rotatedPassword) }, func() bool { return slices.ContainsFunc(aws.proxy.Calls(), rotated) }}
}

// withStoredPassword returns a vSphere shard whose file ends with what store returns.
func withStoredPassword(w *world, store func(password string) (global string)) reloadable {
	vsphere := w.addVCenter("vsphere")
	w.configure(vsphere.shard, vcenter.Config(vsphere.Server)+"global:\n"+store(vcenter.Password))
	rotate := func() {
		vsphere.SetPassword(rotatedPassword)
		store(rotatedPassword)
	}
	return reloadable{vsphere, vsphere.shard, rotate, func() bool {
		accepted, rejected := vsphere.Logins()
		return accepted == 2 && rejected == 0 && vsphere.Sessions() == 1
	}}
}

func withMountedSecret(w *world) reloadable {
	return withStoredPassword(w, func(password string) string {
		return "  secretsDirectory: " + w.mount("secret", vCenterLogin(password)) + "\n"
	})
}

func withSecret(w *world) reloadable {
	secrets, secret := w.Client.CoreV1().Secrets(metav1.NamespaceSystem), &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}}
	_, err := secrets.Create(w.t.Context(), secret, metav1.CreateOptions{})
	w.must(err)
	return withStoredPassword(w, func(password string) string {
		secret.StringData = vCenterLogin(password)
		_, err := secrets.Update(w.t.Context(), secret, metav1.UpdateOptions{})
		w.must(err)
		return "  secretName: login\n  secretNamespace: kube-system\n"
	})
}

// expectFirstTerm checks how often the shard was built, and that it has kept its Lease throughout.
func (w *world) expectFirstTerm(replica *ccm.CCM, shard string, loads float64) {
	w.t.Helper()
	w.awaitMetric(replica, loadsMetric, shard, loads)
	w.awaitMetric(replica, termsMetric, shard, 1)
	w.awaitMetric(replica, leadingMetric, shard, 1)
}

func TestAChangedInputRestartsOnlyItsShardAndKeepsTheLease(t *testing.T) {
	t.Parallel()
	for name, add := range map[string]func(*world) reloadable{
		"a mounted configuration file": withMountedConfig,
		"a mounted credentials file":   withMountedKeys,
		"a mounted Secret":             withMountedSecret,
		"a Secret":                     withSecret,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			r, bystander := add(w), w.addEC2("aws-bystander", "eu-west-1")
			w.mountConfig(bystander.shard, bystander.config())
			replica := w.start()
			w.addNode(r)

			// A swap that changes no content is no change.
			w.mountConfig(bystander.shard, bystander.config())
			r.change()
			w.awaitEvent("Lease", "multiccm-"+r.shard, "ConfigReloaded")
			w.addNode(r)
			w.addNode(bystander)
			if !r.inUse() {
				t.Error("the new input has not taken the place of the old")
			}
			w.expectFirstTerm(replica, r.shard, 2)
			w.expectFirstTerm(replica, bystander.shard, 1)
			w.expectSecretsKept(replica, vcenter.Password, rotatedPassword)
		})
	}
}

func TestABadNewFileKeepsTheOldOneRunning(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	w.mountConfig("aws", aws.config())
	replica := w.start(quickRenewals)
	w.addNode(aws)

	w.mountConfig("aws", aws.config("NodeIPFamilies = ipv5"))
	w.awaitEvent("Lease", "multiccm-aws", "ConfigInvalid", "keeps the previous one", "NodeIPFamilies")
	w.awaitMetric(replica, validMetric, "aws", 0)
	w.awaitPublished("aws", healthAnnotation, "configError")
	w.addNode(aws)
	w.expectProbe(replica, "/readyz", http.StatusOK)

	w.mountConfig("aws", aws.config())
	w.awaitMetric(replica, validMetric, "aws", 1)
	w.addNode(aws)
	w.expectFirstTerm(replica, "aws", 3)
}

func TestAShardThatWasInvalidAtTheStartRecovers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addEC2("aws", "us-east-1")
	vsphere := w.addVCenter("vsphere")
	w.mountConfig("vsphere", "vcenter: [")
	replica := w.start()
	waiting := w.join(vsphere.launch().NodeSpec)
	w.awaitEvent("Lease", "multiccm-vsphere", "ConfigInvalid", "the shard is disabled")
	w.expectProbe(replica, "/readyz", http.StatusInternalServerError)

	w.mountConfig("vsphere", vcenter.Config(vsphere.Server))
	w.awaitNode(waiting, initializedBy("vsphere"))
	w.expectProbe(replica, "/readyz", http.StatusOK)
}

func TestARejectedLoginDoesNotReplaceOneThatWorks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	secret := w.mount("secret", vCenterLogin(vcenter.Password))
	w.configure("vsphere", vcenter.Config(vsphere.Server)+"global:\n  secretsDirectory: "+secret+"\n")
	replica := w.start()
	w.addNode(vsphere)

	w.mount("secret", vCenterLogin("mistyped"))
	w.awaitEvent("Lease", "multiccm-vsphere", "ConfigInvalid", "rejects the new login", "keeps the previous one")
	w.awaitMetric(replica, validMetric, "vsphere", 0)
	w.addNode(vsphere)
	if _, rejected := vsphere.Logins(); rejected != 1 {
		t.Errorf("the wrong password was tried %d times", rejected)
	}

	w.mount("secret", vCenterLogin(vcenter.Password))
	w.awaitMetric(replica, validMetric, "vsphere", 1)
	w.addNode(vsphere)
	w.expectSecretsKept(replica, vcenter.Password, "mistyped")
}
