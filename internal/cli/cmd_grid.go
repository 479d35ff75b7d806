package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/words"
)

func workflowCommands(p Process) []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(p), newSubmitCommand(p), newWaitCommand(p), newRunsCommand(p), newQueueCommand(p),
		newLogsCommand(p), newCancelCommand(p), newResumeCommand(p), newGridCommand(p),
	}
}

func newQueueCommand(p Process) *cobra.Command {
	return clientCommand(p, addAllFlag(&cobra.Command{
		Use: "queue", Short: "List the tasks that wait, in order, and say why", Args: takes(0, 0, "flags only"),
	}), func(s *session, _ []string) error {
		limit := 30
		if s.all || s.json {
			limit = dispatch.MaxEntries
		}
		return show(s, http.MethodGet, "/v1/queue?limit="+strconv.Itoa(limit), nil, render.Queue)
	})
}

const gridPaths = `  mode                     round-robin, metric or adaptive
  levels.NAME.priority     from 1, which goes first, to 10
  levels.NAME.maxWait      the wait past which a task goes to the top
  processes, runQueue, memoryPercent
                           the thresholds of every node
  nodes.NAME.processes, .runQueue, .memoryPercent, .resources, .cpuProfile
                           those of one node, in place of its agent's flags
  ignoreResources          true sends tasks to nodes whatever they require
  lease                    how long a node may be silent before its tasks are lost`

func newGridCommand(p Process) *cobra.Command {
	cmd := clientCommand(p, addAllFlag(&cobra.Command{
		Use: "grid", Short: "Show or change how tasks are dispatched", Args: noSuchCommand, SuggestionsMinimumDistance: 2,
	}), func(s *session, _ []string) error { return show(s, http.MethodGet, "/v1/grid", nil, render.Grid) })
	set := clientCommand(p, &cobra.Command{
		Use: "set PATH=VALUE...", Short: "Change the mode, service levels, thresholds or resources",
		Long:    "Change settings of the grid. They apply at once, to tasks that are queued too.\n\n" + gridPaths,
		Example: "  ballast grid set mode=metric levels.urgent.priority=1\n  ballast grid set nodes.db1.resources=sap,oracle",
		Args:    takes(1, math.MaxInt, "PATH=VALUE, such as mode=metric"),
	}, func(s *session, args []string) error {
		change := api.SettingsChange{Set: map[string]string{}}
		for _, arg := range args {
			path, value, found := strings.Cut(arg, "=")
			if !found {
				return fmt.Errorf("%.80q: give PATH=VALUE, such as mode=metric", arg)
			}
			change.Set[strings.TrimSpace(path)] = value
		}
		return show(s, http.MethodPatch, "/v1/grid", change, render.Grid)
	})
	unset := clientCommand(p, &cobra.Command{
		Use: "unset PATH...", Short: "Return settings to their defaults, or remove a service level",
		Example: "  ballast grid unset mode levels.urgent nodes.db1", Args: takes(1, math.MaxInt, "a path, such as mode"),
	}, func(s *session, args []string) error {
		return show(s, http.MethodPatch, "/v1/grid", api.SettingsChange{Unset: args}, render.Grid)
	})
	cmd.AddCommand(set, unset)
	return cmd
}

type logsOptions struct {
	index, attempt countValue
	follow         bool
}

func newLogsCommand(p Process) *cobra.Command {
	var opts logsOptions
	cmd := &cobra.Command{
		Use: "logs RUN TASK", Short: "Print a task's output", Args: takes(2, 2, "a run's id and a task's name"),
		Long:    "Print what a task has written. The log is on the node that ran it, whose agent\nmust be running.",
		Example: "  ballast logs nightly-k3x9q2mf load --index 7 --follow",
	}
	cmd.Flags().Var(&opts.index, "index", "that of element N of an array (default 0)")
	cmd.Flags().Var(&opts.attempt, "attempt", "that of attempt N (default the latest)")
	cmd.Flags().BoolVarP(&opts.follow, "follow", "f", false, "go on until the task has ended, through its retries")
	clientCommand(p, cmd, func(s *session, args []string) error {
		if s.json {
			return errors.New("--json: a log is plain text")
		}
		out := render.Log(p.stdout())
		id := dispatch.AttemptID{Run: args[0], Task: args[1], Index: *cmp.Or(opts.index.count, new(0)), Number: *cmp.Or(opts.attempt.count, new(0))}
		return errors.Join(s.copyLog(out, id, opts.follow), out.Close())
	})
	_ = cmd.Flags().MarkHidden("json") // it is there
	return cmd
}

func (s *session) copyLog(out io.Writer, id dispatch.AttemptID, follow bool) error {
	notices, oneAttempt := render.Ticker{Err: s.stderr()}, id.Number > 0
	for offset, patience := int64(0), firstPatience; ; patience = longPatience {
		query := url.Values{"task": {id.Task}, "index": {strconv.Itoa(id.Index)}, "attempt": {strconv.Itoa(id.Number)}, "offset": {strconv.FormatInt(offset, 10)}}
		log, err := insist[api.Log](s, patience, http.MethodGet, pathOf("runs", id.Run)+"/log?"+query.Encode(), nil)
		if follow && !oneAttempt && patience == longPatience && api.StatusOf(err) == http.StatusBadGateway {
			id.Number, offset, err = s.outlastNode(id, offset, err)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		if log.Offset > offset {
			notices.Say("", words.Bytes(log.Offset-offset)+" of output is no longer kept")
		}
		if _, err := out.Write(log.Data); err != nil {
			return err
		}
		switch id.Number, offset = log.Attempt, log.Next(); {
		case len(log.Data) == api.MaxLogPiece:
		case !follow && log.Attempt == 0:
			notices.Say(id.Task, "has not run")
			return nil
		case !follow, log.AttemptEnded && (oneAttempt || log.TaskEnded && log.Attempt == log.Attempts):
			return nil
		case log.AttemptEnded && log.Attempt < log.Attempts:
			id.Number, offset = id.Number+1, 0
			notices.Say(id.Task, fmt.Sprintf("attempt %d", id.Number))
		case !s.pause():
			return s.ctx.Err()
		}
	}
}

// outlastNode says where to go on in a log whose node does not answer: with the next attempt if
// there is one, and else in the same place for as long as the task has not ended.
func (s *session) outlastNode(id dispatch.AttemptID, offset int64, silence error) (int, int64, error) {
	status, err := insist[dispatch.Status](s, longPatience, http.MethodGet, pathOf("runs", id.Run), nil)
	for i := 0; err == nil && i < len(status.Tasks); i++ {
		switch t := &status.Tasks[i]; {
		case t.Name != id.Task || t.Index != id.Index:
		case t.Attempts > id.Number:
			return id.Number + 1, 0, nil
		case !t.State.Ended() && s.pause():
			return id.Number, offset, nil
		}
	}
	return 0, 0, cmp.Or(err, silence)
}
