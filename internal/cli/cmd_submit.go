package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/task"
)

// How long a command bears with a server that does not answer.
const (
	// firstPatience is for one that may be the wrong one.
	firstPatience = 3 * time.Second
	// longPatience is for one that has answered, and outlasts its restart or upgrade.
	longPatience = 10 * time.Minute
)

// insist repeats a call for as long as no server is there to refuse it.
func insist[Reply any](s *session, patience time.Duration, method, path string, body any) (*Reply, error) {
	for start := time.Now(); ; {
		reply, err := call[Reply](s, method, path, body)
		if !isAbsence(err) || time.Since(start) > patience {
			return reply, err
		}
		if !s.pause() {
			return nil, err
		}
	}
}

func isAbsence(err error) bool {
	status := api.StatusOf(err)
	return err != nil && !errors.Is(err, api.ErrUntrusted) && (status == 0 || status == http.StatusServiceUnavailable)
}

// pause waits a moment before asking again, and reports whether to.
func (s *session) pause() bool {
	select {
	case <-s.ctx.Done():
		return false
	case <-time.After(200 * time.Millisecond):
		return true
	}
}

func newSubmitCommand(p Process) *cobra.Command {
	var workflow workflowOptions
	var id string
	cmd := &cobra.Command{
		Use:   "submit WORKFLOW",
		Short: "Run a workflow on a grid",
		Long: `Send a workflow to a server, and print the run's id once that is durably stored.
Only the file is sent: the programs that its tasks run must be on the nodes.
A script that may be retried should give --id, since an id runs only once.`,
		Example: `  ballast wait $(ballast submit nightly.yaml)
  ballast submit nightly.yaml --id nightly-$(date +%F)`,
	}
	workflow.addFlags(cmd)
	cmd.Flags().StringVar(&id, "id", "", "give the run this `ID`; if it has been submitted before, nothing more runs")
	return clientCommand(p, cmd, func(s *session, args []string) error {
		w, err := workflow.read(p, args[0])
		if err != nil {
			return err
		}
		if !cmd.Flags().Changed("id") {
			id = task.NewRunID(w.Name)
		} else if err := task.CheckRunID(id); err != nil {
			return fmt.Errorf("--id: %w", err)
		}
		if text, _ := json.Marshal(w); len(text) >= api.MaxWorkflow {
			return fmt.Errorf("the workflow takes more than the %d MiB that a server accepts; use `count` for tasks that are alike", api.MaxWorkflow>>20)
		}
		run, err := insist[dispatch.Summary](s, firstPatience, http.MethodPut, pathOf("runs", id), w)
		switch {
		case isAbsence(err):
			return fmt.Errorf("%w; to try again with no risk of a second run, add --id %s", err, id)
		case err != nil:
			return err
		case s.json:
			return writeJSON(p.Out, run)
		}
		_, err = fmt.Fprintln(p.Out, id)
		return err
	})
}

func addAllFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("all", false, "print long lists in full")
	return cmd
}

func newWaitCommand(p Process) *cobra.Command {
	return clientCommand(p, addAllFlag(&cobra.Command{
		Use:   "wait RUN",
		Short: "Wait for a run to end",
		Long: `Wait for a run to end, through restarts of the server, and print it. Ctrl-C stops
only the waiting.

Exit codes: 0 if every task succeeded, 1 if not, 2 if there is no answer.`,
		Args: takes(1, 1, "a run's id"),
	}), func(s *session, args []string) error {
		status, err := s.awaitRun(args[0])
		if err != nil {
			return err
		}
		return cmp.Or(s.printRun(status), verdictOf(status))
	})
}

func (s *session) awaitRun(id string) (*dispatch.Status, error) {
	ticker := render.Ticker{Err: s.stderr()}
	defer ticker.Clear()
	hold := "30"
	if ticker.Err.Live {
		hold = "0.25"
	}
	for patience, wait := firstPatience, "0"; ; patience, wait = longPatience, hold {
		p, err := insist[api.Progress](s, patience, http.MethodGet, pathOf("runs", id)+"/progress?wait="+wait, nil)
		if err != nil {
			return nil, err
		}
		if p.State.Ended() {
			// It may have been resumed in between.
			if status, err := insist[dispatch.Status](s, longPatience, http.MethodGet, pathOf("runs", id), nil); err != nil || status.State.Ended() {
				return status, err
			}
		}
		var doing []render.Activity
		for _, q := range p.Queue[:min(len(p.Queue), 2)] {
			doing = append(doing, render.Activity{Label: q.Task, Since: q.Since, Note: "is queued; " + q.Reason})
		}
		for _, a := range p.Running {
			doing = append(doing, render.Activity{Label: render.TaskLabel(a.Task, a.Index, a.Index > 0), Since: a.Started, Note: "on " + a.Node})
		}
		ticker.Draw(p.Summary, doing, p.Now)
	}
}

func (s *session) printRun(status *dispatch.Status) error {
	var hints []string
	for _, t := range status.Tasks {
		if t.State == dispatch.Failed && t.Attempts > 0 {
			hint := fmt.Sprintf("For its output: ballast logs %s %s", status.ID, quoteForShell(t.Name))
			if t.Index > 0 {
				hint += fmt.Sprintf(" --index %d", t.Index)
			}
			hints = append(hints, hint)
			break
		}
	}
	if status.State.Ended() && status.State != dispatch.Succeeded {
		hints = append(hints, "To run only what did not succeed: ballast resume "+status.ID)
	}
	return (&reportOptions{s.json, s.all}).print(s.Process, status, hints...)
}

func quoteForShell(word string) string {
	if task.CheckRunID(word) == nil {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func newRunsCommand(p Process) *cobra.Command {
	return clientCommand(p, addAllFlag(&cobra.Command{
		Use: "runs [RUN]", Short: "List the runs of a grid, or show one", Args: takes(0, 1, "at most one run's id"),
	}), func(s *session, args []string) error {
		if len(args) == 0 {
			return show(s, http.MethodGet, "/v1/runs", nil, func(screen render.Screen, runs *api.Runs) error {
				return render.Runs(screen, runs.Runs, time.Now())
			})
		}
		status, err := call[dispatch.Status](s, http.MethodGet, pathOf("runs", args[0]), nil)
		if err != nil {
			return err
		}
		return s.printRun(status)
	})
}

func newCancelCommand(p Process) *cobra.Command {
	return clientCommand(p, &cobra.Command{
		Use: "cancel RUN", Short: "Stop a run", Args: takes(1, 1, "a run's id"),
		Long: `Stop a run. Its running tasks get TERM and, after their grace period, KILL.
ballast wait returns once they have ended.`,
	}, func(s *session, args []string) error {
		return show(s, http.MethodPost, pathOf("runs", args[0])+"/cancel", nil, render.Cancelled)
	})
}

func newResumeCommand(p Process) *cobra.Command {
	var how api.Resumption
	cmd := &cobra.Command{Use: "resume RUN", Short: "Run again what did not succeed in a run", Args: takes(1, 1, "a run's id")}
	cmd.Flags().BoolVar(&how.Force, "force", false, "go ahead even if a lost task may still be running, or the run comes from a backup")
	return clientCommand(p, cmd, func(s *session, args []string) error {
		run, err := call[api.Progress](s, http.MethodGet, pathOf("runs", args[0])+"/progress", nil)
		if err != nil {
			return err
		}
		how.Round = run.Round + 1
		return show(s, http.MethodPost, pathOf("runs", args[0])+"/resume", how, render.Resumed)
	})
}
