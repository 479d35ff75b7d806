// Package plan decides where replicas should run, and orders the changes into safe waves.
package plan

import (
	"context"
	"errors"

	"github.com/ballast/ballast/cluster"
)

// Options tune one run of the planner.
type Options struct {
	// MaxMoves caps the number of steps, of any action. Nil is no cap.
	MaxMoves *int
	// Seed picks among equally good plans.
	Seed uint64
	// Progress, if set, is called as each phase starts and now and then during a long one.
	Progress func(Progress)
}

// Progress is how far planning has come.
type Progress struct {
	Phase Phase
	Steps int
}

// Make plans for a cluster, which it does not change. When the context ends, it returns the best
// plan so far.
func Make(context.Context, *cluster.Cluster, Options) (*Plan, error) {
	return nil, errors.ErrUnsupported
}
