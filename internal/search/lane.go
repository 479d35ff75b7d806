package search

import (
	"context"
	"math"
	"slices"
)

type lane struct {
	*scout
	loose []int32
	best  []Spot
	above float64
}

func newLane(s *State, number uint64) *lane {
	l := &lane{scout: newState(s.Problem, s.At, 1).scouts[0], best: slices.Clone(s.At)}
	l.random.Seed(s.Seed, ^number)
	for item, at := range s.At {
		if s.List[item] != Fixed || at.Lead {
			l.loose = append(l.loose, int32(item))
		}
	}
	return l
}

func (l *lane) run(ctx context.Context, effort Effort) {
	if len(l.loose) == 0 {
		return
	}
	var rises []float64
	for range 2048 {
		if l.propose() {
			if price := math.Abs(l.price(&l.move)); price > leastGain && !math.IsInf(price, 1) {
				rises = append(rises, price)
			}
		}
	}
	if len(rises) == 0 {
		return
	}
	slices.Sort(rises)
	for steps := int64(0); ctx.Err() == nil; steps += 256 {
		progress := float64(steps*fixedLanes) / float64(effort.Steps)
		if effort.Elapsed != nil {
			progress = effort.Elapsed()
		}
		if !(progress < 1) {
			return
		}
		heat := rises[int((1-progress)*0.5*float64(len(rises)))] * math.Pow(0.01, progress)
		for range 256 {
			if !l.propose() {
				continue
			}
			bar := -heat * math.Log(float64(l.draw(1<<30)+1)/(1<<30))
			if price := l.price(&l.move); price < bar && l.allows(&l.move) {
				l.apply(&l.move)
				if l.above += price; l.above < -leastGain {
					l.above = 0
					copy(l.best, l.At)
				}
			}
		}
	}
}

func (l *lane) propose() bool {
	m := &l.move
	m.reset()
	item := l.loose[l.draw(len(l.loose))]
	from, targets := l.At[item], l.Targets(item)
	switch sort := l.draw(8); {
	case sort == 0 && from.Lead && l.Heirs != nil:
		if l.company = l.Heirs(l.State, item, l.company[:0]); len(l.company) == 0 {
			return false
		}
		m.handOver(item, l.company[l.draw(len(l.company))])
	case len(targets) == 0:
		return false
	default:
		bin := targets[l.draw(len(targets))]
		if bin == from.Bin {
			return false
		}
		m.send(item, bin)
		if members := l.members[bin]; sort > 3 && len(members) > 0 && from.Bin != Nowhere {
			m.send(members[l.draw(len(members))], from.Bin)
		} else if other := l.loose[l.draw(len(l.loose))]; sort == 1 && other != item && l.At[other].Bin != l.Home[other].Bin {
			m.send(other, l.Home[other].Bin)
		}
	}
	m.weigh()
	return true
}
