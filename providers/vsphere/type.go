// Package vsphere is the backend for virtual machines in one or more vCenters.
// It reads the configuration of the stock vSphere CPI, and writes nothing to vCenter.
// Routes and load balancers are NSX-T's.
//
// A lookup (lookup.go) sends each query to the vCenters that may have its VM.
// Each of those looks up its share (vcenterlookup.go), and decide.go combines their
// results. An index of UUIDs says where to look first, but every answer comes from
// a fresh read, and a VM is missing only after a fresh search.
package vsphere

import (
	"context"
	"maps"
	"os"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
)

const scheme = "vsphere"

// Type returns the vSphere provider.
func Type() providers.Type {
	var labels map[string]string
	var logins cloudapi.LoginBackoffs
	return providers.Type{
		Name:            "vsphere",
		Schemes:         []string{scheme},
		ParseID:         parseProviderID,
		ReportsPowerOff: true,
		AddFlags: func(flags *pflag.FlagSet) {
			flags.Var(cliflag.NewMapStringString(&labels), "node-labels",
				"Labels for every vSphere node, set when it is initialised, as key=value,key2=.")
		},
		New: func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			cfg, err := config.Load(ctx, opts, os.Environ(), maps.Clone(labels))
			if err != nil {
				return nil, err
			}
			return newBackend(cfg, opts, defaultTimeouts(), &logins), nil
		},
	}
}
