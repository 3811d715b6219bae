package static

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/static/internal/config"
	"github.com/multiccm/multiccm/providers/static/internal/redfish"
)

const (
	readTimeout = 10 * time.Second

	// readsPerSecond limits how many reads begin, and not how many are under way.
	// So BMCs that hang take no turn from the others.
	readsPerSecond = 200
)

// Lookup goes by the Node and not by its providerID, so an entry may change from
// a name to a UUID, and a machine may get a new mainboard.
func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	refusal := cmp.Or(ctx.Err(), b.opts.AdmitScope(listEndpoint, b.scope))
	var reads sync.WaitGroup
	defer reads.Wait()
	for i, query := range queries {
		entry, err := b.list.Find(query.Node)
		switch {
		case refusal != nil || err != nil:
			answer(i, providers.Result{Err: cmp.Or(refusal, err)})
		case entry == nil:
			answer(i, providers.Result{State: providers.NotFound, Searched: []string{b.scope}})
		case entry.BMC == nil, query.Initialize, nodeinfo.ReadinessOf(query.Node).Ready:
			// A kubelet that registers or reports is on a machine that runs.
			answer(i, providers.Result{State: providers.Running, Machine: describe(entry, query, b.scope)})
		default:
			reads.Go(func() { answer(i, b.readPower(ctx, entry, query)) })
		}
	}
}

func (b *backend) readPower(ctx context.Context, entry *config.Entry, query providers.Query) providers.Result {
	if err := b.reads.Wait(ctx); err != nil {
		return providers.Result{Err: fmt.Errorf("too many BMCs wait to be read: %w", err)}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	system, err := b.bmcs[entry.BMC].Read(ctx)
	if err == nil {
		err = checkSameMachine(entry.BMC, system, query.Node)
	}
	if err != nil {
		return providers.Result{Err: fmt.Errorf("%s: %w", entry.Place, err)}
	}
	result := providers.Result{State: providers.Running, Machine: describe(entry, query, b.scope)}
	if system.Off {
		result.State = providers.Stopped
		result.Machine.PoweredOff = true
	}
	return result
}

// checkSameMachine catches an entry with another machine's BMC. If that one were
// off, this Node's pods would be started elsewhere while they still run.
func checkSameMachine(bmc *config.BMC, system redfish.System, node *v1.Node) error {
	want := cmp.Or(bmc.UUID, smbios.ParseUUID(node.Status.NodeInfo.SystemUUID))
	if config.IsPlaceholder(want) || config.IsPlaceholder(system.UUID) || want.Canonical() == system.UUID.Canonical() {
		return nil
	}
	return fmt.Errorf("BMC %s is that of the machine %s, and not of %s. Correct the url or, if it is right, set bmc.uuid to what the BMC reports",
		bmc.URL, system.UUID, want)
}
