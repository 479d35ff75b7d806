package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Saved is what is stored of one run.
type Saved struct {
	Workflow *Workflow
	// Records may be in any order, except that one comes after any that it replaces.
	Records []Record
}

// Restore takes up stored runs. Attempts that were running are taken to be running still, and
// queued tasks keep the time that they have waited. Give it the settings and histories first.
func (d *Dispatcher) Restore(runs []Saved, now time.Time) error {
	d.now = now
	var ready []arrival
	for _, saved := range runs {
		r, err := d.replay(saved)
		if err != nil {
			return err
		}
		ready = append(ready, d.derive(r)...)
	}
	d.admit(ready)
	return nil
}

// Outdate says that the runs were restored from old records, such as a backup, so that any task
// which had not succeeded may have run since. Attempts that are running can still end. No other starts
// until its run is resumed: those tasks fail, for the reason given.
func (d *Dispatcher) Outdate(reason string, now time.Time) {
	d.now = now
	for _, r := range d.runsInOrder() {
		if r.State == Succeeded || r.Outdated {
			continue
		}
		d.note(r, Note{Text: reason, Refusal: r.State == Running && !r.Cancelled})
		r.Outdated = true
		d.record(Record{Run: new(r.RunRecord)})
		d.derive(r)
	}
}

func (d *Dispatcher) replay(saved Saved) (*run, error) {
	var latest *RunRecord
	var attempts []*Attempt
	var notes []Note
	for _, record := range saved.Records {
		switch {
		case record.Run != nil:
			latest = record.Run
		case record.Attempt != nil:
			attempts = append(attempts, new(*record.Attempt))
		case record.Note != nil:
			notes = append(notes, *record.Note)
		case record.Withdrawn != nil:
			attempts = slices.DeleteFunc(attempts, func(a *Attempt) bool { return a.AttemptID == *record.Withdrawn })
		}
	}
	if latest == nil {
		return nil, errors.New("the run has no record of its own")
	}
	r, err := d.newRun(*latest, saved.Workflow)
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", latest.ID, err)
	}
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Compare(a.Number, b.Number) })
	r.notes = notes
	return r, d.replayAttempts(attempts)
}

func (d *Dispatcher) replayAttempts(attempts []*Attempt) error {
	slices.SortStableFunc(attempts, func(a, b *Attempt) int { return cmp.Compare(a.Number, b.Number) })
	for _, a := range attempts {
		t := d.taskOf(a.AttemptID)
		if t == nil || a.Number < 1 || a.Number > len(t.attempts)+1 {
			return fmt.Errorf("attempt %s is not in its workflow, or follows none", a.AttemptID)
		}
		t.attempts = append(t.attempts[:a.Number-1], a)
	}
	for _, a := range attempts {
		if t := d.taskOf(a.AttemptID); t.last() == a && a.State == Running {
			d.occupy(t, d.nodeNamed(a.Node), t.group.demand(), false)
		}
	}
	return nil
}
