package doctor

import (
	"fmt"

	"github.com/multiccm/multiccm/internal/shardstatus"
)

// checkProblems passes on what the controllers have long been unable to do.
func checkProblems(c Input, r *Report) {
	for _, s := range c.Shards {
		for _, p := range s.Problems() {
			if p.Reason == shardstatus.ReasonWaiting || len(p.Objects) == 0 || !c.overdue(p.Objects[0].Since) {
				continue
			}
			severity := Error
			if p.Reason == shardstatus.ReasonUnprovenOrphan {
				severity = Warning
			}
			var objects []string
			for _, object := range p.Objects {
				objects = append(objects, object.Name)
			}
			oldest := p.Objects[0]
			cause := fmt.Sprintf("The %s controller of shard %s reports %s (objects: %d). The oldest, %s, has had it for %s:\n%s",
				p.Controller, s.View.Name, p.Reason, p.Count, oldest.Name, c.Age(oldest.Since), oldest.Message)
			r.add(severity, "ControllerProblem", cause, "Remove the cause. The shard tries again by itself.", objects...)
		}
	}
}
