package inputs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// step does something to an input, after which the Tracker must report changed, once.
func step(t *testing.T, tracker *Tracker, what string, err error, changed bool) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if got := tracker.Changed(t.Context()); got != changed || tracker.Changed(t.Context()) {
		t.Errorf("%s: changed is %v, want %v and then false", what, got, changed)
	}
}

func TestTrackerGoesByTheContentOfFiles(t *testing.T) {
	tracker, dir := NewTracker(nil), t.TempDir()
	path := filepath.Join(t.TempDir(), "config")
	if _, err := tracker.File(path); !os.IsNotExist(err) {
		t.Fatalf("got %v", err)
	}
	_, err := tracker.Directory(dir)
	step(t, tracker, "nothing happens", err, false)
	step(t, tracker, "the file appears, empty", os.WriteFile(path, nil, 0o600), true)
	step(t, tracker, "it gets content", os.WriteFile(path, []byte("a"), 0o600), true)
	step(t, tracker, "it is saved unchanged", os.WriteFile(path, []byte("a"), 0o600), false)
	step(t, tracker, "it disappears", os.Remove(path), true)
	step(t, tracker, "the directory gains a key", os.WriteFile(filepath.Join(dir, "user"), nil, 0o600), true)
	step(t, tracker, "the key is renamed", os.Rename(filepath.Join(dir, "user"), filepath.Join(dir, "name")), true)
}

func TestTrackerLimitsAllThatAShardReads(t *testing.T) {
	for want, tc := range map[string]struct{ reads, size int }{"1000 reads": {1000, 1}, "64 MiB": {64, MiB}} {
		tracker, path := NewTracker(nil), filepath.Join(t.TempDir(), "ca.pem")
		err := os.WriteFile(path, make([]byte, tc.size), 0o600)
		reads := -1
		for ; err == nil && reads <= tc.reads; reads++ {
			_, err = tracker.File(path)
		}
		if reads != tc.reads || !strings.Contains(fmt.Sprint(err), path+" exceeds the limit of "+want) {
			t.Errorf("after %d reads: %v, want the limit of %s", reads, err, want)
		}
	}
}

func TestTrackerFollowsASecretAndIgnoresOutages(t *testing.T) {
	c := cluster.StartForTest(t, cluster.Options{NoAudit: true})
	relay := faultproxy.NewRelayForTest(t, c.Addr())
	config, err := c.ConfigFor(cluster.User{Name: "reader", Admin: true, Via: relay.Addr()})
	if err != nil {
		t.Fatal(err)
	}
	tracker, secrets := NewTracker(kubernetes.NewForConfigOrDie(config).CoreV1()), c.Client.CoreV1().Secrets("default")
	if _, err := tracker.Secret(t.Context(), "default", "login"); err == nil {
		t.Fatal("read a Secret that does not exist")
	}

	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": "a"}}
	_, err = secrets.Create(t.Context(), secret, metav1.CreateOptions{})
	step(t, tracker, "the Secret appears", err, true)
	secret.Labels = map[string]string{"a": "b"}
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	step(t, tracker, "it is labelled", err, false)

	relay.Cut()
	secret.StringData["password"] = "b"
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	step(t, tracker, "it changes during an outage", err, false)
	relay.Heal()
	step(t, tracker, "the outage ends", nil, true)

	for i := range maxKeys {
		secret.StringData[fmt.Sprint(i)] = ""
	}
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	step(t, tracker, "it gains too many keys", err, true)
	if _, err := tracker.Secret(t.Context(), "default", "login"); fmt.Sprint(err) != "Secret default/login exceeds the limit of 2000 keys" {
		t.Errorf("got %v", err)
	}
}
