package failover

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
)

// prospect is what moves could do about a failure.
type prospect struct {
	// lacks is what none can cure.
	lacks []survival.Lack
	// plannable is set when a plan would try, which it does only for the reserve.
	plannable bool
}

func outcome(m *rule.Model, d survival.Decision, moves prospect) Outcome {
	o := Outcome{Verdict: Verdict(d.Verdict.String()), AnyOrder: d.AnyOrder, Unknown: append([]string{}, d.Gaps...)}
	switch {
	case d.Verdict == survival.Fails:
		o.Counterexample, o.Advice = counterexample(m, d.Fatal), advice(m, d.Fatal, moves)
	case len(d.Gaps) > 0:
		o.Advice = "Supply what is missing in a cluster file, or check that part by hand."
	case d.Unfinished:
		o.Unknown = append(o.Unknown, "time ran out before every failure was decided")
		o.Advice = "Allow more time; a cluster this hard to decide is usually close to its limit."
	}
	return o
}

func counterexample(m *rule.Model, loss *survival.Loss) *Counterexample {
	cause := loss.Cause
	c := &Counterexample{Failed: m.NodeNames(loss.Failed), Stranded: []Stranded{}, Shortfall: Shortfall{Rule: cause.Rule, Text: cause.Text}}
	if cause.Rule == cluster.RuleCapacity {
		c.Shortfall.Metric, c.Shortfall.Amount = m.Metrics[cause.Metric].Name, m.Metrics[cause.Metric].Amount(cause.Amount)
	}
	for _, strand := range loss.Stranded {
		p := &m.Partitions[strand.Partition]
		c.Stranded = append(c.Stranded, Stranded{m.Cluster.Services[p.Service].Name, int(p.Index), strand.Reason})
	}
	return c
}

// advice starts from what no moves can cure, if that is of a piece with the cause of a loss.
func advice(m *rule.Model, loss *survival.Loss, moves prospect) string {
	cause := loss.Cause
	if cause.Rule == RulePlatformQuorum {
		return "Add a node with a vote, or a quorum device."
	}
	for _, lack := range moves.lacks {
		switch room := cause.Rule == cluster.RuleCapacity; {
		case lack.Kind == survival.LackCluster:
			return "Add nodes, or lower the reserve."
		case room && lack.Kind == survival.LackSum:
			return fmt.Sprintf("Add at least %s of %s, or shed as much load; no moves can make up for it.",
				m.Format(lack.Metric, lack.Amount), m.Metrics[lack.Metric].Name)
		case room && lack.Kind == survival.LackSize:
			return "Add a larger node, as " + lack.Text + "."
		case cause.Rule == RuleQuorum && lack.Kind == survival.LackReplicas:
			return "Add replicas: " + lack.Text + "."
		case !room && lack.Kind == survival.LackNodes:
			return "Add nodes or loosen the rules: " + lack.Text + "."
		}
	}
	if cause.Rule == cluster.RuleCapacity {
		return roomAdvice(m, cause, moves.plannable)
	}
	if len(loss.Stranded) == 0 || loss.Cause.Rule == cluster.RuleNodeState {
		return "Add nodes, or open those that are paused or draining."
	}
	name := m.Name(m.Partitions[loss.Stranded[0].Partition].First)
	if cause.Rule == RuleQuorum {
		return fmt.Sprintf("Give %s more replicas that run, or spread them wider.", name)
	}
	return fmt.Sprintf("Add a node that %s may use, or loosen its rules.", name)
}

func roomAdvice(m *rule.Model, cause survival.Cause, plannable bool) string {
	where := rule.List(m.NodeNames(cause.Nodes))
	if slices.ContainsFunc(cause.Nodes, func(node int32) bool { return !m.Open(node) }) {
		return "Make sure that " + where + " can take more load, or move the secondaries there to nodes that can."
	}
	if len(cause.Nodes) > 1 {
		where = "across " + where
	} else {
		where = "on " + where
	}
	text := fmt.Sprintf("Free %s of %s %s, or add capacity", m.Format(cause.Metric, cause.Amount), m.Metrics[cause.Metric].Name, where)
	if plannable {
		text += "; a plan looks for the moves that make room"
	}
	return text + "."
}

// worst sums outcomes up: it is the first of the worst, with the reasons of all that are unknown.
func worst(outcomes []Outcome) Outcome {
	rank := func(o Outcome) int { return slices.Index([]Verdict{Survives, Unknown, Fails}, o.Verdict) }
	sum := slices.MaxFunc(outcomes, func(a, b Outcome) int { return cmp.Compare(rank(a), rank(b)) })
	sum.Unknown = []string{}
	seen := map[string]bool{}
	for _, o := range outcomes {
		sum.AnyOrder = sum.AnyOrder && o.AnyOrder
		for _, reason := range o.Unknown {
			if !seen[reason] {
				seen[reason], sum.Unknown = true, append(sum.Unknown, reason)
			}
		}
	}
	return sum
}
