// Package plan decides where replicas should run, and orders the changes into safe waves.
//
// [Make] places what is missing, repairs broken rules, restores the failover reserve and balances.
// [Replay] checks steps against a cluster, and has checked every plan that Make returns.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/search"
)

// Options tune one run of the planner.
type Options struct {
	// MaxMoves caps the number of steps, of any action. Nil is no cap.
	MaxMoves *int
	// Seed picks among equally good plans.
	Seed uint64
	// Progress, if set, is called as each phase starts and now and then during a long one.
	Progress func(Progress)

	// The rest is for a loop that plans again and again.

	// Phases, if set, are the only ones to run. Triggers are judged regardless.
	Phases []Phase
	// Resting, if set, names the partitions that balancing must leave alone.
	Resting func(service string, partition int) bool
	// Balancing, if set, names the node types that may be balanced. The type is empty unless the
	// cluster is balanced per node type.
	Balancing func(nodeType string) bool
}

func (o *Options) runs(phase Phase) bool { return o.Phases == nil || slices.Contains(o.Phases, phase) }

func (o *Options) balances(nodeType string) bool {
	return o.runs(PhaseBalance) && (o.Balancing == nil || o.Balancing(nodeType))
}

// Progress is how far planning has come.
type Progress struct {
	Phase Phase
	Steps int
}

// mostRounds is a backstop. Nearly every plan is complete after one round, which a second confirms.
const mostRounds = 12

// Make plans for a cluster, which it does not change. When the context ends, it returns the best
// plan so far.
//
// One phase can open the way for an earlier one, so Make repeats them on their own result until
// they find nothing. Planning again on [Plan.After] therefore gives no steps.
func Make(ctx context.Context, c *cluster.Cluster, opts Options) (*Plan, error) {
	if opts.MaxMoves != nil && *opts.MaxMoves < 0 {
		return nil, fmt.Errorf("the limit on moves is negative: %d", *opts.MaxMoves)
	}
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Version: Version, Steps: []Step{}}
	p := newPlanner(ctx, m, opts, 0)
	first := opening{planner: p, loads: p.running(), risk: p.reserve.start}
	for round := range mostRounds {
		if balanced := p.run(ctx); round == 0 {
			first.balancing = balanced
		}
		if len(p.script) == 0 {
			break
		}
		steps := p.steps(lastWave(plan.Steps))
		after, err := replay(p.Model, steps)
		if err != nil {
			return nil, fmt.Errorf("a fault in Ballast made an unsafe plan, which was withheld: %w", err)
		}
		plan.Steps = append(plan.Steps, steps...)
		if m, err = rule.Compile(after); err != nil {
			return nil, err
		}
		p = newPlanner(ctx, m, opts, len(plan.Steps))
	}
	plan.CutShort, plan.After = ctx.Err() != nil, m.Cluster
	p.conclude(plan, first)
	return plan, nil
}

// opening is what the first round saw.
type opening struct {
	*planner
	balancing
	loads []int64
	risk  risk
}

func lastWave(steps []Step) int {
	if len(steps) == 0 {
		return 0
	}
	return steps[len(steps)-1].Wave
}

// newPlanner starts a round, after earlier ones have taken some steps.
func newPlanner(ctx context.Context, m *rule.Model, opts Options, taken int) *planner {
	p := &planner{board: newBoard(m), pools: newPools(m), reserve: newReserve(ctx, m), opts: opts, taken: taken, budget: search.Unlimited}
	p.profiles = newProfiles(p.pools)
	if opts.MaxMoves != nil {
		p.budget = int64(*opts.MaxMoves - taken)
	}
	return p
}

// report tells of progress, with some steps that a search has yet to add to the script.
func (p *planner) report(phase Phase, steps int) {
	if p.opts.Progress != nil {
		p.opts.Progress(Progress{phase, p.taken + len(p.script) + steps})
	}
}

func (p *planner) run(ctx context.Context) balancing {
	for _, phase := range []struct {
		name Phase
		run  func(context.Context)
	}{{PhasePlace, p.place}, {PhaseRepair, p.repair}, {PhaseFailover, p.restore}} {
		if p.opts.runs(phase.name) && p.budget > 0 && ctx.Err() == nil {
			p.report(phase.name, 0)
			phase.run(ctx)
		}
	}
	p.report(PhaseBalance, 0)
	balanced := p.balance(ctx)
	p.shortcut()
	return balanced
}

// steps turns the script into waves, numbered on from an earlier one.
func (p *planner) steps(afterWave int) []Step {
	var steps []Step
	waves, story := newPacker(p.Model), newNarrator(p)
	loads := map[int32]cluster.Amounts{}
	for i, s := range p.script {
		wave := afterWave + waves.place(s)
		for _, o := range s {
			from, to := o.ends()
			primary := o.to.Primary || o.action == Drop && o.from.Primary
			shape := p.Shape[o.replica][0]
			if primary {
				shape = p.Shape[o.replica][1]
			}
			if loads[shape] == nil {
				loads[shape] = amounts(p.Model, p.Row(p.Shapes, shape))
			}
			steps = append(steps, Step{
				Wave: wave, Phase: o.phase, Action: o.action,
				Service: p.Service(o.replica).Name, Partition: int(p.Partition(o.replica).Index),
				From: p.nodeName(from), To: p.nodeName(to), Primary: primary, Load: loads[shape],
				Reason: story.reason(i, o),
			})
		}
		story.do(s...)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Wave, b.Wave) })
	return steps
}

func (b *board) nodeName(node int32) string {
	if node == rule.Nowhere {
		return ""
	}
	return b.Cluster.Nodes[node].Name
}

// amounts turns a row into the user's units, leaving out what is zero or unlimited.
func amounts(m *rule.Model, row []int64) cluster.Amounts {
	amounts := cluster.Amounts{}
	for metric, units := range row {
		if units != 0 && units != rule.Unlimited {
			amounts[m.Metrics[metric].Name] = m.Metrics[metric].Amount(units)
		}
	}
	return amounts
}
