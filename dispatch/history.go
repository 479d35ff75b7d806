package dispatch

import (
	"slices"
	"time"
)

// History is what a task used in its last runs. The elements of an array share one.
type History struct {
	Workflow string `json:"workflow"`
	Task     string `json:"task"`
	// Runs holds peak memory and mean CPU, oldest first.
	Runs    []Load    `json:"runs"`
	Updated time.Time `json:"updated"`
}

type historyKey struct{ workflow, task string }

const (
	// runsRemembered is enough to smooth one odd run, and few enough to follow a task that grows.
	runsRemembered = 3
	// HistoryKept outlasts the gap between the runs of a quarterly job.
	HistoryKept = 100 * 24 * time.Hour
)

// firstEstimate is for a task with no history that declares nothing.
var firstEstimate = Load{Memory: 40 << 20, MilliCPU: 150}

// Remember gives the dispatcher the history that an earlier one reported in its changes.
func (d *Dispatcher) Remember(h History) {
	h.Runs = h.Runs[max(len(h.Runs)-runsRemembered, 0):]
	*d.historyOf(h.Workflow, h.Task) = h
}

func (d *Dispatcher) historyOf(workflow, task string) *History {
	key := historyKey{workflow, task}
	if d.histories[key] == nil {
		d.histories[key] = &History{Workflow: workflow, Task: task}
	}
	return d.histories[key]
}

// ForgetHistories drops, and returns, those that no run has used for HistoryKept.
func (d *Dispatcher) ForgetHistories(now time.Time) []History {
	inUse := map[*History]bool{}
	for _, r := range d.runs {
		for _, g := range r.groups {
			inUse[g.history] = true
		}
	}
	var dropped []History
	for key, h := range d.histories {
		if !inUse[h] && now.Sub(h.Updated) > HistoryKept {
			delete(d.histories, key)
			dropped = append(dropped, *h)
		}
	}
	return dropped
}

// learn counts only a success, as a run that broke off says little about a whole one.
func (d *Dispatcher) learn(h *History, a *Attempt) {
	if a.State != Succeeded || a.Used == (Load{}) || checkLoad(a.Used) != nil {
		return
	}
	h.Runs, h.Updated = slices.Concat(h.Runs[max(len(h.Runs)+1-runsRemembered, 0):], []Load{a.Used}), a.Ended
	d.learnt[h] = struct{}{}
}

// demand is what one task asks of a node.
type demand struct {
	// declared must be free. estimate is what the thresholds go by. charge is what the task is taken
	// to hold for as long as it runs: what it declares, or else the memory that is estimated. CPU
	// that is not declared is the kernel's to share out.
	declared, estimate, charge Load
	preemptible                bool
}

func (g *group) demand() demand {
	if g.isEvent() {
		return demand{}
	}
	estimate := g.Load.or(firstEstimate)
	if n := int64(len(g.history.Runs)); n > 0 {
		var sum Load
		for _, used := range g.history.Runs {
			sum = sum.plus(used)
		}
		estimate = Load{sum.Memory / n, sum.MilliCPU / n}
	}
	return demand{g.Load, estimate, g.Load.or(Load{Memory: estimate.Memory}), g.Preemptible}
}
