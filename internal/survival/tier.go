package survival

import (
	"cmp"
	"math/bits"
	"slices"
)

// A bound takes time in step with the number of tiers, and is tighter with more.
const (
	tiersPerGroup  = 48
	tiersPerFamily = 4 // at least, however many families there are
	mostFamilies   = 64
)

// noTier marks a replica that bounds do not cover.
const noTier = -1

// promotions is the tier that stands for the growth of new primaries.
const promotions = 0

// tier is some replicas of about one size that may use the same nodes. A bound imagines the tiers
// of a group restarting one after the other: promotions, those that stay home, and the rest.
type tier struct {
	family
	// size covers each of its replicas, and lightest is the least weight of any.
	size     []int64
	lightest int64
	rivals   int32
}

// family is what the replicas of a tier must have in common.
type family struct {
	// home is set for replicas under a rule about domains. One that restarts in the cell that it was
	// lost from leaves such a rule as it was.
	home  bool
	class int32
	// crowd is the magnitude of [part.rivals].
	crowd int
}

// breed is the replicas of a family that have one shape.
type breed struct {
	family
	shape int32
}

func (c *Checker) findTiers() {
	c.tierOf = slices.Repeat([]int16{noTier}, len(c.m.Start))
	for i := range c.groups {
		c.findTiersOf(&c.groups[i])
	}
}

// eachRestartable visits the replicas of a group that can become tasks under a bound.
func (c *Checker) eachRestartable(g *group, visit func(replica int32, pt *part, s breed)) {
	for _, partition := range g.partitions {
		p, pt := &c.m.Partitions[partition], &c.parts[partition]
		if pt.intricate || pt.everywhere || !pt.protected && !c.lacksAtStart(p) {
			continue
		}
		f := family{pt.byDomain, p.Class, bits.Len32(uint32(pt.rivals))}
		for replica := p.First; replica < p.End; replica++ {
			visit(replica, pt, breed{f, c.m.Shape[replica][0]})
		}
	}
}

func (c *Checker) findTiersOf(g *group) {
	tierOf, shapes := map[breed]int{}, map[family][]int32{}
	var families []family
	c.eachRestartable(g, func(_ int32, _ *part, s breed) {
		if _, known := tierOf[s]; known || shapes[s.family] == nil && len(families) == mostFamilies {
			return
		}
		if shapes[s.family] == nil {
			families = append(families, s.family)
		}
		tierOf[s], shapes[s.family] = noTier, append(shapes[s.family], s.shape)
	})
	var tiers []tier
	for _, f := range families {
		for _, run := range c.split(shapes[f], max(tiersPerGroup/len(families), tiersPerFamily)) {
			t := tier{family: f, size: make([]int64, len(c.dims)), lightest: c.weight(c.row(c.sizes, run[len(run)-1]))}
			for _, shape := range run {
				cover(t.size, c.row(c.sizes, shape))
				tierOf[breed{f, shape}] = len(tiers)
			}
			tiers = append(tiers, t)
		}
	}
	g.tiers = []tier{promotions: {size: c.largestGrowth(g)}}
	rank := make([]int16, len(tiers))
	for _, i := range c.hardestFirst(tiers) {
		rank[i], g.tiers = int16(len(g.tiers)), append(g.tiers, tiers[i])
	}
	c.eachRestartable(g, func(replica int32, pt *part, s breed) {
		if i, known := tierOf[s]; known {
			c.tierOf[replica] = rank[i]
			g.tiers[rank[i]].rivals = max(g.tiers[rank[i]].rivals, pt.rivals)
		}
	})
}

// split sorts shapes from heavy to light and cuts them into runs, shortest where they are heaviest.
func (c *Checker) split(shapes []int32, most int) (runs [][]int32) {
	slices.SortStableFunc(shapes, func(a, b int32) int { return cmp.Compare(c.weight(c.row(c.sizes, b)), c.weight(c.row(c.sizes, a))) })
	spare := max(len(shapes)-most, 0)
	for start := 0; start < len(shapes); {
		n := len(runs) + 1
		end := n + spare*n*n/(most*most)
		runs, start = append(runs, shapes[start:end]), end
	}
	return runs
}

// hardestFirst orders the tiers that stay home before the others, and large ones with few nodes first.
func (c *Checker) hardestFirst(tiers []tier) []int32 {
	urgency := func(t *tier) float64 {
		return float64(c.weight(t.size)) / float64(len(c.m.Classes[t.class].Eligible)+1)
	}
	order := count(len(tiers))
	slices.SortStableFunc(order, func(i, j int32) int {
		switch a, b := &tiers[i], &tiers[j]; {
		case a.home == b.home:
			return cmp.Compare(urgency(b), urgency(a))
		case a.home:
			return -1
		}
		return 1
	})
	return order
}

func (c *Checker) largestGrowth(g *group) []int64 {
	largest, growth := make([]int64, len(c.dims)), []int64(nil)
	for _, partition := range g.partitions {
		p := &c.m.Partitions[partition]
		for replica := p.First; replica < p.End && c.parts[partition].stateful; replica++ {
			growth = c.appendGrowth(growth[:0], replica)
			cover(largest, growth)
		}
	}
	return largest
}
