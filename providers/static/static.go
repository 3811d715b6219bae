// Package static is the backend for machines that are in no cloud, such as bare-metal
// servers. An operator lists them in a file, and their BMCs may say whether they are on.
//
// The file is no proof that a machine is gone, so the shard deletes no Node.
package static

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/static/internal/config"
	"github.com/multiccm/multiccm/providers/static/internal/redfish"
)

// Type returns the provider type "static".
func Type() providers.Type {
	var logins cloudapi.LoginBackoffs
	return providers.Type{
		Name:            "static",
		Schemes:         []string{config.Scheme},
		ParseID:         parseID,
		Static:          true,
		ReportsPowerOff: true,
		New: func(_ context.Context, opts providers.Options) (providers.Backend, error) {
			list, err := config.Load(opts)
			if err != nil {
				return nil, err
			}
			return newBackend(opts, list, &logins), nil
		},
	}
}

// parseID takes static://NODE-NAME and static://SYSTEM-UUID.
func parseID(providerID string) (string, error) {
	scheme, rest := providers.SplitID(providerID)
	if scheme != config.Scheme {
		return "", providers.ErrForeignID
	}
	if uuid := smbios.ParseUUID(rest); !uuid.IsZero() {
		return uuid.Canonical().String(), nil
	}
	name := strings.ToLower(rest)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", errors.New("expected static://NODE-NAME or static://SYSTEM-UUID")
	}
	return name, nil
}

type backend struct {
	opts  providers.Options
	list  *config.List
	scope string

	bmcs map[*config.BMC]*redfish.Client
	// reads paces the BMC reads of lookups, and checks keeps those of probes.
	reads  *rate.Limiter
	checks *bmcChecks
}

var _ providers.MachineList = (*backend)(nil)

func newBackend(opts providers.Options, list *config.List, logins *cloudapi.LoginBackoffs) *backend {
	var bmcs []*config.BMC
	for _, entry := range list.Entries {
		if entry.BMC != nil {
			bmcs = append(bmcs, entry.BMC)
		}
	}
	b := &backend{
		opts:  opts,
		list:  list,
		scope: "static/" + opts.Shard,
		bmcs:  redfish.NewClients(opts, bmcs, logins),
		reads: rate.NewLimiter(readsPerSecond, readsPerSecond),
	}
	b.checks = newBMCChecks(opts.Clock, list.Entries, b.bmcs)
	return b
}

func (b *backend) Match(node *v1.Node) providers.Match {
	entry, _ := b.list.Find(node) // Lookup reports a Node that has two entries.
	switch {
	case entry == nil:
		return providers.NoMatch
	case entry.IsPattern():
		return providers.PatternMatch
	}
	return providers.ExactMatch
}

func (b *backend) KeptSchemes() []string { return b.list.Schemes }

func (b *backend) Close(context.Context) error {
	for _, client := range b.bmcs {
		client.Close()
	}
	return nil
}
