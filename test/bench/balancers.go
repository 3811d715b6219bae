package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

// balancers is the simulated API that a fleet's load balancers are made through.
type balancers struct {
	proxy *faultproxy.Proxy

	// poolSize returns how many targets the load balancer of a Service with one port has.
	poolSize func(context.Context, *v1.Service) (int, error)

	// throttle turns the API's rate limits on, with full buckets, or off for the benchmark's own calls.
	throttle func(on bool)

	bytesRead, throttled atomic.Int64
}

// newBalancers returns a fleet on which the contender can serve Services.
func (c contender) newBalancers(ctx context.Context, machines int) (*fleet, *balancers, error) {
	start := newELB
	if c == onNSX {
		start = newNSX
	}
	f, lbs, err := start(ctx, machines)
	if err != nil {
		return nil, nil, err
	}
	lbs.proxy.Add(faultproxy.Rule{Fault: faultproxy.RewriteResponse(func(response *http.Response, body []byte) []byte {
		lbs.bytesRead.Add(int64(len(body)))
		if response.StatusCode == http.StatusTooManyRequests || bytes.Contains(body, []byte("<Code>Throttling</Code>")) {
			lbs.throttled.Add(1)
		}
		return body
	})})
	return f, lbs, nil
}

func newELB(ctx context.Context, machines int) (_ *fleet, _ *balancers, err error) {
	server, err := moto.Start(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			server.Close()
		}
	}()
	plain, err := server.NewAccount(ctx, moto.AccountOptions{})
	if err != nil {
		return nil, nil, err
	}
	account, err := plain.ForLoadBalancers(ctx)
	if err != nil {
		return nil, nil, err
	}
	hosts, err := account.LaunchNodes(ctx, machines)
	if err != nil {
		return nil, nil, err
	}
	f := fleetBehind(account.Proxy)
	f.config = account.Config()
	f.access = account.Access
	f.close = func() {
		account.Close()
		server.Close()
	}
	for _, host := range hosts {
		f.add(cluster.NodeSpec{Name: host.PrivateDNSName, ProviderID: host.ProviderID(), Uninitialized: true})
	}
	return f, &balancers{
		proxy:    account.Proxy,
		throttle: func(on bool) { account.SetLimits(moto.Limits{Clock: realClock, Throttle: on}) },
		poolSize: func(ctx context.Context, service *v1.Service) (int, error) {
			pools, err := account.Targets(ctx, ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32])
			if err != nil || len(pools) != 1 {
				return 0, errors.Join(err, fmt.Errorf("it has %d pools", len(pools)))
			}
			return len(pools[0]), nil
		},
	}, nil
}

func newNSX(_ context.Context, machines int) (*fleet, *balancers, error) {
	server, err := nsxdouble.New()
	if err != nil {
		return nil, nil, err
	}
	f, err := newVMs(machines)
	if err != nil {
		server.Proxy.Close()
		return nil, nil, err
	}
	server.SetPageSize(1000) // As in NSX.
	closeVCenter := f.close
	f.close = func() {
		closeVCenter()
		server.Proxy.Close()
	}
	f.config += server.Config()
	f.calls = fleetBehind(server.Proxy).calls
	return f, &balancers{
		proxy:    server.Proxy,
		throttle: func(bool) {}, // The limit is always on, and the benchmark makes no call.
		poolSize: func(_ context.Context, service *v1.Service) (int, error) {
			for _, pool := range server.List("/infra/lb-pools") {
				if pool.Tag("service") == service.Namespace+"/"+service.Name {
					return len(pool.Items("members")), nil
				}
			}
			return 0, errors.New("it has no pool")
		},
	}, nil
}
