package failover

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
	"github.com/ballast/ballast/internal/words"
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

// patienceBeyondReserve is under a second for each number of failures above the reserve. The ways to
// lose more nodes multiply so fast that a longer search seldom settles one more number.
const patienceBeyondReserve = 8

// Tolerance finds how many nodes a cluster can lose at once, whichever they are. Only numbers up to
// the cluster's reserve may take all the time that the context allows.
func Tolerance(ctx context.Context, c *cluster.Cluster, opts Options) (*ToleranceReport, error) {
	m, err := rule.Compile(c)
	if err != nil {
		return nil, err
	}
	quick := func(failures int) (verdict survival.Verdict) {
		for _, d := range survival.New(m, failures).Decide(ctx, m.Start, survival.Effort{Workers: opts.Workers, Patience: 1}) {
			verdict = max(verdict, d.Verdict)
		}
		return verdict
	}
	// Sums give a ceiling however short the time is. Quick tries then find a floor and lower the ceiling.
	fatal := firstFalse(0, len(c.Nodes), func(failures int) bool { return len(slices.Concat(survival.New(m, failures).Missing(m.Start)...)) == 0 })
	failures := firstFalse(0, fatal, func(failures int) bool { return quick(failures) == survival.Survives })
	fatal = firstFalse(failures, fatal, func(failures int) bool { return quick(failures) != survival.Fails })
	for ; ; failures++ {
		checker, effort := survival.New(m, failures), survival.Effort{Workers: opts.Workers}
		if failures > c.Settings.FailuresToSurvive() {
			effort.Patience = patienceBeyondReserve
		}
		next := worst(groupOutcomes(m, checker, checker.Decide(ctx, m.Start, effort)))
		switch {
		case next.Verdict == Survives:
			continue
		case next.Verdict == Fails:
			fatal = failures
		case ctx.Err() == nil && slices.Equal(next.Unknown, []string{outOfTime}):
			next.Unknown = []string{fmt.Sprintf("a short search did not decide every loss of %s", words.Count(failures, "node"))}
			next.Advice = fmt.Sprintf("Check with a reserve of %d for a longer one.", failures)
		}
		return &ToleranceReport{Failures: failures - 1, AtMost: fatal - 1, Exact: fatal == failures, Next: next}, nil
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
