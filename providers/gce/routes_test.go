package gce

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
)

const uid = "0b1f3c52-0a4e-4d19-9c67-2e5d8a90f1b4"

func execute(_ string, change func() error) error { return change() }

func (f *fixture) table() providers.RouteTable {
	f.Helper()
	tables, err := routes{f.backend.(*backend)}.Tables(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	return tables[0]
}

func (f *fixture) create(i gcedouble.Instance, destination string) error {
	spec := i.NodeSpec()
	spec.PodCIDRs = []string{"10.244.1.0/24", "fd00:1::/64"}
	node := spec.Node()
	node.UID = uid
	id, _ := parseID(i.ProviderID())
	return routes{f.backend.(*backend)}.Create(f.Context(), f.table().ID, netip.MustParsePrefix(destination), providers.Target{Node: node, ID: id}, execute)
}

func TestRoutesOfASharedVPC(t *testing.T) {
	f := newFixture(t, "network-project-id = "+gcedouble.HostProject)
	i := f.AddInstance(gcedouble.Instance{})
	f.AddRoute(gcedouble.Route{Project: gcedouble.HostProject, Name: "kubernetes-2-" + uid, Description: routeDescription, Destination: "10.244.9.0/24", Instance: i.Path()})
	if err := errors.Join(f.create(i, "10.244.1.0/24"), f.create(i, "fd00:1::/64")); err != nil {
		t.Fatal(err)
	}
	want := gcedouble.Route{Project: gcedouble.HostProject, Name: "kubernetes-" + uid, Description: "k8s-node-route", Destination: "10.244.1.0/24", Instance: i.Path()}
	if !slices.Contains(f.Routes(), want) {
		t.Errorf("the routes are %+v", f.Routes())
	}

	f.DeleteInstance(i)
	table := f.table()
	for _, r := range table.Routes {
		if own := r.Destination.String() != "10.244.9.0/24"; r.Blackhole != own || (r.Machine != "") != own {
			t.Errorf("got %+v", r)
		} else if own {
			remove := func() error { return routes{f.backend.(*backend)}.Delete(t.Context(), table.ID, r, execute) }
			if err := errors.Join(remove(), remove()); err != nil {
				t.Error(err)
			}
		}
	}
	if len(table.Routes) != 3 || len(f.Routes()) != 1 {
		t.Errorf("the routes were %+v, and are %+v", table.Routes, f.Routes())
	}
}

func TestAnOperationThatFailsLateIsAnError(t *testing.T) {
	f := newFixture(t, "network-name =")
	f.SetRouteQuota(0)
	if err := f.create(f.AddInstance(gcedouble.Instance{}), "10.244.1.0/24"); !errors.Is(err, providers.ErrTableFull) {
		t.Errorf("got %v", err)
	}
}
