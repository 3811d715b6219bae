package app

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm"
	"github.com/multiccm/multiccm/sharding"
)

// shardFlags holds the flags that say which shards run, and how each differs.
type shardFlags struct {
	types map[string]providers.Type

	enabled, soleOwners, besideStock, outOfService []string
	configs, selectors, replacedLeases, stockCCMs  []string
}

func indexTypes(types []providers.Type) (map[string]providers.Type, error) {
	byName := map[string]providers.Type{}
	for _, t := range types {
		name, err := sharding.ParseName(t.Name)
		_, taken := byName[t.Name]
		switch {
		case err != nil || name.Type() != t.Name:
			return nil, fmt.Errorf("provider %q: a name is lower-case letters and digits", t.Name)
		case taken:
			return nil, fmt.Errorf("provider %q is given twice", t.Name)
		case t.New == nil || t.ParseID == nil || len(t.Schemes) == 0:
			return nil, fmt.Errorf("provider %q lacks New, ParseID or Schemes", t.Name)
		}
		byName[t.Name] = t
	}
	return byName, nil
}

func (f *shardFlags) typeNames() string {
	return strings.Join(slices.Sorted(maps.Keys(f.types)), ", ")
}

func (f *shardFlags) addShardFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&f.enabled, "enabled-providers", nil,
		"The shards that this process may run, each named TYPE or TYPE-SUFFIX. The types are: "+f.typeNames()+".")
	fs.StringArrayVar(&f.configs, "provider-config", nil,
		"`SHARD=PATH` gives a shard its configuration file, in its stock CCM's format if it has one. Repeat it for each shard.")
	fs.StringArrayVar(&f.stockCCMs, "stock-ccm", nil,
		"`SHARD=PATH` names a file that says how to run a vendor's own CCM for a shard. That serves the shard's Services and, "+
			"if the shard is of none of the types above, answers for its Nodes. Repeat it for each shard.")
	fs.StringArrayVar(&f.selectors, "node-selector", nil,
		"`SHARD=SELECTOR` narrows a shard to the Nodes whose labels match. Repeat it for each shard.")
	fs.StringArrayVar(&f.replacedLeases, "replace-lease", nil,
		"`SHARD=NAME` lets a shard act only while it also holds the named Lease of a stock CCM.")
	fs.StringSliceVar(&f.besideStock, "beside-stock-ccm", nil,
		"Shards that act even while a stock CCM of their type does, because that serves other Nodes or controllers.")
	fs.StringSliceVar(&f.soleOwners, "sole-owner", nil,
		"Shards that declare all Nodes of their scheme to be theirs, and so may delete Nodes that died before they saw them.")
	fs.StringSliceVar(&f.outOfService, "out-of-service-taint", nil,
		"Shards that set node.kubernetes.io/out-of-service on a Node that is not Ready and whose machine is powered off, so that its stateful pods move.")
}

// stockShard is one shard as a stock CCM's flags describe it: --cloud-provider,
// --cloud-config and --leader-elect-resource-name.
type stockShard struct{ provider, config, lease string }

// withStockShard returns the flags with the stock ones translated into ours.
func (f shardFlags) withStockShard(s stockShard) (shardFlags, error) {
	switch {
	case s.provider == "" && s.config != "":
		return f, errors.New("--cloud-config needs --cloud-provider; with --enabled-providers, use --provider-config=SHARD=PATH")
	case s.provider == "":
		return f, nil
	case len(f.enabled) > 0:
		return f, errors.New("give either --cloud-provider or --enabled-providers, not both")
	}
	f.enabled = []string{s.provider}
	if s.config != "" {
		f.configs = append(slices.Clone(f.configs), s.provider+"="+s.config)
	}
	if s.lease != "" {
		f.replacedLeases = append(slices.Clone(f.replacedLeases), s.provider+"="+s.lease)
	}
	return f, nil
}

// shards returns the enabled shards as far as they are valid, and every fault in the flags.
func (f *shardFlags) shards() ([]manager.ShardConfig, error) {
	shards, err := f.enabledShards()
	if len(shards) == 0 {
		return nil, err
	}
	return shards, errors.Join(
		err,
		assign(shards, "provider-config", f.configs, func(s *manager.ShardConfig, path string) error {
			s.ConfigPath = path
			return nil
		}),
		assign(shards, "stock-ccm", f.stockCCMs, func(s *manager.ShardConfig, path string) error {
			s.LoadDelegate = stockccm.Services(s.Type, path)
			s.Type.StockServesServices = false // A second one outside this process would serve the same Services.
			return nil
		}),
		assign(shards, "node-selector", f.selectors, func(s *manager.ShardConfig, text string) (err error) {
			s.Selector, err = labels.Parse(text)
			return err
		}),
		assign(shards, "replace-lease", f.replacedLeases, func(s *manager.ShardConfig, name string) error {
			err := checkReplacedLease(shards, name)
			s.ReplacedLease = name
			return err
		}),
		assign(shards, "beside-stock-ccm", asPairs(f.besideStock), func(s *manager.ShardConfig, _ string) error {
			s.BesideStockCCM = true
			return nil
		}),
		assign(shards, "sole-owner", asPairs(f.soleOwners), func(s *manager.ShardConfig, _ string) error {
			s.Controllers.SoleOwner = true
			switch {
			case s.Type.Static:
				return fmt.Errorf("a shard of type %s deletes no Node", s.Type.Name)
			case s.Controllers.LocalSibling:
				return fmt.Errorf("another shard of type %s is enabled", s.Type.Name)
			}
			return nil
		}),
		assign(shards, "out-of-service-taint", asPairs(f.outOfService), func(s *manager.ShardConfig, _ string) error {
			s.Controllers.OutOfServiceTaint = true
			if !s.Type.ReportsPowerOff {
				return fmt.Errorf("the type %s cannot tell a machine that is powered off from a suspended one", s.Type.Name)
			}
			return nil
		}),
	)
}

func (f *shardFlags) enabledShards() ([]manager.ShardConfig, error) {
	var shards []manager.ShardConfig
	var faults []error
	for _, text := range f.enabled {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		name, err := sharding.ParseName(text)
		t, known := f.typeOf(name)
		switch {
		case err != nil:
			faults = append(faults, err)
		case name == "vsphere-paravirtual":
			faults = append(faults, errors.New("vsphere-paravirtual is not supported: guest clusters of a Supervisor need the stock vSphere CPI"))
		case !known:
			faults = append(faults, fmt.Errorf("unknown provider %q: the types are %s, and any other needs --stock-ccm", text, f.typeNames()))
		case indexOf(shards, text) >= 0:
			faults = append(faults, fmt.Errorf("shard %s is enabled twice", name))
		default:
			shards = append(shards, manager.ShardConfig{Shard: sharding.Shard{Name: name, Type: t, Selector: labels.Everything()}})
		}
	}
	if len(shards)+len(faults) == 0 {
		return nil, fmt.Errorf("no provider is enabled: set --enabled-providers to some of %s", f.typeNames())
	}
	for i := range shards {
		s := &shards[i]
		s.Controllers.LocalSibling = slices.ContainsFunc(shards, func(other manager.ShardConfig) bool {
			sharesScheme := slices.ContainsFunc(other.Type.Schemes, func(scheme string) bool { return slices.Contains(s.Type.Schemes, scheme) })
			return other.Name != s.Name && sharesScheme
		})
	}
	return shards, errors.Join(faults...)
}

// typeOf returns the built-in type that a shard is named for, or else the one that its --stock-ccm describes.
func (f *shardFlags) typeOf(name sharding.Name) (_ providers.Type, known bool) {
	if t, builtIn := f.types[name.Type()]; builtIn {
		return t, true
	}
	for _, pair := range f.stockCCMs {
		if shard, path, _ := strings.Cut(pair, "="); strings.TrimSpace(shard) == string(name) {
			return stockccm.Type(name.Type(), path), true
		}
	}
	return providers.Type{}, false
}

func indexOf(shards []manager.ShardConfig, name string) int {
	return slices.IndexFunc(shards, func(s manager.ShardConfig) bool { return string(s.Name) == name })
}

// asPairs lets assign take a flag that only names shards.
func asPairs(names []string) (pairs []string) {
	for _, name := range names {
		pairs = append(pairs, name+"=true")
	}
	return pairs
}

// assign passes each SHARD=VALUE of a flag to set.
func assign(shards []manager.ShardConfig, flag string, pairs []string, set func(*manager.ShardConfig, string) error) error {
	var faults []error
	given := map[string]bool{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		var err error
		i := indexOf(shards, name)
		switch {
		case value == "":
			err = errors.New("expected SHARD=VALUE")
		case i < 0:
			err = errors.New("no such shard is enabled")
		case given[name]:
			err = errors.New("given twice")
		default:
			err = set(&shards[i], value)
		}
		given[name] = true
		if err != nil {
			faults = append(faults, fmt.Errorf("--%s for %q: %w", flag, name, err))
		}
	}
	return errors.Join(faults...)
}

func checkReplacedLease(shards []manager.ShardConfig, name string) error {
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%q is no Lease name; the namespace is --leader-elect-resource-namespace", name)
	case strings.HasPrefix(name, sharding.Name("").Lease()):
		return fmt.Errorf("%q is a shard's Lease, not a stock CCM's", name)
	case slices.ContainsFunc(shards, func(s manager.ShardConfig) bool { return s.ReplacedLease == name }):
		return fmt.Errorf("another shard already replaces %q", name)
	}
	return nil
}
