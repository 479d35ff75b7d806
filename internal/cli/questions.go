package cli

import (
	"context"
	"fmt"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/failover"
	"github.com/ballast/ballast/internal/render"
)

// question is one of the things that check can be asked.
type question func(context.Context, *cluster.Cluster) (answer, error)

// answer is a report in both its forms. Survives stands for yes, and Fails for no.
type answer struct {
	verdict  failover.Verdict
	document any
	show     func(render.Screen) error
	// check is set if that was the question, and failed names the nodes that the answer turns on.
	check  *failover.Report
	failed []string
}

// qualified starts the JSON of a report with what the source could not show.
type qualified struct {
	Caveats []string `json:"caveats"`
}

func qualify(c *cluster.Cluster) qualified { return qualified{append([]string{}, c.Caveats...)} }

// judged starts the JSON of a report that is a number, with the yes or no that it amounts to.
type judged struct {
	qualified
	Reserve int              `json:"reserve"`
	Verdict failover.Verdict `json:"verdict"`
}

func judge(c *cluster.Cluster, provedYes, provedNo bool) judged {
	j := judged{qualify(c), c.Settings.FailuresToSurvive(), failover.Unknown}
	switch {
	case provedYes:
		j.Verdict = failover.Survives
	case provedNo:
		j.Verdict = failover.Fails
	}
	return j
}

func (o *checkOptions) askReserve(ctx context.Context, c *cluster.Cluster) (answer, error) {
	report, err := failover.Check(ctx, c, failover.Options{Explain: o.explain})
	if err != nil {
		return answer{}, err
	}
	a := answer{verdict: report.Verdict, document: report, show: func(s render.Screen) error { return render.Check(s, c, report) }}
	if a.check = report; report.Counterexample != nil {
		a.failed = report.Counterexample.Failed
	}
	return a, nil
}

func askTolerance(ctx context.Context, c *cluster.Cluster) (answer, error) {
	report, err := failover.Tolerance(ctx, c, failover.Options{})
	if err != nil {
		return answer{}, err
	}
	reserve := c.Settings.FailuresToSurvive()
	document := struct {
		judged
		*failover.ToleranceReport
	}{judge(c, report.Failures >= reserve, report.AtMost < reserve), report}
	return answer{verdict: document.Verdict, document: document, show: func(s render.Screen) error {
		return render.Tolerance(s, c, report, document.Verdict)
	}}, nil
}

func askDomains(ctx context.Context, c *cluster.Cluster) (answer, error) {
	report, err := failover.CheckDomains(ctx, c)
	if err != nil {
		return answer{}, err
	}
	document := struct {
		qualified
		*failover.DomainReport
	}{qualify(c), report}
	return answer{verdict: report.Verdict, document: document, show: func(s render.Screen) error { return render.Domains(s, c, report) }}, nil
}

func (o *checkOptions) askLoss(ctx context.Context, c *cluster.Cluster) (answer, error) {
	for _, name := range o.lose {
		if _, err := c.NodeIndex(name); err != nil {
			return answer{}, fmt.Errorf("--lose: %w", err)
		}
	}
	report, err := failover.CheckLoss(ctx, c, o.lose)
	if err != nil {
		return answer{}, err
	}
	document := struct {
		qualified
		*failover.LossReport
	}{qualify(c), report}
	a := answer{verdict: report.Verdict, document: document, show: func(s render.Screen) error { return render.Loss(s, c, report) }}
	a.failed = report.Failed
	return a, nil
}

func (o *checkOptions) askFit(ctx context.Context, c *cluster.Cluster) (answer, error) {
	load, err := c.ParseLoad(o.fit)
	if err != nil {
		return answer{}, fmt.Errorf("--fit: %w", err)
	}
	if o.constraint != "" {
		if _, err := cluster.ParseConstraint(o.constraint); err != nil {
			return answer{}, fmt.Errorf("--constraint: %w", err)
		}
	}
	report, err := failover.Headroom(ctx, c, load, o.constraint, failover.Options{})
	if err != nil {
		return answer{}, err
	}
	document := struct {
		judged
		Load cluster.Amounts `json:"load"`
		*failover.HeadroomReport
	}{judge(c, report.Unlimited || report.Replicas > 0, report.AtMost == 0), load, report}
	return answer{verdict: document.Verdict, document: document, show: func(s render.Screen) error {
		return render.Headroom(s, c, load, report, document.Verdict)
	}}, nil
}
