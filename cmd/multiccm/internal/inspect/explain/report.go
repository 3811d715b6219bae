// Package explain says who owns a Node or a Service, why, and what comes next.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

const fewEvents = 5

// Report is the output of "multiccm explain". Its JSON is a promise.
type Report struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`

	Owner    sharding.Name   `json:"owner,omitempty"`
	Reason   sharding.Reason `json:"reason"`
	Why      string          `json:"why"`
	Evidence []Fact          `json:"evidence"`
	Shards   []ShardDecision `json:"shards"`
	Next     string          `json:"next"`
	IfStuck  string          `json:"ifStuck,omitempty"`

	// Problems is what the shards cannot do for the object at the moment.
	Problems []Problem `json:"problems,omitempty"`

	// Events are in order of time.
	Events []Event `json:"events"`
}

// Fact is something about the object that the decision rests on.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// ShardDecision is one shard's view of the object.
type ShardDecision struct {
	Shard  sharding.Name   `json:"shard"`
	Reason sharding.Reason `json:"reason"`
	Why    string          `json:"why"`
}

// Problem is a controller's last error, or what it waits for.
type Problem struct {
	Shard      sharding.Name          `json:"shard"`
	Controller shardstatus.Controller `json:"controller"`
	Reason     string                 `json:"reason"`
	Message    string                 `json:"message"`
	Since      time.Time              `json:"since"`

	age string
}

// Event is what a controller has said about the object.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`

	age string
}

func newReport(c *inspect.Cluster, kind, namespace, name string, events []*v1.Event) Report {
	r := Report{Kind: kind, Namespace: namespace, Name: name, Shards: []ShardDecision{}, Events: []Event{}}
	for _, e := range events {
		at := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
		r.Events = append(r.Events, Event{Time: at.UTC(), Type: e.Type, Reason: e.Reason, Message: e.Message, age: c.Age(at)})
	}
	slices.SortStableFunc(r.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return r
}

// note adds a Fact, unless its value is empty.
func (r *Report) note(name, value string) {
	if value != "" {
		r.Evidence = append(r.Evidence, Fact{Name: name, Value: value})
	}
}

// noteProblems adds the problems of all shards with an object such as "node/a".
func (r *Report) noteProblems(c *inspect.Cluster, object string, events []*v1.Event) {
	for _, s := range c.Shards {
		for _, p := range s.ProblemsWith(object, events) {
			r.Problems = append(r.Problems, Problem{
				Shard:      s.View.Name,
				Controller: p.Controller,
				Reason:     p.Reason,
				Message:    p.Message,
				Since:      p.Since.UTC(),
				age:        c.Age(p.Since),
			})
		}
	}
}

// stall replaces the forecast if nobody acts for the shard.
func (r *Report) stall(s *inspect.Shard) {
	if idle := s.Idle(); idle != "" {
		r.Next = fmt.Sprintf("Nothing while shard %s %s. Then: %s", s.View.Name, idle, r.Next)
		r.IfStuck = "Run multiccm doctor, and look at the shard's pods."
	}
}

// Text returns the report for a terminal. wide shows every Event.
func (r Report) Text(wide bool) string {
	head := [][]string{
		{r.Kind + ":", strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")},
		{"Owner:", cmp.Or(string(r.Owner), "<none>")},
		{"Why:", r.Why},
		{"Next:", r.Next},
	}
	if r.IfStuck != "" {
		head = append(head, []string{"If stuck:", r.IfStuck})
	}
	var problems, evidence, shards, events [][]string
	for _, p := range r.Problems {
		problems = append(problems, []string{"for " + p.age, string(p.Shard), p.Reason, p.Message})
	}
	for _, fact := range r.Evidence {
		evidence = append(evidence, []string{fact.Name, fact.Value})
	}
	for _, j := range r.Shards {
		shards = append(shards, []string{string(j.Shard), string(j.Reason), j.Why})
	}
	for _, e := range r.Events {
		events = append(events, []string{e.age + " ago", e.Type, e.Reason, e.Message})
	}
	if !wide {
		events = events[max(0, len(events)-fewEvents):]
	}
	return printable.Table("", head) + section("Problems", problems) + section("Evidence", evidence) + section("Shards", shards) + section("Events", events)
}

func section(title string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n" + title + ":\n" + printable.Table("  ", rows)
}
