package plan

import (
	"context"
	"slices"

	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/search"
	"github.com/ballast/ballast/internal/survival"
)

const (
	// auditEffort is roughly the number of replicas that one phase's audits may look at in all.
	auditEffort = 1 << 24
	leastAudits = 32
	mostAudits  = 4096
	// mostSetbacks is how often a descent is tried again with what the last one taught.
	mostSetbacks = 8
	// reserveWobble is the room that a dip in loads may open without that being a reason to use it.
	reserveWobble = 0.05
)

type risk = survival.Risk

// reserve judges layouts against the failures that the cluster should survive.
type reserve struct {
	*rule.Model
	// checker is nil when there are none.
	checker *survival.Checker
	start   risk
	scratch rule.Layout
}

func newReserve(ctx context.Context, m *rule.Model) *reserve {
	r := &reserve{Model: m}
	if failures := m.Cluster.Settings.FailuresToSurvive(); failures > 0 {
		r.checker = survival.New(m, failures)
		// The work is bounded, and a plan that was cut short still needs its verdict.
		r.start = r.checker.Assess(context.WithoutCancel(ctx), m.Start)
	}
	return r
}

func (r *reserve) assess(ctx context.Context, layout rule.Layout) risk {
	if r.checker == nil || slices.Equal(layout, r.Start) {
		return r.start
	}
	return r.checker.Assess(context.WithoutCancel(ctx), layout)
}

// cramped is the reserve on nodes that are a little smaller, which is as if all loads had risen.
func (r *reserve) cramped() *survival.Checker {
	smaller := *r.Model
	smaller.Limit = slices.Clone(r.Limit)
	for i, limit := range smaller.Limit {
		if limit != rule.Unlimited && !r.Metrics[i%len(r.Metrics)].Counts {
			smaller.Limit[i] -= int64(float64(limit) * reserveWobble)
		}
	}
	return survival.New(&smaller, r.Cluster.Settings.FailuresToSurvive())
}

// layoutOf is a search's state as a layout, until the next call.
func (r *reserve) layoutOf(s *search.State) rule.Layout {
	r.scratch = r.scratch[:0]
	for _, at := range s.At {
		r.scratch = append(r.scratch, spotOf(at))
	}
	return r.scratch
}

func (r *reserve) audits() int {
	return min(max(auditEffort/max(len(r.Start), 1), leastAudits), mostAudits)
}

// guard keeps balancing from spending the reserve. A proof is too slow to price every move with, so
// the guard audits a whole descent. When that fails, it bisects to the moves at fault and, as a rule
// of the search, forbids their like.
type guard struct {
	*reserve
	// tests holds the reserve itself and, while the guard is tightened, the cramped one.
	tests  []test
	left   int         // audits
	passed rule.Layout // the last layout that did
	// ceilings holds, for some nodes, loads that were found to leave too little room there.
	ceilings map[int32][]ceiling
}

// test is a checker, with the risk that it must not find exceeded.
type test struct {
	checker *survival.Checker
	limit   risk
}

// ceiling is a load that a node must not reach. It is zero in the metrics that did not rise.
type ceiling struct {
	loads []int64
	// doubtful is set when it comes from a move that filled several nodes, of which this one may
	// be innocent. It then binds only such moves.
	doubtful bool
}

func (c ceiling) reachedBy(loads []int64) bool {
	for metric, load := range loads {
		if load < c.loads[metric] {
			return false
		}
	}
	return true
}

func (r *reserve) guard(ctx context.Context, layout rule.Layout) *guard {
	g := &guard{reserve: r, left: r.audits(), passed: slices.Clone(layout), ceilings: map[int32][]ceiling{}}
	if r.checker != nil {
		g.tests = []test{{r.checker, r.assess(ctx, layout)}}
	}
	return g
}

// tighten starts again from a layout, and also refuses the moves that only just keep the reserve.
func (g *guard) tighten(ctx context.Context, layout rule.Layout) {
	cramped := g.cramped()
	g.tests = append(g.tests, test{cramped, cramped.Assess(context.WithoutCancel(ctx), layout)})
	copy(g.passed, layout)
}

// relax lets balancing go right up to the reserve.
func (g *guard) relax() {
	g.tests, g.left = g.tests[:min(len(g.tests), 1)], g.audits()
	clear(g.ceilings)
}

// passes reports whether a layout is no less safe than the one that balancing started from.
func (g *guard) passes(ctx context.Context, layout rule.Layout) bool {
	if slices.Equal(layout, g.passed) {
		return true
	}
	g.left--
	for _, t := range g.tests {
		if _, ok := t.checker.AssessWithin(context.WithoutCancel(ctx), layout, t.limit); !ok {
			return false
		}
	}
	copy(g.passed, layout)
	return true
}

// descend repeats a descent of a state, to take it as far as the reserve allows.
func (g *guard) descend(ctx context.Context, s *search.State, descent func()) {
	for setbacks := 0; setbacks < mostSetbacks && g.left > 0 && ctx.Err() == nil; setbacks++ {
		mark := s.Mark()
		descent()
		if g.passes(ctx, g.layoutOf(s)) {
			return
		}
		moves := s.Since(mark)
		s.Rewind(mark)
		g.sift(ctx, s, moves)
	}
}

// sift makes those of some moves that keep the reserve.
func (g *guard) sift(ctx context.Context, s *search.State, moves [][]search.Shift) {
	if g.left <= 0 || ctx.Err() != nil && g.left < g.audits()-leastAudits {
		return
	}
	mark := s.Mark()
	moves = slices.DeleteFunc(slices.Clone(moves), func(move []search.Shift) bool { return !s.Retry(move) })
	if len(moves) == 0 || g.passes(ctx, g.layoutOf(s)) {
		return
	}
	if len(moves) == 1 {
		g.forbid(s, moves[0])
		return
	}
	s.Rewind(mark)
	g.sift(ctx, s, moves[:len(moves)/2])
	g.sift(ctx, s, moves[len(moves)/2:])
}

// forbid takes back the last move, and learns from it.
func (g *guard) forbid(s *search.State, move []search.Shift) {
	filled := map[int32][]int64{}
	for _, shift := range move {
		filled[shift.To.Bin] = slices.Clone(s.Load(shift.To.Bin))
	}
	s.Rewind(s.Mark() - 1)
	for node, loads := range filled {
		for metric, before := range s.Load(node) {
			if loads[metric] <= before {
				loads[metric] = 0
			}
		}
		g.ceilings[node] = append(g.ceilings[node], ceiling{loads, len(filled) > 1})
	}
}

func (g *guard) Allows(m *search.Move) bool {
	if len(g.ceilings) == 0 {
		return true
	}
	for k, node := range m.Bins {
		for _, c := range g.ceilings[node] {
			if (!c.doubtful || len(m.Shifts) > 1) && c.reachedBy(m.After(k)) && !c.reachedBy(m.Before(k)) {
				return false
			}
		}
	}
	return true
}

// concerns reports whether the reserve stood in the way of a move to a node.
func (g *guard) concerns(node int32) bool { return len(g.ceilings[node]) > 0 }
