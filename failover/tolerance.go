package failover

import (
	"context"
	"slices"
	"sort"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
)

// ToleranceReport is the answer of [Tolerance].
type ToleranceReport struct {
	// Failures is the most nodes whose loss is proved to be survived, whichever they are. It is -1
	// when not even the loss of none is.
	Failures int `json:"failures"`
	// Exact is set when one more failure is proved fatal. Otherwise Failures is a lower bound.
	Exact bool `json:"exact"`
	// Next is the outcome of one more failure.
	Next Outcome `json:"next"`
}

// Tolerance finds how many nodes a cluster can lose at once, whichever they are.
func Tolerance(ctx context.Context, c *cluster.Cluster, opts Options) (*ToleranceReport, error) {
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	// Quick tries find a floor, and only the reserves just above it get all the time they need.
	reserve := firstFalse(0, len(c.Nodes), func(reserve int) bool {
		decisions := survival.New(m, reserve).Decide(ctx, m.Start, survival.Effort{Workers: opts.Workers, Bounded: true})
		return !slices.ContainsFunc(decisions, func(d survival.Decision) bool { return d.Verdict != survival.Survives })
	})
	for ; ; reserve++ {
		checker := survival.New(m, reserve)
		next := worst(groupOutcomes(m, checker, checker.Decide(ctx, m.Start, survival.Effort{Workers: opts.Workers})))
		if next.Verdict != Survives {
			return &ToleranceReport{Failures: reserve - 1, Exact: next.Verdict == Fails, Next: next}, nil
		}
	}
}

// firstFalse finds a number from low up to end for which a test is false, while it was true for the
// one before. It takes the test to be true below low and false at end, and tries low numbers first.
func firstFalse(low, end int, test func(int) bool) int {
	for step := 1; low+step <= end; step *= 2 {
		if !test(low + step - 1) {
			end = low + step - 1
			break
		}
		low += step
	}
	return low + sort.Search(end-low, func(i int) bool { return !test(low + i) })
}
