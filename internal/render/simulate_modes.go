package render

import (
	"github.com/ballast/ballast/internal/simulate"
	"github.com/ballast/ballast/internal/words"
)

// modes compares how the tasks of a scenario fare.
func (p *page) modes(modes []simulate.ModeReport) {
	if len(modes) == 0 {
		return
	}
	p.heading("Tasks")
	var problems reasons
	t := table{align: "lrrr"}
	t.header("mode", "finished after", "worst wait", "mean wait", "tasks")
	for _, m := range modes {
		finished, tasks := plain.of(virtualTime(m.Finished)), tally(m.Tasks)
		if m.Tasks.Open() > 0 {
			finished = doubt.of("not finished")
		}
		if m.Preempted > 0 {
			tasks += "; " + words.Count(m.Preempted, "preemption")
		}
		if m.Problem != "" {
			problems.add(string(m.Mode), m.Problem)
		}
		t.add(plain.of(string(m.Mode)), finished, plain.of(virtualTime(m.WorstWait)), plain.of(virtualTime(m.MeanWait)), plain.of(tasks))
	}
	p.table(&t)
	p.reasons(&problems)
}
