package main

// tenfold is the most that ten times the Nodes or Services may multiply a cost by.
const tenfold = 12

func allTables() []table {
	return []table{nodeTable(), serviceTable(), cloudTable(), growthTable()}
}

func nodeTable() table {
	ready, kubeadm := measure{readyJoins, 1000, seconds}, measure{kubeadmJoins, 1000, seconds}
	single, removal := measure{singleJoin, 1, milliseconds}, measure{deaths, 100, seconds}
	memory, cpu := measure{readyJoins, 5000, peakMemory}, measure{readyJoins, 5000, cpuTime}
	fewCalls := limits{onAWS: 20, onVSphere: 40}
	return table{title: "Nodes", columns: []contender{floor, stock, tuned, asChild, onAWS, onVSphere, onStatic}, rows: []row{
		{title: "1,000 Ready Nodes join at once", measure: ready},
		against(floor, ready, atMost(1.25)),
		against(tuned, ready, atMost(1)),
		{title: "… behind the gateway, against the same CCM alone", measure: ready, base: ready, baseOf: tuned, limits: limits{asChild: 1.1}, only: asChild},
		{title: "… share of the cores that the API server and etcd used", measure: measure{readyJoins, 1000, serverShare}},
		{title: "… cloud calls, from the start", measure: measure{readyJoins, 1000, cloudCalls}, limits: fewCalls},
		{title: "1,000 kubeadm Nodes join at once", measure: kubeadm},
		against(floor, kubeadm, atMost(1.25)),
		{title: "… cloud calls, from the start", measure: measure{kubeadmJoins, 1000, cloudCalls}, limits: fewCalls},
		{title: "One Node joins", measure: single},
		against(tuned, single, atMost(0.4)),
		{title: "100 dead Nodes are removed, from NotReady", measure: removal},
		{title: "… against the floor of 1,000", measure: removal, base: ready, baseOf: floor, limits: atMost(0.25)},
		{title: "… cloud calls, from the machines' end", measure: measure{deaths, 100, cloudCalls}, limits: atMost(10)},
		{title: "5,000 Ready Nodes join at once", measure: measure{readyJoins, 5000, seconds}},
		{title: "Peak memory for 5,000", measure: memory},
		against(tuned, memory, atMost(0.5)),
		{title: "CPU for 5,000", measure: cpu},
		against(tuned, cpu, atMost(0.5)),
		{title: "Peak memory, 100 Nodes among 20,000 VMs", measure: measure{largeInventory, 100, peakMemory}},
		{title: "From SIGTERM until the standby has initialised a Node", measure: measure{afterTerm, 100, seconds}, limits: atMost(1)},
		{title: "The same from SIGKILL", measure: measure{afterKill, 100, seconds}, limits: atMost(16)},
		{title: "Cloud calls in an idle hour, 1,000 Nodes", measure: measure{idleHour, 1000, cloudCalls}},
		{title: "… renewals of the Lease", measure: measure{idleHour, 1000, renewals}},
		{title: "… other writes", measure: measure{idleHour, 1000, otherWrites}, limits: atMost(0)},
	}}
}

func serviceTable() table {
	join := measure{joinWithServices, 6, cloudCalls}
	return table{title: "Services", columns: []contender{tuned, onAWS, onNSX}, rows: []row{
		{title: "One Node joins with 6 Services, calls", measure: join},
		against(tuned, join, atMost(0.35)),
		{title: "One Node joins with 100 Services, calls", measure: measure{joinWithServices, 100, cloudCalls}},
		{title: "… read", measure: measure{joinWithServices, 100, bytesRead}},
		{title: "A Node gets a label and another cloud's joins, calls with 6 Services", measure: measure{unrelatedChanges, 6, cloudCalls}, limits: atMost(0)},
		{title: "… with 100 Services", measure: measure{unrelatedChanges, 100, cloudCalls}, limits: atMost(0)},
		// At ELB's rate limit, three reads for each take 5.2 s. A fourth would take 3 s more.
		{title: "Restart with 30 network load balancers", measure: measure{restart, 30, seconds}, limits: atMost(8)},
		{title: "… calls", measure: measure{restart, 30, cloudCalls}},
		{title: "… throttled calls", measure: measure{restart, 30, throttled}, limits: atMost(0)},
		{title: "Restart with 100 Services", measure: measure{restart, 100, seconds}},
		{title: "… read", measure: measure{restart, 100, bytesRead}},
		{title: "… throttled calls", measure: measure{restart, 100, throttled}, limits: atMost(0)},
	}}
}

func cloudTable() table {
	burst, calls := measure{cloudJoins, 1000, seconds}, measure{cloudJoins, 1000, cloudCalls}
	fewer := func(stock, own contender, limit float64) row {
		r := against(stock, calls, atMost(limit))
		r.only = own
		return r
	}
	return table{title: "Azure, GCE and OCI", columns: []contender{floor, stockAzure, onAzure, stockScaleSet, onScaleSet, stockGCE, onGCE, onOCI}, rows: []row{
		{title: "1,000 Ready Nodes join at once", measure: burst},
		against(floor, burst, atMost(1.25)),
		{title: "Cloud calls, from the start", measure: calls},
		fewer(stockAzure, onAzure, 0.1),
		fewer(stockScaleSet, onScaleSet, 1),
		fewer(stockGCE, onGCE, 0.1),
		{title: "400 Nodes join without a providerID, at 20 calls a second", measure: measure{ociJoins, 400, seconds}, limits: atMost(25)},
		{title: "… cloud calls, from the start", measure: measure{ociJoins, 400, cloudCalls}, limits: atMost(450)},
		{title: "… of which pages of listings", measure: measure{ociJoins, 400, listings}},
		{title: "… Warnings", measure: measure{ociJoins, 400, warnings}, limits: atMost(0)},
	}}
}

func growthTable() table {
	t := table{title: "Ten times the work", columns: []contender{onAWS, onVSphere, onNSX, onOCI}}
	add := func(title string, w workload, from int, quantities ...quantity) {
		for _, q := range quantities {
			t.rows = append(t.rows, row{title: title + " " + q.name, measure: measure{w, 10 * from, q}, base: measure{w, from, q}, limits: atMost(tenfold)})
			title = "…"
		}
	}
	add("10,000 Ready Nodes against 1,000:", readyJoins, 1000, seconds, peakMemory, cloudCalls, cpuTime)
	add("10,000 kubeadm Nodes against 1,000:", kubeadmJoins, 1000, seconds, peakMemory, cloudCalls, cpuTime)
	add("1,000 dead Nodes of 10,000 against 100 of 1,000:", deaths, 100, seconds, peakMemory, cloudCalls)
	add("400 Nodes without a providerID against 40:", ociJoins, 40, seconds, peakMemory, cloudCalls)
	add("One Node joins, 30 NLBs against 3:", joinWithServices, 3, seconds, peakMemory, cloudCalls, bytesRead)
	add("One Node joins, 100 Services against 10:", joinWithServices, 10, seconds, peakMemory, cloudCalls, bytesRead)
	add("Restart, 100 Services against 10:", restart, 10, seconds, peakMemory, cloudCalls, bytesRead)
	add("Restart, 30 NLBs against 3:", restart, 3, seconds, peakMemory, cloudCalls, bytesRead, cpuTime)
	return t
}
