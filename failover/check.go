// Package failover proves that a cluster survives the loss of some nodes, or that it does not.
//
// Every function here works until it has an answer or its context ends. An ended context is no
// error: what was not decided by then is [Unknown].
package failover

import (
	"context"
	"errors"

	"github.com/ballast/ballast/cluster"
)

// Options tune a check. The zero value is the default.
type Options struct {
	// Explain adds the working of the classic checks to a report.
	Explain bool
	// Workers is the number of cores to use, or 0 for all. No answer depends on it.
	Workers int
}

// Check decides whether a cluster survives the loss of any [cluster.Settings.FailuresToSurvive] nodes.
func Check(context.Context, *cluster.Cluster, Options) (*Report, error) {
	return &Report{Version: reportVersion}, errors.ErrUnsupported
}

// Tolerance finds how many nodes a cluster can lose at once, whichever they are.
func Tolerance(context.Context, *cluster.Cluster, Options) (*ToleranceReport, error) {
	return nil, errors.ErrUnsupported
}

// CheckDomains decides whether a cluster survives the loss of any one fault domain, on each level.
func CheckDomains(context.Context, *cluster.Cluster, Options) (*DomainReport, error) {
	return nil, errors.ErrUnsupported
}

// CheckLoss decides whether a cluster survives the loss of the named nodes, and plans the restarts.
func CheckLoss(context.Context, *cluster.Cluster, []string, Options) (*LossReport, error) {
	return nil, errors.ErrUnsupported
}

// Headroom finds how many more protected replicas of a load, under a constraint that may be empty,
// fit with the reserve kept.
func Headroom(context.Context, *cluster.Cluster, cluster.Amounts, string, Options) (*HeadroomReport, error) {
	return nil, errors.ErrUnsupported
}
