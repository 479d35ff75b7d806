package failover

import (
	"context"
	"errors"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
)

// LossReport is the answer of [CheckLoss].
type LossReport struct {
	Failed []string `json:"failed"`
	Outcome
	// Restarts is the restart plan, promotions first. Under Fails it covers what can restart.
	Restarts  []Restart   `json:"restarts"`
	Degraded  []Degraded  `json:"degraded"`
	Uncovered []Uncovered `json:"uncovered"`
}

// Restart is one step of a restart plan.
type Restart struct {
	Service   string `json:"service"`
	Partition int    `json:"partition"`
	// From is empty for a replica that was missing before the failure.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
	// Promotion is set when nothing starts, but the secondary on To becomes the primary.
	Promotion bool `json:"promotion,omitempty"`
	// Load is what this adds to To.
	Load cluster.Amounts `json:"load"`
}

// CheckLoss decides whether a cluster survives the loss of the named nodes, and plans the restarts.
// Groups that lose no node are not looked at.
func CheckLoss(ctx context.Context, c *cluster.Cluster, names []string) (*LossReport, error) {
	reports, err := CheckLosses(ctx, c, [][]string{names})
	if err != nil {
		return nil, err
	}
	return reports[0], nil
}

// CheckLosses is [CheckLoss] for each of many failures, and prepares the cluster only once.
func CheckLosses(ctx context.Context, c *cluster.Cluster, failures [][]string) ([]*LossReport, error) {
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	sets, largest := make([][]int32, len(failures)), 0
	for i, names := range failures {
		if sets[i], err = nodeSet(c, names); err != nil {
			return nil, err
		}
		largest = max(largest, len(sets[i]))
	}
	unprotected := unprotectedByNode(c)
	reports := make([]*LossReport, len(sets))
	for i, decisions := range survival.New(m, largest).Lose(ctx, m.Start, sets) {
		reports[i] = lossReport(m, sets[i], decisions, unprotected)
	}
	return reports, nil
}

func nodeSet(c *cluster.Cluster, names []string) ([]int32, error) {
	if len(names) == 0 {
		return nil, errors.New("name at least one node to lose")
	}
	var nodes []int32
	for _, name := range names {
		node, err := c.NodeIndex(name)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, int32(node))
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), nil
}

// unprotectedByNode lists the unprotected services on each node, by index.
func unprotectedByNode(c *cluster.Cluster) map[string][]int {
	services := map[string][]int{}
	for i := range c.Services {
		if s := &c.Services[i]; s.Unprotected {
			for _, r := range s.Placement {
				services[r.Node] = append(services[r.Node], i)
			}
		}
	}
	return services
}

func lossReport(m *rule.Model, nodes []int32, decisions []survival.LossDecision, unprotected map[string][]int) *LossReport {
	report := &LossReport{
		Failed: m.NodeNames(nodes), Outcome: lossOutcome(m, nodes, decisions),
		Restarts: []Restart{}, Degraded: []Degraded{}, Uncovered: []Uncovered{},
	}
	var services []int
	for _, name := range report.Failed {
		services = append(services, unprotected[name]...)
	}
	slices.Sort(services)
	for _, i := range slices.Compact(services) {
		report.Uncovered = append(report.Uncovered, newUncovered(&m.Cluster.Services[i]))
	}
	for _, d := range decisions {
		if d.Loss == nil {
			continue
		}
		report.Degraded = append(report.Degraded, degraded(m, d.Loss.Degraded, "after this failure")...)
		for _, restart := range d.Loss.Restarts {
			report.Restarts = append(report.Restarts, newRestart(m, restart))
		}
	}
	promotions := slices.DeleteFunc(slices.Clone(report.Restarts), func(r Restart) bool { return !r.Promotion })
	report.Restarts = slices.Insert(slices.DeleteFunc(report.Restarts, func(r Restart) bool { return r.Promotion }), 0, promotions...)
	return report
}

func newRestart(m *rule.Model, r survival.Restart) Restart {
	c, p := m.Cluster, &m.Partitions[r.Partition]
	restart := Restart{Service: c.Services[p.Service].Name, Partition: int(p.Index), To: c.Nodes[r.To].Name, Promotion: r.Promotion}
	if r.From != rule.Nowhere {
		restart.From = c.Nodes[r.From].Name
	}
	restart.Load = cluster.Amounts{}
	for metric, units := range m.LoadOf(r.Replica, r.Primary) {
		if r.Promotion {
			units -= m.LoadOf(r.Replica, false)[metric]
		}
		if units > 0 {
			restart.Load[m.Metrics[metric].Name] = m.Metrics[metric].Amount(units)
		}
	}
	return restart
}

// lossOutcome sums up the groups that one failure touches.
func lossOutcome(m *rule.Model, failed []int32, decisions []survival.LossDecision) Outcome {
	var outcomes []Outcome
	stranded := []Stranded{}
	for _, d := range decisions {
		o := outcome(m, d.Decision, prospect{})
		if outcomes = append(outcomes, o); o.Counterexample != nil {
			stranded = append(stranded, o.Counterexample.Stranded...)
		}
	}
	o := worst(outcomes)
	if o.Counterexample != nil {
		o.Counterexample.Failed, o.Counterexample.Stranded = m.NodeNames(failed), stranded
	}
	return o
}
