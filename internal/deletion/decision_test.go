package deletion

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/property"
)

const (
	scope = "east"
	grace = 2 * time.Minute
	never = time.Duration(-1)
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// scene describes one Node by how long ago things happened to it. The zero
// value is an old, owned Node that has just turned not Ready, and was read just now.
type scene struct {
	state                providers.State
	ready                bool
	notReadyFor, readAgo time.Duration
	missingFor           time.Duration // zero if unmarked
	readWhileReady       bool
	readBeforeMark       bool
	unowned, young       bool
	tainted, neverDelete bool
	wrongScope, sibling  bool
	soleOwner, keepAll   bool

	// lastStopped and neverFound say how the machine was last found in this term, if not running.
	lastStopped, neverFound bool

	// others is the number of other Ready Nodes in the scope. Of those, so many are missing,
	// have never been looked up, or were seen but have a new lookup pending.
	others, missing, unread, pending int

	// died and outlived are further Nodes that are missing and not Ready. The latter stayed Ready for long.
	died, outlived int

	// check is the ScopeChecker's answer, "some" or "none", if it has been asked.
	check           string
	accountUnproven bool
}

func (s scene) status() nodestate.Status {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-24 * time.Hour))}}
	if s.young {
		node.CreationTimestamp = metav1.NewTime(now.Add(-9 * time.Minute))
	}
	condition := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now.Add(-s.notReadyFor))}
	if s.ready {
		condition.Status = v1.ConditionTrue
	}
	node.Status.Conditions = []v1.NodeCondition{condition}
	status := nodestate.Status{Node: node, Ownership: sharding.Ownership{Relation: sharding.Candidate, Reason: sharding.NoOwnerRecord}}
	if !s.unowned {
		sharding.SetOwner(node, sharding.NodeOwner{Shard: "sky", Scope: scope})
		status.Relation, status.Reason = sharding.Owned, sharding.OwnerRecorded
	}
	if s.missingFor > 0 {
		SetMissingSince(node, now.Add(-s.missingFor))
	}
	if s.tainted {
		node.Spec.Taints = []v1.Taint{{Key: cloudapi.TaintNodeShutdown}}
	}
	if s.neverDelete {
		metav1.SetMetaDataLabel(&node.ObjectMeta, NeverDeleteLabel, "true")
	}
	status.LastFound = providers.Running
	if s.lastStopped {
		status.LastFound = providers.Stopped
	} else if s.neverFound {
		status.LastFound = providers.Unknown
	}
	if s.readAgo != never {
		status.Observation = s.observation(node)
	}
	return status
}

func (s scene) observation(node *v1.Node) nodestate.Observation {
	observation := nodestate.Observation{Snapshot: nodestate.SnapshotOf(node), Started: now.Add(-s.readAgo)}
	observation.State, observation.Searched = s.state, []string{scope}
	observation.Snapshot.Readiness.Ready = s.ready || s.readWhileReady
	observation.Snapshot.Missing = observation.Snapshot.Missing && !s.readBeforeMark
	if s.wrongScope {
		observation.Searched = []string{"west"}
	}
	if s.state == providers.Unknown {
		observation.Err = errors.New("no answer")
	}
	return observation
}

func (s scene) decide() Decision {
	policy := Policy{Delete: !s.keepAll, Grace: grace, Limit: DefaultLimit(), SoleOwner: s.soleOwner}
	all := []nodestate.Status{s.status()}
	for i := range s.others {
		other := scene{state: providers.Running, ready: true, unowned: s.unowned}
		if i < s.missing {
			other.state = providers.NotFound
		} else if i < s.missing+s.unread {
			other.readAgo = never
		}
		status := other.status()
		status.LookupPending = i >= s.missing+s.unread && i < s.missing+s.unread+s.pending
		all = append(all, status)
	}
	for i := range s.died + s.outlived {
		other := scene{state: providers.NotFound, unowned: s.unowned, missingFor: time.Hour, notReadyFor: time.Hour - 50*time.Second}
		if i < s.outlived {
			other.notReadyFor = time.Minute
		}
		all = append(all, other.status())
	}
	evidence := Evidence{AccountUnproven: s.accountUnproven}
	if s.check != "" {
		check := ScopeCheck{Started: now, ShowsMachine: s.check == "some"}
		evidence.Checks = map[string]ScopeCheck{scope: check, WholeShard: check}
	}
	return policy.Decide(Facts{Status: all[0], Now: now, HasSibling: s.sibling, ScopeCounts: func() ScopeCounts { return policy.CountByScope(all, evidence) }})
}

func (s scene) overdue() scene {
	s.notReadyFor, s.missingFor = grace, grace
	return s
}

func TestDecide(t *testing.T) {
	const (
		running, stopped, terminated = providers.Running, providers.Stopped, providers.Terminated
		vanished, notFound, unknown  = providers.Vanished, providers.NotFound, providers.Unknown
	)
	var (
		leave, reread, mark = Decision{}, Decision{Action: Reread}, Decision{Action: MarkMissing}
		deleteTerminated    = Decision{Action: Delete, Cause: Terminated}
		deleteNotFound      = Decision{Action: Delete, Cause: NotFound}
		refresh             = Decision{Action: RefreshScope, Scope: scope, Time: now}
	)
	wait := func(d time.Duration) Decision { return Decision{Action: Wait, Time: now.Add(d)} }
	braked := func(brake Brake) Decision { return Decision{Action: Keep, Cause: Braked, Brake: brake, Scope: scope} }
	keep := func(cause Cause) Decision { return Decision{Action: Keep, Cause: cause} }

	for name, c := range map[string]struct {
		scene scene
		want  Decision
	}{
		"running":                    {scene{state: running}, leave},
		"unknown":                    {scene{state: unknown}.overdue(), leave},
		"not read yet":               {scene{readAgo: never}.overdue(), leave},
		"stopped":                    {scene{state: stopped}, Decision{Action: Taint}},
		"stopped and tainted":        {scene{state: stopped, tainted: true}, leave},
		"stopped but Ready":          {scene{state: stopped, ready: true}, leave},
		"stopped, no owner yet":      {scene{state: stopped, unowned: true}, leave},
		"Ready again, cloud is down": {scene{ready: true, tainted: true, readAgo: never}, Decision{Action: Untaint}},
		"Ready again, not ours":      {scene{ready: true, tainted: true, unowned: true}, leave},

		"terminated":                  {scene{state: terminated}, deleteTerminated},
		"terminated, unowned":         {scene{state: terminated, unowned: true}, deleteTerminated},
		"terminated under the brake":  {scene{state: terminated, others: 9, missing: 9}, deleteTerminated},
		"terminated but Ready":        {scene{state: terminated, ready: true}, leave},
		"terminated, read when Ready": {scene{state: terminated, readWhileReady: true}, leave},
		"terminated, never-delete":    {scene{state: terminated, neverDelete: true}, keep(NeverDelete)},
		"terminated, deletion off":    {scene{state: terminated, keepAll: true}, keep(DeletionDisabled)},

		"first miss":                    {scene{state: notFound}, mark},
		"first miss of a Ready Node":    {scene{state: notFound, ready: true}, mark},
		"long missing but Ready":        {scene{state: notFound, ready: true}.overdue(), leave},
		"long missing, newly not Ready": {scene{state: notFound, missingFor: time.Hour, notReadyFor: time.Minute}, wait(time.Minute)},
		"long not Ready, newly missing": {scene{state: notFound, missingFor: time.Second, notReadyFor: time.Hour}, wait(grace - time.Second)},
		"overdue":                       {scene{state: notFound}.overdue(), deleteNotFound},
		"overdue, read before that":     {scene{state: notFound, readAgo: time.Second}.overdue(), reread},
		"overdue, read only once":       {scene{state: notFound, readBeforeMark: true}.overdue(), reread},
		"overdue in another scope":      {scene{state: notFound, wrongScope: true}.overdue(), Decision{Action: Keep, Cause: OtherScope, Scope: scope}},
		"overdue, never-delete":         {scene{state: notFound, neverDelete: true}.overdue(), keep(NeverDelete)},

		"3 of 5 Ready and missing":        {scene{state: notFound, others: 4, missing: 3}.overdue(), deleteNotFound},
		"4 of 19 Ready and missing":       {scene{state: notFound, others: 18, missing: 4}.overdue(), braked(BrakeNodesAlive)},
		"4 of 20 Ready and missing":       {scene{state: notFound, others: 19, missing: 4}.overdue(), deleteNotFound},
		"4 of 10 stayed Ready":            {scene{state: notFound, others: 5, outlived: 4}.overdue(), braked(BrakeNodesAlive)},
		"2 of 2 missing, one Ready":       {scene{state: notFound, others: 1, missing: 1}.overdue(), braked(BrakeNodesAlive)},
		"the others are not read":         {scene{state: notFound, others: 9, unread: 4}.overdue(), refresh},
		"the others have lookups pending": {scene{state: notFound, others: 9, pending: 4}.overdue(), refresh},

		"a scale-down of 4 in 10":           {scene{state: notFound, others: 6, died: 3}.overdue(), deleteNotFound},
		"a scale-down of 9 in 10":           {scene{state: notFound, others: 1, died: 8}.overdue(), deleteNotFound},
		"3 of 3 died":                       {scene{state: notFound, died: 2}.overdue(), deleteNotFound},
		"4 of 4 died, the scope not asked":  {scene{state: notFound, died: 3}.overdue(), refresh},
		"4 of 4 died, the scope has others": {scene{state: notFound, died: 3, check: "some"}.overdue(), deleteNotFound},
		"4 of 4 died, the scope is empty":   {scene{state: notFound, died: 3, check: "none"}.overdue(), braked(BrakeScopeEmpty)},
		"the account is unproven":           {scene{state: notFound, accountUnproven: true}.overdue(), braked(BrakeAccountUnproven)},

		"never seen, joining":       {scene{state: notFound, unowned: true}, leave},
		"never seen":                {scene{state: notFound, unowned: true}.overdue(), keep(NeverSeen)},
		"sole owner, young Node":    {scene{state: notFound, unowned: true, soleOwner: true, young: true}.overdue(), keep(NeverSeen)},
		"sole owner, first miss":    {scene{state: notFound, unowned: true, soleOwner: true}, mark},
		"sole owner, overdue":       {scene{state: notFound, unowned: true, soleOwner: true}.overdue(), deleteNotFound},
		"sole owner that sees none": {scene{state: notFound, unowned: true, soleOwner: true, others: 9, missing: 9}.overdue(), Decision{Action: Keep, Cause: Braked, Brake: BrakeNodesAlive}},

		"vanished":                   {scene{state: vanished}, deleteTerminated},
		"vanished but Ready":         {scene{state: vanished, ready: true}, mark},
		"vanished, Ready for 90 s":   {scene{state: vanished, missingFor: 90 * time.Second}, deleteTerminated},
		"vanished, Ready for longer": {scene{state: vanished, missingFor: 91 * time.Second}, wait(grace)},
		"vanished beside a sibling":  {scene{state: vanished, missingFor: time.Second, sibling: true}, wait(grace)},
		"vanished under the brake":   {scene{state: vanished, missingFor: time.Second, others: 9, missing: 4}, wait(grace)},
		"vanished when stopped":      {scene{state: vanished, missingFor: time.Second, lastStopped: true}, wait(grace)},
		"vanished with the taint":    {scene{state: vanished, missingFor: time.Second, tainted: true}, wait(grace)},
		"vanished before this term":  {scene{state: vanished, missingFor: time.Second, neverFound: true}, wait(grace)},
		"vanished with all others":   {scene{state: vanished, others: 7, missing: 7}.overdue(), braked(BrakeNodesAlive)},
		"vanished, others not read":  {scene{state: vanished, missingFor: time.Second, others: 9, unread: 9}, Decision{Action: RefreshScope, Scope: scope}},
		"vanished, grace waited out": {scene{state: vanished, sibling: true, others: 9, missing: 3}.overdue(), deleteTerminated},
	} {
		t.Run(name, func(t *testing.T) {
			got := c.scene.decide()
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			if explained := got.Explain("sky") != ""; explained != (got.Action == Delete || got.Action == Keep) {
				t.Errorf("exactly the deleted and the kept must be explained, got %q", got.Explain("sky"))
			}
		})
	}
}

func drawScene(t *rapid.T) scene {
	rarely := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 7 }
	spans := rapid.SampledFrom([]time.Duration{grace, time.Hour, 0, time.Second, 91 * time.Second, grace - time.Second})
	return scene{
		state: rapid.SampledFrom([]providers.State{
			providers.NotFound, providers.Vanished, providers.Terminated, providers.Unknown, providers.Running, providers.Stopped,
		}).Draw(t, "state"),
		notReadyFor: spans.Draw(t, "notReadyFor"), missingFor: spans.Draw(t, "missingFor"),
		readAgo: rapid.SampledFrom([]time.Duration{0, 0, time.Second, never}).Draw(t, "readAgo"),
		ready:   rarely("ready"), readWhileReady: rarely("readWhileReady"), readBeforeMark: rarely("readBeforeMark"),
		unowned: rarely("unowned"), young: rarely("young"), tainted: rarely("tainted"), neverDelete: rarely("neverDelete"),
		wrongScope: rarely("wrongScope"), sibling: rarely("sibling"), soleOwner: rapid.Bool().Draw(t, "soleOwner"), keepAll: rarely("keepAll"),
		others: rapid.IntRange(0, 25).Draw(t, "others"), missing: rapid.IntRange(0, 6).Draw(t, "missing"), unread: rapid.IntRange(0, 3).Draw(t, "unread"),
		pending: rapid.IntRange(0, 3).Draw(t, "pending"), died: rapid.IntRange(0, 5).Draw(t, "died"), outlived: rapid.IntRange(0, 2).Draw(t, "outlived"),
		lastStopped: rarely("lastStopped"), neverFound: rarely("neverFound"), accountUnproven: rarely("accountUnproven"),
		check: rapid.SampledFrom([]string{"", "some", "none"}).Draw(t, "check"),
	}
}

// provenGone restates the rules of deletion in terms of the scene alone.
func (s scene) provenGone() bool {
	if s.ready || s.readWhileReady || s.readAgo == never || s.neverDelete || s.keepAll {
		return false
	}
	answerable := !s.unowned && !s.wrongScope || s.unowned && s.soleOwner && !s.young
	waited := min(s.notReadyFor, s.missingFor)-s.readAgo >= grace && !s.readBeforeMark
	total := 1 + s.others + s.died + s.outlived
	doubted := min(s.others, s.missing+s.unread+s.pending)
	seen := s.others - doubted
	selfOutlived := s.missingFor-s.notReadyFor > 90*time.Second
	alive := doubted + s.outlived
	if selfOutlived {
		alive++
	}
	fewAlive := (alive <= 3 || alive*5 <= total) && (seen > 0 || s.others == 0)
	trusted := fewAlive && (seen > 0 || total <= 3 || s.check == "some") && !s.accountUnproven
	wasRunning := !s.lastStopped && !s.neverFound && !s.tainted
	switch s.state {
	case providers.Terminated:
		return true
	case providers.Vanished:
		return answerable && trusted && (waited || wasRunning && !s.sibling && !selfOutlived)
	case providers.NotFound:
		return answerable && waited && trusted
	default:
		return false
	}
}

func TestPropertyANodeIsDeletedExactlyWhenItsMachineIsProvenGone(t *testing.T) {
	deleted := map[providers.State]int{}
	property.Check(t, func(t *rapid.T) {
		s := drawScene(t)
		decision := s.decide()
		if (decision.Action == Delete) != s.provenGone() {
			t.Fatalf("decision %+v for %+v", decision, s)
		}
		if writes := decision.Action == Taint || decision.Action == Untaint || decision.Action == MarkMissing && !s.soleOwner; writes && s.unowned {
			t.Fatalf("decision %+v writes to a Node that the shard does not own", decision)
		}
		if decision.Action == Delete {
			deleted[s.state]++
		}
	})
	if len(deleted) != 3 {
		t.Errorf("the cases must reach every way to a deletion, got %v", deleted)
	}
}

func TestTheMarksAloneHoldTheBrake(t *testing.T) {
	var afterRestart []nodestate.Status
	for i := range 10 {
		afterRestart = append(afterRestart, scene{ready: true, readAgo: never, missingFor: time.Duration(i/6) * time.Hour}.status())
	}
	if !(Policy{}).CountByScope(afterRestart, Evidence{}).Brake(DefaultLimit()).On() {
		t.Error("4 marks among 10 Nodes must hold the brake before anything is read")
	}
}

func TestLimit(t *testing.T) {
	for text, tolerates := range map[string]int{"20%": 20, "0%": 3, "100%": 100, "0": 0, "7": 7} {
		var limit Limit
		if err := limit.Set(text); err != nil {
			t.Fatal(err)
		}
		if limit.exceeded(tolerates, 100) || tolerates < 100 && !limit.exceeded(tolerates+1, 100) {
			t.Errorf("%q should tolerate exactly %d of 100", text, tolerates)
		}
	}
	for _, text := range []string{"", "%", "-1", "101%", "0.2", "many"} {
		if new(Limit).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestMissingSinceIsRoundedUp(t *testing.T) {
	node := &v1.Node{}
	SetMissingSince(node, now.Add(time.Millisecond))
	if got := node.Annotations["multiccm.io/missing-since"]; got != "2030-01-01T12:00:01Z" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAClearNoLeavesANodeUnprotected(t *testing.T) {
	for value, protects := range map[string]bool{
		"true": true, "True": true, "yes": true, "": true, "1": true, "please": true, "flase": true,
		"false": false, "False": false, "no": false, "0": false,
	} {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{NeverDeleteLabel: value}}}
		if HasNeverDeleteLabel(node) != protects {
			t.Errorf("the value %q: want %t", value, protects)
		}
	}
}
