package dispatch

import (
	"cmp"
	"math"
	"math/bits"
	"time"
)

// Only so often does a pass look behind so many lanes that are blocked. That bounds its cost on a
// busy grid however varied the queue is, and holds a task up for no longer than to the next pass after.
const (
	shallowPass   = 64
	deepPassEvery = 50 * time.Millisecond
)

// Dispatch starts every task that can start, and fails those that no node could ever run. Call it
// after any change, and every second or so, since priorities and samples age.
func (d *Dispatcher) Dispatch(now time.Time) {
	d.now = now
	d.ageSamples(now)
	d.screen()
	if !d.nextPromotion.IsZero() && now.After(d.nextPromotion) {
		d.reorder()
	}
	d.serveEvents()

	d.pass++
	d.claimants, d.unclaimed, d.lendable = d.claimants[:0], append(d.unclaimed[:0], d.open...), append(d.lendable[:0], d.open...)
	depth := shallowPass
	if now.Sub(d.deepPass).Abs() >= deepPassEvery {
		depth = math.MaxInt
	}
	for i := 0; i < min(len(d.order), depth) && !d.lendable.isEmpty(); {
		// A lane that is served moves back or closes, and the next takes its place.
		if d.serve(d.order[i]) {
			continue
		}
		if i++; i >= shallowPass {
			d.deepPass = now
		}
	}
}

// serveEvents spreads event waits over the nodes, however busy they are.
func (d *Dispatcher) serveEvents() {
	for i := 0; i < len(d.events); {
		var best *node
		for at := range d.events[i].pool.nodes.from(0) {
			if n := d.nodes[at]; n.takesTasks() && len(n.watching) < MaxEventWaits && (best == nil || len(n.watching) < len(best.watching)) {
				best = n
			}
		}
		if best == nil {
			i++
		} else {
			d.start(d.events[i].first, best, demand{}, false)
		}
	}
}

// serve starts the first task of a lane, or else keeps from later tasks the nodes that it waits for.
func (d *Dispatcher) serve(l *lane) bool {
	if l.pool.heldIn == d.pass && d.ceilingOf(l.pool).excludes(l) {
		l.held = nil
		return false
	}
	free := d.unclaimed
	if l.preemptible {
		free = d.lendable
	}
	if !d.candidates.intersect(l.pool.nodes, free) {
		return false
	}
	want := l.first.group.demand()
	n, forced := d.choose(&want), false
	if n == nil {
		if d.settings.Mode == Adaptive {
			d.hold(l, &want)
		}
		n, forced = d.lastResort(l, &want), true
	}
	if n == nil {
		l.pool.ceiling.pass = 0 // it has proved too high
		d.claim(l, &want)
		return false
	}
	d.turn = n.index + 1
	d.start(l.first, n, want, forced)
	if !n.hasSlot() {
		d.unclaimed.put(n.index, false)
		d.lendable.put(n.index, false)
	}
	return true
}

// ceiling is the most that any node of a pool had to give at some point of a pass, and so for the
// rest of it. It spares a full grid a look at every node for every size of task that waits.
type ceiling struct {
	pass        uint64
	spare       Load
	uncommitted int64
}

func (d *Dispatcher) ceilingOf(p *pool) *ceiling {
	c := &p.ceiling
	if c.pass == d.pass {
		return c
	}
	*c = ceiling{pass: d.pass, uncommitted: -1}
	d.candidates.intersect(p.nodes, d.lendable)
	for at := range d.candidates.from(0) {
		n := d.nodes[at]
		c.spare = Load{max(c.spare.Memory, n.spare.Memory), max(c.spare.MilliCPU, n.spare.MilliCPU)}
		if d.empty.has(at) {
			c.uncommitted = unlimited // as a last resort
		} else if !n.congested {
			c.uncommitted = max(c.uncommitted, n.uncommitted)
		}
	}
	return c
}

// excludes goes by what a lane's tasks declare at the least. Their estimates may have fallen since they were queued.
func (c *ceiling) excludes(l *lane) bool {
	return !l.declared.within(c.spare) || l.first.group.demand().estimate.Memory > c.uncommitted
}

// choose picks among the candidates by the mode. One with a fresh sample goes before any without.
func (d *Dispatcher) choose(want *demand) *node {
	measured, ranked := d.settings.Mode != RoundRobin, d.settings.Mode == Adaptive
	var best *node
	for at := range d.candidates.from(d.turn) {
		n := d.nodes[at]
		better := best == nil || n.fresh && !best.fresh || ranked && n.fresh == best.fresh && n.score > best.score
		if !better || !n.hasRoom(want) || measured && !n.withinThresholds(want) {
			continue
		}
		if best = n; !measured || !ranked && n.fresh {
			break
		}
	}
	return best
}

// hold picks the node to empty for a blocked task, and keeps to it: a hold that wandered would
// never see one empty. A pool has one hold at a time, so that lighter tasks keep the other nodes.
func (d *Dispatcher) hold(l *lane, want *demand) {
	if l.pool.heldIn == d.pass {
		l.held = nil
		return
	}
	if n := l.held; n != nil && n.couldTake(want) && d.claimant(n) == nil {
		return
	}
	l.held = nil
	for at := range l.pool.nodes.from(d.turn) {
		if n := d.nodes[at]; n.couldTake(want) && (l.held == nil || compareProspects(n, l.held, want) > 0) && d.claimant(n) == nil {
			l.held = n
		}
	}
}

// compareProspects prefers a node that should pass the thresholds once it is empty, and then the
// one that is nearest to having room.
func compareProspects(a, b *node, want *demand) int {
	promise := func(n *node) int64 { // how far short it would fall, as a negative number
		if len(n.working) == 0 && n.congested {
			return -unlimited
		}
		return min(n.uncommitted+n.unseen.Memory+n.sample.TaskMemory-want.estimate.Memory, 0)
	}
	nearness := func(n *node) int64 {
		return min(n.uncommitted-want.estimate.Memory, n.spare.Memory-want.declared.Memory)
	}
	return cmp.Or(cmp.Compare(promise(a), promise(b)), cmp.Compare(nearness(a), nearness(b)), cmp.Compare(len(b.working), len(a.working)))
}

// lastResort lets one task at a time past the thresholds when waiting could not help: all the
// nodes that could take it are empty, or the one that was held for it is.
func (d *Dispatcher) lastResort(l *lane, want *demand) *node {
	if !d.emptyCandidates.intersect(d.candidates, d.empty) {
		return nil
	}
	var best *node
	for at := range d.emptyCandidates.from(d.turn) {
		if n := d.nodes[at]; n.hasRoom(want) {
			if n == l.held {
				best = n
				break
			}
			if best == nil || compareProspects(n, best, want) > 0 {
				best = n
			}
		}
	}
	if best == nil {
		return nil
	}
	for at := range l.pool.nodes.from(0) {
		if n := d.nodes[at]; n.couldTake(want) && (n.forced > 0 || len(n.working) > 0 && best != l.held) {
			return nil
		}
	}
	return best
}

func (d *Dispatcher) claim(l *lane, want *demand) {
	if d.settings.Mode == Adaptive {
		if l.held == nil {
			return
		}
		l.pool.heldIn = d.pass
		clear(d.candidates)
		d.candidates.put(l.held.index, true)
	}
	l.claim, d.claimants = append(l.claim[:0], d.candidates...), append(d.claimants, l)
	for i, word := range l.claim {
		var lent uint64
		for ; word != 0; word &= word - 1 {
			switch n, bit := d.nodes[64*i+bits.TrailingZeros64(word)], word&-word; {
			case !n.willHaveRoom(want):
				l.claim[i] &^= bit
			case want.declared.within(n.spare) && !n.hasRoom(want):
				lent |= bit // it waits only because of the reserve, and loses nothing if another borrows that
			}
		}
		d.unclaimed[i] &^= l.claim[i]
		d.lendable[i] &^= l.claim[i] &^ lent
	}
}

// claimant is the lane that kept a node in the latest pass, if any did.
func (d *Dispatcher) claimant(n *node) *lane {
	for _, l := range d.claimants {
		if l.first != nil && l.claim.has(n.index) {
			return l
		}
	}
	return nil
}
