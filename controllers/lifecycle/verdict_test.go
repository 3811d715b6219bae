package lifecycle

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/controllers/machines"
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
	state                   providers.State
	ready                   bool
	notReadyFor, readAgo    time.Duration
	missingFor              time.Duration // zero if unmarked
	readWhileReady          bool
	readBeforeMark          bool
	unstamped, young        bool
	tainted, neverDelete    bool
	wrongScope, sibling     bool
	soleOwner, keepAll      bool
	others, missing, unread int // the other Nodes of the scope, and how many of them are so
}

func (s scene) status() machines.Status {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-24 * time.Hour))}}
	if s.young {
		node.CreationTimestamp = metav1.NewTime(now.Add(-9 * time.Minute))
	}
	condition := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now.Add(-s.notReadyFor))}
	if s.ready {
		condition.Status = v1.ConditionTrue
	}
	node.Status.Conditions = []v1.NodeCondition{condition}
	status := machines.Status{Node: node, Ownership: sharding.Ownership{Relation: sharding.Candidate, Reason: sharding.Unstamped}}
	if !s.unstamped {
		sharding.Stamp{Shard: "sky", Scope: scope}.Apply(node)
		status.Relation, status.Reason = sharding.Owned, sharding.Stamped
	}
	if s.missingFor > 0 {
		sharding.MarkMissing(node, now.Add(-s.missingFor))
	}
	if s.tainted {
		node.Spec.Taints = []v1.Taint{{Key: cloudapi.TaintNodeShutdown}}
	}
	if s.neverDelete {
		metav1.SetMetaDataLabel(&node.ObjectMeta, sharding.NeverDeleteLabel, "true")
	}
	if s.readAgo != never {
		status.Reading = s.reading(node)
	}
	return status
}

func (s scene) reading(node *v1.Node) machines.Reading {
	reading := machines.Reading{Subject: machines.SubjectOf(node), Started: now.Add(-s.readAgo)}
	reading.State, reading.Searched = s.state, []string{scope}
	reading.Subject.Readiness.Ready = s.ready || s.readWhileReady
	reading.Subject.Missing = reading.Subject.Missing && !s.readBeforeMark
	if s.wrongScope {
		reading.Searched = []string{"west"}
	}
	if s.state == providers.Unknown {
		reading.Err = errors.New("no answer")
	}
	return reading
}

func (s scene) judge() Verdict {
	policy := Policy{Delete: !s.keepAll, Grace: grace, Limit: DefaultLimit(), SoleOwner: s.soleOwner}
	all := []machines.Status{s.status()}
	for i := range s.others {
		other := scene{state: providers.Running, ready: true, unstamped: s.unstamped}
		if i < s.missing {
			other.state = providers.NotFound
		} else if i < s.missing+s.unread {
			other.readAgo = never
		}
		all = append(all, other.status())
	}
	return policy.Judge(Facts{Status: all[0], Now: now, HasSibling: s.sibling, Census: func() Census { return policy.TakeCensus(all) }})
}

func (s scene) overdue() scene {
	s.notReadyFor, s.missingFor = grace, grace
	return s
}

func TestJudge(t *testing.T) {
	const (
		running, stopped, terminated = providers.Running, providers.Stopped, providers.Terminated
		vanished, notFound, unknown  = providers.Vanished, providers.NotFound, providers.Unknown
	)
	var (
		leave, reread, mark = Verdict{}, Verdict{Action: Reread}, Verdict{Action: MarkMissing}
		deleteTerminated    = Verdict{Action: Delete, Cause: Terminated}
		deleteNotFound      = Verdict{Action: Delete, Cause: NotFound}
		braked              = Verdict{Action: Spare, Cause: Braked, Scope: scope}
	)
	wait := func(d time.Duration) Verdict { return Verdict{Action: Wait, Time: now.Add(d)} }
	spare := func(cause Cause) Verdict { return Verdict{Action: Spare, Cause: cause} }

	for name, c := range map[string]struct {
		scene scene
		want  Verdict
	}{
		"running":                    {scene{state: running}, leave},
		"unknown":                    {scene{state: unknown}.overdue(), leave},
		"not read yet":               {scene{readAgo: never}.overdue(), leave},
		"stopped":                    {scene{state: stopped}, Verdict{Action: Taint}},
		"stopped and tainted":        {scene{state: stopped, tainted: true}, leave},
		"stopped but Ready":          {scene{state: stopped, ready: true}, leave},
		"stopped, not stamped yet":   {scene{state: stopped, unstamped: true}, leave},
		"Ready again, cloud is down": {scene{ready: true, tainted: true, readAgo: never}, Verdict{Action: Untaint}},
		"Ready again, not ours":      {scene{ready: true, tainted: true, unstamped: true}, leave},

		"terminated":                  {scene{state: terminated}, deleteTerminated},
		"terminated, unstamped":       {scene{state: terminated, unstamped: true}, deleteTerminated},
		"terminated under the brake":  {scene{state: terminated, others: 9, missing: 9}, deleteTerminated},
		"terminated but Ready":        {scene{state: terminated, ready: true}, leave},
		"terminated, read when Ready": {scene{state: terminated, readWhileReady: true}, leave},
		"terminated, never-delete":    {scene{state: terminated, neverDelete: true}, spare(NeverDelete)},
		"terminated, deletion off":    {scene{state: terminated, keepAll: true}, spare(DeletionDisabled)},

		"first miss":                    {scene{state: notFound}, mark},
		"first miss of a Ready Node":    {scene{state: notFound, ready: true}, mark},
		"long missing but Ready":        {scene{state: notFound, ready: true}.overdue(), leave},
		"long missing, newly not Ready": {scene{state: notFound, missingFor: time.Hour, notReadyFor: time.Minute}, wait(time.Minute)},
		"long not Ready, newly missing": {scene{state: notFound, missingFor: time.Second, notReadyFor: time.Hour}, wait(grace - time.Second)},
		"overdue":                       {scene{state: notFound}.overdue(), deleteNotFound},
		"overdue, read before that":     {scene{state: notFound, readAgo: time.Second}.overdue(), reread},
		"overdue, read only once":       {scene{state: notFound, readBeforeMark: true}.overdue(), reread},
		"overdue in another scope":      {scene{state: notFound, wrongScope: true}.overdue(), Verdict{Action: Spare, Cause: OtherScope, Scope: scope}},
		"overdue, never-delete":         {scene{state: notFound, neverDelete: true}.overdue(), spare(NeverDelete)},

		"3 of 4 missing":            {scene{state: notFound, others: 3, missing: 2}.overdue(), deleteNotFound},
		"4 of 19 missing":           {scene{state: notFound, others: 18, missing: 3}.overdue(), braked},
		"4 of 20 missing":           {scene{state: notFound, others: 19, missing: 3}.overdue(), deleteNotFound},
		"2 of 2 missing, one Ready": {scene{state: notFound, others: 1, missing: 1}.overdue(), braked},
		"the others are not read":   {scene{state: notFound, others: 9, unread: 3}.overdue(), Verdict{Action: Survey, Scope: scope, Time: now}},

		"never seen, joining":       {scene{state: notFound, unstamped: true}, leave},
		"never seen":                {scene{state: notFound, unstamped: true}.overdue(), spare(NeverSeen)},
		"sole owner, young Node":    {scene{state: notFound, unstamped: true, soleOwner: true, young: true}.overdue(), spare(NeverSeen)},
		"sole owner, first miss":    {scene{state: notFound, unstamped: true, soleOwner: true}, mark},
		"sole owner, overdue":       {scene{state: notFound, unstamped: true, soleOwner: true}.overdue(), deleteNotFound},
		"sole owner that sees none": {scene{state: notFound, unstamped: true, soleOwner: true, others: 9, missing: 9}.overdue(), spare(Braked)},

		"vanished":                   {scene{state: vanished}, deleteTerminated},
		"vanished but Ready":         {scene{state: vanished, ready: true}, mark},
		"vanished, Ready for 90 s":   {scene{state: vanished, missingFor: 90 * time.Second}, deleteTerminated},
		"vanished, Ready for longer": {scene{state: vanished, missingFor: 91 * time.Second}, wait(grace)},
		"vanished beside a sibling":  {scene{state: vanished, missingFor: time.Second, sibling: true}, wait(grace)},
		"vanished under the brake":   {scene{state: vanished, missingFor: time.Second, others: 9, missing: 3}, wait(grace)},
		"vanished, others not read":  {scene{state: vanished, missingFor: time.Second, others: 9, unread: 9}, Verdict{Action: Survey, Scope: scope}},
		"vanished, grace waited out": {scene{state: vanished, sibling: true, others: 9, missing: 3}.overdue(), deleteTerminated},
	} {
		t.Run(name, func(t *testing.T) {
			got := c.scene.judge()
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			if explained := got.Explain("sky") != ""; explained != (got.Action == Delete || got.Action == Spare) {
				t.Errorf("exactly the deleted and the spared must be explained, got %q", got.Explain("sky"))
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
		unstamped: rarely("unstamped"), young: rarely("young"), tainted: rarely("tainted"), neverDelete: rarely("neverDelete"),
		wrongScope: rarely("wrongScope"), sibling: rarely("sibling"), soleOwner: rapid.Bool().Draw(t, "soleOwner"), keepAll: rarely("keepAll"),
		others: rapid.IntRange(0, 25).Draw(t, "others"), missing: rapid.IntRange(0, 6).Draw(t, "missing"), unread: rapid.IntRange(0, 3).Draw(t, "unread"),
	}
}

// provenGone restates the rules of deletion in terms of the scene alone.
func (s scene) provenGone() bool {
	if s.ready || s.readWhileReady || s.readAgo == never || s.neverDelete || s.keepAll {
		return false
	}
	answerable := !s.unstamped && !s.wrongScope || s.unstamped && s.soleOwner && !s.young
	waited := min(s.notReadyFor, s.missingFor)-s.readAgo >= grace && !s.readBeforeMark
	unseen, total := 1+min(s.others, s.missing+s.unread), 1+s.others
	trusted := (unseen <= 3 || unseen*5 <= total) && (unseen < total || total == 1)
	switch s.state {
	case providers.Terminated:
		return true
	case providers.Vanished:
		return answerable && (waited || trusted && !s.sibling && s.missingFor-s.notReadyFor <= 90*time.Second)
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
		verdict := s.judge()
		if (verdict.Action == Delete) != s.provenGone() {
			t.Fatalf("verdict %+v for %+v", verdict, s)
		}
		if writes := verdict.Action == Taint || verdict.Action == Untaint || verdict.Action == MarkMissing && !s.soleOwner; writes && s.unstamped {
			t.Fatalf("verdict %+v writes to a Node that the shard does not own", verdict)
		}
		if verdict.Action == Delete {
			deleted[s.state]++
		}
	})
	if len(deleted) != 3 {
		t.Errorf("the cases must reach every way to a deletion, got %v", deleted)
	}
}

func TestTheMarksAloneHoldTheBrake(t *testing.T) {
	var afterRestart []machines.Status
	for i := range 10 {
		afterRestart = append(afterRestart, scene{ready: true, readAgo: never, missingFor: time.Duration(i/6) * time.Hour}.status())
	}
	if !(Policy{}).TakeCensus(afterRestart).Braking(DefaultLimit()) {
		t.Error("4 marks among 10 Nodes must hold the brake before anything is read")
	}
}

func TestLimit(t *testing.T) {
	for text, tolerates := range map[string]int{"20%": 20, "0%": 3, "100%": 100, "0": 0, "7": 7} {
		var limit Limit
		if err := limit.Set(text); err != nil {
			t.Fatal(err)
		}
		if limit.Exceeded(tolerates, 100, true) || tolerates < 100 && !limit.Exceeded(tolerates+1, 100, true) {
			t.Errorf("%q should tolerate exactly %d of 100", text, tolerates)
		}
	}
	for _, text := range []string{"", "%", "-1", "101%", "0.2", "many"} {
		if new(Limit).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
