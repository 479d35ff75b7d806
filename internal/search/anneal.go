package search

import (
	"math"
	"slices"
)

const (
	// patience, times the bins and the square of the items, is the most steps of one anneal. Past it,
	// starting again finds more than cooling more slowly.
	patience = 10
	// closing is the part of an anneal, at its end, that mends what is broken and then freezes.
	closing = 0.12
	// overtime is how long an anneal may run, into the next round, rather than end in breach.
	overtime = 1.25
	// frozen is the last temperature of the closing, beside its first.
	frozen = 1e-3
	// The rates of fines change by these factors after each period. They keep a tight limit broken
	// for about a tenth of the time, until the closing drives everything back within bounds.
	rateRise, rateSink, closingRise = 1 + 0.12, 1 - 0.12*0.1, 1.5
	// periodSteps is the steps for each item between changes of the rates.
	periodSteps = 2
	// kickShare is the steps spent on kicks for each one spent on simple moves.
	kickShare = 0.3
	mendShare = 0.1
)

// run anneals, as often as there is time for, until a clock reaches the end of a round. It leaves
// the lane at its best assignment.
func (l *lane) run(r round, scale, end float64, clock func() float64) {
	items := float64(len(l.ranked))
	longest := max(patience*items*items*float64(l.Bins), 64*batchSteps)
	for start := clock(); start < end; start = clock() {
		first := l.steps
		l.anneal(r, scale, func() float64 { return max((clock()-start)/(end-start), float64(l.steps-first)/longest) })
		l.jump(l.shiftsTo(l.best))
	}
}

// anneal cools the lane as its progress goes from 0 to 1.
func (l *lane) anneal(r round, scale float64, progress func() float64) {
	l.firm = r.firm
	l.limits.reset(scale, l.typical)
	for _, t := range l.tensions {
		t.reset(scale)
	}
	for p := 0.0; p < 1 || p < overtime && !l.sound(); p = progress() {
		rise, sink := rateRise, rateSink
		if p < 1-closing {
			l.heat = scale * r.hot * math.Pow(r.cold/r.hot, p/(1-closing))
			l.period(mendShare)
		} else {
			l.heat = scale * r.cold * math.Pow(frozen, 1-max(1-p, 0)/closing)
			l.firm = l.sound()
			rise, sink = closingRise, 1
			l.period(1)
		}
		if !l.firm {
			l.limits.adapt(rise, sink)
			for _, t := range l.tensions {
				t.adapt(rise, sink)
			}
		}
	}
}

// period tries simple moves, then kicks, then mends for a share of as many steps.
func (l *lane) period(mending float64) {
	steps := max(periodSteps*len(l.ranked), len(l.load)/2, batchSteps)
	for end := l.steps + int64(steps); l.steps < end; {
		l.batch()
	}
	// A kick may overrun, so what it owes is carried over to the next period.
	for l.kickCredit += kickShare * float64(steps); l.kickCredit > 0; {
		before := l.steps
		l.kick()
		l.kickCredit -= float64(l.steps - before)
	}
	for end := l.steps + int64(mending*float64(steps)); l.steps < end && !l.sound(); {
		l.mend()
	}
}

// mend takes one item out of an overloaded bin or a broken condition, if that pays.
func (l *lane) mend() {
	l.steps++
	item := int32(noItem)
	tense := slices.IndexFunc(l.tensions, func(t *tension) bool { return len(t.broken.list) > 0 })
	if over := l.limits.over.list; tense < 0 || len(over) > 0 && l.dice.below(2) == 0 {
		item = l.victim(l.dice.among(over))
	} else {
		t := l.tensions[tense]
		t.parties = t.Parties(l.dice.among(t.broken.list), t.parties[:0])
		item = l.dice.among(t.parties)
	}
	if item != noItem {
		if bin, price := l.refuge(item, l.Home[item].Bin); price < 0 {
			l.force(item, bin)
		}
	}
}
