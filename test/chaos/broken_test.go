package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// TestABrokenProductIsCaught breaks the real program in one way after another,
// with its flags or by tampering with its calls. The damage adds up, so each case
// first shows that its offences are new.
func TestABrokenProductIsCaught(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	end, _ := w.settle()
	if violations := w.check(end).violations; len(violations) > 0 {
		t.Fatalf("before anything is broken: %v", violations)
	}
	for _, test := range []struct {
		name   string
		damage func(*world)
		// want maps each offence to texts, each of which some evidence for it must have.
		want map[offence][]string
	}{
		{"it closes no source range", (*world).ignoreRevocations, map[offence][]string{serviceUnconverged: {"admits [0.0.0.0/0"}}},
		{"it deletes no target group or monitor", (*world).ignoreDeletions, map[offence][]string{
			outlived: {"target group", "monitor"}, orphaned: {"target group", "monitor"},
		}},
		{"it makes each virtual server twice", (*world).doubleVirtualServers, map[offence][]string{twoBalancers: {"virtual server"}}},
		{"it mistakes another cluster's ID for its own", (*world).confuseClusters, map[offence][]string{otherCluster: {"DELETE"}}},
		{"it makes no route, and says that it has", (*world).ignoreNewRoutes, map[offence][]string{
			neverRouted: {"Node"}, routeUnconverged: {"has no route from 10.244.9.0/24"},
		}},
		{"it removes a good route, and never looks again", (*world).loseRoute, map[offence][]string{routeRemoved: {"DeleteRoute"}, unnoticed: {"listings"}}},
		{"it takes a running instance for a terminated one", (*world).misreadInstances, map[offence][]string{
			liveDeleted: {"delete"}, nodeUnconverged: {"is gone"},
		}},
		{"it mixes up its shards", (*world).mixUpShards, map[offence][]string{
			notOwner: {"/nodes/", "/services/"}, wrongShard: {"security group"}, otherShard: {"a machine of shard"},
		}},
		{"it holds no Lease", (*world).dropLeases, map[offence][]string{noTerm: {"/nodes/"}, interleaved: {"then"}}},
	} {
		t.Logf("%s: %s", clock(time.Now()), test.name)
		before := w.violations()
		test.damage(w)
		for o, texts := range test.want {
			for _, text := range texts {
				if found := find(before, o, text); found != nil {
					t.Fatalf("already before: %v", found)
				}
				w.awaitViolation(o, text)
			}
		}
		w.undoTampering()
	}
	cluster.Eventually(t, "the replicas without Leases are seen to run a child each", func(context.Context) error {
		if w.children.violation() == nil {
			return errors.New("nothing is reported")
		}
		return nil
	})
}

func find(violations []violation, o offence, text string) *violation {
	i := slices.IndexFunc(violations, func(v violation) bool { return v.offence == o && strings.Contains(v.evidence, text) })
	if i < 0 {
		return nil
	}
	return &violations[i]
}

func (w *world) violations() []violation {
	h, _ := w.observe(true)
	return w.check(h).violations
}

func (w *world) awaitViolation(o offence, text string) {
	w.t.Helper()
	cluster.Eventually(w.t, fmt.Sprintf("the checker reports %q with %q", o, text), func(context.Context) error {
		violations := w.violations()
		found := find(violations, o, text)
		if found == nil {
			time.Sleep(time.Second) // Reading moto takes CPU from the replicas.
			return fmt.Errorf("it reports %v", violations)
		}
		w.t.Log(found)
		return nil
	})
}

// tamper adds a rule until the case is over.
func (w *world) tamper(e *endpoint, rule faultproxy.Rule) rules {
	added := e.add(rule)
	w.tampering = append(w.tampering, added...)
	return added
}

func (w *world) undoTampering() {
	w.tampering.remove()
	w.tampering = nil
}

func (w *world) awaitHit(added rules) {
	w.t.Helper()
	cluster.Eventually(w.t, "the tampering has met a call", added.anyHit)
}

// fakeSuccess tells the caller that an EC2 or ELB call has worked.
func fakeSuccess(operation string) faultproxy.Rule {
	body := fmt.Sprintf("<%sResponse><return>true</return><%[1]sResult/></%[1]sResponse>", operation)
	return faultproxy.Rule{Operation: operation, Fault: faultproxy.Reply(http.StatusOK, "text/xml", body)}
}

func nsxWrites(kind objectKind, methods ...string) func(faultproxy.Call) bool {
	return func(call faultproxy.Call) bool {
		return slices.Contains(methods, call.Method) && strings.HasPrefix(call.Path, nsxAPI+nsxCollections[kind])
	}
}

func replaceInAnswers(old, replacement string) faultproxy.Fault {
	return faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(old), []byte(replacement))
	})
}

func (w *world) changeService(name string, k kind) {
	w.t.Helper()
	must(w.t, w.services.applyTo(w.t.Context(), step{kind: k, hold: time.Hour}, func(n *serviceName) bool { return n.name == name }))
}

// ignoreRevocations returns when the product has done all that it thinks the change needs.
func (w *world) ignoreRevocations() {
	added := w.tamper(w.aws.endpoint, fakeSuccess("RevokeSecurityGroupIngress"))
	w.changeService("web", editSourceRanges)
	w.awaitHit(added)
}

func (w *world) ignoreDeletions() {
	w.tamper(w.aws.endpoint, fakeSuccess("DeleteTargetGroup"))
	w.tamper(w.onPremises.nsxEndpoint, faultproxy.Rule{Match: nsxWrites(monitor, http.MethodDelete), Fault: faultproxy.Reply(http.StatusOK, "application/json", "")})
	w.changeService("mail", deleteService)
	w.changeService("shop", deleteService)
}

func (w *world) doubleVirtualServers() {
	address := regexp.MustCompile(`"ip_address":"[^"]+"`)
	w.tamper(w.onPremises.nsxEndpoint, faultproxy.Rule{
		Match: nsxWrites(virtualServer, http.MethodPut, http.MethodPatch),
		Fault: func(e faultproxy.Exchange) (*http.Response, error) {
			body := address.ReplaceAll(e.Call.Body, []byte(`"ip_address":"198.51.100.250"`))
			twin := e.Request.Clone(e.Request.Context())
			twin.URL.Path += "-twin"
			twin.Body, twin.ContentLength, twin.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
			response, err := e.Forward(twin)
			if err != nil {
				return nil, err
			}
			_ = response.Body.Close()
			return e.Forward(e.Request)
		},
	})
	w.changeService("dns", editPorts)
}

func (w *world) confuseClusters() {
	w.tamper(w.onPremises.nsxEndpoint, faultproxy.Rule{Fault: replaceInAnswers(w.otherClusterID, clusterID(w.t, w.cluster))})
}

func (w *world) ignoreNewRoutes() {
	added := w.tamper(w.aws.endpoint, fakeSuccess("CreateRoute"))
	_, err := w.joinRouted(w.t.Context(), westGreen, "10.244.9.0/24")
	must(w.t, err)
	w.awaitHit(added)
}

// loseRoute makes one listing show a route as a dead instance's. Once the product
// has deleted that route and has a new leader, every listing is that of before.
func (w *world) loseRoute() {
	victim := w.routed[0]
	var deleted atomic.Bool
	var before atomic.Pointer[[]byte]
	route := regexp.MustCompile(`<instanceId>` + victim.hop + `</instanceId>(<networkInterfaceId>[^<]*</networkInterfaceId>)<state>active</state>`)
	listings := faultproxy.Rule{
		Match: func(call faultproxy.Call) bool {
			described := w.aws.describe(call)
			deleted.CompareAndSwap(false, call.Operation == "DeleteRoute" && call.Form.Get("DestinationCidrBlock") == victim.podCIDR)
			return described != nil && described.listsRoutes
		},
		Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
			before.CompareAndSwap(nil, &body)
			if deleted.Load() {
				return *before.Load()
			}
			return route.ReplaceAll(body, []byte("<networkInterfaceId>eni-gone</networkInterfaceId><state>blackhole</state>"))
		}),
	}
	blue := []string{"blue-1", "blue-2"}
	for _, name := range blue {
		w.tampering = append(w.tampering, w.aws.proxies[name].Add(listings))
	}
	w.tamper(w.aws.endpoint, fakeSuccess("CreateRoute"))
	w.awaitViolation(routeRemoved, victim.spec.Name)
	w.restartWith(func(args []string) []string { return args }, blue...)
}

func (w *world) misreadInstances() {
	w.tamper(w.endpoints[0], faultproxy.Rule{Operation: "DescribeInstances", Fault: replaceInAnswers(">running<", ">terminated<")})
}

// mixUpShards swaps the selectors of the two shards in moto, and makes one of them the default.
func (w *world) mixUpShards() {
	swap := strings.NewReplacer(
		teamLabel+"="+westBlue, teamLabel+"="+westGreen,
		teamLabel+"="+westGreen, teamLabel+"="+westBlue,
		"--default-load-balancer="+vsphere, "--default-load-balancer="+westBlue)
	w.restartWith(func(args []string) []string {
		for i, arg := range args {
			args[i] = swap.Replace(arg)
		}
		return args
	}, "blue-1", "blue-2", "green-1")
	w.services.add("new", placement{vsphere, virtualServer, byDefault})
}

// dropLeases returns when two replicas have taken turns, which takes some Nodes.
func (w *world) dropLeases() {
	w.restartWith(func(args []string) []string { return append(args, "--leader-elect=false") }, "blue-1", "blue-2")
	cluster.Eventually(w.t, "two writers have taken turns", func(ctx context.Context) error {
		for range 3 {
			must(w.t, w.burst(ctx))
			time.Sleep(300 * time.Millisecond)
		}
		if find(w.violations(), interleaved, "") == nil {
			return errors.New("they have not")
		}
		return nil
	})
}

// restartWith stops all the replicas before it starts any, with edited flags.
func (w *world) restartWith(edit func(args []string) []string, names ...string) {
	w.t.Helper()
	for _, name := range names {
		must(w.t, w.replicas[name].process.Stop())
	}
	for _, name := range names {
		r := w.replicas[name]
		r.args = edit(r.args)
		must(w.t, r.start(w.t.Context()))
	}
}
