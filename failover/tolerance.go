package failover

import (
	"context"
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
	// AtMost is proved too: one failure more than that can be fatal. Exact is set when the two are equal.
	AtMost int  `json:"atMost"`
	Exact  bool `json:"exact"`
	// Next is the outcome of one more failure.
	Next Outcome `json:"next"`
}

// Tolerance finds how many nodes a cluster can lose at once, whichever they are.
func Tolerance(ctx context.Context, c *cluster.Cluster, opts Options) (*ToleranceReport, error) {
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	quick := func(reserve int) (verdict survival.Verdict) {
		for _, d := range survival.New(m, reserve).Decide(ctx, m.Start, survival.Effort{Workers: opts.Workers, Bounded: true}) {
			verdict = max(verdict, d.Verdict)
		}
		return verdict
	}
	// Quick tries find a floor and a ceiling. Only the reserves just above the floor get more time.
	reserve := firstFalse(0, len(c.Nodes), func(reserve int) bool { return quick(reserve) == survival.Survives })
	fatal := firstFalse(reserve, len(c.Nodes), func(reserve int) bool { return quick(reserve) != survival.Fails })
	for ; ; reserve++ {
		checker := survival.New(m, reserve)
		next := worst(groupOutcomes(m, checker, checker.Decide(ctx, m.Start, survival.Effort{Workers: opts.Workers})))
		if next.Verdict == Fails {
			fatal = reserve
		}
		if next.Verdict != Survives {
			return &ToleranceReport{Failures: reserve - 1, AtMost: fatal - 1, Exact: fatal == reserve, Next: next}, nil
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
