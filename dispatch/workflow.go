package dispatch

import (
	"time"
)

// Workflow is a graph of tasks. It must not change once it has been submitted.
type Workflow struct {
	Name string `json:"name"`
	// ServiceLevel is DefaultLevel if empty.
	ServiceLevel string `json:"serviceLevel,omitempty"`
	// Env and Dir apply to every task that does not say otherwise.
	Env   map[string]string `json:"env,omitempty"`
	Dir   string            `json:"dir,omitempty"`
	Tasks []Task            `json:"tasks"`
}

// Task is a command or an event wait, or an array of them.
type Task struct {
	Name string `json:"name"`
	// Needs names the tasks that must all have succeeded before this one is queued.
	Needs []string `json:"needs,omitempty"`
	// Requires names the resources that a node must offer.
	Requires []string `json:"requires,omitempty"`
	// Run is a program and its arguments. With an Image it may be empty, for the image's own.
	Run []string `json:"run,omitempty"`
	// WaitFor makes the task an event wait, which succeeds when this file exists.
	WaitFor string `json:"waitFor,omitempty"`
	// Image sends the task to a node that runs containers.
	Image string `json:"image,omitempty"`
	// Count is the size of an array. Zero is a single task.
	Count int               `json:"count,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	Dir   string            `json:"dir,omitempty"`
	// Load is what the task declares that it needs. It starts only where that is free.
	Load Load `json:"load,omitzero"`
	// Limits are enforced where a node can.
	Limits Load `json:"limits,omitzero"`
	// Timeout bounds each attempt, and Grace the time from TERM to KILL.
	Timeout time.Duration `json:"timeout,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
	Retries int           `json:"retries,omitempty"`
	// Preemptible lets the task borrow the failover reserve, and be stopped when that is needed.
	Preemptible bool `json:"preemptible,omitempty"`
}

// Limits on a workflow. They keep a slip such as an extra zero from exhausting memory.
const (
	// MaxTasks counts each element of an array.
	MaxTasks = 1_000_000
	// MaxEntries bounds the list of tasks, where an array is one entry.
	MaxEntries = 100_000
	MaxNeeds   = 1_000_000
	MaxRetries = 100
	// MaxEventWaits bounds those on one node at once, each of which is polled. More wait their turn.
	MaxEventWaits = 10_000
	// MaxNameLength leaves room, in the name of a file, for an index and an attempt's number.
	MaxNameLength = 200
	// MaxArgument is the longest argument or variable that Linux passes to a program.
	MaxArgument = 128<<10 - 1
)

// Size counts a workflow's tasks, with each element of an array.
func (w *Workflow) Size() int {
	size := 0
	for i := range w.Tasks {
		size += w.Tasks[i].size()
	}
	return size
}

func (t *Task) size() int { return max(t.Count, 1) }

func (t *Task) isEvent() bool { return t.WaitFor != "" }

// Shell makes the arguments that run a script in a shell.
func Shell(script string) []string { return []string{"/bin/sh", "-c", script} }
