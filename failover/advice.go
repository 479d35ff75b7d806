package failover

import (
	"fmt"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival"
	"github.com/ballast/ballast/internal/words"
)

// prospect is what moves could do about a failure.
type prospect struct {
	// lacks is what none can cure.
	lacks []survival.Lack
	// plannable is set when a plan would try, which it does only for the reserve.
	plannable bool
}

// advice starts from what no moves can cure, if that is of a piece with the cause of a loss. It ends
// with a lack of another kind, so that nobody follows it only to find the group still failing.
func advice(m *rule.Model, loss *survival.Loss, moves prospect) string {
	if loss.Cause.Rule == cluster.RulePlatformQuorum {
		return "Add a node with a vote, or a quorum device."
	}
	text, others := causeAdvice(m, loss, moves.plannable), moves.lacks
	if i := slices.IndexFunc(others, func(l survival.Lack) bool { return explains(l.Kind, loss.Cause.Rule) }); i >= 0 {
		kind := others[i].Kind
		text = lackAdvice(m, others[i], others)
		others = slices.DeleteFunc(slices.Clone(others), func(l survival.Lack) bool { return l.Kind == kind })
	}
	if len(others) > 0 {
		text += " Also, " + others[0].Text + "."
	}
	return text
}

// explains reports whether a kind of lack can be why a rule is at fault.
func explains(kind survival.LackKind, fault cluster.Rule) bool {
	switch kind {
	case survival.LackSum, survival.LackSize:
		return fault == cluster.RuleCapacity
	case survival.LackReplicas:
		return fault == cluster.RuleQuorum
	case survival.LackNodes:
		return fault != cluster.RuleCapacity
	}
	return true
}

// lackAdvice cures one lack or, for a sum, those of all metrics.
func lackAdvice(m *rule.Model, lack survival.Lack, all []survival.Lack) string {
	switch lack.Kind {
	case survival.LackSum:
		missing := make([]int64, len(m.Metrics))
		for _, l := range all {
			if l.Kind == survival.LackSum {
				missing[l.Metric] = l.Amount
			}
		}
		return "Add at least " + amounts(m, missing) + ", or shed as much load; no moves can make up for it."
	case survival.LackSize:
		return "Add a larger node, as " + lack.Text + "."
	case survival.LackReplicas:
		return "Add replicas: " + lack.Text + "."
	case survival.LackNodes:
		return "Add nodes or loosen the rules: " + lack.Text + "."
	}
	return "Add nodes, or lower the reserve."
}

// causeAdvice cures one failure.
func causeAdvice(m *rule.Model, loss *survival.Loss, plannable bool) string {
	if room := loss.Cause.Room; room != nil {
		return roomAdvice(m, room, plannable)
	}
	if len(loss.Stranded) == 0 || loss.Cause.Rule == cluster.RuleNodeState {
		return "Add nodes, or open any that are paused or draining."
	}
	name := m.Name(m.Partitions[loss.Stranded[0].Partition].First)
	if loss.Cause.Rule == cluster.RuleQuorum {
		return fmt.Sprintf("Give %s more replicas that run, or spread them wider.", name)
	}
	return fmt.Sprintf("Add a node that %s may use, or loosen its rules.", name)
}

func roomAdvice(m *rule.Model, room *survival.Room, plannable bool) string {
	where := words.List(m.NodeNames(room.Nodes))
	switch {
	case slices.ContainsFunc(room.Nodes, func(node int32) bool { return !m.Open(node) }):
		return "Make sure that " + where + " can take more load, or move the secondaries there to nodes that can."
	case !plannable && slices.Max(room.Least) > 0:
		return "Add at least " + amounts(m, room.Least) + ", or shed as much load; moves among the nodes that are left cannot make up for it."
	case len(room.Nodes) > 1:
		where = "across " + where
	default:
		where = "on " + where
	}
	text := fmt.Sprintf("Add %s %s, or make room on another node", amounts(m, room.Enough), where)
	if room.Freeable {
		text = fmt.Sprintf("Free %s %s, or add capacity", amounts(m, room.Enough), where)
	}
	if plannable {
		text += "; a plan looks for the moves that make room"
	}
	return text + "."
}

// amounts writes those of a row that are above zero.
func amounts(m *rule.Model, row []int64) string {
	var parts []string
	for metric, amount := range row {
		if amount > 0 {
			parts = append(parts, m.Format(metric, amount)+" of "+m.Metrics[metric].Name)
		}
	}
	return words.List(parts)
}
