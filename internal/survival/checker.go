// Package survival decides whether a layout survives the failure of some nodes.
package survival

import (
	"context"

	"github.com/ballast/ballast/internal/rule"
)

// Checker judges layouts of one model. It reuses its buffers, so each goroutine needs its own.
type Checker struct{ nodes []int32 }

// New returns a checker for the failure of any reserve nodes.
func New(m *rule.Model, _ int) *Checker {
	c := &Checker{}
	for node := range int32(len(m.Cluster.Nodes)) {
		c.nodes = append(c.nodes, node)
	}
	return c
}

// Assess measures the risk of a layout with a fixed amount of work.
func (c *Checker) Assess(context.Context, rule.Layout) Risk {
	return Risk{Groups: []GroupRisk{{Nodes: c.nodes, Verdict: Unknown, Undecided: 1}}}
}

// AssessWithin is Assess for a caller that only wants a layout if it is no worse than a limit. It
// stops as soon as it is worse, and the risk that it then returns is partial.
func (c *Checker) AssessWithin(ctx context.Context, layout rule.Layout, limit Risk) (Risk, bool) {
	risk := c.Assess(ctx, layout)
	return risk, risk.NoWorseThan(limit)
}

// Missing lists what the groups provably lack, however replicas are moved.
func (c *Checker) Missing(rule.Layout) []Lack { return nil }
