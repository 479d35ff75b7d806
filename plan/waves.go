package plan

import (
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
)

// packer gives each stride of a safe sequence the earliest wave in which it is still safe, whatever
// order the steps of that wave finish in. A phase starts when the one before has finished.
type packer struct {
	*rule.Model
	phase       Phase
	first, last int
	// peak holds a row for each node: its load if everything had arrived and nothing had left.
	peak       []int64
	departures [][]departure // by node, in wave order
	seats      map[seat]int  // the last wave to use each
	groups     map[int32]turn
}

// departure is load that a node is rid of once a wave is over.
type departure struct {
	wave int
	load []int64
}

// seat is one partition on one node.
type seat struct{ partition, node int32 }

// turn is the last wave with a step in a group.
type turn struct {
	wave int
	// starts is set when all those steps start replicas. More of them can join that wave: whichever
	// finish first, the replicas that run are part of an arrangement that keeps the rule.
	starts bool
}

func newPacker(m *rule.Model) *packer {
	return &packer{
		Model: m, peak: m.Loads(m.Start), departures: make([][]departure, len(m.Cluster.Nodes)),
		seats: map[seat]int{}, groups: map[int32]turn{},
	}
}

// place returns the wave of the next stride, counting from 1.
func (p *packer) place(s stride) int {
	if s[0].phase != p.phase {
		p.phase, p.first = s[0].phase, p.last+1
	}
	wave := p.first
	for _, o := range s {
		wave = max(wave, p.afterRules(o))
		for _, c := range o.changes() {
			wave = max(wave, p.arrive(c))
		}
	}
	for _, o := range s {
		p.record(o, wave)
	}
	p.last = max(p.last, wave)
	return wave
}

// starts reports whether a step only starts a secondary or stateless replica.
func (p *packer) starts(o op) bool { return !p.Live(o.from.Node) && o.action != Drop && !o.to.Primary }

// takesTurns reports whether the steps of a group go one at a time. Seats already keep stateless
// replicas from sharing a node.
func (p *packer) takesTurns(group int32) bool {
	g := &p.Groups[group]
	if g.Rule == cluster.RuleOnePerNode {
		return p.Service(g.Replicas[0]).Stateful
	}
	return g.Hard
}

func (p *packer) startAtOnce(group int32) bool {
	topology := p.Groups[group].Topology
	return topology == nil || topology.Orderly()
}

func (p *packer) afterRules(o op) int {
	from, to := o.ends()
	partition := p.PartitionOf[o.replica]
	wave := max(p.seats[seat{partition, from}], p.seats[seat{partition, to}]) + 1
	for _, group := range p.Partitions[partition].Groups {
		if last := p.groups[group]; last.starts && p.starts(o) {
			wave = max(wave, last.wave)
		} else {
			wave = max(wave, last.wave+1)
		}
	}
	return wave
}

// arrive adds a change's load to its target, and returns the first wave with room for it.
func (p *packer) arrive(c change) int {
	node := c.to.Node
	if node == rule.Nowhere {
		return 0
	}
	gain, used, wave := c.gain(p.Model), slices.Clone(p.Row(p.peak, node)), 0
	rule.Add(p.Row(p.peak, node), gain, 1)
	limits := limitsOf(p.Model, p.phase)
	if limits == nil {
		limits = p.Limit // even a soft limit is worth waiting for
	}
	for _, d := range p.departures[node] {
		if rule.Fits(gain, used, p.Row(limits, node)) {
			break
		}
		rule.Add(used, d.load, -1)
		wave = d.wave + 1
	}
	return wave
}

func (p *packer) record(o op, wave int) {
	partition := p.PartitionOf[o.replica]
	for _, c := range o.changes() {
		if c.to.Node != rule.Nowhere {
			p.seats[seat{partition, c.to.Node}] = wave
		}
		if node := c.from.Node; node != rule.Nowhere {
			p.seats[seat{partition, node}] = wave
			i, _ := slices.BinarySearchFunc(p.departures[node], wave+1, func(d departure, wave int) int { return d.wave - wave })
			p.departures[node] = slices.Insert(p.departures[node], i, departure{wave, c.loss(p.Model)})
		}
	}
	for _, group := range p.Partitions[partition].Groups {
		if last := p.groups[group]; p.takesTurns(group) {
			p.groups[group] = turn{wave, p.starts(o) && p.startAtOnce(group) && (last.starts || last.wave < wave)}
		}
	}
}
