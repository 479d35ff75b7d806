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

// CheckDomains decides whether a cluster survives the loss of any one fault domain, on each level.
func CheckDomains(ctx context.Context, c *cluster.Cluster) (*DomainReport, error) {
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
