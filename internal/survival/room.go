package survival

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival/packing"
)

// Room is what a fatal failure lacks. Its amounts are rows of the model.
type Room struct {
	// Enough would make the failure survivable if Nodes had that much less load or more capacity.
	Enough []int64
	Nodes  []int32
	// Shortest is the metric in which Enough is the largest share of a node.
	Shortest int
	// Freeable is set when those nodes have that much load to give up.
	Freeable bool
	// Least is how far the restarts exceed all the room that is left, wherever it is.
	Least []int64
}

func (s *solver) lackOfRoom(d deficit) *Room {
	room := &Room{Enough: make([]int64, len(s.m.Metrics)), Least: s.overflow(), Freeable: true}
	lacks := map[int32][]int64{}
	for _, m := range d.misses {
		if lacks[m.nearest.node] == nil {
			lacks[m.nearest.node] = make([]int64, len(s.dims))
		}
		rule.Add(lacks[m.nearest.node], m.lack, 1)
	}
	room.Nodes = slices.Sorted(maps.Keys(lacks))
	for _, node := range room.Nodes {
		relief := s.relief(node, lacks[node])
		rule.Add(room.Enough, relief, 1)
		room.Freeable = room.Freeable && packing.Fits(relief, s.m.Row(s.loads, node))
	}
	share := func(dim dimension) float64 { return float64(room.Enough[dim.metric]) / dim.node }
	room.Shortest = slices.MaxFunc(s.dims, func(a, b dimension) int { return cmp.Compare(share(a), share(b)) }).metric
	return room
}

// relief is the load, as a row of the model, that a node must give up to gain some room. One that is
// over its limit gains none until it is back there.
func (s *solver) relief(node int32, gain []int64) []int64 {
	relief, load, limit := make([]int64, len(s.m.Metrics)), s.m.Row(s.loads, node), s.m.Row(s.m.Limit, node)
	for d, dim := range s.dims {
		if gain[d] > 0 {
			relief[dim.metric] = gain[d] + max(load[dim.metric]-limit[dim.metric], 0)
		}
	}
	return relief
}

// overflow is how far the restarts exceed the room on all the survivors, as a row of the model.
func (s *solver) overflow() []int64 {
	over := make([]int64, len(s.m.Metrics))
	for d, dim := range s.dims {
		var needed, left int64
		for _, t := range s.order {
			if !t.promotion {
				needed += t.size[d]
			}
		}
		for _, node := range s.roomiest[s.group] {
			if s.runs(node) {
				left = plus(left, s.row(s.rooms, node)[d])
			}
		}
		over[dim.metric] = max(needed-left, 0)
	}
	return over
}
