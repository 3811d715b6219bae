package nsx

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// healthCheckTag stands for the port on the monitor of healthCheckNodePort. No port
// has it, so release 0.1.0 replaces that monitor, and does not point it at a node port.
var healthCheckTag = tag{portScope, "healthCheckNodePort"}

// ensurePools returns a pool for each port of the Service.
func (r *run) ensurePools(ctx context.Context, spec serviceSpec, targets providers.Targets) (kept []*object[pool], err error) {
	inUse := r.usedPaths()
	shared := []string{}
	if spec.healthCheckPort != 0 {
		// kube-proxy, like any server, refuses HTTP/1.1 without a Host header.
		check := monitor{Type: "LBHttpMonitorProfile", URL: "/healthz", Version: "HTTP_VERSION_1_0", Statuses: []int{http.StatusOK}}
		shared, err = r.ensureMonitor(ctx, newPart(r, monitors, check, healthCheckTag), spec.healthCheckPort, inUse)
		if err != nil {
			return nil, err
		}
	}
	snat := json.RawMessage(`{"type":"LBSnatAutoMap"}`)
	if r.snatDisabled {
		snat = json.RawMessage(`{"type":"LBSnatDisabled"}`)
	}

	for _, port := range r.service.Spec.Ports {
		monitorPaths := shared
		if len(shared) == 0 && port.Protocol == v1.ProtocolTCP {
			monitorPaths, err = r.ensureMonitor(ctx, newPart(r, monitors, monitor{Type: "LBTcpMonitorProfile"}, portTag(port)), port.NodePort, inUse)
			if err != nil {
				return nil, err
			}
		}
		created := newPart(r, pools, pool{Name: r.displayName(), SNAT: snat}, append(tags{portTag(port)}, r.poolMarks()...)...)
		o, err := r.ensurePool(ctx, takeOrNew(&r.own.pools, created, inUse), monitorPaths, targets)
		if err != nil {
			return nil, err
		}
		kept = append(kept, o)
	}
	return kept, nil
}

// ensurePool returns the pool as it is afterwards.
func (r *run) ensurePool(ctx context.Context, o *object[pool], monitorPaths []string, targets providers.Targets) (*object[pool], error) {
	if o.fields != nil && slices.Equal(o.spec.Monitors, monitorPaths) && cloudapi.SharesListings(ctx) {
		own := *o // Other syncs read o, and an update would replace it.
		return &own, r.savePool(ctx, &own, own.spec, targets, r.applyMembers)
	}
	desired := o.spec
	desired.Monitors = monitorPaths
	return o, r.savePool(ctx, o, desired, targets, r.apply)
}

// ensureMonitor returns the monitor's path as a pool lists it.
func (r *run) ensureMonitor(ctx context.Context, created *object[monitor], port int32, inUse []string) ([]string, error) {
	o := takeOrNew(&r.own.monitors, created, inUse)
	spec := o.spec
	if spec.Port != port {
		spec.Port, spec.Name = port, displayName("%s:%d", r.displayName(), port)
	}
	err := save(ctx, r.client, monitors, o, spec, r.describe("monitor", o.meta), r.apply)
	return []string{o.Path}, err
}
