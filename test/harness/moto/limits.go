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

	// Throttle gives each ELB API its documented buckets: 40 reads at once and 10 a
	// second, and 20 registrations at once and 4 a second.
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

type limits struct {
	Limits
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
	key, fresh := version+" reads", rate.NewLimiter(10, 40)
	switch {
	case strings.HasPrefix(action, "Register"), strings.HasPrefix(action, "Deregister"):
		key, fresh = version+" registrations", rate.NewLimiter(4, 20)
	case !strings.HasPrefix(action, "Describe"):
		return true
	}
	if l.buckets[key] == nil {
		l.buckets[key] = fresh
	}
	return l.buckets[key].AllowN(l.Clock.Now(), 1)
}
