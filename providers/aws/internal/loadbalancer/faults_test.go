package loadbalancer

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

func expectRetry(t *testing.T, err error) {
	t.Helper()
	if _, retry := errors.AsType[*api.RetryError](err); !retry {
		t.Fatalf("error is %v, want a RetryError", err)
	}
}

func setField(key, value string) faultproxy.Fault {
	return faultproxy.EditForm(func(form url.Values) { form.Set(key, value) })
}

func (f *fixture) rewrite(operation, from, to string) *faultproxy.ActiveRule {
	return f.Proxy.Add(faultproxy.Rule{Operation: operation, Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(from), []byte(to))
	})})
}

// failAfter lets a call take effect, and answers that it failed.
func failAfter(exchange faultproxy.Exchange) (*http.Response, error) {
	response, err := exchange.Forward(exchange.Request)
	if err != nil {
		return nil, err
	}
	if err := response.Body.Close(); err != nil {
		return nil, err
	}
	return moto.Failure()(exchange)
}

// interruption fails one call of an operation.
type interruption struct {
	name string
	rule faultproxy.Rule
}

// interruptions runs an operation, and returns a way to fail each of its calls.
func (f *fixture) interruptions(op operation) (all []interruption) {
	f.restart()
	f.Proxy.ResetCalls()
	f.just(op)
	for i, call := range f.Proxy.Calls() {
		if call.Operation == "DescribeTags" {
			continue // The policy denies it first.
		}
		all = append(all, interruption{fmt.Sprint("before call ", i, ", ", call.Operation), faultproxy.Rule{Skip: i, Count: 1, Fault: moto.Failure()}})
		if !strings.HasPrefix(call.Operation, "Describe") {
			all = append(all, interruption{fmt.Sprint("after call ", i, ", ", call.Operation), faultproxy.Rule{Skip: i, Count: 1, Fault: failAfter}})
		}
	}
	return all
}

// interrupt fails an operation, and restarts the process before and after.
func (f *fixture) interrupt(op operation, at interruption) {
	f.t.Helper()
	f.restart()
	defer f.restart()
	defer f.Proxy.Add(at.rule).Remove()
	if err := op(forReal); err == nil || !strings.Contains(err.Error(), "InjectedFailure") {
		f.t.Fatalf("with a failure %s the error is %v", at.name, err)
	}
}

// The neighbour shares the probe and MTU rules, which must outlast every deletion.
func TestARetryConvergesAfterAFailureAtEachCall(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t, managedMode, sharedProbe)
		f.just(f.ensuring(newService(2, "type", "nlb")))
		without := f.snapshot()
		service := newService(1, "type", kind, "cross-zone-load-balancing-enabled", "true")
		if kind == "classic" {
			annotate(service, "proxy-protocol", "*")
		}
		create, remove := f.ensuring(service), f.deleting(service)
		creations := f.interruptions(create)
		with := f.snapshot()
		deletions := f.interruptions(remove)

		for i := range max(len(creations), len(deletions)) {
			if i < len(creations) {
				f.interrupt(create, creations[i])
			}
			f.just(create)
			expect(t, "account after a retry of creation "+creations[min(i, len(creations)-1)].name, with, f.snapshot())
			if i < len(deletions) {
				f.interrupt(remove, deletions[i])
			}
			f.just(remove)
			if i < len(deletions) {
				expect(t, "account after a retry of deletion "+deletions[i].name, without, f.snapshot())
			}
		}
	})
}

func TestDeletionClearsUpAnInterruptedCreation(t *testing.T) {
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t, managedMode)
		empty := f.snapshot()
		service := newService(1, "type", kind)
		creations := f.interruptions(f.ensuring(service))
		f.just(f.deleting(service))
		for _, at := range creations {
			if strings.HasPrefix(at.name, "after") {
				f.interrupt(f.ensuring(service), at)
				// The Service no longer tells its ports.
				bare := newService(1)
				bare.Spec = v1.ServiceSpec{}
				f.just(f.deleting(bare))
				expect(t, "account after a failure "+at.name, empty, f.snapshot())
			}
		}
	})
}

// blankFirstPage answers a listing with an empty page and a token for the real one.
func blankFirstPage(exchange faultproxy.Exchange) (*http.Response, error) {
	request := exchange.Request.Clone(exchange.Request.Context())
	request.Body, _ = exchange.Request.GetBody()
	if err := request.ParseForm(); err != nil {
		return nil, err
	}
	form := request.PostForm
	if form.Has("Marker") || form.Has("NextToken") {
		return faultproxy.EditForm(func(form url.Values) { form.Del("Marker"); form.Del("NextToken") })(exchange)
	}
	page := "<%[1]sResponse><%[1]sResult><NextMarker>rest</NextMarker></%[1]sResult></%[1]sResponse>"
	if strings.Contains(request.Header.Get("Authorization"), "/ec2/") {
		page = "<%[1]sResponse><reservationSet/><nextToken>rest</nextToken></%[1]sResponse>"
	}
	return faultproxy.Reply(http.StatusOK, "text/xml", fmt.Sprintf(page, form.Get("Action")))(exchange)
}

func TestEveryListingIsPaged(t *testing.T) {
	listings := []string{"DescribeLoadBalancers", "DescribeListeners", "DescribeTargetGroups", "DescribeSecurityGroups", "DescribeSubnets", "DescribeRouteTables", "DescribeInstances"}
	eachKind(t, func(t *testing.T, kind string) {
		f := newFixture(t, managedMode, sharedProbe)
		f.global = append(f.global, "ElbSecurityGroup = "+f.newGroup("shared"))
		f.restart()
		first, second := newService(1, "type", kind), newService(2, "type", kind)
		empty := f.snapshot()
		f.Proxy.Add(faultproxy.Rule{Match: func(call faultproxy.Call) bool { return slices.Contains(listings, call.Operation) }, Fault: blankFirstPage})

		f.do(f.ensuring(first))
		f.just(f.ensuring(second))
		f.just(f.deleting(first))
		expect(t, "writes for the Service that stays", nil, f.do(f.ensuring(second)))
		f.expectTargets(second, f.nodes.Owned...)
		f.just(f.deleting(second))
		expect(t, "account after deletion", empty, f.snapshot())
	})
}

func TestAGarbledAnswerIsNotAnAbsence(t *testing.T) {
	f := newFixture(t)
	f.Proxy.Add(faultproxy.Rule{Operation: "DescribeLoadBalancers", Fault: faultproxy.Reply(http.StatusOK, "text/xml",
		"<DescribeLoadBalancersResponse><DescribeLoadBalancersResult/></DescribeLoadBalancersResponse>")})
	expectError(t, f.deleting(newService(1))(forReal), "garbled")
}
