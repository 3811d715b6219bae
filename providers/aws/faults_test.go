package aws

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestNoFaultLooksLikeAMiss(t *testing.T) {
	ok := func(body string) faultproxy.Fault { return faultproxy.Reply(http.StatusOK, "text/xml", body) }
	for name, fault := range map[string]faultproxy.Fault{
		"throttling":              faultproxy.EC2Throttle(),
		"an internal error":       faultproxy.EC2Error(http.StatusInternalServerError, "InternalError", ""),
		"a proxy's 404":           faultproxy.Reply(http.StatusNotFound, "text/html", "<html>Not Found</html>"),
		"a proxy's 403":           faultproxy.Reply(http.StatusForbidden, "text/html", "<html>Blocked</html>"),
		"NotFound for no ID":      faultproxy.EC2Error(http.StatusBadRequest, "InvalidInstanceID.NotFound", "Something does not exist"),
		"a cut connection":        faultproxy.CutAfter(),
		"an empty body":           ok(""),
		"plain text":              ok("OK"),
		"a web page":              ok("<html><body>Please log in</body></html>"),
		"no list":                 ok("<R><requestId>1</requestId></R>"),
		"hollow items":            ok("<R><reservationSet><item/></reservationSet><networkInterfaceSet><item/></networkInterfaceSet></R>"),
		"a token that never ends": ok("<R><reservationSet/><networkInterfaceSet/><nextToken>again</nextToken></R>"),
		"half an answer":          faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte { return body[:len(body)/2] }),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			instance := f.Launch(ec2double.Instance{})
			f.AddFargate(ec2double.Interface{IPv4: []string{"10.7.0.1"}})
			queries := []providers.Query{query(instance.Node()), query(instance.NodeWithoutID()), queryID("aws:///us-east-1a/fargate-10.7.0.1"), queryID(absentID)}
			must(t, f.probe().Err)

			rule := f.inject("", fault)
			for _, result := range f.expect(queries, providers.Unknown) {
				expectEqual(t, "credentials blamed", false, errors.Is(result.Err, providers.ErrRejected))
			}
			rule.Remove()
			f.expect(queries, providers.Running, providers.Running, providers.Running, providers.NotFound)
		})
	}
}

func TestAnAnswerAboutAnotherInstanceIsNoMiss(t *testing.T) {
	f := newFixture(t)
	instance := f.Launch(ec2double.Instance{})
	f.inject(describeInstances, faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(instance.ID), []byte(sampleID))
	}))
	expectError(t, f.expect(known(instance), providers.Unknown)[0].Err, "not asked for")
}

func TestAFailedLaterPageIsNoMiss(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *ec2double.Options) { o.PageSize = 1 })
	f.proxy.Add(faultproxy.Rule{Operation: describeInstances, Skip: 1, Fault: faultproxy.CutBefore()})
	f.expect(known(f.LaunchMany(3, ec2double.Instance{})...), providers.Unknown)
}

func names(call faultproxy.Call, id string) bool {
	return strings.Contains(string(call.Body), url.QueryEscape(id))
}

func filteredCalls(f *fixture) int {
	return len(slices.DeleteFunc(f.proxy.Calls(), func(c faultproxy.Call) bool { return !c.Form.Has("Filter.1.Name") }))
}

func TestASlowChunkHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	instances := f.LaunchMany(201, ec2double.Instance{})
	f.proxy.Add(faultproxy.Rule{Match: func(c faultproxy.Call) bool { return names(c, instances[0].ID) }, Fault: faultproxy.Hang()})
	expectEqual(t, "first answer", 200, <-f.stream(known(instances...)))
}

func TestAnImpairedZoneHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	instances := f.LaunchMany(5, ec2double.Instance{})
	f.Purge(instances[4].ID)
	f.server.Impair("us-east-1a", true)
	want := []providers.State{providers.Unknown, providers.Running, providers.Running, providers.Unknown, providers.NotFound}
	f.expect(known(instances...), want...)

	f.proxy.ResetCalls()
	f.expect(known(instances...), want...)
	expectEqual(t, "filtered calls during the outage", 0, filteredCalls(f))

	f.server.Impair("us-east-1a", false)
	f.clock.Step(zoneOutageTTL)
	f.proxy.ResetCalls()
	f.expect(known(instances[:4]...), providers.Running)
	f.expectCalls(map[string]int{describeInstances: 1})
}

// deadline is a context whose deadline passes when the test says so.
type deadline struct {
	context.Context
}

func (d deadline) Err() error {
	if d.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func (deadline) Value(any) any { return nil }

func TestAZoneThatHangsPastTheDeadlineIsAvoidedNextTime(t *testing.T) {
	f := newFixture(t)
	instances := f.LaunchMany(2, ec2double.Instance{})
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	f.proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang(), Match: func(c faultproxy.Call) bool {
		if names(c, instances[0].ID) {
			expire()
		}
		return names(c, instances[0].ID)
	}})
	lookupAll(deadline{ctx}, t, f.backend, known(instances...))
	expectEqual(t, "first answer", 1, <-f.stream(known(instances...)))
	expectEqual(t, "filtered calls", 1, filteredCalls(f))
}

func TestAnIDThatEC2CallsMalformedFailsAlone(t *testing.T) {
	f := newFixture(t)
	instance := f.Launch(ec2double.Instance{})
	f.server.Impair("us-east-1c", true)
	f.proxy.Add(faultproxy.Rule{
		Match: func(c faultproxy.Call) bool { return c.Form.Has("InstanceId.1") && names(c, sampleID) },
		Fault: faultproxy.EC2Error(http.StatusBadRequest, "InvalidInstanceID.Malformed", "Invalid id: "+sampleID),
	})
	f.expect(append(known(instance), queryID("aws:///us-east-1a/"+sampleID)), providers.Running, providers.Unknown)
}

func TestThrottlingIsRetriedBrieflyAndThroughTheGuard(t *testing.T) {
	f := newFixture(t)
	queries := known(f.Launch(ec2double.Instance{}))
	f.proxy.Add(faultproxy.Rule{Operation: describeInstances, Count: 4, Fault: faultproxy.EC2Throttle()})
	expectError(t, f.expect(queries, providers.Unknown)[0].Err, "RequestLimitExceeded")
	expectEqual(t, "attempts", 3, f.proxy.Count(describeInstances))
	f.expect(queries, providers.Running)

	want := append([]providers.Call{{Operation: getIdentity}}, slices.Repeat([]providers.Call{{Operation: describeInstances}}, 5)...)
	expectEqual(t, "guarded calls", want, f.shard.Calls())
}

// watchedTransport shows each request to a test before it is sent.
type watchedTransport struct {
	http.RoundTripper
	see func(*http.Request, providers.Call)

	classify func(*http.Request) providers.Call
}

func (w watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	w.see(request, w.classify(request))
	return w.RoundTripper.RoundTrip(request)
}

func (f *fixture) watch(see func(*http.Request, providers.Call)) {
	f.shard.Options.Guard = func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
		return watchedTransport{next, see, classify}
	}
	f.backend = f.shard.Open(Type())
}

func TestAPanicFailsOnlyItsChunk(t *testing.T) {
	klog.SetLogger(klog.Logger{})
	t.Cleanup(klog.ClearLogger)
	f := newFixture(t)
	f.watch(func(_ *http.Request, call providers.Call) {
		if call.Operation == "DescribeNetworkInterfaces" {
			panic("boom")
		}
	})
	queries := append(known(f.Launch(ec2double.Instance{})), queryID("fargate-10.0.0.1"))
	expectError(t, f.expect(queries, providers.Running, providers.Unknown)[1].Err, "boom")
}

// On a busy machine net/http does this late, and an error makes it drop the connection.
func TestARequestBodyCanBeDrainedAfterItsAnswer(t *testing.T) {
	f := newFixture(t)
	var body io.Reader
	f.watch(func(request *http.Request, _ providers.Call) { body = request.Body })
	must(t, f.probe().Err)
	_, err := io.Copy(io.Discard, body)
	must(t, err)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	f := newFixture(t)
	queries := known(f.Launch(ec2double.Instance{}))
	f.inject(describeInstances, faultproxy.RewriteResponse(func(response *http.Response, body []byte) []byte {
		response.Header.Set("Retry-After", "60")
		return body
	}))
	f.inject(describeInstances, faultproxy.EC2Throttle())
	expectError(t, f.expect(queries, providers.Unknown)[0].Err, "Retry-After")
	expectEqual(t, "attempts", 1, f.proxy.Count(describeInstances))
}
