package app

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
)

func parse(t *testing.T, line string) (*options, manager.Config, error) {
	t.Helper()
	alias := providertest.NewCloud("alias").Type()
	alias.Allocator = providers.RangesFromCloud
	opts, err := newOptions([]providers.Type{providertest.NewCloud("sky").Type(), providertest.NewCloud("vsphere").Type(), alias})
	if err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	opts.addTo(flags)
	if err := flags.Parse(append(strings.Fields(line), "--master=https://127.0.0.1:1")); err != nil {
		return opts, manager.Config{}, err
	}
	config, err := opts.managerConfig()
	return opts, config, err
}

func TestEachShardGetsItsOwnFlags(t *testing.T) {
	_, config, err := parse(t, "--enabled-providers=sky-east,sky-west,,vsphere --provider-config=sky-west=/a=b,c.conf "+
		"--node-selector=sky-east=pool=a,tier!=b --replace-lease=vsphere=old --sole-owner=vsphere --controllers=*,-cloud-node-lifecycle")
	if err != nil {
		t.Fatal(err)
	}
	type summary struct {
		Name, Path, Selector, Lease         string
		Sibling, SoleOwner, Node, Lifecycle bool
	}
	var got []summary
	for _, s := range config.Shards {
		c := s.Controllers
		got = append(got, summary{string(s.Name), s.ConfigPath, s.Selector.String(), s.ReplacedLease, c.LocalSibling, c.SoleOwner, c.Node, c.Lifecycle})
	}
	want := []summary{
		{Name: "sky-east", Selector: "pool=a,tier!=b", Sibling: true, Node: true},
		{Name: "sky-west", Path: "/a=b,c.conf", Sibling: true, Node: true},
		{Name: "vsphere", Lease: "old", SoleOwner: true, Node: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheStockSpellingTakesTheStockLeaseAndPort(t *testing.T) {
	opts, config, err := parse(t, "--cloud-provider=sky --cloud-config=/c --use-service-account-credentials --allow-untagged-cloud")
	if err != nil {
		t.Fatal(err)
	}
	s := config.Shards[0]
	if s.Name != "sky" || s.ConfigPath != "/c" || s.ReplacedLease != "cloud-controller-manager" || opts.stock.SecureServing.BindPort != 10258 {
		t.Errorf("got %+v on port %d", s, opts.stock.SecureServing.BindPort)
	}
	if diff := cmp.Diff([]string{"--allow-untagged-cloud", "--use-service-account-credentials"}, opts.flagsWithoutEffect()); diff != "" {
		t.Error(diff)
	}

	opts, config, err = parse(t, "--enabled-providers=sky")
	if err != nil || config.Shards[0].ReplacedLease != "" || opts.stock.SecureServing.BindPort != 10268 {
		t.Errorf("beside a stock CCM: got %+v on port %d, %v", config.Shards, opts.stock.SecureServing.BindPort, err)
	}
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	const sky = "--enabled-providers=sky "
	for line, fault := range map[string]string{
		"":                                         "no provider is enabled",
		"--enabled-providers=sea":                  `unknown provider "sea": the types are alias, sky, vsphere`,
		"--enabled-providers=Sky":                  `"Sky" is no shard name`,
		"--enabled-providers=sky,sky":              "enabled twice",
		"--cloud-provider=vsphere-paravirtual":     "vsphere-paravirtual is not supported",
		sky + "--cloud-provider=sky":               "not both",
		sky + "--cloud-config=/c":                  "--provider-config=SHARD=PATH",
		sky + "--provider-config=/c":               "expected SHARD=VALUE",
		sky + "--provider-config=vsphere=/c":       `--provider-config for "vsphere": no such shard`,
		sky + "--node-selector=sky=((":             `--node-selector for "sky"`,
		sky + "--replace-lease=sky=ns/name":        "no Lease name",
		sky + "--replace-lease=sky=multiccm-sky":   "a shard's Lease",
		sky + "--not-found-grace=0":                "--not-found-grace must be positive",
		sky + "--not-found-limit=lots":             "--not-found-limit",
		sky + "--concurrent-node-syncs=0":          "--concurrent-node-syncs must be positive",
		sky + "--cluster-cidr=10.0.0.0":            `"10.0.0.0" is no CIDR`,
		sky + "--cluster-cidr=1.0.0.0/8,2.0.0.0/8": "one range for each IP family",
		sky + "--default-load-balancer=sea":        "neither none nor a shard",
		sky + "--controllers=nodes":                `"nodes" is not in the list`,

		sky + "--provider-config=sky=/a --provider-config=sky=/b":                     "given twice",
		sky + "--leader-elect-lease-duration=15500ms":                                 "whole seconds",
		sky + "--replace-lease=sky=old --leader-elect=false":                          "cannot keep a stock CCM out",
		"--enabled-providers=sky,sky-b --sole-owner=sky":                              "another shard of type sky",
		"--enabled-providers=sky,sky-b --replace-lease=sky=a --replace-lease=sky-b=a": "already replaces",
	} {
		if _, _, err := parse(t, line); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%q: got %v, want an error with %q", line, err, fault)
		}
	}
}

func TestBadTypesAreRefused(t *testing.T) {
	sky := providertest.NewCloud("sky").Type()
	for name, types := range map[string][]providers.Type{
		"a dash in the name": {providertest.NewCloud("my-cloud").Type()},
		"one name twice":     {sky, sky},
		"no functions":       {{Name: "sky", Schemes: []string{"sky"}}},
	} {
		if _, err := newOptions(types); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
