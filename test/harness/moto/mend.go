package moto

import (
	"context"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// mender makes one account's load balancers behave as on AWS where moto differs.
// It takes one call at a time, as moto's own state is not safe for threads.
type mender struct {
	mu sync.Mutex
	// balancers holds what moto forgets, by a Classic one's name or an NLB's ARN.
	balancers map[string]*notes

	limits limits
}

// notes is what moto does not keep about one load balancer.
type notes struct {
	securityGroups []string

	// instanceProtocols is by listener port, and backendPolicies by instance port.
	instanceProtocols map[string]string
	backendPolicies   map[string][]string

	// targetGroups is by listener ARN, and addresses by subnet.
	targetGroups map[string]string
	addresses    map[string]*element

	deletionProtection bool
}

func newNotes(creation url.Values) *notes {
	return &notes{
		securityGroups:    members(creation, "SecurityGroups.member.%d"),
		instanceProtocols: map[string]string{}, backendPolicies: map[string][]string{},
		targetGroups: map[string]string{}, addresses: map[string]*element{},
	}
}

// relay sends calls to moto in one client's name. The first broken connection
// is kept in err, and looks like a refusal until then.
type relay struct {
	exchange faultproxy.Exchange
	err      error
}

func (r *relay) send(form url.Values) answer {
	// moto acts even if the client leaves, and the notes must learn of it.
	request := r.exchange.Request.Clone(context.WithoutCancel(r.exchange.Request.Context()))
	body := strings.ReplaceAll(form.Encode(), "+", "%20")
	request.Body, request.ContentLength, request.GetBody = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
	if form.Get("Version") == apiEC2().version {
		// moto picks the service by the signature's scope, and a call to ELB may need to ask EC2.
		request.Header.Set("Authorization", strings.Replace(request.Header.Get("Authorization"), "/"+apiClassic().service+"/", "/ec2/", 1))
	}
	got, err := readAnswer(r.exchange.Forward(request))
	if err != nil {
		r.err = err
		return answer{element: &element{}}
	}
	return got
}

func (m *mender) fault(exchange faultproxy.Exchange) (*http.Response, error) {
	request := exchange.Request.Clone(exchange.Request.Context())
	request.Body, _ = exchange.Request.GetBody() // It reads from memory.
	if err := request.ParseForm(); err != nil {
		return nil, err
	}
	moto, form := &relay{exchange: exchange}, request.PostForm
	action := form.Get("Action")
	elb := form.Get("Version") == apiClassic().version || form.Get("Version") == apiNetwork().version
	m.mu.Lock()
	defer m.mu.Unlock()
	if !elb && !strings.Contains(action, "SecurityGroup") && action != "DescribeSubnets" {
		return exchange.Forward(exchange.Request)
	}
	got := m.limits.serve(form, func() answer { return m.answer(moto, form) })
	if moto.err != nil {
		return nil, moto.err
	}
	body, err := xml.Marshal(got.element)
	if err != nil {
		return nil, err
	}
	return faultproxy.Reply(got.status, "text/xml", string(body))(exchange)
}

func (m *mender) answer(moto *relay, form url.Values) answer {
	if refused, ok := m.refuse(moto, form); ok {
		return refused
	}
	switch {
	case form.Get("Version") == apiClassic().version:
		return m.classic(moto, form)
	case form.Get("Version") == apiNetwork().version:
		return m.network(moto, form)
	default:
		return moto.send(form)
	}
}

// forget drops a load balancer that was deleted. AWS holds on to its groups for a while.
func (m *mender) forget(key string) {
	if balancer, ok := m.balancers[key]; ok {
		m.limits.hold(slices.AppendSeq(slices.Clone(balancer.securityGroups), maps.Values(balancer.targetGroups)))
	}
	delete(m.balancers, key)
}
