package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/plan"
)

// statesPrefix holds the nodes that an operator has paused or is draining.
const statesPrefix = "states/"

type nodeState struct {
	Node     string `json:"node"`
	Draining bool   `json:"draining,omitempty"`
}

func nodeIndex(c *cluster.Cluster, name string) (int, error) {
	i, err := c.NodeIndex(name)
	if err != nil {
		return 0, huma.Error404NotFound(err.Error())
	}
	return i, nil
}

// previewDrain works out what draining a node would do, and changes nothing.
func (l *leader) previewDrain(ctx context.Context, name string) (*api.Drain, error) {
	before, err := l.read(ctx)
	if err != nil {
		return nil, err
	}
	i, err := nodeIndex(before, name)
	if err != nil {
		return nil, err
	}
	after := *before
	after.Nodes = slices.Clone(before.Nodes)
	after.Nodes[i].State = max(after.Nodes[i].State, cluster.Draining)
	phases := []plan.Phase{plan.PhasePlace, plan.PhaseRepair}
	o, err := l.foresee(ctx, &after, phases...)
	if err != nil {
		return nil, err
	}
	_, warnings, err := l.reserveCost(ctx, before, o, phases...)
	drain := &api.Drain{Steps: o.plan.Steps, Stuck: []string{}, Warnings: append([]string{}, warnings...)}
	for _, v := range o.plan.Violations {
		if v.Rule == cluster.RuleNodeState && strings.HasPrefix(v.Reason, name+" ") {
			drain.Stuck = append(drain.Stuck, v.Reason)
		}
	}
	return drain, err
}

func (l *leader) setNodeState(ctx context.Context, name string, change *api.NodeState) (*api.Drain, error) {
	l.admin.Lock()
	defer l.admin.Unlock()
	state := map[string]cluster.NodeState{"paused": cluster.Paused, "draining": cluster.Draining}[change.State]
	drain := &api.Drain{Steps: []plan.Step{}, Stuck: []string{}, Warnings: []string{}}
	if state == cluster.Draining {
		var err error
		if drain, err = l.previewDrain(ctx, name); err != nil {
			return nil, err
		}
		if len(drain.Stuck) > 0 && !change.Force && !change.DryRun {
			return nil, needsForce("%s cannot be emptied: %s", name, strings.Join(drain.Stuck[:min(len(drain.Stuck), 3)], "; "))
		}
	}
	return drain, l.do(func(now time.Time) error {
		if _, err := nodeIndex(l.backend.Snapshot(), name); err != nil || change.DryRun || l.states[name] == state {
			return err
		}
		l.storeState(name, state)
		l.history.note(now, control.KindNode, "%s is now %s", name, state)
		return nil
	})
}

func (l *leader) storeState(name string, state cluster.NodeState) {
	if state == cluster.Up {
		delete(l.states, name)
		l.batch.Delete(statesPrefix + name)
	} else {
		l.states[name] = state
		l.batch.Put(statesPrefix+name, nodeState{name, state == cluster.Draining})
	}
	l.changed(control.Reshaped)
}

// changeAgent does something to the node of an agent, which must exist.
func (l *leader) changeAgent(name, verb string, change func(now time.Time) error) (*api.Applied, error) {
	if err := l.needAgents(); err != nil {
		return nil, err
	}
	l.admin.Lock()
	defer l.admin.Unlock()
	return applied(fmt.Sprint(verb, " ", name)), l.do(func(now time.Time) error {
		if _, err := nodeIndex(l.fleet.Snapshot(), name); err != nil {
			return err
		}
		return change(now)
	})
}

func (l *leader) removeNode(name string) (*api.Applied, error) {
	return l.changeAgent(name, "remove", func(now time.Time) error {
		if err := l.fleet.Remove(now, name); err != nil {
			return err
		}
		l.storeState(name, cluster.Up)
		return nil
	})
}

func (l *leader) releaseNode(name string) (*api.Applied, error) {
	return l.changeAgent(name, "release", func(now time.Time) error {
		l.fleet.Release(now, name)
		return nil
	})
}

func (l *leader) join(join *api.Join) error {
	if err := l.needAgents(); err != nil {
		return err
	}
	return invalid(l.do(func(now time.Time) error { return l.fleet.Join(now, join) }))
}

// sync takes an agent's report, and answers when there are new orders or it is time for the next.
func (l *leader) sync(ctx context.Context, credential string, report *api.Report) (*api.Orders, error) {
	var received time.Time
	var hold time.Duration
	revised, err := ask(l, func(now time.Time) (<-chan struct{}, error) {
		received, hold = now, l.fleet.Hold()
		return l.fleet.Report(now, credential, report)
	})
	if err != nil {
		return nil, invalid(err)
	}
	if revised != nil {
		if l.sched.Await(hold, ctx.Done(), revised, l.term.Context().Done()) {
			return nil, errNoLeader
		}
	}
	return ask(l, func(time.Time) (*api.Orders, error) { return l.fleet.Orders(received, credential, report) })
}
