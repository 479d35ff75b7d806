package failover

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
)

// DomainReport is the answer of [CheckDomains]. Its outcome is that of the worst domain.
type DomainReport struct {
	Outcome
	// Levels holds the outcome of the worst domain on each level, from the outermost in.
	Levels []Outcome `json:"levels"`
	// Domains is ordered by level, then by path.
	Domains []Domain `json:"domains"`
}

// Domain is the outcome of losing one fault domain.
type Domain struct {
	// Path is the name of the node for one that names no domain on this level, and so is its own.
	Path string `json:"path"`
	// Level is 1 for the outermost domains.
	Level int      `json:"level"`
	Nodes []string `json:"nodes"`
	Outcome
}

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
func CheckLoss(ctx context.Context, c *cluster.Cluster, names []string, opts Options) (*LossReport, error) {
	reports, err := CheckLosses(ctx, c, [][]string{names}, opts)
	if err != nil {
		return nil, err
	}
	return reports[0], nil
}

// CheckLosses is [CheckLoss] for each of many failures, and prepares the cluster only once.
func CheckLosses(ctx context.Context, c *cluster.Cluster, failures [][]string, _ Options) ([]*LossReport, error) {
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

// CheckDomains decides whether a cluster survives the loss of any one fault domain, on each level.
func CheckDomains(ctx context.Context, c *cluster.Cluster, _ Options) (*DomainReport, error) {
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	domains, members := faultDomains(m)
	if len(domains) == 0 {
		return nil, errors.New("the cluster has no node that is not down, and so no fault domain to lose")
	}
	report := &DomainReport{Domains: domains}
	byLevel := make([][]Outcome, domains[len(domains)-1].Level)
	for i, decisions := range survival.New(m, 1).Lose(ctx, m.Start, members) {
		domains[i].Outcome = lossOutcome(m, members[i], decisions)
		byLevel[domains[i].Level-1] = append(byLevel[domains[i].Level-1], domains[i].Outcome)
	}
	for _, outcomes := range byLevel {
		report.Levels = append(report.Levels, worst(outcomes))
	}
	report.Outcome = worst(report.Levels)
	return report, nil
}

// faultDomains lists the domains that have live nodes, and those nodes.
func faultDomains(m *rule.Model) (domains []Domain, members [][]int32) {
	type key struct {
		level int
		path  string
		// own tells a node that is its own domain from a domain of the same name.
		own int
	}
	paths, depth := map[int32][]string{}, 1
	for node := range int32(len(m.Cluster.Nodes)) {
		if m.Live(node) {
			paths[node] = m.Cluster.Nodes[node].FaultPath()
			depth = max(depth, len(paths[node]))
		}
	}
	nodes := map[key][]int32{}
	for _, node := range slices.Sorted(maps.Keys(paths)) {
		for level := 1; level <= depth; level++ {
			k := key{level, m.Cluster.Nodes[node].Name, 1}
			if level <= len(paths[node]) {
				k = key{level, "/" + strings.Join(paths[node][:level], "/"), 0}
			}
			nodes[k] = append(nodes[k], node)
		}
	}
	for _, k := range slices.SortedFunc(maps.Keys(nodes), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(a.path, b.path), cmp.Compare(a.own, b.own))
	}) {
		domains, members = append(domains, Domain{Path: k.path, Level: k.level, Nodes: m.NodeNames(nodes[k])}), append(members, nodes[k])
	}
	return domains, members
}
