package control

import (
	"maps"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/plan"
)

// traffic is what the flights occupy.
type traffic struct {
	seats map[seat]bool
	// agendas holds those with a flight in each partition.
	agendas map[partition][]*agenda
	// moves counts the running replicas on their way to or from each node.
	moves map[string]int
	// leaving holds the nodes that each service is on its way off.
	leaving map[string][]string
	rivals  map[string][]rival
}

// rival is a service that another is kept from, on its node or in some wider domain.
type rival struct {
	service string
	byNode  bool
}

func rivalsIn(c *cluster.Cluster) map[string][]rival {
	rivals := map[string][]rival{}
	repel := func(some, others []string, byNode bool) {
		for _, a := range some {
			for _, b := range others {
				rivals[a] = append(rivals[a], rival{b, byNode})
			}
		}
	}
	for i := range c.Affinities {
		if a := &c.Affinities[i]; a.Apart {
			repel(a.Services, a.Services, a.By == cluster.ByNode)
		}
	}
	for i := range c.Topology {
		t := &c.Topology[i]
		repel(t.Services, t.Avoid, t.Label == "")
		repel(t.Avoid, t.Services, t.Label == "")
	}
	return rivals
}

func (l *Loop) traffic() *traffic {
	t := &traffic{map[seat]bool{}, map[partition][]*agenda{}, map[string]int{}, map[string][]string{}, rivalsIn(l.cluster)}
	for _, f := range l.flights {
		t.add(f.Step, f.Live, f.agenda)
	}
	return t
}

func (t *traffic) add(s *plan.Step, live bool, a *agenda) {
	p := partitionOf(s)
	for _, node := range [...]string{s.From, s.To} {
		if node != "" {
			t.seats[seat{p, node}] = true
		}
		if live && s.Action == plan.Move {
			t.moves[node]++
		}
	}
	if live && s.Action == plan.Move {
		t.leaving[s.Service] = append(t.leaving[s.Service], s.From)
	}
	if !slices.Contains(t.agendas[p], a) {
		t.agendas[p] = append(t.agendas[p], a)
	}
}

func (t *traffic) admits(s *plan.Step, live bool, a *agenda, mostMoves int) bool {
	p := partitionOf(s)
	switch {
	case t.seats[seat{p, s.From}] || t.seats[seat{p, s.To}]:
		return false
	case s.Action != plan.Drop && slices.ContainsFunc(t.rivals[s.Service], func(r rival) bool { return r.service != s.Service && t.mayStay(r, s.To) }):
		return false
	case live && s.Action == plan.Move && max(t.moves[s.From], t.moves[s.To]) >= mostMoves:
		return false
	case live || s.Action == plan.Drop:
		// Its plan took the partition's other flights as done, and they may yet fail.
		return !slices.ContainsFunc(t.agendas[p], func(other *agenda) bool { return other != a })
	}
	return true
}

// mayStay reports whether a rival would be in the way on a node if its move failed.
func (t *traffic) mayStay(r rival, node string) bool {
	return slices.ContainsFunc(t.leaving[r.service], func(from string) bool { return !r.byNode || from == node })
}

// holding returns a cluster in which the room that flights have yet to give up is reserved, but for
// those of one phase.
func (l *Loop) holding(c *cluster.Cluster, except plan.Phase) *cluster.Cluster {
	held := map[string]cluster.Amounts{}
	for _, f := range l.flights {
		if f.Step.From == "" || f.Step.Phase == except {
			continue
		}
		if held[f.Step.From] == nil {
			held[f.Step.From] = cluster.Amounts{}
		}
		for metric, amount := range f.Step.Load {
			held[f.Step.From][metric] += amount
		}
	}
	if len(held) == 0 {
		return c
	}
	view := *c
	view.Nodes = slices.Clone(c.Nodes)
	for i := range view.Nodes {
		Reserve(&view.Nodes[i], held[view.Nodes[i].Name])
	}
	return &view
}

// Reserve takes room on a node, as far as it has any, for something that is not a replica.
func Reserve(n *cluster.Node, room cluster.Amounts) {
	if len(room) == 0 {
		return
	}
	reserved := cluster.Amounts{}
	maps.Copy(reserved, n.Reserved)
	for metric, amount := range room {
		if capacity, limited := n.Capacity[metric]; limited {
			reserved[metric] = min(reserved[metric]+amount, capacity)
		}
	}
	n.Reserved = reserved
}
