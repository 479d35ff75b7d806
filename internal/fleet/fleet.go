// Package fleet is a leader's knowledge of its agents, and of what they are to run.
//
// It does no I/O and reads no clock. Each change goes into a batch, which the caller stores before
// any agent is given orders. Orders say only what should run, so a new leader carries a step on
// from what is stored, and cannot repeat it.
package fleet

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/store"
)

// The fleet's keys in the store.
const (
	nodesPrefix    = "fleet/nodes/"
	servicesPrefix = "fleet/services/"
	replicasPrefix = "fleet/replicas/"
	affinitiesKey  = "fleet/affinities"
	// timeoutKey holds the longest node timeout under which a lease may still be running.
	timeoutKey = "fleet/timeout"
	// epochKey holds the epoch of the latest primary of any partition.
	epochKey = "fleet/epoch"
)

// Fleet is a [control.Executor] for agents. It is for one goroutine at a time.
type Fleet struct {
	batch   *store.Batch
	journal control.Journal
	term    string
	pace    cluster.Pace

	// credentials gives a name for each digest. It alone may be read without the caller's lock.
	credentials sync.Map

	nodes      map[string]*node
	services   map[string]*service
	affinities []cluster.Affinity
	partitions map[partitionKey]*partition
	flights    map[uint64]*flight
	epoch      uint64

	// unsettled and updating hold the partitions and services that the next poll looks at.
	unsettled map[*partition]bool
	updating  map[*service]bool
	// crowded holds the nodes with replicas that may have yet to be admitted.
	crowded map[*node]bool
	// failing holds the primaries that have been reported to keep ending.
	failing map[uint64]*replica
	tasks   map[string]cluster.Amounts
	change  control.Change
	shape   *shape // nil once nodes or services have changed

	polled time.Time
	// gathering is until when planning waits for nodes that are about to report.
	gathering time.Time
	// restored is until when agents may run primaries that a restored store knows nothing of.
	restored time.Time
	// longestTimeout is what is stored under timeoutKey, and longestUntil when it may be lowered.
	longestTimeout time.Duration
	longestUntil   time.Time
}

// Stored is what a fleet is loaded from.
type Stored struct {
	nodes          []*nodeRecord
	services       []*json.RawMessage
	replicas       []*replicaRecord
	affinities     json.RawMessage
	longestTimeout time.Duration
	epoch          uint64
	// restored is the value of [store.RestoredKey], if there is one.
	restored uint64
}

// Read reads a fleet's records.
func Read(ctx context.Context, s store.Reader) (stored Stored, err error) {
	if stored.nodes, err = store.Load[nodeRecord](ctx, s, nodesPrefix); err != nil {
		return stored, err
	}
	if stored.services, err = store.Load[json.RawMessage](ctx, s, servicesPrefix); err != nil {
		return stored, err
	}
	if stored.replicas, err = store.Load[replicaRecord](ctx, s, replicasPrefix); err != nil {
		return stored, err
	}
	for key, into := range map[string]any{
		affinitiesKey: &stored.affinities, timeoutKey: &stored.longestTimeout, epochKey: &stored.epoch, store.RestoredKey: &stored.restored,
	} {
		if _, err := s.Get(ctx, key, into); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

// New returns the fleet of a leader that takes over now, with the flights that it inherits.
func New(now time.Time, stored Stored, flights []*control.Entry, pace cluster.Pace, batch *store.Batch, journal control.Journal) (*Fleet, error) {
	f := &Fleet{
		batch: batch, journal: journal, term: rand.Text(), polled: now, longestTimeout: stored.longestTimeout, epoch: stored.epoch,
		nodes: map[string]*node{}, services: map[string]*service{},
		partitions: map[partitionKey]*partition{}, flights: map[uint64]*flight{},
		unsettled: map[*partition]bool{}, updating: map[*service]bool{}, crowded: map[*node]bool{}, failing: map[uint64]*replica{},
	}
	f.longestUntil = now.Add(f.longestTimeout)
	f.SetPace(now, pace)
	f.gathering = now.Add(2 * f.Hold())
	// The last leader may have granted a lease just before it went.
	leasesEnd := now.Add(f.longestTimeout)
	for _, record := range stored.nodes {
		n := f.addNode(*record, leasesEnd)
		n.quarantine = leasesEnd
		if stored.restored > 0 {
			n.Quarantined, n.Down = true, false
			f.saveNode(n)
		}
	}
	if err := f.loadServices(stored); err != nil {
		return nil, store.Unfit("a stored service or affinity is damaged: " + err.Error())
	}
	replaced := map[uint64]*replica{}
	for _, record := range stored.replicas {
		if f.nodes[record.Node] == nil {
			return nil, store.Unfit(fmt.Sprintf("the store has a replica on %.80q, which is no node", record.Node))
		}
		r := f.addReplica(*record)
		replaced[r.ReplacedBy] = r
	}
	if stored.restored > 0 {
		f.restored = leasesEnd
		f.renumberPrimaries(stored)
	}
	for _, e := range flights {
		f.adopt(now, e, replaced[e.ID])
	}
	return f, nil
}

// renumberPrimaries ends a restore. Another replica may have been the primary since the backup, so
// one that gets its grant back cannot have its old epoch too.
func (f *Fleet) renumberPrimaries(stored Stored) {
	f.epoch = max(f.epoch, stored.restored)
	for _, record := range stored.replicas {
		if r := f.nodes[record.Node].replicas[record.ID]; r.Grant == held {
			f.grant(r)
			f.batch.Mark()
		}
	}
	f.batch.Put(epochKey, f.epoch)
	f.batch.Delete(store.RestoredKey)
	f.batch.Mark()
}

func (f *Fleet) loadServices(stored Stored) error {
	for _, file := range stored.services {
		c, err := readFile(*file)
		if err != nil {
			return err
		}
		for i := range c.Services {
			f.setService(&c.Services[i], c.ByteMetrics)
		}
	}
	if stored.affinities != nil {
		c, err := readFile(stored.affinities)
		if err != nil {
			return err
		}
		f.affinities = c.Affinities
	}
	return nil
}

// Services and affinities are stored as cluster files, whose format is already versioned and fixed.
func readFile(file []byte) (*cluster.Cluster, error) {
	var b cluster.Builder
	err := b.ReadFile("the store", bytes.NewReader(file))
	return b.Draft(), err
}

func writeFile(c *cluster.Cluster) []byte {
	var file bytes.Buffer
	_ = c.WriteJSON(&file) // a buffer takes anything
	return file.Bytes()
}

// SetPace applies changed settings.
func (f *Fleet) SetPace(now time.Time, pace cluster.Pace) {
	if pace.NodeTimeout < f.pace.NodeTimeout {
		f.longestUntil = later(f.longestUntil, now.Add(f.pace.NodeTimeout))
	}
	f.pace = pace
	f.storeTimeout(now)
}

func (f *Fleet) storeTimeout(now time.Time) {
	if timeout := f.pace.NodeTimeout; timeout > f.longestTimeout || timeout < f.longestTimeout && now.After(f.longestUntil) {
		f.longestTimeout = timeout
		f.batch.Put(timeoutKey, timeout)
		f.batch.Mark()
	}
}

// Hold is how long a report may wait for its reply. Several fit in a lease.
func (f *Fleet) Hold() time.Duration { return min(f.pace.NodeTimeout/6, maxHold) }

// maxHold keeps loads fresh under a long node timeout.
const maxHold = 5 * time.Second

// Poll declares silent nodes down, and takes roles, updates and flights one stage further.
func (f *Fleet) Poll(now time.Time) (control.Change, []control.Ending) {
	f.watchNodes(now)
	f.storeTimeout(now)
	var endings []control.Ending
	for _, id := range slices.Sorted(maps.Keys(f.flights)) {
		flight := f.flights[id]
		if over, failure := f.follow(now, flight); over {
			final := !flight.Live || f.services[flight.Step.Service] == nil // see undo
			endings = append(endings, control.Ending{ID: id, Failure: failure, Final: final})
			delete(f.flights, id)
			f.unsettled[flight.partition] = true
		}
		f.batch.Mark()
	}
	for _, p := range slices.SortedFunc(maps.Keys(f.unsettled), (*partition).compare) {
		f.settle(now, p)
	}
	clear(f.unsettled)
	for _, s := range slices.SortedFunc(maps.Keys(f.updating), (*service).compare) {
		f.update(s)
	}
	clear(f.updating)
	change := f.change
	f.change = control.Unchanged
	return change, endings
}

// Reshaped reports whether nodes or services have changed since the last poll.
func (f *Fleet) Reshaped() bool { return f.change == control.Reshaped }

func (f *Fleet) reshape() { f.change, f.shape = control.Reshaped, nil }

func (f *Fleet) note(now time.Time, format string, args ...any) {
	f.journal.Record(&control.Entry{Time: now, Kind: control.KindNode, Text: fmt.Sprintf(format, args...)})
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// RefusalError is the error of a request that is at odds with how the fleet stands.
type RefusalError struct{ cause string }

func (r *RefusalError) Error() string { return r.cause }

func refuse(format string, args ...any) error { return &RefusalError{fmt.Sprintf(format, args...)} }
