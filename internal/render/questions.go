package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/failover"
	"github.com/ballast/ballast/internal/words"
)

// Tolerance writes how many nodes a cluster can lose. The verdict is that for its reserve.
func Tolerance(s Screen, c *cluster.Cluster, r *failover.ToleranceReport, verdict failover.Verdict) error {
	p := newPage(s, c)
	var answer string
	switch {
	case r.Failures < 0 && r.Exact:
		answer = "The cluster is short even with no failure."
	case r.Failures <= 0 && !r.Exact:
		answer = fmt.Sprintf("It is not proved that the cluster tolerates any failure, and it tolerates at most %s.", words.Number(r.AtMost))
	case r.Failures == 0:
		answer = "The cluster tolerates no node failure."
	case r.Exact:
		answer = fmt.Sprintf("The cluster tolerates the loss of %s, and no more.", anyNodes(r.Failures))
	default:
		answer = fmt.Sprintf("The cluster tolerates the loss of %s, and at most %s.", anyNodes(r.Failures), words.Number(r.AtMost))
	}
	p.hang(0, lookOf(verdict).mark(), strong.of(answer), plain.f("Its reserve is %d.", c.Settings.FailuresToSurvive()))
	next := r.Next
	if verdict == failover.Survives {
		next.Advice = "" // nothing needs doing
	}
	p.cause(&next)
	p.details(&next)
	return p.flush()
}

// Domains writes whether a cluster survives the loss of each fault domain.
func Domains(s Screen, c *cluster.Cluster, r *failover.DomainReport) error {
	p := newPage(s, c)
	p.verdict(&r.Outcome, question{loss: "any one fault domain", fatal: "the loss of one fault domain can be fatal"})
	p.heading("Fault domains")
	domains := slices.Clone(r.Domains)
	slices.SortStableFunc(domains, func(a, b failover.Domain) int { return b.Verdict.Compare(a.Verdict) })
	shown, left := first(p, domains, mostOutcomes)
	t := table{align: "llr"}
	for i := range shown {
		d := &shown[i]
		gist := p.gist(&d.Outcome)
		if d.Counterexample != nil {
			gist = d.Counterexample.Shortfall.Text // the nodes that fail go without saying
		}
		t.add(lookOf(d.Verdict).cell(), plain.of(d.Path), plain.of(words.Count(len(d.Nodes), "node")), faint.of(gist))
	}
	p.table(&t)
	p.more(2, left, "domain")
	p.details(&r.Outcome)
	return p.flush()
}

// Loss writes whether a cluster survives the loss of some nodes, and the restart plan.
func Loss(s Screen, c *cluster.Cluster, r *failover.LossReport) error {
	p := newPage(s, c)
	failed := p.some(r.Failed, 4)
	p.verdict(&r.Outcome, question{loss: failed, fatal: "the loss of " + failed + " is fatal", uncovered: len(r.Uncovered), planned: true})
	p.details(&r.Outcome)
	if len(r.Restarts) > 0 && p.outline == nil {
		p.heading("Restart plan", faint.of("("+words.Count(len(r.Restarts), "step")+")"))
		// The plan is the answer here, so only one from the loss of many nodes is cut.
		const mostRestarts = 200
		shown, left := first(p, r.Restarts, mostRestarts)
		var t table
		for _, restart := range shown {
			action := "restart"
			switch {
			case restart.Promotion:
				action = "promote"
			case restart.From == "":
				action = "start"
			}
			t.add(plain.of(action), accent.of(p.replicaName(restart.Service, restart.Partition)),
				plain.of(restart.From), plain.of("→"), plain.of(restart.To))
		}
		p.table(&t)
		p.more(2, left, "step")
	}
	p.degraded(r.Degraded, "Runs degraded")
	p.uncovered(r.Uncovered)
	return p.flush()
}

// Headroom writes how many more replicas of a load fit. The verdict says whether any does.
func Headroom(s Screen, c *cluster.Cluster, load cluster.Amounts, r *failover.HeadroomReport, verdict failover.Verdict) error {
	p := newPage(s, c)
	var sizes []string
	for _, metric := range slices.Sorted(maps.Keys(load)) {
		sizes = append(sizes, metric+" "+c.FormatAmount(metric, load[metric]))
	}
	var answer string
	switch fits := words.Count(r.Replicas, "more replica") + words.Agree(r.Replicas, " fits", " fit"); {
	case r.Unlimited:
		answer = "Any number of replicas fit"
	case r.AtMost == 0:
		answer = "No more replicas fit"
	case r.Exact:
		answer = fits
	case r.Replicas == 0:
		answer = "It is not proved that another replica fits"
	default:
		answer = fmt.Sprintf("At least %s, and at most %s", fits, words.Number(r.AtMost))
	}
	p.hang(0, lookOf(verdict).mark(), strong.of(answer),
		plain.f("(%s), with a reserve of %s kept.", strings.Join(sizes, ", "), words.Count(c.Settings.FailuresToSurvive(), "node")))
	if r.Reason != "" {
		p.say(2, plain.f("The limit: %s.", r.Reason))
	}
	if len(r.Nodes) > 0 {
		p.heading("Where they go")
		names := slices.SortedFunc(maps.Keys(r.Nodes), func(a, b string) int { return cmp.Or(r.Nodes[b]-r.Nodes[a], cmp.Compare(a, b)) })
		shown, left := first(p, names, mostNodes)
		t := table{align: "lr"}
		for _, name := range shown {
			t.add(plain.of(name), plain.of(words.Number(r.Nodes[name])))
		}
		p.table(&t)
		p.more(2, left, "node")
	}
	p.caveats()
	return p.flush()
}
