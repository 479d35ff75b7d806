package plan

import (
	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/search"
)

const (
	// leastGap is how much fuller than its target, as a share of the mean load, a node must stay
	// after giving up a typical replica of low cost, for the move to be worth it.
	leastGap = 0.015
	// swapCost is the cost of a swap, beside 1 for a move of low cost.
	swapCost = 0.1
	// friction keeps replicas that cost nothing to move from moving for nothing.
	friction = 1e-9
)

// costFactor is a move cost as a number. A pinned replica is never priced.
func costFactor(cost cluster.MoveCost) float64 {
	return [...]float64{cluster.CostZero: 0, cluster.CostLow: 1, cluster.CostMedium: 15, cluster.CostHigh: 40, cluster.CostVeryHigh: 1000, cluster.CostPinned: 0}[cost]
}

// fee is what it costs to have a replica off its node, and to have made it the primary.
type fee struct{ move, swap float64 }

// upheaval prices a move by the fees of the replicas that it takes away from how they were.
type upheaval struct {
	home []search.Spot
	fees []fee
}

func (t upheaval) Price(m *search.Move) float64 {
	var price float64
	for _, shift := range m.Shifts {
		price += t.of(shift.Item, shift.To) - t.of(shift.Item, shift.From)
	}
	return price
}

func (t upheaval) of(replica int32, at search.Spot) float64 {
	var price float64
	if at.Bin != t.home[replica].Bin {
		price += t.fees[replica].move
	}
	if at.Lead && !t.home[replica].Lead {
		price += t.fees[replica].swap
	}
	return price
}

// bulk is how much a move of a replica on a node has to copy, as a level: its memory or, if it has
// none, the weighted mean of its loads.
func bulk(p *pools, e *evenness, load []int64, node int32) float64 {
	var mean float64
	for metric, i := range p.on(node) {
		if i == none || load[metric] == 0 {
			continue
		}
		level := float64(load[metric]) * e.scales[i].unit
		if p.Metrics[metric].Name == cluster.Memory {
			return level
		}
		mean += level * e.scales[i].share
	}
	return mean
}
