package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// statusVersion is the version of a status as JSON.
const statusVersion = 1

// Summary is a run without its tasks.
type Summary struct {
	ID           string    `json:"id"`
	State        State     `json:"state"`
	Workflow     string    `json:"workflow"`
	ServiceLevel string    `json:"serviceLevel"`
	Submitted    time.Time `json:"submitted"`
	// Began is when the run was submitted or last resumed.
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended,omitzero"`
	Counts Counts    `json:"counts"`
}

// Status is all that is known of a run.
type Status struct {
	Version int `json:"version"`
	Summary
	// Tasks are in the order of the workflow, with an entry for each element of an array.
	Tasks []TaskStatus `json:"tasks"`
	Log   []Note       `json:"log"`
}

// TaskStatus is one task of a run. Node and ExitCode are those of its latest attempt.
type TaskStatus struct {
	Name     string `json:"name"`
	Index    int    `json:"index"`
	State    State  `json:"state"`
	Node     string `json:"node"`
	Attempts int    `json:"attempts"`
	ExitCode *int   `json:"exitCode"`
	// Reason says why it waits or did not succeed.
	Reason   string `json:"reason,omitempty"`
	Timeline []Span `json:"timeline,omitempty"`
}

// Span is an attempt as part of its task.
type Span struct {
	Node    string    `json:"node"`
	Queued  time.Time `json:"queued"`
	Started time.Time `json:"started"`
	Outcome
}

func (r *run) summary() Summary {
	return Summary{r.ID, r.State, r.workflow.Name, r.level(), r.Submitted, r.Began, r.Ended, r.counts}
}

// Summary sums a run up, at a cost that does not grow with it.
func (d *Dispatcher) Summary(id string) (Summary, error) {
	r, err := d.run(id)
	if err != nil {
		return Summary{}, err
	}
	return r.summary(), nil
}

// Runs lists the runs, oldest first.
func (d *Dispatcher) Runs() []Summary {
	list := make([]Summary, 0, len(d.runs))
	for _, r := range d.runsInOrder() {
		list = append(list, r.summary())
	}
	return list
}

// Workflow returns the workflow of a run, or nil.
func (d *Dispatcher) Workflow(id string) *Workflow { return cmp.Or(d.runs[id], &run{}).workflow }

// Status describes a run and each of its tasks.
func (d *Dispatcher) Status(id string) (*Status, error) {
	r, err := d.run(id)
	if err != nil {
		return nil, err
	}
	s := &Status{statusVersion, r.summary(), make([]TaskStatus, 0, r.counts.Total()), append([]Note{}, r.notes...)}
	why := reasons{}
	for _, g := range r.groups {
		unmet := g.whyPending()
		for i := range g.tasks {
			t := &g.tasks[i]
			ts := TaskStatus{Name: g.Name, Index: i, State: t.state, Attempts: len(t.attempts)}
			for _, a := range t.attempts {
				ts.Node, ts.ExitCode, ts.Reason = a.Node, a.ExitCode, a.Reason
				ts.Timeline = append(ts.Timeline, Span{a.Node, a.Queued, a.Started, a.Outcome})
			}
			switch {
			case t.state == Queued:
				ts.Reason = why.of(d, t.lane)
			case t.state == Pending || t.state == Skipped:
				ts.Reason = unmet
			case t.state == Failed && t.retriesLeft() >= 0:
				ts.Reason = g.refusal
			case t.state == Running && t.last().Stop != "":
				ts.Reason = "stopping, as it was " + string(t.last().Stop)
			}
			s.Tasks = append(s.Tasks, ts)
		}
	}
	return s, nil
}

func (g *group) whyPending() string {
	switch {
	case g.skippedFor != nil:
		return fmt.Sprintf("needs %s, which did not succeed", g.skippedFor.Name)
	case g.run.State != Running:
		return "the run had ended when what it needs turned out to have succeeded"
	}
	var names []string
	for _, need := range g.needs {
		if !need.succeeded() {
			names = append(names, need.Name)
		}
	}
	return "needs " + someOf(names)
}

// Waiting is a queued task, or the queued elements of an array.
type Waiting struct {
	Run          string `json:"run"`
	Workflow     string `json:"workflow"`
	Task         string `json:"task"`
	Count        int    `json:"count"`
	ServiceLevel string `json:"serviceLevel"`
	// Priority is the top one once the task has waited past its level's limit.
	Priority int       `json:"priority"`
	Since    time.Time `json:"since"`
	Reason   string    `json:"reason"`
}

// Queue lists the first entries of the queue as the last call of Dispatch left it.
func (d *Dispatcher) Queue(limit int) []Waiting {
	type entry struct {
		*task
		rank
	}
	var entries []entry
	for _, r := range d.runs {
		for _, g := range r.groups {
			if t := g.firstQueued(); t != nil {
				place, _ := d.rankOf(t)
				entries = append(entries, entry{t, place})
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.compare(b.rank) })
	first, why := []Waiting{}, reasons{}
	for _, e := range entries[:min(len(entries), limit)] {
		g := e.group
		first = append(first, Waiting{g.run.ID, g.run.workflow.Name, g.Name, g.counts.Queued, g.run.level(), e.priority, e.since, why.of(d, e.lane)})
	}
	return first
}

func (g *group) firstQueued() (first *task) {
	for i := 0; g.counts.Queued > 0 && i < len(g.tasks); i++ {
		if t := &g.tasks[i]; t.state == Queued && (first == nil || t.arrival < first.arrival) {
			first = t
		}
	}
	return first
}

// reasons remembers why each lane waits.
type reasons map[*lane]string

func (r reasons) of(d *Dispatcher, l *lane) string {
	if _, known := r[l]; !known {
		r[l] = d.whyWaiting(l)
	}
	return r[l]
}

// whyWaiting says what stands in the way on each node, with those that are alike together.
func (d *Dispatcher) whyWaiting(l *lane) string {
	want := l.first.group.demand()
	var causes []string
	names := map[string][]string{}
	for at := range l.pool.nodes.from(0) {
		cause := d.obstacle(d.nodes[at], l, &want)
		if names[cause] == nil {
			causes = append(causes, cause)
		}
		names[cause] = append(names[cause], d.nodes[at].Name)
	}
	for i, cause := range causes {
		const named = 3
		if causes[i] = fmt.Sprintf("%s: %s", strings.Join(names[cause], ", "), cause); len(names[cause]) > named {
			causes[i] = fmt.Sprintf("%d nodes: %s", len(names[cause]), cause)
		}
	}
	if l.held != nil && l.held.claimedBy == l.first {
		causes = append(causes, l.held.Name+" is held for it")
	}
	return cmp.Or(strings.Join(causes, "; "), "no node is running and enabled")
}

func (d *Dispatcher) obstacle(n *node, l *lane, want *demand) string {
	measured := d.settings.Mode != RoundRobin
	switch {
	case n.Down:
		return "not running"
	case n.Disabled:
		return "disabled"
	case !want.declared.within(n.total()):
		return "too small"
	case !n.hasSlot():
		return fmt.Sprintf("at the process limit of %d", n.Thresholds.Processes)
	case !(Load{Memory: want.declared.Memory}).within(n.spare):
		return fmt.Sprintf("less than %s free", Load{Memory: want.declared.Memory})
	case !want.declared.within(n.spare):
		return fmt.Sprintf("less than %s free", Load{MilliCPU: want.declared.MilliCPU})
	case !n.hasRoom(want):
		return "the room is kept for failover, and the task is not preemptible"
	case measured && n.congested:
		return fmt.Sprintf("the run queue has reached %v", n.Thresholds.RunQueue)
	case measured && !n.withinThresholds(want):
		return fmt.Sprintf("an estimated %s would take committed memory past %v%%", FormatBytes(want.estimate.Memory), n.Thresholds.MemoryPercent)
	case n.claimedBy != nil && n.claimedBy != l.first:
		return fmt.Sprintf("held for %s of run %s", n.claimedBy.group.Name, n.claimedBy.group.run.ID)
	}
	return "about to be dispatched"
}

// NodeStatus is a node with what is known of its load.
type NodeStatus struct {
	Node
	Running int `json:"running"`
	// Firm is what its tasks that are not preemptible hold of the room that services leave.
	Firm   Load   `json:"firm"`
	Sample Sample `json:"sample,omitzero"`
	Stale  bool   `json:"stale,omitempty"`
}

// Nodes lists the nodes in the order in which they came.
func (d *Dispatcher) Nodes() []NodeStatus {
	list := make([]NodeStatus, 0, len(d.nodes))
	for _, n := range d.nodes {
		if !n.removed {
			room := n.room()
			firm := Load{max(min(n.firm.Memory, room.Memory), 0), max(min(n.firm.MilliCPU, room.MilliCPU), 0)}
			list = append(list, NodeStatus{n.Node, len(n.working), firm, n.sample, !n.fresh})
		}
	}
	return list
}
