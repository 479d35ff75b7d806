package fleet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/api"
)

// maxRecord keeps what is stored under one key well within what etcd takes.
const maxRecord = 512 << 10

type service struct {
	// Service has no placement.
	cluster.Service
	byteMetrics map[string]bool
	// edition names its process.
	edition string
	// placed is the service as plans see it, or nil if that must be worked out again.
	placed *cluster.Service
}

func (s *service) compare(t *service) int { return cmp.Compare(s.Name, t.Name) }

func (f *Fleet) setService(spec *cluster.Service, byteMetrics map[string]bool) *service {
	process, _ := json.Marshal(spec.Process) // strings and numbers cannot fail
	sum := sha256.Sum256(process)
	s := f.services[spec.Name]
	if s == nil {
		s = &service{}
		f.services[spec.Name] = s
	}
	*s = service{Service: *spec, byteMetrics: byteMetrics, edition: fmt.Sprintf("%x", sum[:6])}
	return s
}

// Service returns a service as it was given, or nil.
func (f *Fleet) Service(name string) *cluster.Service {
	if s := f.services[name]; s != nil {
		return new(s.Service)
	}
	return nil
}

// Check says why agents cannot run a service, or cannot change to it from the one of its name.
func (f *Fleet) Check(s *cluster.Service) error {
	if err := api.CheckName(s.Name); err != nil {
		return err
	}
	old := f.services[s.Name]
	switch {
	case s.Process == nil:
		return fmt.Errorf("service %s has no command; give it one under `run`", s.Name)
	case s.Stopped:
		return fmt.Errorf("service %s: agents keep no room for what is stopped; use `replicas: 0`", s.Name)
	case old != nil && (old.Stateful != s.Stateful || old.PartitionCount() != s.PartitionCount()):
		return refuse("service %s: `stateful` and `partitions` cannot change while it runs; remove it first", s.Name)
	case len(writeFile(&cluster.Cluster{Services: []cluster.Service{*s}})) > maxRecord:
		return fmt.Errorf("service %s takes more than the limit of %d KiB", s.Name, maxRecord>>10)
	}
	return nil
}

// Alike reports whether two services would be written the same.
func Alike(a, b *cluster.Service) bool {
	return bytes.Equal(writeFile(&cluster.Cluster{Services: []cluster.Service{*a}}), writeFile(&cluster.Cluster{Services: []cluster.Service{*b}}))
}

// SameAffinities reports whether two lists hold the same affinities, in any order.
func SameAffinities(a, b []cluster.Affinity) bool {
	texts := func(list []cluster.Affinity) (all []string) {
		for _, affinity := range list {
			all = append(all, fmt.Sprintf("%#v", affinity))
		}
		slices.Sort(all)
		return all
	}
	return slices.Equal(texts(a), texts(b))
}

// Put creates or replaces a service that has passed [Fleet.Check].
func (f *Fleet) Put(spec *cluster.Service, byteMetrics map[string]bool) {
	own := map[string]bool{}
	for metric := range spec.MetricNames() {
		if byteMetrics[metric] {
			own[metric] = true
		}
	}
	file := writeFile(&cluster.Cluster{Services: []cluster.Service{*spec}, ByteMetrics: own})
	s := f.setService(spec, own)
	f.batch.PutBytes(servicesPrefix+s.Name, file)
	f.batch.Mark()
	for r := range f.replicasOf(s) {
		r.node.revise()
		f.crowded[r.node] = true
	}
	f.updating[s] = true
	f.reshape()
}

// CheckAffinities says why some affinities cannot be stored.
func CheckAffinities(affinities []cluster.Affinity) error {
	if len(writeFile(&cluster.Cluster{Affinities: affinities})) > maxRecord {
		return fmt.Errorf("the affinities take more than the limit of %d KiB", maxRecord>>10)
	}
	return nil
}

// SetAffinities replaces all affinities.
func (f *Fleet) SetAffinities(affinities []cluster.Affinity) {
	if SameAffinities(affinities, f.affinities) {
		return
	}
	f.affinities = affinities
	f.batch.PutBytes(affinitiesKey, writeFile(&cluster.Cluster{Affinities: affinities}))
	f.batch.Mark()
	f.reshape()
}

// Delete stops a service's replicas, and forgets it and its part in affinities.
func (f *Fleet) Delete(name string) {
	var kept []cluster.Affinity
	for _, a := range f.affinities {
		a.Services = slices.DeleteFunc(slices.Clone(a.Services), func(member string) bool { return member == name })
		if len(a.Services) > 1 {
			kept = append(kept, a)
		}
	}
	f.SetAffinities(kept)
	s := f.services[name]
	for r := range f.replicasOf(s) {
		f.dismiss(r)
		f.batch.Mark()
	}
	delete(f.services, name)
	delete(f.updating, s)
	f.batch.Delete(servicesPrefix + name)
	f.batch.Mark()
	f.reshape()
}

func (f *Fleet) replicasOf(s *service) iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for index := range s.PartitionCount() {
			if p := f.partitions[partitionKey{s.Name, index}]; p != nil && slices.ContainsFunc(p.replicas, func(r *replica) bool { return !yield(r) }) {
				return
			}
		}
	}
}

// update restarts a service's replicas with its present process: one at a time, primaries last, and
// only while all that have it are ready. So a broken command takes down one replica.
func (f *Fleet) update(s *service) {
	var secondary, primary *replica
	waiting := false
	for r := range f.replicasOf(s) {
		switch {
		case r.Leaving || r.node.Down:
		case r.Edition == s.edition:
			waiting = waiting || !r.ready() || r.status.Edition != s.edition
		case r.current() && r.status.State != api.Ready:
			f.renew(r, s) // it has nothing to lose
			waiting = true
		case r.Primary:
			primary = r
		default:
			secondary = r
		}
	}
	if next := cmp.Or(secondary, primary); next != nil && !waiting {
		f.renew(next, s)
	}
}

func (f *Fleet) renew(r *replica, s *service) {
	r.Edition = s.edition
	f.order(r)
	f.batch.Mark()
}
