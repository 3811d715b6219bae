package vsphere

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/multiccm/multiccm/providers"
)

// lookup is one call of Lookup. Surveys run on goroutines of their own, and all
// its state belongs to the calling one, which also gives the answers.
type lookup struct {
	*backend
	answer    func(int, providers.Result)
	inquiries []*inquiry
	open      int

	unsent  map[*vcenter][]*want
	surveys sync.WaitGroup
	reports chan surveyReport
	// waits are the matches that wait for a rival, oldest first.
	waits []twinWait
}

type surveyReport struct {
	from     *vcenter
	findings []finding
}

type twinWait struct {
	over      <-chan time.Time
	inquiries []*inquiry
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	l := &lookup{backend: b, answer: answer, open: len(queries), unsent: map[*vcenter][]*want{}, reports: make(chan surveyReport)}
	defer l.surveys.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for i, query := range queries {
		q := &inquiry{want: newWant(i, query), findings: map[*vcenter]finding{}}
		l.inquiries = append(l.inquiries, q)
		l.ask(q, q.firstToAsk(b.vcenters))
	}
	for l.open > 0 {
		l.send(ctx)
		l.await(ctx)
	}
}

func (l *lookup) ask(q *inquiry, vcenters []*vcenter) {
	q.asked = append(q.asked, vcenters...)
	for _, v := range vcenters {
		l.unsent[v] = append(l.unsent[v], q.want)
	}
}

func (l *lookup) send(ctx context.Context) {
	for v, wants := range l.unsent {
		l.surveys.Go(func() {
			v.survey(ctx, wants, func(findings []finding) {
				select {
				case l.reports <- surveyReport{v, findings}:
				case <-ctx.Done():
				}
			})
		})
	}
	clear(l.unsent)
}

// await handles the next thing that happens.
func (l *lookup) await(ctx context.Context) {
	var over <-chan time.Time
	if len(l.waits) > 0 {
		over = l.waits[0].over
	}
	select {
	case report := <-l.reports:
		l.receive(report)
	case <-over:
		for _, q := range l.waits[0].inquiries {
			l.settle(q, verdict(q.want, q.heard()))
		}
		l.waits = l.waits[1:]
	case <-ctx.Done():
		for _, q := range l.inquiries {
			l.settle(q, providers.Result{Err: ctx.Err()})
		}
	}
}

func (l *lookup) receive(report surveyReport) {
	var waiting []*inquiry
	for _, f := range report.findings {
		q := l.inquiries[f.want.position]
		q.findings[report.from] = f
		if !q.answered && l.advance(q) && !q.waiting {
			q.waiting, waiting = true, append(waiting, q)
		}
	}
	if len(waiting) > 0 {
		l.waits = append(l.waits, twinWait{time.After(l.limits.twin), waiting})
	}
}

// advance answers an inquiry if it can, or widens it. It returns true if the
// inquiry has a match that should wait, for a moment only, for a rival.
func (l *lookup) advance(q *inquiry) (waitForRival bool) {
	heard, silent := q.heard(), q.silent()
	best := bestMatches(heard)
	switch {
	case len(best) == 0 || needsCertainty(q.want, best[0]):
		if len(silent) > 0 {
			return false
		}
		if others := q.nextToAsk(l.vcenters); len(others) > 0 {
			l.ask(q, others)
			return false
		}
	case !unbeatable(q.want, best[0]) && slices.ContainsFunc(silent, func(v *vcenter) bool { return !v.down() }):
		return true
	}
	l.settle(q, verdict(q.want, heard))
	return false
}

func (l *lookup) settle(q *inquiry, result providers.Result) {
	if q.answered {
		return
	}
	if missing := result.State == providers.NotFound || result.State == providers.Vanished; missing && l.keepNodes && !q.claim {
		result = providers.Result{Err: errors.New("the VM is not found, but SKIP_NODE_DELETION is set")}
	}
	q.answered = true
	l.open--
	l.answer(q.position, result)
}
