package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/document"
	"github.com/ballast/ballast/internal/fleet"
)

// needAgents refuses what only a server with agents can do.
func (l *leader) needAgents() error {
	if l.fleet == nil {
		return huma.Error409Conflict("this server watches " + l.server.Source + ", and has no agents or services of its own")
	}
	return nil
}

func serviceIndex(c *cluster.Cluster, name string) (int, error) {
	if i := slices.IndexFunc(c.Services, func(s cluster.Service) bool { return s.Name == name }); i >= 0 {
		return i, nil
	}
	names := make([]string, len(c.Services))
	for i := range c.Services {
		names[i] = c.Services[i].Name
	}
	return 0, huma.Error404NotFound(fmt.Sprintf("unknown service %.80q%s", name, document.DidYouMean(name, slices.Values(names))))
}

// proposal is a change to services that has been read, and has yet to be judged.
type proposal struct {
	services    []cluster.Service
	affinities  []cluster.Affinity
	settings    map[string]string
	byteMetrics map[string]bool
	warnings    []string
}

// propose reads a file against the cluster. Its services replace those of their names, and its
// affinities those of their names and those that are only among its services.
func propose(bare *cluster.Cluster, changed map[string]string, file *api.ServiceFile) (*proposal, error) {
	name := cmp.Or(file.Name, "the file")
	var alone cluster.Builder
	if err := alone.ReadFile(name, strings.NewReader(file.Text)); err != nil {
		return nil, err
	}
	draft, named := alone.Draft(), map[string]bool{}
	for i := range draft.Services {
		named[draft.Services[i].Name] = true
	}
	rest := sample(bare)
	rest.Services = slices.DeleteFunc(rest.Services, func(s cluster.Service) bool { return named[s.Name] })
	rest.Affinities = slices.DeleteFunc(slices.Clone(rest.Affinities), func(old cluster.Affinity) bool {
		return !slices.ContainsFunc(old.Services, func(member string) bool { return !named[member] }) ||
			slices.ContainsFunc(draft.Affinities, func(a cluster.Affinity) bool { return a.Name != "" && a.Name == old.Name || reflect.DeepEqual(a, old) })
	})
	b, _ := amend(rest, changed)
	_ = b.ReadFile(name, strings.NewReader(file.Text)) // a builder returns its first error again
	whole, err := b.Build()
	if err != nil {
		return nil, withoutPlace(err)
	}
	p := &proposal{services: draft.Services, affinities: whole.Affinities, settings: maps.Clone(changed), byteMetrics: whole.ByteMetrics}
	own := settingsIn([]byte(file.Text))
	if maps.Copy(p.settings, own); len(own)+len(draft.Services)+len(draft.Affinities) == 0 {
		return nil, fmt.Errorf("%s has no services, affinities or settings", name)
	}
	if len(draft.Nodes) > 0 || slices.ContainsFunc(draft.Services, func(s cluster.Service) bool { return len(s.Placement) > 0 }) {
		p.warnings = append(p.warnings, "the file's nodes and placements are left out: nodes come from agents, and the server places replicas")
	}
	if _, err := checkSettings(bare, p.settings); err != nil {
		return nil, err
	}
	return p, fleet.CheckAffinities(p.affinities)
}

func (l *leader) applyServices(ctx context.Context, file *api.ServiceFile) (*api.Applied, error) {
	return l.changeServices(ctx, file.Admission, func(bare *cluster.Cluster, changed map[string]string) (*proposal, error) {
		p, err := propose(bare, changed, file)
		return p, invalid(err)
	})
}

func (l *leader) scale(ctx context.Context, name string, scale *api.Scale) (*api.Applied, error) {
	return l.changeServices(ctx, scale.Admission, func(bare *cluster.Cluster, changed map[string]string) (*proposal, error) {
		if _, err := serviceIndex(bare, name); err != nil {
			return nil, err
		}
		count, _ := json.Marshal(scale.Replicas) // a string cannot fail
		var b cluster.Builder
		if b.ReadFile("", strings.NewReader(`{"services": [{"replicas": `+string(count)+`}]}`)) != nil {
			return nil, invalid(fmt.Errorf("%.40q is no number of replicas; give a whole number from 0 up, or all", scale.Replicas))
		}
		spec, err := ask(l, func(time.Time) (*cluster.Service, error) { return l.fleet.Service(name), nil })
		if err != nil {
			return nil, err
		}
		spec.Replicas = b.Draft().Services[0].Replicas
		return &proposal{services: []cluster.Service{*spec}, affinities: bare.Affinities, settings: changed, byteMetrics: bare.ByteMetrics}, nil
	})
}

func (l *leader) changeServices(ctx context.Context, how api.Admission, read func(*cluster.Cluster, map[string]string) (*proposal, error)) (*api.Applied, error) {
	if err := l.needAgents(); err != nil {
		return nil, err
	}
	l.admin.Lock()
	defer l.admin.Unlock()
	if _, err := l.read(ctx); err != nil { // until agents have reported, their loads are not known
		return nil, err
	}
	bare, changed, err := l.basis()
	if err != nil {
		return nil, err
	}
	p, err := read(bare, changed)
	if err != nil {
		return nil, err
	}
	j, err := ask(l, func(time.Time) (*judged, error) { return l.compare(p) })
	if err != nil {
		return nil, invalid(err)
	}
	applied := &api.Applied{Changes: append([]string{}, j.changes...), Warnings: append([]string{}, p.warnings...)}
	applied.Changes = append(applied.Changes, differences(changed, p.settings)...)
	if len(j.changes) > 0 {
		if err := j.after.Validate(); err != nil {
			return nil, invalid(err)
		}
		warnings, err := l.admit(ctx, j.before, j.after, how.Force || !j.grows)
		if err != nil {
			return nil, err
		}
		applied.Warnings = append(applied.Warnings, warnings...)
	}
	if how.DryRun {
		return applied, nil
	}
	return applied, l.do(func(now time.Time) error {
		// In this order, what is stored is valid after each part.
		l.storeSettings(now, p.settings)
		for _, spec := range j.services {
			l.fleet.Put(spec, p.byteMetrics)
		}
		l.fleet.SetAffinities(p.affinities)
		for _, change := range j.changes {
			l.history.note(now, control.KindService, "%s", change)
		}
		return nil
	})
}

// judged is a proposal set against the cluster. Both clusters have the proposal's settings.
type judged struct {
	before, after *cluster.Cluster
	// services holds those that are new or changed.
	services []*cluster.Service
	changes  []string
	// grows is set unless services are only scaled down, which is never refused.
	grows bool
}

func (l *leader) compare(p *proposal) (*judged, error) {
	j := &judged{before: l.snapshot()}
	merged, err := (&settings{changed: p.settings}).over(l.settings.base, p.byteMetrics)
	if err != nil {
		return nil, err
	}
	j.before.Settings = merged
	j.after = new(*j.before)
	j.after.Services, j.after.Affinities, j.after.ByteMetrics = slices.Clone(j.before.Services), p.affinities, p.byteMetrics
	index := make(map[string]int, len(j.after.Services))
	for i := range j.after.Services {
		index[j.after.Services[i].Name] = i
	}
	for i := range p.services {
		spec := &p.services[i]
		old := l.fleet.Service(spec.Name)
		spec.Placement, spec.Replicas = nil, cmp.Or(spec.Replicas, cmp.Or(old, spec).Replicas, 1)
		if err := l.fleet.Check(spec); err != nil {
			return nil, err
		}
		switch {
		case old == nil:
			j.after.Services, j.changes, j.grows = append(j.after.Services, *spec), append(j.changes, "create "+spec.Name), true
		case fleet.Alike(old, spec):
			continue
		default:
			placed := &j.after.Services[index[spec.Name]]
			placement := placed.Placement
			*placed = *spec
			placed.Placement = placement
			j.noteChange(old, spec)
		}
		j.services = append(j.services, spec)
	}
	if !fleet.SameAffinities(p.affinities, j.before.Affinities) {
		j.changes, j.grows = append(j.changes, "change the affinities"), true
	}
	return j, nil
}

func (j *judged) noteChange(old, spec *cluster.Service) {
	was, now := old.Replicas, spec.Replicas
	if old.Replicas = now; !fleet.Alike(old, spec) {
		j.changes, j.grows = append(j.changes, "change "+spec.Name), true
		return
	}
	count := func(n cluster.ReplicaCount) (int, string) {
		if n == cluster.OnEveryNode {
			return len(j.before.Nodes), "all"
		}
		return int(max(n, 0)), fmt.Sprint(int(max(n, 0)))
	}
	from, fromText := count(was)
	to, toText := count(now)
	j.changes, j.grows = append(j.changes, fmt.Sprintf("scale %s from %s to %s", spec.Name, fromText, toText)), j.grows || to > from
}

func (l *leader) removeService(name string) (*api.Applied, error) {
	if err := l.needAgents(); err != nil {
		return nil, err
	}
	l.admin.Lock()
	defer l.admin.Unlock()
	return ask(l, func(now time.Time) (*api.Applied, error) {
		if _, err := serviceIndex(l.fleet.Snapshot(), name); err != nil {
			return nil, err
		}
		l.fleet.Delete(name)
		l.history.note(now, control.KindService, "remove %s", name)
		return applied("remove " + name), nil
	})
}

func applied(changes ...string) *api.Applied {
	return &api.Applied{Changes: append([]string{}, changes...), Warnings: []string{}}
}
