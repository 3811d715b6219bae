// Package aws is the backend for EC2 instances and Fargate pods. It reads the
// configuration file of the stock AWS cloud-controller-manager.
package aws

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
	"github.com/multiccm/multiccm/providers/aws/internal/routes"
	"github.com/multiccm/multiccm/providers/aws/internal/tagging"
)

// Type returns the provider type "aws".
func Type() providers.Type {
	tags := tagging.NewFlags()
	return providers.Type{
		Name:            "aws",
		Schemes:         []string{providerid.Scheme},
		ParseID:         parseID,
		InScope:         inScope,
		Declines:        model.Declines,
		ReportsPowerOff: true,
		AddFlags:        tags.AddTo,
		CheckTagging:    tags.Check,
		New: func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			return newBackend(ctx, opts, tags)
		},
	}
}

func parseID(providerID string) (string, error) {
	id, err := providerid.Parse(providerID)
	return id.Key(), err
}

func inScope(providerID, scope string) bool {
	id, err := providerid.Parse(providerID)
	region, known := cloud.ScopeRegion(scope)
	return err != nil || !known || id.InRegion(region)
}

type backend struct {
	config config.Config
	cloud  *cloud.Cloud

	zones    zones
	topology topology

	loadBalancers providers.LoadBalancers
	routes        *routes.Routes
	tagger        *tagging.Tagger

	// zoneOutage is set while instances are looked up zone by zone.
	zoneOutage expiringFlag
	// vpcUnknown is set after a failure to discover the VPC. Fargate lookups then search
	// every VPC.
	vpcUnknown expiringFlag
}

func newBackend(ctx context.Context, opts providers.Options, tags *tagging.Flags) (providers.Backend, error) {
	cfg, err := config.Load(opts)
	if err != nil {
		return nil, err
	}
	connection, err := cloud.New(ctx, cfg, opts)
	if err != nil {
		return nil, err
	}
	return &backend{
		config:     cfg,
		cloud:      connection,
		zones:      zones{loadLock: semaphore.NewWeighted(1)},
		topology:   topology{required: cfg.TopologyTypes, clock: opts.Clock, optionalLock: semaphore.NewWeighted(1), skipType: map[string]time.Time{}},
		routes:     routes.New(connection, cfg),
		tagger:     tagging.New(connection, tags),
		zoneOutage: expiringFlag{clock: opts.Clock},
		vpcUnknown: expiringFlag{clock: opts.Clock},

		loadBalancers: loadbalancer.New(connection, cfg.LoadBalancers, opts),
	}, nil
}

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	scope, err := b.cloud.Probe(ctx)
	report(providers.Endpoint{Name: cloud.Endpoint, Scope: scope, Err: err})
}

var _ providers.ScopeChecker = (*backend)(nil)

func (b *backend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	session, err := b.cloud.Session(ctx)
	if err != nil {
		return false, err
	}
	shown, err := session.ShowsAnyInstance(ctx)
	if err != nil {
		return false, err
	}
	reached, err := session.Admit()
	return shown && err == nil && reached == scope, err
}

func (b *backend) Endpoints() []string { return []string{cloud.Endpoint} }

func (b *backend) Close(ctx context.Context) error {
	b.cloud.Close(ctx)
	return nil
}
