package main

import (
	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
)

// Azure and GCE each have a table of their own, with the stock provider beside multiccm.
const (
	onAzure       contender = "multiccm, Azure VMs"
	stockAzure    contender = "tuned Azure, VMs"
	onScaleSet    contender = "multiccm, Azure scale set"
	stockScaleSet contender = "tuned Azure, scale set"
	onGCE         contender = "multiccm, GCE"
	stockGCE      contender = "tuned GCE"
	azureProgram            = "azure-node-controllers"
	gceProgram              = "gce-cloud-controller-manager"
)

func cloudColumns() []contender {
	return []contender{floor, stockAzure, onAzure, stockScaleSet, onScaleSet, stockGCE, onGCE}
}

func cloudRows() []row {
	burst, calls := measure{cloudBurstTime, 1000}, measure{cloudBurstCalls, 1000}
	against := func(stock, own contender, limit float64) row {
		return row{title: "… against " + string(stock), measure: calls, base: calls, baseOf: stock, limits: both(limit), only: own}
	}
	return []row{
		{title: "1,000 Nodes join at once", measure: burst},
		{title: "… against floor", measure: burst, base: burst, baseOf: floor, limits: both(1.25)},
		{title: "Cloud calls, from the start", measure: calls},
		against(stockAzure, onAzure, 0.1),
		against(stockScaleSet, onScaleSet, 1),
		against(stockGCE, onGCE, 0.1),
	}
}

func fleetBehind(proxy *faultproxy.Proxy) *fleet {
	proxy.Add(faultproxy.Rule{Fault: faultproxy.Delay(cloudLatency)})
	return &fleet{calls: func() int { return proxy.Count() }}
}

func (f *fleet) add(spec cluster.NodeSpec) {
	spec.RealSize = true
	f.nodes = append(f.nodes, spec)
}

// newAzureVMs makes single VMs if set is empty.
func newAzureVMs(count int, set string) (*fleet, error) {
	server, err := armdouble.New()
	if err != nil {
		return nil, err
	}
	f := fleetBehind(server.Proxy)
	f.config = server.Config(map[bool]string{true: `"vmType":"standard"`, false: `"vmType":"vmss"`}[set == ""])
	f.env = server.Env()
	f.close = server.Close
	for i := range count {
		f.add(server.AddVM(armdouble.VM{Set: set, Zone: string("123"[i%3])}).NodeSpec())
	}
	return f, nil
}

func newGCEInstances(count int) (*fleet, error) {
	server, err := gcedouble.New()
	if err != nil {
		return nil, err
	}
	server.LiftReadQuota() // The stock provider would spend minutes waiting for it.
	f := fleetBehind(server.Proxy)
	f.config = server.Config()
	f.env = server.Env()
	f.close = server.Close
	for range count {
		f.add(server.AddInstance(gcedouble.Instance{}).NodeSpec())
	}
	return f, nil
}
