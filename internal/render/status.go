package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/failover"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/words"
)

// mostStatusRows keeps each list of a status to about a screen.
const mostStatusRows = 30

// newServerPage is a page for what a server said, which has amounts but no cluster.
func newServerPage(s Screen, byteMetrics []string) *page {
	c := &cluster.Cluster{ByteMetrics: map[string]bool{}}
	for _, metric := range byteMetrics {
		c.ByteMetrics[metric] = true
	}
	return newPage(s, c)
}

// Status writes how a server's cluster stands.
func Status(s Screen, status *api.Status) error {
	p := newServerPage(s, status.ByteMetrics)
	p.statusHeadline(status)
	p.statusNodes(status.Nodes)
	p.statusServices(status)
	if len(status.Flights) > 0 {
		p.heading("Under way")
		shown, left := first(p, status.Flights, mostStatusRows)
		t := table{}
		for _, e := range shown {
			t.add(plain.of(control.Describe(e.Step)), faint.of("since "+e.Time.Local().Format(time.TimeOnly)), faint.of(e.Step.Reason))
		}
		p.table(&t)
		p.more(2, left, "step")
	}
	p.statusBalance(status)
	if problems := Problems(status); len(problems) > 0 {
		p.heading("To look at")
		p.bullets(problems, "problem")
	}
	return p.flush()
}

// Problems lists what is unplaced or broken, and the warnings.
func Problems(status *api.Status) []string {
	var problems []string
	for _, u := range status.Unplaced {
		problems = append(problems, fmt.Sprintf("%s/%d lacks %s: %s", u.Service, u.Partition, words.Count(u.Count, "replica"), u.Reason))
	}
	for _, v := range status.Violations {
		problems = append(problems, v.Reason)
	}
	return append(problems, status.Warnings...)
}

func (p *page) statusHeadline(status *api.Status) {
	f := status.Failover
	loss := "the loss of " + anyNodes(f.Reserve)
	switch {
	case f.Verdict == failover.Survives && f.Reserve == 0:
		p.say(0, good.of("All fits,"), plain.of("and no reserve is asked for."))
	case f.Verdict == failover.Survives:
		p.say(0, good.of("Survives"), plain.of(loss+"."))
	case f.Verdict == failover.Fails:
		p.say(0, bad.of("Does not survive"), plain.of(loss+": "+f.Reason+"."))
	default:
		p.say(0, doubt.of("No verdict:"), plain.of(f.Reason+"."))
	}
	role := "carries out its plans"
	if status.Mode != cluster.Act.String() {
		role = "recommends " + words.Count(status.Recommendations, "step") + " (see ballast recommendations)"
	}
	if status.Source != "" {
		role = "watches " + status.Source + " and " + role
	}
	p.say(0, faint.f("The server at %s %s.", status.Leader, role))
}

func (p *page) statusNodes(nodes []api.Node) {
	if len(nodes) == 0 {
		return
	}
	used := map[string]bool{}
	for _, n := range nodes {
		for metric := range n.Usable {
			used[metric] = true
		}
		for metric, load := range n.Load {
			used[metric] = used[metric] || load > 0 && !cluster.IsBuiltInMetric(metric)
		}
	}
	maps.DeleteFunc(used, func(_ string, shown bool) bool { return !shown })
	const mostMetrics = 5
	metrics, _ := first(p, slices.Sorted(maps.Keys(used)), mostMetrics)
	if len(nodes) > mostStatusRows {
		nodes = slices.Clone(nodes)
		slices.SortStableFunc(nodes, func(a, b api.Node) int {
			return oneIf(a.State == "up" && a.Note == "") - oneIf(b.State == "up" && b.Note == "")
		})
	}
	t := table{align: "llr"}
	t.header(append([]string{"node", "state", "replicas"}, metrics...)...)
	shown, left := first(p, nodes, mostStatusRows)
	for _, n := range shown {
		row := []span{accent.of(n.Name), map[string]tone{"paused": doubt, "draining": doubt, "down": bad}[n.State].of(n.State), plain.of(words.Number(n.Replicas))}
		for _, metric := range metrics {
			cell := plain.of(p.cluster.FormatAmount(metric, n.Load[metric]))
			if usable, limited := n.Usable[metric]; limited {
				cell.text += " of " + p.cluster.FormatAmount(metric, usable)
			}
			row = append(row, cell)
		}
		t.add(append(row, doubt.of(n.Note))...)
	}
	p.heading("Nodes")
	p.table(&t)
	p.more(2, left, "node")
}

func (p *page) statusServices(status *api.Status) {
	if len(status.Services) == 0 {
		if status.Source == "" {
			p.blank()
			p.say(0, plain.of("There are no services yet; see ballast service apply --help."))
		}
		return
	}
	services := slices.Clone(status.Services)
	slices.SortStableFunc(services, func(a, b api.Service) int { return oneIf(a.Ready >= a.Wanted) - oneIf(b.Ready >= b.Wanted) })
	t := table{align: "lr"}
	t.header("service", "ready")
	shown, left := first(p, services, mostStatusRows)
	for _, s := range shown {
		ready := plain.f("%s of %s", words.Number(s.Ready), words.Number(s.Wanted))
		if s.Ready < s.Wanted {
			ready.tone = doubt
		}
		t.add(accent.of(s.Name), ready, plain.of(s.Problem))
	}
	p.heading("Services")
	p.table(&t)
	p.more(2, left, "service")
}

func (p *page) statusBalance(status *api.Status) {
	fired := slices.DeleteFunc(slices.Clone(status.Triggers), func(t api.TriggerSample) bool { return !t.Triggered })
	if len(fired) == 0 {
		return
	}
	p.heading("Uneven")
	var lines []string
	for _, t := range fired {
		name := t.Metric
		if among := cmp.Or(t.Subcluster, t.NodeType); among != "" {
			name += " among " + among
		}
		lines = append(lines, name+": "+t.Reason)
	}
	p.bullets(lines, "metric")
	p.say(2, faint.of(sentence(cmp.Or(status.BalancingWait, "balancing makes the moves that are worth their cost, if there are any"))))
}

// Replicas writes how the replicas of a service stand.
func Replicas(s Screen, list *api.Replicas) error {
	p := newServerPage(s, list.ByteMetrics)
	if len(list.Replicas) == 0 {
		p.say(0, plain.of("It has no replicas."))
		return p.flush()
	}
	t := table{align: "rlllr"}
	t.header("partition", "node", "role", "state", "pid", "")
	shown, left := first(p, list.Replicas, mostStatusRows)
	for _, r := range shown {
		var loads []string
		for _, metric := range slices.Sorted(maps.Keys(r.Load)) {
			if r.Load[metric] > 0 {
				loads = append(loads, metric+" "+p.cluster.FormatAmount(metric, r.Load[metric]))
			}
		}
		state, pid, note := doubt.of(string(r.State)), plain.of(""), plain.of(words.Join(loads))
		if r.State == api.Ready {
			state.tone = plain
		}
		if r.PID != 0 {
			pid = plain.f("%d", r.PID)
		}
		if r.Problem != "" && r.State != api.Ready {
			note = plain.f("failed %s: %s", words.Agree(r.Failures, "once", words.Count(r.Failures, "time")), r.Problem)
		}
		t.add(plain.of(words.Number(r.Partition)), accent.of(r.Node), plain.of(r.Role), state, pid, note)
	}
	p.table(&t)
	p.more(2, left, "replica")
	return p.flush()
}
