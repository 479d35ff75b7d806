package plan

import (
	"math/bits"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/search"
)

// Placement and repair rank their aims by prices that lie orders of magnitude apart. Spread, which
// comes last, is scaled to about 1.
const (
	absentPrice = 1e8 // a replica that does not run
	hardPrice   = 1e7 // a hard rule, for each breach
	softPrice   = 1e5
	stepPrice   = 100 // any step, before its service's move cost
	bufferPrice = 50  // a node past the level that balancing keeps to
)

// harm prices a move by what it does for absent replicas and broken rules.
type harm struct {
	*lawful
	// roomiest is the largest limit in each metric, which an excess is measured by.
	roomiest []float64
}

func (t harm) Price(m *search.Move) float64 {
	var price float64
	for _, shift := range m.Shifts {
		price += t.ofReplica(shift.Item, shift.To) - t.ofReplica(shift.Item, shift.From)
	}
	for k, bin := range m.Bins {
		if t.Live(bin) {
			price += t.ofNode(bin, m.After(k)) - t.ofNode(bin, m.Before(k))
		}
	}
	t.eachGroup(m, func(group int32) bool {
		// A group that is kept can only get worse, which the rules see to at less expense.
		if hard := t.Groups[group].Hard; t.breach[group] > 0 || !hard && *t.yielding {
			price += tier(hard) * float64(t.breachAfter(m, group)-t.breach[group])
		}
		return true
	})
	return price
}

func tier(hard bool) float64 {
	if hard {
		return hardPrice
	}
	return softPrice
}

func (t harm) ofReplica(replica int32, at search.Spot) float64 {
	switch {
	case at.Bin != search.Nowhere && !t.Live(at.Bin) && at.Lead:
		return 2 * absentPrice
	case !t.Live(at.Bin):
		return absentPrice
	}
	hard, soft := t.breaks(replica, at)
	price := hardPrice*float64(bits.OnesCount8(uint8(hard))) + softPrice*float64(bits.OnesCount8(uint8(soft)))
	if t.Cluster.Nodes[at.Bin].State == cluster.Draining {
		price += hardPrice
	}
	return price
}

// ofNode prices a node's excess load. Ending an excess earns a bonus over merely lessening it.
func (t harm) ofNode(node int32, loads []int64) float64 {
	var price float64
	limits, comfort := t.Row(t.Limit, node), t.Row(t.Comfort, node)
	for metric, load := range loads {
		if load <= comfort[metric] {
			continue
		}
		price += bufferPrice
		if excess := load - limits[metric]; excess > 0 {
			price += tier(t.Cluster.Settings.IsHard(cluster.RuleCapacity)) * (0.5 + float64(excess)/t.roomiest[metric])
		}
	}
	return price
}

func roomiest(m *rule.Model) []float64 {
	largest := slices.Repeat([]float64{1}, len(m.Metrics))
	for i, limit := range m.Limit {
		if limit != rule.Unlimited {
			largest[i%len(largest)] = max(largest[i%len(largest)], float64(limit))
		}
	}
	return largest
}

// overloaded reports whether a node is past a limit.
func overloaded(m *rule.Model, node int32, loads []int64) bool {
	for metric, limit := range m.Row(m.Limit, node) {
		if loads[metric] > limit {
			return true
		}
	}
	return false
}
