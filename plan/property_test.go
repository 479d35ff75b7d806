package plan_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"runtime"
	"testing"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/clustertest"
	"github.com/ballast/ballast/plan"
)

var (
	seeds     = flag.Uint64("seeds", 400, "the number of random clusters in each property test")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first of them")
)

// forRandomClusters checks a property, and shows the cluster and its plan where it does not hold.
func forRandomClusters(t *testing.T, property func(c *cluster.Cluster, p *plan.Plan) error) {
	t.Helper()
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds && failures < 3; seed++ {
		c := clustertest.Random(seed)
		p, err := plan.Make(t.Context(), c, plan.Options{})
		if err == nil {
			err = property(c, p)
		}
		if err != nil {
			failures++
			t.Errorf("seed %d: %v\n%s%s", seed, err, show(c), showSteps(p))
		}
	}
}

func show(c *cluster.Cluster) string {
	var text bytes.Buffer
	if err := c.WriteYAML(&text); err != nil {
		return err.Error()
	}
	return text.String()
}

func showSteps(p *plan.Plan) string {
	var text bytes.Buffer
	if p != nil {
		for _, s := range p.Steps {
			fmt.Fprintf(&text, "%d %s %s %s/%d %s>%s: %s\n", s.Wave, s.Phase, s.Action, s.Service, s.Partition, s.From, s.To, s.Reason)
		}
	}
	return text.String()
}

func mustPlan(tb testing.TB, c *cluster.Cluster, opts plan.Options) *plan.Plan {
	tb.Helper()
	p, err := plan.Make(tb.Context(), c, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

func TestPlanningAgainGivesNoSteps(t *testing.T) {
	forRandomClusters(t, func(_ *cluster.Cluster, p *plan.Plan) error {
		stored, err := cluster.Parse("after.yaml", []byte(show(p.After)))
		if err != nil {
			return err
		}
		if again := mustPlan(t, stored, plan.Options{}); len(again.Steps) > 0 {
			return fmt.Errorf("planning again gives\n%s", showSteps(again))
		}
		return nil
	})
}

func TestPlanIsTheSameOnAnyNumberOfCores(t *testing.T) {
	same := func(c *cluster.Cluster, p *plan.Plan) error {
		want, _ := json.Marshal(p)
		for _, cores := range []int{1, 5} {
			before := runtime.GOMAXPROCS(cores)
			got, _ := json.Marshal(mustPlan(t, c, plan.Options{}))
			if runtime.GOMAXPROCS(before); !bytes.Equal(got, want) {
				return fmt.Errorf("the plan differs on %d cores", cores)
			}
		}
		return nil
	}
	forRandomClusters(t, same)
	// Only a larger cluster is searched in parallel batches.
	large := clustertest.Lopsided(200, 20, 0.7, 1)
	if err := same(large, mustPlan(t, large, plan.Options{})); err != nil {
		t.Error(err)
	}
}

func TestPlanLeavesItsInputAlone(t *testing.T) {
	for seed := range *seeds {
		c := clustertest.Random(seed)
		if mustPlan(t, c, plan.Options{}); !reflect.DeepEqual(c, clustertest.Random(seed)) {
			t.Fatalf("seed %d: the cluster was changed", seed)
		}
	}
}

func TestMaxMovesIsNeverPassed(t *testing.T) {
	forRandomClusters(t, func(c *cluster.Cluster, p *plan.Plan) error {
		limit := len(p.Steps) / 2
		if short := mustPlan(t, c, plan.Options{MaxMoves: &limit}); len(short.Steps) > limit {
			return fmt.Errorf("%d steps under a limit of %d", len(short.Steps), limit)
		}
		return nil
	})
}
