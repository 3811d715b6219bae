package moto

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

// Limits make an account slow in the ways that AWS is. The zero value sets none.
type Limits struct {
	// Clock times the others. It is required for Throttle and Lag.
	Clock clock.PassiveClock

	// Throttle gives each ELB API its documented buckets: 40 calls of any action at once
	// and 10 a second, of which 20 at once and 4 a second may be registrations. The
	// bucket for reads is as large as the first, so it is never the one that runs out.
	Throttle bool

	// Lag is how long the groups of a deleted load balancer stay in use, and how long
	// a deregistered target is listed as draining.
	Lag time.Duration

	// PageSize cuts the listings of load balancers, listeners, target groups, security
	// groups and subnets short, as AWS may. Snapshot and Targets need it to be unset.
	PageSize int
}

// SetLimits replaces the account's limits, for the test's own calls too.
func (b *Balancing) SetLimits(l Limits) {
	b.mender.mu.Lock()
	defer b.mender.mu.Unlock()
	b.mender.limits = limits{Limits: l, buckets: map[string]*rate.Limiter{}, heldUntil: map[string]time.Time{}, draining: map[string][]string{}}
}

// Throttled returns how many calls were throttled since the limits were last set.
func (b *Balancing) Throttled() int {
	b.mender.mu.Lock()
	defer b.mender.mu.Unlock()
	return b.mender.limits.throttled
}

type limits struct {
	Limits
	throttled int
	buckets   map[string]*rate.Limiter
	heldUntil map[string]time.Time
	// draining has the instances that each target group has lost.
	draining map[string][]string
}

func (l *limits) hold(ids []string) {
	for _, id := range ids {
		if l.Lag > 0 {
			l.heldUntil[id] = l.Clock.Now().Add(l.Lag)
		}
	}
}

func (l *limits) holds(id string) bool { return l.Lag > 0 && l.Clock.Now().Before(l.heldUntil[id]) }

// drain notes the targets that a call deregisters, and adds them to a later listing.
func (l *limits) drain(form url.Values, got answer) {
	group := form.Get("TargetGroupArn")
	switch form.Get("Action") {
	case "DeregisterTargets":
		for _, id := range members(form, "Targets.member.%d.Id") {
			l.draining[group] = append(l.draining[group], id)
			l.hold([]string{group + id})
		}
	case "DescribeTargetHealth":
		listed := got.find("TargetHealthDescriptions")
		for _, id := range l.draining[group] {
			if l.holds(group+id) && !slices.Contains(listed.texts("Id"), id) {
				health := branch("TargetHealth", leaf("State", "draining"), leaf("Reason", "Target.DeregistrationInProgress"))
				listed.Children = append(listed.Children, branch("member", branch("Target", leaf("Id", id)), health))
			}
		}
	}
}

// serve throttles a call, or else answers it with one page of what call returns.
func (l *limits) serve(form url.Values, call func() answer) answer {
	if !l.takeToken(form.Get("Version"), form.Get("Action")) {
		l.throttled++
		return refusal(http.StatusBadRequest, "Throttling", "Rate exceeded")
	}
	tokenField, listName := "Marker", map[string]string{
		"DescribeLoadBalancers": "LoadBalancers", "DescribeListeners": "Listeners", "DescribeTargetGroups": "TargetGroups",
		"DescribeSecurityGroups": "securityGroupInfo", "DescribeSubnets": "subnetSet",
	}[form.Get("Action")]
	switch {
	case l.PageSize == 0 || listName == "":
		return call()
	case form.Get("Version") == apiClassic().version:
		listName = "LoadBalancerDescriptions"
	case form.Get("Version") == apiEC2().version:
		tokenField = "NextToken"
	}

	offset, _ := strconv.Atoi(form.Get(tokenField)) // The first page has no token.
	form.Del(tokenField)
	got := call()
	list := got.find(listName)
	list.Children = list.Children[min(offset, len(list.Children)):]
	if len(list.Children) <= l.PageSize {
		return got
	}
	list.Children = list.Children[:l.PageSize]
	next := strconv.Itoa(offset + l.PageSize)
	if tokenField == "NextToken" {
		got.set(leaf("nextToken", next))
	} else {
		got.find(form.Get("Action") + "Result").set(leaf("NextMarker", next))
	}
	return got
}

func (l *limits) takeToken(version, action string) bool {
	if !l.Throttle || version == apiEC2().version {
		return true
	}
	isRegistration := strings.HasPrefix(action, "Register") || strings.HasPrefix(action, "Deregister")
	if isRegistration && !l.takeFrom(version+" registrations", 4, 20) {
		return false
	}
	return l.takeFrom(version, 10, 40)
}

func (l *limits) takeFrom(bucket string, refill rate.Limit, size int) bool {
	if l.buckets[bucket] == nil {
		l.buckets[bucket] = rate.NewLimiter(refill, size)
	}
	return l.buckets[bucket].AllowN(l.Clock.Now(), 1)
}
