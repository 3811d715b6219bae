package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/process"
)

// children watches the processes of the shard that is a stock CCM, in all replicas.
type children struct {
	t *testing.T
	// Its children have this program and this flag.
	program, flag string

	mu   sync.Mutex
	seen map[int]bool
	// doubled says which two children of one kind have run at once, if any.
	doubled error
}

// newStockShard returns a shard of no built-in type, whose children are the stock AWS CCM.
func newStockShard(t *testing.T, region *ec2double.Server, account *ec2double.Account) (*shard, *endpoint, *children) {
	t.Helper()
	program, err := process.Find("aws-cloud-controller-manager")
	must(t, err)
	proxy := faultproxy.NewForTest(t, faultproxy.Options{Handler: region})
	access := account.Access
	access.URL = proxy.URL()
	c := &children{t: t, program: program, flag: "--cloud-config=" + writeFile(t, "cloud.conf", access.Config()), seen: map[int]bool{}}
	flags := []string{c.flag, "--concurrent-node-syncs=16", "--concurrent-node-lifecycle-syncs=16"}
	args := []string{"--enabled-providers=" + amazon, "--stock-ccm=" + amazon + "=" + writeFile(t, "stock.yaml", access.StockCCMFile(program, flags, "schemes: [aws]"))}

	var watching sync.WaitGroup
	watching.Go(c.watch)
	t.Cleanup(watching.Wait)
	return &shard{
		name: amazon,
		args: func(string) []string { return args },
		launch: func(context.Context) (*host, error) {
			// A stock CCM cannot tell a terminated instance from one that it does not see.
			h := launchInstance(account, amazon)
			h.can[destroy] = h.can[terminate]
			delete(h.can, terminate)
			return h, nil
		},
	}, newEndpoint("EC2 of "+amazon, faultproxy.EC2Throttle(), proxy), c
}

// alive returns the IDs of the children that have a flag, in order.
func (c *children) alive(flag string) (ids []int) {
	found, err := process.WithArgument(c.program, c.flag)
	if err != nil {
		c.t.Error(err)
	}
	for _, p := range found {
		if command, _ := p.CmdLine(); slices.Contains(command, flag) {
			ids = append(ids, p.PID)
		}
	}
	slices.Sort(ids)
	return ids
}

// watch notes if two children of one kind run at once. A listing of the
// processes is not of one moment, so both must be in two listings in a row.
func (c *children) watch() {
	for ; c.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, kind := range []string{"--controllers=service", "--controllers=cloud-node,cloud-node-lifecycle"} {
			ids := c.alive(kind)
			c.mu.Lock()
			for _, id := range ids {
				c.seen[id] = true
			}
			c.mu.Unlock()
			if len(ids) > 1 && slices.Equal(ids, c.alive(kind)) {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.doubled = fmt.Errorf("one child: the processes %v ran at once, each with %s", ids, kind)
				return
			}
		}
	}
}

func (c *children) violation() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.doubled
}

// requireNoOrphans kills every replica, and waits until their children are gone.
func (w *world) requireNoOrphans() {
	for _, r := range w.replicas {
		r.process.Kill()
	}
	c := w.children
	cluster.Eventually(w.t, "no child is left", func(context.Context) error {
		if ids := c.alive(c.flag); len(ids) > 0 {
			return fmt.Errorf("the processes %v run", ids)
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	w.t.Logf("%d children of the stock CCM were seen, and none is left", len(c.seen))
	if len(c.seen) <= 2 {
		w.t.Error("No child was ever replaced")
	}
}
