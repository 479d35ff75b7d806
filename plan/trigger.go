package plan

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/words"
)

// trigger judges one pool, given a row of running loads for each node.
func (p *pools) trigger(i int, loads []int64) Trigger {
	in := &p.all[i]
	metric := p.Metrics[in.metric]
	balancing, activity := p.Cluster.Settings.ThresholdsFor(metric.Name, in.nodeType)
	packed := in.settings.Strategy == cluster.Defragment

	var levels []*big.Rat
	var most int64
	for _, node := range in.nodes {
		load := p.Row(loads, node)[in.metric]
		most = max(most, load)
		if load > 0 || !packed {
			levels = append(levels, big.NewRat(load, p.size(in, node)))
		}
	}
	t := Trigger{Metric: metric.Name, NodeType: in.nodeType, Subcluster: p.name(i)}
	// How the ratio stands to the threshold. With nothing on the least loaded node it is infinite.
	versus, shown := 1, "infinite"
	if len(levels) > 0 {
		if lowest := slices.MinFunc(levels, (*big.Rat).Cmp); lowest.Sign() > 0 {
			ratio := new(big.Rat).Quo(slices.MaxFunc(levels, (*big.Rat).Cmp), lowest)
			approximate, _ := ratio.Float64()
			t.Ratio, versus, shown = &approximate, ratio.Cmp(decimal(balancing)), strconv.FormatFloat(approximate, 'g', 4, 64)
		}
	}
	empty, target := len(in.nodes)-len(levels), in.settings.EmptyNodes

	switch active := new(big.Rat).Mul(decimal(activity), decimal(metric.Scale)); {
	case in.weight == 0:
		t.Reason = "its weight is zero"
	case balancing == 0:
		t.Reason = "its balancing threshold is 0"
	case most == 0:
		t.Reason = "no node holds any"
	case big.NewRat(most, 1).Cmp(active) <= 0:
		t.Reason = fmt.Sprintf("the highest load, %s, is not above the activity threshold of %s",
			p.Format(in.metric, most), p.Cluster.FormatAmount(metric.Name, activity))
	case packed && target > 0:
		t.Triggered = empty < target
		t.Reason = fmt.Sprintf("it leaves %s empty, of the %d wanted", words.Count(empty, "node"), target)
	case packed && balancing == 1:
		t.Triggered, t.Reason = true, "it is always packed at a threshold of 1"
	case packed:
		t.Triggered = versus < 0
		t.Reason = ratioReason(shown, "below", t.Triggered, balancing)
	default:
		t.Triggered = versus > 0
		t.Reason = ratioReason(shown, "above", t.Triggered, balancing)
	}
	return t
}

func ratioReason(ratio, side string, holds bool, threshold float64) string {
	if !holds {
		side = "not " + side
	}
	return fmt.Sprintf("the ratio of highest to lowest load, %s, is %s the threshold of %g", ratio, side, threshold)
}

// decimal is the number that the user wrote, so that 1.2 is exactly six fifths.
func decimal(v float64) *big.Rat {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(v, 'g', -1, 64))
	return exact
}
