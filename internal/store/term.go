package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// leaseTime is how long a silent leader keeps its place. With etcd's half second to notice, another
	// leads within five.
	leaseTime = 3 * time.Second
	// renewEvery leaves room for several renewals to be lost.
	renewEvery = leaseTime / 6
	// compactEvery is how much is written between compactions. Old values then take at most twice
	// that, of etcd's quota of 2 GiB.
	compactEvery = 16 << 20
	// changeOverhead is about what etcd keeps for a change beside its key and value.
	changeOverhead = 64
)

// ErrDeposed is the cause of the end of a term that this server did not end itself.
var ErrDeposed = errors.New("this server no longer leads")

// Leader says who leads.
type Leader struct {
	// ID tells a server from any other that has, or had, the same URL.
	ID  string `json:"id"`
	URL string `json:"url"`
}

// FollowLeader is [Follow] for the leader.
func (s *Store) FollowLeader(ctx context.Context, changed func(*Leader)) {
	Follow(ctx, s, leaderKey, changed)
}

// Writer is what a leader needs of its [Term].
type Writer interface {
	Context() context.Context
	Valid() bool
	Resign()
	Commit(*Batch) error
}

// Term is one server's time as the leader. It is safe for concurrent use.
type Term struct {
	store *Store
	ctx   context.Context
	end   context.CancelCauseFunc
	lease clientv3.LeaseID
	// revision is that at which the leader's key was made. Every write is conditional on it.
	revision int64
	// validUntil is no later than the end of the lease. It is nil if there is no lease.
	validUntil atomic.Pointer[time.Time]

	compaction sync.Mutex
	written    int
	compactTo  int64
}

// Campaign waits until this server leads. The term lasts until the context ends, a write fails or
// the lease lapses; call [Term.Resign] then.
func (s *Store) Campaign(ctx context.Context, self Leader) (*Term, error) {
	for {
		if _, err := s.checkFormat(ctx); err != nil {
			return nil, err
		}
		t, seen, err := s.stand(ctx, self)
		if err != nil {
			return nil, err
		}
		if t == nil {
			s.awaitChange(ctx, leaderKey, seen)
			continue
		}
		// The last leader may have been a newer one.
		found, err := s.checkFormat(ctx)
		if err == nil && !found {
			var b Batch
			b.Put(formatKey, Version)
			err = t.Commit(&b)
		}
		if err != nil {
			t.Resign()
			return nil, err
		}
		return t, nil
	}
}

// stand takes the leader's place if it is free. Otherwise it returns a revision at which it was not.
func (s *Store) stand(ctx context.Context, self Leader) (*Term, int64, error) {
	limit := leaseTime
	if s.embedded != nil {
		limit = patience // there is no other member to ask, only a disk to wait for
	}
	asking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	t, key := &Term{store: s}, s.prefix+leaderKey
	if s.embedded != nil {
		// The folder's lock already rules out a rival, so there is no lease to wait out or to lose.
		if _, err := s.client.Delete(asking, key); err != nil {
			return nil, 0, fmt.Errorf("writing to the store: %w", err)
		}
	} else {
		if reply, err := s.get(asking, key); err != nil {
			return nil, 0, err
		} else if len(reply.Kvs) > 0 {
			return nil, reply.Header.Revision, nil
		}
		t.validUntil.Store(new(time.Now().Add(leaseTime)))
		lease, err := s.client.Grant(asking, int64(leaseTime/time.Second))
		if err != nil {
			return nil, 0, fmt.Errorf("asking etcd for a lease: %w", err)
		}
		t.lease = lease.ID
	}
	value, _ := json.Marshal(self) // strings cannot fail
	reply, err := s.client.Txn(asking).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, string(value), clientv3.WithLease(t.lease))).Commit()
	if err != nil {
		return nil, 0, fmt.Errorf("writing to etcd: %w", err)
	}
	if !reply.Succeeded {
		return nil, reply.Header.Revision, nil
	}
	t.revision, t.compactTo = reply.Header.Revision, reply.Header.Revision
	t.written = compactEvery // or terms that are each too short would never compact
	t.ctx, t.end = context.WithCancelCause(ctx)
	if t.lease != clientv3.NoLease {
		go t.renew()
	}
	return t, 0, nil
}

func (t *Term) renew() {
	for ; t.Valid(); pause(t.ctx, renewEvery) {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(t.ctx, 2*renewEvery)
		if _, err := t.store.client.KeepAliveOnce(ctx, t.lease); err == nil {
			t.validUntil.Store(new(sent.Add(leaseTime)))
		}
		cancel()
	}
}

// Context ends with the term, and gives the cause.
func (t *Term) Context() context.Context { return t.ctx }

// Valid reports whether no other server can be leading yet. It is for what a leader promises
// without writing.
func (t *Term) Valid() bool {
	if until := t.validUntil.Load(); until != nil && time.Until(*until) <= 0 {
		t.end(fmt.Errorf("%w: its lease in etcd lapsed", ErrDeposed))
	}
	return t.ctx.Err() == nil
}

// Resign ends the term, and lets another server lead at once.
func (t *Term) Resign() {
	t.end(nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), leaseTime)
	defer cancel()
	if t.lease != clientv3.NoLease {
		_, _ = t.store.client.Revoke(ctx, t.lease) // failing that, it runs out
	}
}

// Commit stores a batch durably, and empties it. If it fails, some groups may have been stored, so
// the term ends: the next starts from what is really there.
func (t *Term) Commit(b *Batch) error {
	if err := b.Drain(maxChanges, t.commit); err != nil {
		t.end(err)
		return context.Cause(t.ctx)
	}
	return nil
}

func (t *Term) commit(changes []Change) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	prefix := t.store.prefix
	ops := make([]clientv3.Op, len(changes))
	for i, c := range changes {
		switch {
		case c.Value != nil:
			ops[i] = clientv3.OpPut(prefix+c.Key, string(c.Value))
		case c.End != "":
			ops[i] = clientv3.OpDelete(prefix+c.Key, clientv3.WithRange(prefix+c.End))
		default:
			ops[i] = clientv3.OpDelete(prefix + c.Key)
		}
	}
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	reply, err := t.store.client.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(prefix+leaderKey), "=", t.revision)).Then(ops...).Commit()
	switch {
	case err != nil:
		return fmt.Errorf("writing to etcd: %w", err)
	case !reply.Succeeded:
		return ErrDeposed
	}
	t.account(sizeOf(changes)+len(changes)*changeOverhead, reply.Header.Revision)
	return nil
}

// account compacts once enough has been written. It stays a round behind, so that a scan which is
// under way can finish.
func (t *Term) account(bytes int, revision int64) {
	t.compaction.Lock()
	defer t.compaction.Unlock()
	if t.written += bytes; t.written < compactEvery {
		return
	}
	to := t.compactTo
	t.written, t.compactTo = 0, revision
	go func() {
		ctx, cancel := context.WithTimeout(t.ctx, patience)
		defer cancel()
		_, _ = t.store.client.Compact(ctx, to) // etcd may have done so itself; otherwise the next round will
	}()
}
