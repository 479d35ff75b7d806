package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/search"
)

// place drops surplus replicas, adds missing ones and replaces those on nodes that are down.
func (p *planner) place(ctx context.Context) {
	p.dropSurplus()
	var absent, fallen []int32
	for i, at := range p.layout {
		if p.absent(int32(i)) {
			absent = append(absent, int32(i))
		}
		if at.Primary && !p.Live(at.Node) {
			fallen = append(fallen, int32(i))
		}
	}
	if len(absent)+len(fallen) == 0 {
		return
	}
	m := p.newMender(PhasePlace)
	m.largestFirst(absent)
	for _, primary := range fallen {
		m.succeed(primary)
	}
	waiting := func() int {
		n := 0
		for _, replica := range absent {
			if !p.Live(m.state.At[replica].Bin) && m.state.List[replica] != search.Fixed {
				n++
			}
		}
		return n
	}
	// One replica's place can open another's, as when domains must fill evenly.
	for before := len(absent) + 1; waiting() < before; {
		before = waiting()
		m.start(ctx, absent)
	}
	left := waiting()
	m.finish(ctx, PhasePlace, left > 0, func() bool { return waiting() < left })
	p.dropSurplus()
}

// succeed passes the role of a primary that is down to a secondary that runs, if any can take it.
func (m *mender) succeed(primary int32) {
	if !m.Live(m.state.At[primary].Bin) && m.state.At[primary].Lead {
		handover := func(move []search.Shift) bool { return move[0].From.Bin == move[0].To.Bin }
		_ = m.take(m.yield(func() search.Offer { return m.state.BestHandover(primary) })) || m.take(m.indirect(primary, handover))
	}
}

func (m *mender) start(ctx context.Context, replicas []int32) {
	for i, replica := range replicas {
		if ctx.Err() != nil {
			return
		}
		if !m.Live(m.state.At[replica].Bin) && m.state.List[replica] != search.Fixed {
			m.rehome(replica)
		}
		if i%1024 == 0 {
			m.report(PhasePlace, m.state.Mark())
		}
	}
}

// dropSurplus drops replicas from each partition that has too many.
func (p *planner) dropSurplus() {
	for i := range p.Partitions {
		partition := &p.Partitions[i]
		if partition.End-partition.First <= partition.Want {
			continue
		}
		for candidates := p.expendable(partition); len(candidates) > 0 && p.surplus(partition) > 0; {
			k := p.leastMissed(candidates)
			p.drop(candidates[k].replica)
			candidates = slices.Delete(candidates, k, k+1)
		}
	}
}

// surplus is the number of a partition's replicas to drop. One that runs on every node may lack
// some replicas and have others to spare.
func (p *planner) surplus(partition *rule.Partition) int32 {
	surplus := -partition.Want
	for replica := partition.First; replica < partition.End; replica++ {
		if p.layout[replica].Node != rule.Nowhere || p.absent(replica) {
			surplus++
		}
	}
	return surplus
}

// candidate is a replica that could be dropped. A higher rank goes first.
type candidate struct {
	replica int32
	rank    int
	fill    float64
}

func (p *planner) expendable(partition *rule.Partition) []candidate {
	service, class := &p.Cluster.Services[partition.Service], &p.Classes[partition.Class]
	var candidates []candidate
	seen := map[int32]bool{}
	for replica := partition.First; replica < partition.End; replica++ {
		at := p.layout[replica]
		if at.Node == rule.Nowhere {
			continue
		}
		spare := seen[at.Node] || service.Replicas != cluster.OnEveryNode || !p.Belongs(service, class, at.Node)
		if seen[at.Node] = true; spare {
			candidates = append(candidates, candidate{replica, p.dropRank(class, at), p.fill(at.Node)})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(b.fill, a.fill))
	})
	return candidates
}

// The ranks of a replica for dropping, from last to first.
const (
	rankPaused = iota
	rankPrimary
	rankPlain
	rankOverloaded
	rankMisplaced
	rankDraining
	rankDown
)

func (p *planner) dropRank(class *rule.Class, at rule.Spot) int {
	switch state := p.Cluster.Nodes[at.Node].State; {
	case state == cluster.Down:
		return rankDown
	case state == cluster.Draining:
		return rankDraining
	case state == cluster.Paused:
		return rankPaused
	case class.Breaks(rule.Spot{Node: at.Node}) != 0:
		return rankMisplaced
	case at.Primary:
		return rankPrimary
	case overloaded(p.Model, at.Node, p.Row(p.loads, at.Node)):
		return rankOverloaded
	}
	return rankPlain
}

// fill is a node's load for ranking: the shares of its capacities, or else the loads themselves.
func (b *board) fill(node int32) float64 {
	var fill float64
	for metric, load := range b.Row(b.loads, node) {
		fill += float64(load) / float64(max(b.Row(b.Limit, node)[metric], 1))
	}
	return fill
}

// mostWeighed bounds the candidates for one drop whose effect on group rules is worked out.
const mostWeighed = 64

// leastMissed picks the next replica to drop: one that has to go anyway, or else the one whose loss
// does the most for the group rules.
func (p *planner) leastMissed(candidates []candidate) int {
	if candidates[0].rank >= rankMisplaced || p.Partition(candidates[0].replica).Want == 0 {
		// A primary goes last among its like, since it has to hand over first.
		if len(candidates) > 1 && p.layout[candidates[0].replica].Primary && (candidates[1].rank == candidates[0].rank || p.Partition(candidates[0].replica).Want == 0) {
			return 1
		}
		return 0
	}
	best, least := 0, 0.0
	for k, c := range candidates[:min(len(candidates), mostWeighed)] {
		var harm float64
		for _, group := range p.Partition(c.replica).Groups {
			harm += tier(p.Groups[group].Hard) * float64(p.deepening(group, p.send(PhasePlace, c.replica, rule.Nowhere)))
		}
		if k == 0 || harm < least {
			best, least = k, harm
		}
	}
	return best
}

// drop removes a replica, unless it is a primary that no other replica can take over from.
func (p *planner) drop(replica int32) {
	partition := p.Partition(replica)
	if p.layout[replica].Primary && partition.Want > 0 && p.budget >= 2 {
		for heir := partition.First; heir < partition.End && p.layout[replica].Primary; heir++ {
			if node := p.layout[heir].Node; node != rule.Nowhere && node != p.layout[replica].Node {
				p.step(p.promote(PhasePlace, heir))
			}
		}
	}
	if !p.layout[replica].Primary || partition.Want == 0 && p.Service(replica).Replicas == cluster.NoReplicas {
		p.step(p.send(PhasePlace, replica, rule.Nowhere))
	}
}

// step adds one step to the script, if it is safe and within the budget.
func (p *planner) step(o op) {
	if p.budget > 0 && p.can(o) {
		p.do(o)
		p.extend(stride{o})
	}
}
