package faultsim

import (
	"slices"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/plan"
)

// referee checks the guarantees whenever a process starts, a write is stored or a request is
// acknowledged, as nothing else can break them. It shares no code with what it checks.
type referee struct {
	*world
	records
	// led holds the latest primary of each partition.
	led     map[partition]*api.Assignment
	started map[dispatch.AttemptID]bool
	// By task: how many attempts really succeeded, and the highest number that was ever stored.
	succeeded, tried map[dispatch.AttemptID]int
	attemptAt        map[string]dispatch.AttemptID
	// disowned holds the attempts that ran on a node when an operator removed it.
	disowned map[*process]bool
}

func newReferee(w *world) *referee {
	return &referee{
		world: w, led: map[partition]*api.Assignment{}, started: map[dispatch.AttemptID]bool{}, disowned: map[*process]bool{},
		succeeded: map[dispatch.AttemptID]int{}, tried: map[dispatch.AttemptID]int{}, attemptAt: map[string]dispatch.AttemptID{},
	}
}

func taskOf(id dispatch.AttemptID) dispatch.AttemptID {
	id.Number = 0
	return id
}

func (r *referee) tookOver() {
	if len(r.flights) > 0 {
		r.seen["takeover with steps running"]++
	}
	if slices.ContainsFunc(r.machines, func(m *machine) bool {
		return slices.ContainsFunc(m.processes, func(p *process) bool { return p.attempt != nil })
	}) {
		r.seen["takeover with tasks running"]++
	}
}

func (r *referee) removed(node string) {
	for _, p := range r.machineNamed(node).processes {
		r.disowned[p] = true
	}
}

func (w *world) machineNamed(name string) *machine { return w.machines[name[0]-'a'] }

// promised checks that what has just been acknowledged is stored.
func (r *referee) promised(stored bool, what string) {
	if !stored {
		r.fail(NothingLost, "%s was acknowledged, and is not stored", what)
	}
}

// acknowledged checks the results that an agent is about to forget.
func (r *referee) acknowledged(results []api.Result) {
	for _, result := range results {
		a := r.attempts[result.AttemptID]
		overtaken := r.tried[taskOf(result.AttemptID)] > result.Number
		r.promised(a != nil && a.State != dispatch.Running && (result.State != dispatch.Succeeded || a.State == dispatch.Succeeded || overtaken),
			"the result of "+result.String())
	}
}

// checkStep judges a step that has just been stored.
func (r *referee) checkStep(step *plan.Step) {
	if step.To == "" {
		return
	}
	broken := func(why string) { r.fail(HardRules, "%s, though %s", control.Describe(step), why) }
	switch node, s := r.nodes[step.To], r.services[step.Service]; {
	case node == nil || node.Down:
		broken("the node is down")
	case r.stateOf(step.To) != "up":
		broken("the node is " + r.stateOf(step.To))
	case s.needsSSD && !r.machineNamed(step.To).ssd:
		broken("its constraint forbids that")
	}
	// An operator may have set apart services that were together, and a step may then leave that as bad as it was.
	twins, rivals := 0, 0
	for _, other := range r.replicas {
		switch {
		case other.Leaving || step.Action == plan.Swap:
		case other.Node == step.From && r.rivals(other.Service, step.Service) && !r.nodes[step.From].Down:
			rivals--
		case other.Node != step.To:
		case other.Service == step.Service && other.Partition == step.Partition:
			twins++
		case r.rivals(other.Service, step.Service):
			rivals++
		}
	}
	if twins > 1 {
		broken("the partition has a replica there")
	} else if rivals > 0 {
		broken("a service that it is kept apart from is there")
	}
}

// loadOf is what a process declares. For a replica that is the least that its service ever has, as
// an operator who raises the load of what is running is not making a step of ours.
func (r *referee) loadOf(p *process) dispatch.Load {
	if p.attempt != nil {
		return p.attempt.Spec.Load
	}
	load := r.operator.specOf(p.replica).load
	for _, s := range r.operator.specs {
		if s.name == p.replica.Service {
			load = dispatch.Load{Memory: min(load.Memory, s.load.Memory), MilliCPU: min(load.MilliCPU, s.load.MilliCPU)}
		}
	}
	return load
}

func (r *referee) starting(p *process) {
	r.checkCapacity(p)
	if p.attempt != nil {
		r.checkAttempt(p)
	} else {
		r.checkReplica(p)
	}
}

func (r *referee) checkCapacity(p *process) {
	own := r.loadOf(p)
	sum, names := own, []string{}
	for _, other := range p.processes {
		load := r.loadOf(other)
		sum, names = dispatch.Load{Memory: sum.Memory + load.Memory, MilliCPU: sum.MilliCPU + load.MilliCPU}, append(names, other.name)
	}
	if own.Memory > 0 && sum.Memory > p.capacity.Memory || own.MilliCPU > 0 && sum.MilliCPU > p.capacity.MilliCPU {
		r.fail(Capacity, "%s takes %s to %v, of its %v, beside %q", p.name, p.machine.name, sum, p.capacity, names)
	}
	if sum.Memory == p.capacity.Memory {
		r.seen["node filled"]++
	}
}

func (r *referee) checkReplica(p *process) {
	as := p.replica
	key := partition{as.Service, as.Partition}
	for _, other := range r.processesOf(key) {
		if other.machine == p.machine {
			r.fail(HardRules, "%s starts on %s beside %s", p.name, p.machine.name, other.name)
		}
		if as.Primary && other.replica.Primary {
			r.fail(OnePrimary, "%s starts on %s while %s runs on %s", p.name, p.machine.name, other.name, other.machine.name)
		}
	}
	if !as.Primary {
		return
	}
	if last := r.led[key]; last != nil && (last.ID != as.ID || last.Epoch != as.Epoch) {
		if r.seen["primary changed"]++; as.Epoch <= last.Epoch {
			r.fail(OnePrimary, "%s has the epoch %d, after %d", p.name, as.Epoch, last.Epoch)
		}
	}
	r.led[key] = as
}

func (w *world) processesOf(key partition) (found []*process) {
	for _, m := range w.machines {
		for _, p := range m.processes {
			if p.replica != nil && key == (partition{p.replica.Service, p.replica.Partition}) {
				found = append(found, p)
			}
		}
	}
	return found
}

func (r *referee) checkAttempt(p *process) {
	id := p.attempt.AttemptID
	if r.started[id] {
		r.fail(NothingTwice, "%s starts again, on %s", id, p.machine.name)
	}
	r.started[id] = true
	if a := r.attempts[id]; a == nil || a.Node != p.machine.name {
		r.fail(NothingLost, "%s starts on %s without being stored", id, p.machine.name)
	}
	for earlier := taskOf(id); earlier.Number < id.Number; earlier.Number++ {
		if a := r.attempts[earlier]; a != nil && a.State == dispatch.Succeeded {
			r.fail(NothingTwice, "%s starts after the success of %s was stored", id, earlier)
		}
	}
	if required := p.attempt.Spec.Requires; len(required) > 0 && required[0] != p.machine.name {
		r.fail(HardRules, "%s starts on %s, and requires %s", id, p.machine.name, required[0])
	}
	r.checkAlone(p)
	r.checkNeeds(id)
}

// checkAlone sees that no other attempt at a command runs. Waiting for a file twice does no harm.
func (r *referee) checkAlone(p *process) {
	for _, m := range r.machines {
		for _, other := range m.processes {
			if a := other.attempt; a != nil && taskOf(a.AttemptID) == taskOf(p.attempt.AttemptID) && a.Spec.WaitFor == "" && !r.disowned[other] {
				r.fail(NothingTwice, "%s starts while %s runs on %s", p.name, other.name, m.name)
			}
		}
	}
}

func (r *referee) checkNeeds(id dispatch.AttemptID) {
	tasks := r.operator.runs[slices.IndexFunc(r.operator.runs, func(other *run) bool { return other.id == id.Run })].workflow.Tasks
	named := func(name string) *dispatch.Task {
		return &tasks[slices.IndexFunc(tasks, func(t dispatch.Task) bool { return t.Name == name })]
	}
	for _, need := range named(id.Task).Needs {
		for index := range max(named(need).Count, 1) {
			if r.succeeded[dispatch.AttemptID{Run: id.Run, Task: need, Index: index}] == 0 {
				r.fail(HardRules, "%s starts before %s[%d] has succeeded", id, need, index)
			}
		}
	}
}

func (r *referee) exited(p *process, how ending) {
	if p.attempt != nil && how == succeeded {
		r.succeeded[taskOf(p.attempt.AttemptID)]++
	}
}
