package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/journal"
)

// folder is a data folder. Several processes may use one at once: each run has a folder and a lock
// of its own, and the history has a lock.
type folder string

// runsKept bounds the runs, with their logs, that are kept for reading and resuming.
const runsKept = 100

func (f folder) runs() string { return filepath.Join(string(f), "runs") }

// record is a line of a run's journal, and has one of its fields set.
type record struct {
	Workflow string              `json:"workflow,omitempty"`
	Run      *dispatch.RunRecord `json:"run,omitempty"`
	Attempt  *dispatch.Attempt   `json:"attempt,omitempty"`
	Note     *dispatch.Note      `json:"note,omitempty"`
}

func recordsOf(c *dispatch.Changes) []record {
	records := make([]record, 0, len(c.Attempts)+len(c.Notes)+len(c.Runs))
	// A run's record comes first when it opens a round, and last when it closes one, so that every
	// prefix of the journal makes sense.
	for i := range c.Runs {
		if c.Runs[i].State == dispatch.Running {
			records = append(records, record{Run: &c.Runs[i]})
		}
	}
	for i := range c.Attempts {
		records = append(records, record{Attempt: &c.Attempts[i]})
	}
	for i := range c.Notes {
		records = append(records, record{Note: &c.Notes[i]})
	}
	if n := len(c.Runs); n > 0 && c.Runs[n-1].State != dispatch.Running {
		records = append(records, record{Run: &c.Runs[n-1]})
	}
	return records
}

const journalName = "journal.jsonl"

// lockRun returns nil if another process has the run.
func (f folder) lockRun(id string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(f.runs(), id, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return lock, nil
}

// saved gathers a run's records for a workflow that may have been edited since.
func saved(w *dispatch.Workflow, records []record) (dispatch.Saved, error) {
	sizes := make(map[string]int, len(w.Tasks))
	for _, t := range w.Tasks {
		sizes[t.Name] = max(t.Count, 1)
	}
	s := dispatch.Saved{Workflow: w}
	for _, r := range records {
		switch {
		case r.Workflow != "" && r.Workflow != w.Name:
			return s, fmt.Errorf("it is a run of the workflow %q, not of %q", r.Workflow, w.Name)
		case r.Run != nil:
			s.Run = *r.Run
		case r.Note != nil:
			s.Notes = append(s.Notes, *r.Note)
		case r.Attempt != nil && r.Attempt.Index < sizes[r.Attempt.Task]:
			s.Attempts = append(s.Attempts, *r.Attempt)
		}
	}
	if s.Run.ID == "" {
		return s, errors.New("it never started")
	}
	return s, nil
}

// updateHistory lays newer histories over the stored ones, and returns them all.
func (f folder) updateHistory(newer []dispatch.History, now time.Time) (all []dispatch.History, err error) {
	lock := flock.New(filepath.Join(string(f), "history.lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	j, all, err := journal.Open[dispatch.History](filepath.Join(string(f), "history.jsonl"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	if len(newer) == 0 {
		return all, nil
	}
	replaced := make(map[[2]string]bool, len(newer))
	for _, h := range newer {
		replaced[[2]string{h.Workflow, h.Task}] = true
	}
	all = append(slices.DeleteFunc(all, func(h dispatch.History) bool {
		return replaced[[2]string{h.Workflow, h.Task}] || now.Sub(h.Updated) > dispatch.HistoryKept
	}), newer...)
	return all, j.Replace(all)
}

// prune removes the oldest runs that no process has. It touches only folders that hold a journal.
func (f folder) prune() error {
	entries, err := os.ReadDir(f.runs())
	if err != nil || len(entries) <= runsKept {
		return err
	}
	written := map[string]time.Time{}
	var ids []string
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(f.runs(), entry.Name(), journalName)); err == nil {
			ids, written[entry.Name()] = append(ids, entry.Name()), info.ModTime()
		}
	}
	slices.SortFunc(ids, func(a, b string) int { return written[b].Compare(written[a]) })
	for _, id := range ids[min(len(ids), runsKept):] {
		if lock, _ := f.lockRun(id); lock != nil { // it may be running, or another may have pruned it
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.runs(), id)), lock.Close())
		}
	}
	return err
}
