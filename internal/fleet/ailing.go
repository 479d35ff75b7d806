package fleet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ballast/ballast/plan"
)

// ails reports whether a replica keeps ending as the primary.
func (r *replica) ails() bool {
	return !r.gone && r.Primary && r.leads() && r.current() && r.status.Failures >= mostFailures && !r.ready()
}

// Ailing returns, for each primary that keeps ending, the swaps that would pass its role to a
// secondary that is ready, if there are any.
func (f *Fleet) Ailing() (choices [][]plan.Step) {
	for _, id := range slices.Sorted(maps.Keys(f.failing)) {
		r := f.failing[id]
		if !r.ails() {
			delete(f.failing, id)
			continue
		}
		var swaps []plan.Step
		for _, heir := range r.partition.replicas {
			if heir != r && heir.counts() && heir.ready() && !heir.node.Quarantined {
				swaps = append(swaps, plan.Step{
					Wave: 1, Phase: plan.PhaseRepair, Action: plan.Swap, Service: r.Service, Partition: r.Partition,
					From: r.Node, To: heir.Node, Primary: true, Load: f.declared(r),
					Reason: fmt.Sprintf("the primary has failed %d times in a row on %s", r.status.Failures, r.Node),
				})
			}
		}
		if len(swaps) > 0 {
			choices = append(choices, swaps)
		}
	}
	return choices
}
