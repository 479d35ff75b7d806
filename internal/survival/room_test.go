package survival

import (
	"slices"
	"testing"

	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/internal/survival/packing"
)

func TestTheRoomThatIsAskedForIsEnough(t *testing.T) {
	tried := 0
	for seed := range *seeds {
		m := compile(t, seeded(seed))
		closed := func(node int32) bool { return !m.Open(node) }
		for group, d := range New(m, m.Cluster.Settings.FailuresToSurvive()).Decide(t.Context(), m.Start, Effort{}) {
			if d.Fatal == nil || d.Fatal.Cause.Room == nil || slices.ContainsFunc(d.Fatal.Cause.Room.Nodes, closed) {
				continue
			}
			room, larger := d.Fatal.Cause.Room, *m
			larger.Limit = slices.Clone(m.Limit)
			for _, node := range room.Nodes {
				for metric, limit := range m.Row(m.Limit, node) {
					if limit != rule.Unlimited {
						m.Row(larger.Limit, node)[metric] += room.Enough[metric]
					}
				}
			}
			c := New(&larger, len(d.Fatal.Failed))
			c.look(m.Start)
			if got := c.solver(0).solve(t.Context(), group, d.Fatal.Failed, plenty).verdict; got != Survives || !packing.Fits(room.Least, room.Enough) {
				t.Fatalf("seed %d: with %+v the loss of %v %s", seed, room, d.Fatal.Failed, got)
			}
			tried++
		}
	}
	if tried == 0 {
		t.Error("no cluster lacked room")
	}
}
