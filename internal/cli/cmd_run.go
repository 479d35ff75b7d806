package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/local"
	"github.com/ballast/ballast/internal/render"
)

// workflowOptions are those of the commands that read a workflow file.
type workflowOptions struct {
	level string
}

func (o *workflowOptions) addFlags(cmd *cobra.Command) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageError(cmd, errors.New("name one workflow file, or - for standard input"))
		}
		return nil
	}
	cmd.Flags().StringVar(&o.level, "service-level", "", "use this `LEVEL` in place of the workflow's")
}

func (o *workflowOptions) read(p Process, path string) (*dispatch.Workflow, error) {
	name, in := "stdin", p.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // it was only read
		name, in = path, file
	}
	w, err := dispatch.Read(name, in)
	if err == nil {
		w.ServiceLevel = cmp.Or(o.level, w.ServiceLevel)
	}
	return w, err
}

// reportOptions say how a run is printed.
type reportOptions struct {
	json, all bool
}

func (o *reportOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print only the run, as JSON")
	cmd.Flags().BoolVar(&o.all, "all", false, "print long lists in full, and the run's log")
}

func (o *reportOptions) print(p Process, status *dispatch.Status, hints ...string) error {
	if o.json {
		return writeJSON(p.Out, status)
	}
	screen := p.stdout()
	screen.All = o.all
	return render.Run(screen, status, time.Now(), hints...)
}

// verdictOf turns the end of a run into an exit code.
func verdictOf(status *dispatch.Status) error {
	if status.State != dispatch.Succeeded {
		return errAnswerIsNo
	}
	return nil
}

type runOptions struct {
	workflow        workflowOptions
	report          reportOptions
	dataDir, resume string
	mode            string
	processes       int
	resources       []string
}

func newRunCommand(p Process) *cobra.Command {
	var opts runOptions
	cmd := &cobra.Command{
		Use:   "run WORKFLOW",
		Short: "Run a workflow on this machine",
		Long: `Run a workflow's tasks on this machine, in the folder of its file, as far as the
machine has room. No server is needed. Each result is stored as it comes, so a
run that fails or is killed can be resumed. Ctrl-C stops the tasks; a second
Ctrl-C kills them.

Exit codes: 0 if every task succeeded, 1 if not, 2 for bad usage or input.`,
		Example: `  ballast run nightly.yaml
  ballast run nightly.yaml --max-processes 4 --resource sap
  ballast run nightly.yaml --resume nightly-k3x9q2mf`,
		RunE: func(cmd *cobra.Command, args []string) error { return runWorkflow(cmd.Context(), p, &opts, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&opts.processes, "max-processes", dispatch.DefaultThresholds().Processes, "run at most `N` tasks at once")
	flags.StringArrayVar(&opts.resources, "resource", nil, "offer the resource `NAME`; may be repeated")
	flags.StringVar(&opts.mode, "mode", string(dispatch.Adaptive), "dispatch `MODE`; round-robin ignores the machine's load")
	flags.StringVar(&opts.resume, "resume", "", "run only what did not succeed in this `RUN`")
	flags.StringVar(&opts.dataDir, "data-dir", "", "keep results, logs and history in `DIR` (default ~/.local/state/ballast)")
	opts.workflow.addFlags(cmd)
	opts.report.addFlags(cmd)
	return cmd
}

func (o *runOptions) open(p Process, path string) (*local.Run, *dispatch.Workflow, error) {
	if o.processes < 1 {
		return nil, nil, errors.New("--max-processes: give a whole number from 1 up")
	}
	mode, err := dispatch.ParseMode(o.mode)
	if err != nil {
		return nil, nil, fmt.Errorf("--mode: %w", err)
	}
	resources, err := dispatch.ParseResources(o.resources...)
	if err != nil {
		return nil, nil, fmt.Errorf("--resource: %w", err)
	}
	w, err := o.workflow.read(p, path)
	if err != nil {
		return nil, nil, err
	}
	opts := local.Options{
		Workflow: w, Env: p.Environ, Mode: mode, Thresholds: dispatch.DefaultThresholds(), Resources: resources, Resume: o.resume,
	}
	opts.Thresholds.Processes = o.processes
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/") {
		path = "" // a pipe has no folder of its own
	}
	if opts.Folder, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, nil, err
	}
	if opts.DataDir = cmp.Or(o.dataDir, stateFolder(p.Environ)); opts.DataDir == "" {
		return nil, nil, errors.New("there is no home folder to keep results in; give --data-dir")
	}
	run, err := local.Open(opts)
	if errors.Is(err, dispatch.ErrUnknownLevel) {
		err = fmt.Errorf("%w %q: others than %q exist only on a server, so give --service-level %[3]s", dispatch.ErrUnknownLevel, w.ServiceLevel, dispatch.DefaultLevel)
	}
	return run, w, err
}

// stateFolder is where the XDG conventions put a program's state. It is empty if there is no home.
func stateFolder(environ []string) string {
	folder := func(key string) string {
		for _, entry := range slices.Backward(environ) {
			if value, ok := strings.CutPrefix(entry, key+"="); ok && filepath.IsAbs(value) {
				return value
			}
		}
		return ""
	}
	if state := folder("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "ballast")
	}
	home := folder("HOME")
	if home == "" {
		me, err := user.Current()
		if err != nil {
			return ""
		}
		home = me.HomeDir
	}
	return filepath.Join(home, ".local", "state", "ballast")
}

func runWorkflow(ctx context.Context, p Process, opts *runOptions, path string) error {
	run, w, err := opts.open(p, path)
	if err != nil {
		return err
	}
	ctx, stopListening := cancelOnSignal(ctx, run.Kill)
	stopWatching := func() {}
	if !opts.report.json || p.stderr().Live {
		stopWatching = watchRun(ctx, p, run, w, opts.report.json)
	}
	status, err := run.Execute(ctx)
	stopListening()
	tidyErr := run.Tidy()
	stopWatching()
	if tidyErr != nil {
		render.Warnings(p.stderr(), []string{"the task history was not updated, or old runs not removed: " + tidyErr.Error()})
	}
	if err != nil {
		return err
	}
	var hints []string
	if _, err := os.Stat(run.LogFolder()); err == nil {
		hints = append(hints, "Logs: "+run.LogFolder())
	}
	if status.State != dispatch.Succeeded {
		hints = append(hints, "To run only what did not succeed, give the same command with: --resume "+run.ID)
	}
	return cmp.Or(opts.report.print(p, status, hints...), verdictOf(status))
}

// errInterrupted is the cause with which a signal ends a context.
var errInterrupted = errors.New("interrupted")

// cancelOnSignal ends a context at the first signal to stop, and calls again at each one after it.
func cancelOnSignal(ctx context.Context, again func()) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for range signals {
			if ctx.Err() != nil {
				again()
			}
			cancel(errInterrupted)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}
