package moto

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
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
	m.mu.Lock()
	defer m.mu.Unlock()

	moto, form := &relay{exchange: exchange}, request.PostForm
	var got answer
	switch {
	case form.Get("Version") == apiClassic().version:
		got = m.classic(moto, form)
	case form.Get("Version") == apiNetwork().version:
		got = m.network(moto, form)
	case form.Get("Action") == "DeleteSecurityGroup":
		got = m.deleteSecurityGroup(moto, form)
	default:
		return exchange.Forward(exchange.Request)
	}
	if moto.err != nil {
		return nil, moto.err
	}
	body, err := xml.Marshal(got.element)
	if err != nil {
		return nil, err
	}
	return faultproxy.Reply(got.status, "text/xml", string(body))(exchange)
}

// deleteSecurityGroup refuses while a load balancer has the group, or another group names it.
func (m *mender) deleteSecurityGroup(moto *relay, form url.Values) answer {
	id := form.Get("GroupId")
	referring := moto.send(apiEC2().form("DescribeSecurityGroups", "Filter.1.Name", "ip-permission.group-id", "Filter.1.Value.1", id))
	inUse := slices.ContainsFunc(referring.find("securityGroupInfo").texts("groupId"), func(other string) bool { return other != id })
	for _, balancer := range m.balancers {
		inUse = inUse || slices.Contains(balancer.securityGroups, id)
	}
	if !inUse {
		return moto.send(form)
	}
	violation := refusal(http.StatusBadRequest, "DependencyViolation", fmt.Sprintf("resource %s has a dependent object", id))
	violation.element = branch("Response", branch("Errors", violation.Children...))
	return violation
}
