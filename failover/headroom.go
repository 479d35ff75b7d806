package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
	"github.com/ballast/ballast/internal/survival/packing"
)

// HeadroomReport is the answer of [Headroom].
type HeadroomReport struct {
	// Replicas is how many more are proved to fit with the reserve kept, if placed as in Nodes.
	Replicas int `json:"replicas"`
	// AtMost is proved too: no placement fits more. Exact is set when the two are equal.
	AtMost int  `json:"atMost"`
	Exact  bool `json:"exact"`
	// Unlimited is set when no capacity limits such replicas. The counts then mean nothing.
	Unlimited bool `json:"unlimited"`
	// Nodes says how many of them go on each node.
	Nodes map[string]int `json:"nodes"`
	// Reason says what keeps the count from being higher.
	Reason string `json:"reason"`
}

const (
	// mostNewcomers is the most replicas whose placement is tried.
	mostNewcomers = 100_000
	// placementWork bounds the search for a better placement than the plain ones. Each layout that is
	// tried costs as much as it has replicas, so a small cluster gets thousands of tries.
	placementWork = 500_000
)

// Headroom finds how many more protected replicas of a load, under a constraint that may be empty,
// fit with the reserve kept and nothing else moving. Groups that they may not use are not looked at.
func Headroom(ctx context.Context, c *cluster.Cluster, load cluster.Amounts, constraint string, opts Options) (*HeadroomReport, error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(load)), func(amount float64) bool { return amount > 0 }) {
		return nil, errors.New("the new replicas need a load above zero")
	}
	h := &headroom{cluster: c, newcomer: cluster.Service{Name: unusedName(c), Load: load, Constraint: constraint}, workers: opts.Workers}
	base, err := h.with(0)
	if err != nil {
		return nil, err
	}
	one, err := h.with(1)
	if err != nil {
		return nil, err
	}
	report := &HeadroomReport{Nodes: map[string]int{}}
	slots, bySlots := one.slots()
	switch d := base.decide(ctx, nil); {
	case len(one.model.Class(one.first).Eligible) == 0 && len(d.Gaps) == 0:
		report.Exact, report.Reason = true, "no node that is up matches their constraint"
	case d.Verdict == survival.Fails:
		report.Exact, report.Reason = true, "the cluster fails without them"
	case len(d.Gaps) > 0:
		report.AtMost, report.Reason = cluster.MaxReplicas, d.Gaps[0]
	case d.Verdict == survival.Unknown:
		report.AtMost, report.Reason = int(min(bySlots, cluster.MaxReplicas)), "it is not proved that the cluster survives without them"
	case bySlots == packing.Plenty:
		report.Unlimited, report.Exact, report.Reason = true, true, "no capacity limits them"
	default:
		h.most = int(min(bySlots, mostNewcomers, int64(cluster.MaxReplicas-len(base.model.Start))))
		h.count(ctx, report, slots, int(bySlots))
	}
	return report, h.err
}

func unusedName(c *cluster.Cluster) string {
	name := "new replica"
	for slices.ContainsFunc(c.Services, func(s cluster.Service) bool { return s.Name == name }) {
		name += "'"
	}
	return name
}

// headroom asks one question about several numbers of new replicas.
type headroom struct {
	cluster  *cluster.Cluster
	newcomer cluster.Service
	workers  int
	// most is the largest number that is tried.
	most int
	work int
	err  error
}

// count narrows the answer from both sides. Replicas that are waiting can go wherever each failure
// leaves room, so if that many fail, every placement of them does.
func (h *headroom) count(ctx context.Context, report *HeadroomReport, slots []int64, atMost int) {
	verdict := func(n int, placed []int32) survival.Verdict {
		t, err := h.with(n)
		if h.err = errors.Join(h.err, err); err != nil || ctx.Err() != nil {
			return survival.Unknown
		}
		return t.decide(ctx, placed).Verdict
	}
	var best []int32
	end := h.most + 1
	for _, nodes := range [][]int32{crowd(slots, h.most), spread(slots, h.most)} {
		if fit := firstFalse(len(best)+1, end, func(n int) bool { return verdict(n, nodes[:n]) == survival.Survives }) - 1; fit > len(best) {
			best = nodes[:fit]
		}
	}
	if fails := firstFalse(len(best)+1, end, func(n int) bool { return verdict(n, nil) != survival.Fails }); fails < end {
		atMost = fails - 1
	}
	for len(best) < min(atMost, h.most) && h.err == nil {
		var t *trial
		if t, h.err = h.with(len(best) + 1); h.err != nil {
			return
		}
		placed, verdict := t.improve(ctx, best)
		if verdict == survival.Fails {
			atMost = len(best)
		}
		if verdict != survival.Survives {
			break
		}
		best = placed
	}
	for _, node := range best {
		report.Nodes[h.cluster.Nodes[node].Name]++
	}
	report.Replicas, report.AtMost, report.Exact = len(best), atMost, len(best) == atMost
	if report.Reason = "one more would not leave the reserve, wherever they went"; !report.Exact {
		report.Reason = fmt.Sprintf("no placement was found for more, and more than %d cannot fit", atMost)
	}
}

// crowd fills the nodes with fewest slots first, which keeps large rooms for large replicas.
func crowd(slots []int64, count int) (nodes []int32) {
	order := rule.Numbers(len(slots))
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(slots[a], slots[b]) })
	for _, node := range order {
		nodes = append(nodes, slices.Repeat([]int32{node}, int(min(slots[node], int64(count-len(nodes)))))...)
	}
	return nodes
}

// spread deals replicas out to the nodes with most slots left, which keeps any one loss small.
func spread(slots []int64, count int) (nodes []int32) {
	slots = slices.Clone(slots)
	for len(nodes) < count {
		most := slices.Max(slots)
		for node := 0; node < len(slots) && len(nodes) < count; node++ {
			if slots[node] == most {
				slots[node], nodes = most-1, append(nodes, int32(node))
			}
		}
	}
	return nodes
}

// trial is the cluster with some number of new replicas, which are its last.
type trial struct {
	*headroom
	model   *rule.Model
	checker *survival.Checker
	first   int32
}

func (h *headroom) with(count int) (*trial, error) {
	c, newcomer := *h.cluster, h.newcomer
	if newcomer.Partitions = count; count == 0 {
		newcomer.Replicas = cluster.NoReplicas
	}
	c.Services = append(slices.Clip(c.Services), newcomer)
	m, err := rule.Compile(&c)
	if err != nil {
		return nil, err
	}
	return &trial{h, m, survival.New(m, c.Settings.FailuresToSurvive()), int32(len(m.Start) - count)}, nil
}

// decide judges the cluster with some new replicas on nodes, and the rest waiting.
func (t *trial) decide(ctx context.Context, placed []int32) survival.Decision {
	layout := slices.Clone(t.model.Start)
	for i, node := range placed {
		layout[int(t.first)+i].Node = node
	}
	return t.checker.DecideGroup(ctx, layout, t.checker.GroupOf(int32(len(t.model.Partitions)-1)), t.workers)
}

// slots counts the new replicas that each node has room for, and that all do but the largest few.
func (t *trial) slots() (slots []int64, total int64) {
	m, size := t.model, t.model.LoadOf(t.first, false)
	slots, loads := make([]int64, len(m.Cluster.Nodes)), m.Loads(m.Start)
	for _, node := range m.Class(t.first).Eligible {
		slots[node] = packing.Plenty
		for metric, limit := range m.Row(m.Limit, node) {
			if size[metric] > 0 && limit != rule.Unlimited {
				slots[node] = min(slots[node], max(limit-m.Row(loads, node)[metric], 0)/size[metric])
			}
		}
	}
	for _, count := range slices.Sorted(slices.Values(slots))[:max(len(slots)-m.Cluster.Settings.FailuresToSurvive(), 0)] {
		total = min(total+count, packing.Plenty)
	}
	return slots, total
}

// improve looks for a placement of all the trial's replicas: one node more than a known one, or any.
func (t *trial) improve(ctx context.Context, known []int32) ([]int32, survival.Verdict) {
	slots, _ := t.slots()
	left := slices.Clone(slots)
	for _, node := range known {
		left[node]--
	}
	if placed, verdict := t.complete(ctx, known, 0, left); verdict == survival.Survives {
		return placed, verdict
	}
	return t.complete(ctx, nil, 0, slots)
}

// complete tries every way to place the replicas that are still waiting on nodes from one on.
func (t *trial) complete(ctx context.Context, placed []int32, from int32, slots []int64) ([]int32, survival.Verdict) {
	verdict := survival.Fails
	for node := from; int(node) < len(slots); node++ {
		if slots[node] == 0 {
			continue
		}
		if t.work += len(t.model.Start) + len(slots); t.work > placementWork || ctx.Err() != nil {
			return nil, survival.Unknown
		}
		more := append(slices.Clip(placed), node)
		found := t.decide(ctx, more).Verdict
		if found != survival.Fails && int(t.first)+len(more) < len(t.model.Start) {
			slots[node]--
			more, found = t.complete(ctx, more, node, slots)
			slots[node]++
		}
		if verdict = min(verdict, found); verdict == survival.Survives {
			return more, verdict
		}
	}
	return nil, verdict
}
