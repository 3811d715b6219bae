package vcenter

import (
	"context"
	"crypto/tls"
	"errors"
	"testing"
	"time"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// newClient returns a Client whose lookups wait for each other for as long as a test needs.
func newClient(t *testing.T, server *sim.Server, opts providers.Options) *Client {
	timeouts := DefaultTimeouts()
	timeouts.SharedRead = time.Hour
	client := New(config.VCenter{
		Address:     server.Proxy.Addr(),
		TLS:         &tls.Config{InsecureSkipVerify: true},
		Credentials: config.Credentials{User: sim.User, Password: sim.Password},
	}, opts, timeouts, new(cloudapi.LoginBackoffs))
	t.Cleanup(func() { _ = client.Close(context.WithoutCancel(t.Context())) })
	return client
}

// The backend makes no write today. One that is added must stop at the write fence.
func TestANewWriteStopsAtTheWriteFence(t *testing.T) {
	server := sim.NewForTest(t)
	shard := providertest.NewOptions(t, "")
	fenced := errors.New("fenced")
	shard.RefuseWrites(fenced)
	client := newClient(t, server, shard.Options)

	if err := client.Probe(t.Context()).Err; err != nil {
		t.Fatalf("a login and a read behind the closed fence: %v", err)
	}
	err := client.Do(t.Context(), func(s *Session) error {
		_, err := methods.PowerOffVM_Task(t.Context(), s.soap, &types.PowerOffVM_Task{This: vmRef("vm-1")})
		return err
	})
	if !errors.Is(err, fenced) || server.Proxy.Count("PowerOffVM_Task") > 0 {
		t.Errorf("got %v after the calls %v, want the fence's error and no write", err, server.Proxy.Counts())
	}
}
