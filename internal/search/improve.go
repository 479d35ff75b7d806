package search

import (
	"context"
	"runtime"
	"sync"
)

// Effort says how long [State.Improve] runs. Set one field.
type Effort struct {
	// Steps is the number of moves to try. The result is the same on any number of cores.
	Steps int64
	// Elapsed is the share of the time that has been used. All cores work until it reaches 1, and
	// they call it at the same time.
	Elapsed func() float64
}

// fixedLanes is the number of searches that share a fixed effort.
const fixedLanes = 2

// Improve anneals copies of the state. If they find a cheaper assignment, it commits the best as
// one move. Otherwise it changes nothing.
func (s *State) Improve(ctx context.Context, effort Effort) {
	lanes := make([]*lane, fixedLanes)
	if effort.Elapsed != nil {
		lanes = make([]*lane, runtime.GOMAXPROCS(0))
	}
	var running sync.WaitGroup
	for i := range lanes {
		lanes[i] = newLane(s, uint64(i))
	}
	for _, l := range lanes {
		running.Go(func() { l.run(ctx, effort) })
	}
	running.Wait()
	var best []Shift
	bestPrice := -leastGain
	for _, l := range lanes {
		shifts := s.shiftsTo(l.best)
		if price := s.price(s.stage(shifts)); price < bestPrice {
			best, bestPrice = shifts, price
		}
	}
	if len(best) > 0 {
		s.Commit(best...)
	}
}

// shiftsTo lists the shifts that lead to another assignment.
func (s *State) shiftsTo(at []Spot) []Shift {
	var shifts []Shift
	for item, to := range at {
		if from := s.At[item]; from != to {
			shifts = append(shifts, Shift{int32(item), from, to})
		}
	}
	return shifts
}
