package providers

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
)

// ErrForeignID marks a providerID that has another provider's scheme or form.
var ErrForeignID = errors.New("providerID belongs to another provider")

// ErrTryAgain marks an error of Type.New that may pass with no change of the
// configuration. In Endpoint.Err, it asks for the backend to be built anew.
var ErrTryAgain = errors.New("it is tried again")

// Type is one kind of cloud. A shard named "aws" or "aws-east" is an instance
// of the Type named "aws".
type Type struct {
	// Name is lower-case letters and digits. It ends up in Node labels and
	// Lease names, so it can never change.
	Name string

	// Schemes are the providerID schemes of this cloud, without "://".
	Schemes []string

	// ParseID turns a providerID into the key of its machine. Every spelling of
	// one machine gives the same key. The error wraps ErrForeignID if the ID is
	// another provider's; any other error means that it is malformed.
	// ParseID is pure: it needs neither configuration nor the cloud.
	ParseID func(providerID string) (string, error)

	// InScope, if set, reports whether a valid providerID can name a machine in
	// scope. It is pure, and returns true if the providerID does not tell.
	InScope func(providerID, scope string) bool

	// Declines, if set, reports whether a Service asks for another controller of
	// the same cloud. It is pure.
	Declines func(service *v1.Service) bool

	// AccountUnknown is true if the backend cannot tell which account its credentials
	// reach, so that its scope proves nothing. After a change of its configuration, no
	// Node is then deleted as not found until the backend has found some machine.
	AccountUnknown bool

	// StockServesServices is true if the backend leaves Services to the vendor's CCM, which
	// therefore keeps running. A shard of any other type is idle while its stock CCM leads.
	StockServesServices bool

	// Static is true if the machines are in no cloud, and an operator lists them. The
	// backend is then a MachineList. Its shard deletes no Node, and keeps the labels of
	// Machine on the Nodes, those that Kubernetes reserves included.
	Static bool

	// ReportsPowerOff is true if the backend sets Machine.PoweredOff.
	ReportsPowerOff bool

	// StockHasGenericName is true if the stock CCM's program is called just cloud-controller-manager.
	// The shard is then idle while any program of that name leads.
	StockHasGenericName bool

	// StockSetsOutOfService is true if the stock CCM sets the out-of-service taint on the Nodes
	// of stopped machines. A shard that replaces it does so too, and takes over its taints.
	StockSetsOutOfService bool

	// Allocator is the kind that the stock CCM runs under --allocate-node-cidrs.
	Allocator Allocator

	// NoLoadBalancers is true if the stock CCM has load balancers and the backend has none.
	// The shard then serves Services only with --stock-ccm.
	NoLoadBalancers bool

	// Variables are those of the environment that the backend logs in with. Its stock CCM inherits them.
	Variables []string

	// MinPollPeriod replaces a shorter default of --node-monitor-period, for a cloud
	// that limits how often one machine may be read.
	MinPollPeriod time.Duration

	// AddFlags, if set, registers flags that apply to every shard of this Type.
	AddFlags func(*pflag.FlagSet)

	// CheckTagging is set if the backend is a TagProvider. It is called if tagging is
	// enabled, and returns every fault in the flags. After an error the process exits.
	CheckTagging func() error

	// New reads the shard's configuration and returns its backend. It must not
	// call the cloud: an error means bad configuration, and lists every fault.
	// New is called again whenever anything read through Options.Inputs changes,
	// and soon after an error that wraps ErrTryAgain.
	New func(ctx context.Context, opts Options) (Backend, error)
}

// Allocator says whether a stock CCM gives out podCIDRs, and what it takes from
// the cloud under --cidr-allocator-type=CloudAllocator.
type Allocator int

const (
	// NoAllocator means that --allocate-node-cidrs has no effect.
	NoAllocator Allocator = iota
	// SizesFromCloud cuts podCIDRs out of --cluster-cidr, by Machine.PodCIDRSizes.
	SizesFromCloud
	// RangesFromCloud copies Machine.PodCIDRs, which the cloud delivers without routes.
	RangesFromCloud
)

// SplitID splits a providerID at its first "://". The scheme of a bare ID is empty.
func SplitID(providerID string) (scheme, rest string) {
	scheme, rest, found := strings.Cut(providerID, "://")
	if !found {
		return "", providerID
	}
	return scheme, rest
}
