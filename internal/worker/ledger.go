package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/journal"
	"github.com/ballast/ballast/internal/task"
)

// ledger holds the attempts whose results the server has yet to store.
type ledger struct {
	journal *journal.Journal[entry]
	// name tells this journal from any other that the node has had.
	name     string
	attempts map[dispatch.AttemptID]*attempt
	// lines counts the journal's entries. unsynced is set while a result may not be on disk, and
	// broken once a write has failed, after which the journal has to be written afresh.
	lines            int
	unsynced, broken bool
	// renewed is when the last report that was answered was sent.
	renewed time.Time
}

// entry is a line of the journal, and has one field set.
type entry struct {
	Name     string              `json:"name,omitempty"`
	Started  *dispatch.AttemptID `json:"started,omitempty"`
	Ended    *api.Result         `json:"ended,omitempty"`
	Reported *dispatch.AttemptID `json:"reported,omitempty"`
}

type attempt struct {
	leased, stopping bool
	stop             context.CancelCauseFunc
	// outcome is nil while it runs.
	outcome *dispatch.Outcome
}

func (a *attempt) halt(cause error) {
	if a.outcome == nil {
		a.stopping = true
		a.stop(cause)
	}
}

var errJournal = errors.New("the record of tasks cannot be written")

func (l *ledger) open(path string) error {
	j, entries, err := journal.Open[entry](path)
	if err != nil {
		return err
	}
	l.journal, l.name, l.attempts = j, rand.Text(), map[dispatch.AttemptID]*attempt{}
	for _, e := range entries {
		switch {
		case e.Started != nil: // no process outlives its agent
			l.attempts[*e.Started] = &attempt{outcome: &dispatch.Outcome{State: dispatch.Lost, Reason: "the agent was restarted while it ran", Ended: time.Now()}}
		case e.Ended != nil:
			l.attempts[e.Ended.AttemptID] = &attempt{outcome: &e.Ended.Outcome}
		case e.Reported != nil:
			delete(l.attempts, *e.Reported)
		default:
			l.name = e.Name
		}
	}
	if err := l.rewrite(); err != nil {
		return errors.Join(err, j.Close())
	}
	return nil
}

func (l *ledger) rewrite() error {
	entries := []entry{{Name: l.name}}
	for id, a := range l.attempts {
		if a.outcome == nil {
			entries = append(entries, entry{Started: &id})
		} else {
			entries = append(entries, entry{Ended: &api.Result{AttemptID: id, Outcome: *a.outcome}})
		}
	}
	if err := l.journal.Replace(entries); err != nil {
		l.broken = true
		return fmt.Errorf("%w: %w", errJournal, err)
	}
	l.lines, l.unsynced, l.broken = len(entries), false, false
	return nil
}

// write adds entries for what the ledger already holds. Whether that worked, sync says.
func (l *ledger) write(entries ...entry) {
	l.lines += len(entries)
	l.broken = l.broken || l.journal.Append(entries...) != nil
}

func (l *ledger) sync() error {
	const spareLines = 10_000 // a few megabytes
	if l.unsynced && !l.broken {
		l.unsynced, l.broken = false, l.journal.Sync() != nil
	}
	if l.broken || l.lines > 2*len(l.attempts)+spareLines {
		return l.rewrite()
	}
	return nil
}

// describe puts the attempts in a report, once their results are on disk.
func (l *ledger) describe(report *api.TaskReport) error {
	report.Journal = l.name
	for id, a := range l.attempts {
		switch {
		case a.outcome != nil:
			report.Results = append(report.Results, api.Result{AttemptID: id, Outcome: *a.outcome})
		case a.stopping:
			report.Stopping = append(report.Stopping, id)
		default:
			report.Running = append(report.Running, id)
		}
	}
	return l.sync()
}

// settle forgets the results that the server has stored, and writes down the orders that are new.
// Only those that it returns may be started.
func (l *ledger) settle(stored []api.Result, orders []task.Order) ([]task.Order, error) {
	var entries []entry
	var fresh []task.Order
	for _, o := range orders {
		if l.attempts[o.AttemptID] == nil {
			l.attempts[o.AttemptID] = &attempt{leased: o.Leased}
			entries, fresh, l.unsynced = append(entries, entry{Started: &o.AttemptID}), append(fresh, o), true
		}
	}
	for _, r := range stored {
		delete(l.attempts, r.AttemptID)
		entries = append(entries, entry{Reported: &r.AttemptID})
	}
	l.write(entries...)
	if err := l.sync(); err != nil {
		for _, o := range fresh {
			delete(l.attempts, o.AttemptID)
		}
		return nil, err
	}
	return fresh, nil
}

func (l *ledger) finish(id dispatch.AttemptID, outcome dispatch.Outcome) {
	a := l.attempts[id]
	a.stop(nil)
	a.outcome, l.unsynced = &outcome, true
	l.write(entry{Ended: &api.Result{AttemptID: id, Outcome: outcome}})
}

func (l *ledger) stopWhere(chosen func(*attempt) bool, cause error) {
	for _, a := range l.attempts {
		if chosen(a) {
			a.halt(cause)
		}
	}
}
