package web

import (
	"maps"
	"net/url"
	"slices"

	"github.com/ballast/ballast/failover"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/render"
)

type clusterBody struct {
	Answer   answer
	Tiles    []tile
	View     *view
	Checks   checks
	Flights  []control.Entry
	Problems []string
	// FlightsLeft and ProblemsLeft count what those lists leave out.
	FlightsLeft, ProblemsLeft int
}

func (d *Dashboard) clusterPage(v *visit) (*page, error) {
	p := &page{Title: "Cluster", Kind: "no nodes", Live: true}
	if len(v.status.Nodes) == 0 {
		return p, nil
	}
	r, now, err := d.seen.read(v)
	if err != nil {
		return nil, err
	}
	// The verdict is asked for second, so that it is never older than the nodes beside it.
	report, err := get[failover.Report](v, "/v1/verdict")
	if err != nil {
		return nil, err
	}
	groups := d.seen.groups(report)
	s := stillScene(now, groups)
	s.last().forecast = d.seen.forecast(v, r, now, groups)
	query := v.URL.Query()
	chosen := s.chosen(query)
	body := &clusterBody{Answer: now.verdict(report), Tiles: s.tiles(), View: s.view(query.Get("metric"), query.Get("by"), chooseSome, chosen)}
	if body.View.Loss, err = s.whatIf(v.Context(), slices.Sorted(maps.Keys(chosen))); err != nil {
		return nil, err
	}
	if body.View.Loss != nil {
		body.View.Loss.Steerable = v.admin
	}
	const mostListed = 30
	body.Checks.add(report, "")
	body.Flights, body.FlightsLeft = head(v.status.Flights, mostListed)
	body.Problems, body.ProblemsLeft = head(render.Problems(v.status), mostListed)
	p.Kind, p.Body = "cluster", body
	return p, nil
}

// chosen returns the nodes that a query fails, by name or by shelf. It passes over any that have gone.
func (s *scene) chosen(query url.Values) map[string]bool {
	chosen := map[string]bool{}
	if query.Has("clear") {
		return chosen
	}
	for _, name := range query["fail"] {
		if _, known := s.last().nodeOf[name]; known {
			chosen[name] = true
		}
	}
	if query.Has("shelf") {
		for node, title := range s.grouping(query.Get("by")).titles {
			if title == query.Get("shelf") {
				chosen[s.last().Cluster.Nodes[node].Name] = true
			}
		}
	}
	return chosen
}
