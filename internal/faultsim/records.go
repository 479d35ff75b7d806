package faultsim

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/store"
	"github.com/ballast/ballast/plan"
)

// records is the referee's own reading of the store. Each map is by the end of a key.
type records struct {
	services map[string]*storedService
	replicas map[string]*storedReplica
	nodes    map[string]*struct{ Down, Quarantined bool }
	states   map[string]*struct{ Draining bool }
	flights  map[string]*control.Entry
	// apart holds the pairs of services that are kept so.
	apart    [][]string
	settings map[string]string
	runs     map[string]*dispatch.RunRecord
	attempts map[dispatch.AttemptID]*dispatch.Attempt
}

type storedService struct {
	*spec
	wanted int
}

type storedReplica struct {
	Service, Node string
	Partition     int
	Leaving       bool
}

func (r *referee) stateOf(node string) string {
	switch state := r.states[node]; {
	case state == nil:
		return "up"
	case state.Draining:
		return "draining"
	}
	return "paused"
}

func (r *referee) rivals(a, b string) bool {
	return a != b && slices.ContainsFunc(r.apart, func(pair []string) bool { return slices.Contains(pair, a) && slices.Contains(pair, b) })
}

func decode[T any](r *referee, c store.Change) *T {
	if c.Value == nil {
		return nil
	}
	value := new(T)
	if err := json.Unmarshal(c.Value, value); err != nil {
		r.fail(Sound, "%s cannot be read: %v", c.Key, err)
	}
	return value
}

func keep[K comparable, T any](in *map[K]*T, key K, value *T) {
	if *in == nil {
		*in = map[K]*T{}
	}
	if (*in)[key] = value; value == nil {
		delete(*in, key)
	}
}

// stored reads a transaction, and judges it.
func (r *referee) stored(changes []store.Change) {
	var begun []*plan.Step
	for _, c := range changes {
		if r.trace != nil && !strings.HasPrefix(c.Key, "history/") {
			r.traceChange(c)
		}
		cut := strings.LastIndexByte(c.Key, '/') + 1
		switch folder, name := c.Key[:cut], c.Key[cut:]; {
		case folder == "fleet/services/":
			r.readService(name, c)
		case folder == "fleet/replicas/":
			keep(&r.replicas, name, decode[storedReplica](r, c))
		case folder == "fleet/nodes/":
			r.readNode(name, c)
		case folder == "states/":
			keep(&r.states, name, decode[struct{ Draining bool }](r, c))
		case folder == "flights/":
			e := decode[control.Entry](r, c)
			if keep(&r.flights, name, e); e != nil {
				begun = append(begun, e.Step)
			}
		case folder == "history/" && c.Value != nil:
			r.readHistory(decode[control.Entry](r, c))
		case c.Key == "settings":
			r.settings = *decode[map[string]string](r, c)
		case c.Key == "fleet/affinities":
			r.apart = nil
			for _, a := range decode[struct{ Affinity []struct{ Apart []string } }](r, c).Affinity {
				r.apart = append(r.apart, a.Apart)
			}
		case strings.HasPrefix(folder, "grid/runs/") && name == "run":
			r.readRun(strings.Split(folder, "/")[2], decode[dispatch.Record](r, c))
		case strings.Contains(folder, "/attempt/"):
			r.readAttempt(c)
		}
	}
	for _, step := range begun {
		r.checkStep(step)
	}
}

func (r *referee) traceChange(c store.Change) {
	if strings.HasPrefix(c.Key, "grid/agents/") || strings.Contains(c.Key, "/workflow/") {
		r.log("stored %s", c.Key) // a journal's name is random, and a workflow is in the trace already
		return
	}
	r.log("stored %s = %s", c.Key, cmp.Or(strings.Join(strings.Fields(string(c.Value)), " "), "nothing"))
}

func (r *referee) readService(name string, c store.Change) {
	if r.operator.asking[name] == 0 {
		r.fail(NothingLost, "the service %s was changed unasked", name)
	}
	file := decode[struct {
		Services []struct {
			Run      []string
			Replicas int
		}
	}](r, c)
	var s *storedService
	if file != nil {
		s = &storedService{r.operator.specNamed(file.Services[0].Run[0]), file.Services[0].Replicas}
	}
	keep(&r.services, name, s)
}

func (r *referee) readNode(name string, c store.Change) {
	was, now := r.nodes[name], decode[struct{ Down, Quarantined bool }](r, c)
	switch keep(&r.nodes, name, now); {
	case now == nil:
		r.removed(name)
	case was == nil:
	case now.Down && !was.Down:
		r.saw("node declared down", name)
	case was.Down && !now.Down:
		r.saw("node back", name)
	case now.Quarantined && !was.Quarantined:
		r.saw("node quarantined", name)
	}
}

func (r *referee) readHistory(e *control.Entry) {
	if e.Step != nil {
		r.seen["step "+string(e.Outcome)+": "+string(e.Step.Action)]++
		r.seen["step to "+string(e.Step.Phase)]++
	}
	switch {
	case e.Step != nil && strings.Contains(e.Step.Reason, "the primary has failed"):
		r.seen["failing primary relieved"]++
	case strings.Contains(e.Text, "went stale"):
		r.seen["plan went stale"]++
	case strings.Contains(e.Text, "planning failed"):
		r.fail(Sound, "%s", e.Text)
	}
}

func (r *referee) readRun(id string, record *dispatch.Record) {
	if record == nil {
		r.fail(NothingLost, "the run %s was deleted", id)
		return
	}
	keep(&r.runs, id, record.Run)
}

func (r *referee) readAttempt(c store.Change) {
	record := decode[dispatch.Record](r, c)
	if record == nil {
		id, known := r.attemptAt[c.Key]
		if r.saw("attempt withdrawn", id.String()); known && r.started[id] != nil {
			r.fail(NothingLost, "%s was withdrawn after it had started", id)
		}
		delete(r.attempts, id)
		return
	}
	now := record.Attempt
	switch was := r.attempts[now.AttemptID]; {
	case was == nil || was.State == dispatch.Running:
	case was.State == dispatch.Lost && now.State == dispatch.Succeeded:
		r.saw("late success", now.String())
	default:
		r.fail(NothingLost, "%s had %s, and is now %s", now.AttemptID, was.State, now.State)
	}
	if now.State == dispatch.Succeeded && r.succeeded[taskOf(now.AttemptID)] == 0 {
		r.fail(NothingLost, "%s is stored as a success, and was none", now.AttemptID)
	}
	r.seen["attempt "+string(now.State)]++
	r.attemptAt[c.Key] = now.AttemptID
	r.tried[taskOf(now.AttemptID)] = max(r.tried[taskOf(now.AttemptID)], now.Number)
	keep(&r.attempts, now.AttemptID, now)
}
