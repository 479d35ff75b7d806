package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/web"
	"github.com/ballast/ballast/internal/words"
	"github.com/ballast/ballast/plan"
)

const usualPlanTime = 5 * time.Second

type planOptions struct {
	searchOptions
	out      string
	html     htmlValue
	drain    []string
	maxMoves countValue
	seed     uint64
	// undrained is the cluster as it was first read, if --drain has changed it since.
	undrained *cluster.Cluster
}

func newPlanCommand(p Process) *cobra.Command {
	var opts planOptions
	cmd := &cobra.Command{
		Use:   "plan SOURCE...",
		Short: "Place what is missing, repair broken rules, and balance",
		Long: `Work out the steps that place what is missing, repair broken rules, restore the
failover reserve and even out the load. Nothing is carried out. Ctrl-C prints
the best plan so far.

` + sourceHelp + `

Exit codes: 0 if the plan leaves nothing unplaced or broken, 1 if it does,
2 for bad usage or input.`,
		Example: `  ballast plan cluster.yaml
  ballast plan RVTools_export.xlsx settings.yaml --max-moves 10
  ballast plan cluster.yaml --drain node3 --out after.yaml`,
		Args: needSources,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("out") && opts.out == "" {
				return errors.New("--out: the file name is empty")
			}
			return runPlan(cmd.Context(), p, &opts, args)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.out, "out", "", "write the cluster as it is after the plan to `FILE`")
	opts.html.addTo(cmd)
	opts.addPlanFlags(flags)
	return cmd
}

func (o *planOptions) addPlanFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.drain, "drain", nil, "empty this `NODE`; may be repeated")
	flags.Var(&o.maxMoves, "max-moves", "use at most N steps")
	flags.Uint64Var(&o.seed, "seed", 0, "pick among equally good plans by `N`")
	o.addFlags(flags, usualPlanTime)
}

func (o *planOptions) makePlan(ctx context.Context, p Process, c *cluster.Cluster) (*plan.Plan, error) {
	s := startSearch(ctx, p, o.timeFor(c), "planning")
	defer s.finish()
	made, err := plan.Make(s.ctx, c, plan.Options{
		MaxMoves:  o.maxMoves.count,
		Seed:      o.seed,
		Undrained: o.undrained,
		Progress:  func(at plan.Progress) { s.report(render.PlanStatus(at)) },
	})
	if err == nil && o.undrained != nil {
		made.Warnings = append(made.Warnings, failbacks(o.undrained, c, made.Steps)...)
	}
	return made, err
}

// failbacks warns of the moves that a platform would undo, as it knows nothing of --drain.
func failbacks(undrained, c *cluster.Cluster, steps []plan.Step) (warnings []string) {
	priorities := map[string]map[string]int{}
	for i := range c.Services {
		priorities[c.Services[i].Name] = c.Services[i].PreferredNodes
	}
	for i, node := range c.Nodes {
		if node.State != cluster.Draining || undrained.Nodes[i].State != cluster.Up {
			continue
		}
		var returning []string
		for _, step := range steps {
			from, preferred := priorities[step.Service][node.Name]
			if to, named := priorities[step.Service][step.To]; step.From == node.Name && step.To != "" && preferred && (!named || to < from) {
				returning = append(returning, step.Service)
			}
		}
		if len(returning) > 0 {
			warnings = append(warnings, fmt.Sprintf("failback would return %s to %s, unless that is first put in maintenance on its platform", words.List(slices.Compact(returning)), node.Name))
		}
	}
	return warnings
}

func runPlan(ctx context.Context, p Process, opts *planOptions, sources []string) error {
	save, err := prepareOut(opts.out)
	if err != nil {
		return err
	}
	publish, err := opts.html.prepare(p, sources, opts.out)
	if err != nil {
		return err
	}
	c, err := opts.load(ctx, p, sources)
	if err != nil {
		return err
	}
	if err := spareSources(opts.out, sources); err != nil {
		return err
	}
	if err := opts.markDrains(c); err != nil {
		return err
	}
	result, err := opts.makePlan(ctx, p, c)
	if err != nil {
		return err
	}
	// The files come first, as a reader such as head may end the process by closing its output.
	if err := save(result.After); err != nil {
		return err
	}
	if err := publish(ctx, opts.timeFor(c), web.Report{Cluster: c, Plan: result, Warnings: slices.Concat(opts.warnings, result.Warnings)}); err != nil {
		return err
	}
	if opts.json {
		err = writeJSON(p.Out, result)
	} else {
		err = render.Plan(opts.screen(p.stdout()), c, result)
	}
	render.Warnings(opts.screen(p.stderr()), result.Warnings)
	if err == nil && !result.OK() {
		return errAnswerIsNo
	}
	return err
}

func (o *planOptions) markDrains(c *cluster.Cluster) error {
	if len(o.drain) > 0 && o.undrained == nil {
		undrained := *c
		undrained.Nodes, o.undrained = slices.Clone(c.Nodes), &undrained
	}
	for _, name := range o.drain {
		i, err := c.NodeIndex(name)
		if err != nil {
			return fmt.Errorf("--drain: %w", err)
		}
		if c.Nodes[i].State != cluster.Down {
			c.Nodes[i].State = cluster.Draining
		}
	}
	return nil
}
