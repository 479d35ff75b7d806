package control

import (
	"context"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/failover"
	"github.com/ballast/ballast/plan"
)

// Assess says how a cluster stands: its verdict, and a plan with no steps for its triggers and for
// what is missing or broken. It uses one core, and leaves the others to the loop.
func Assess(ctx context.Context, c *cluster.Cluster) (*failover.Report, *plan.Plan, error) {
	report, err := failover.Check(ctx, c, failover.Options{Workers: 1})
	if err != nil {
		return nil, nil, err
	}
	standing, err := plan.Make(context.WithoutCancel(ctx), withoutReserve(c), plan.Options{Phases: []plan.Phase{}})
	return report, standing, err
}

func withoutReserve(c *cluster.Cluster) *cluster.Cluster {
	view := *c
	view.Settings.Reserve = new(0)
	return &view
}

func replicaCount(c *cluster.Cluster) (replicas int) {
	for i := range c.Services {
		replicas += len(c.Services[i].Placement)
	}
	return replicas
}
