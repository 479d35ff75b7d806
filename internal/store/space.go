package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Size is that of etcd's database, in the member that answered.
type Size struct {
	Bytes int64
	// Quota is where etcd refuses writes. It is zero for one older than 3.6, which does not say.
	Quota int64
}

// Size asks etcd how full it is.
func (s *Store) Size(ctx context.Context) (Size, error) {
	member := s.client.Maintenance
	if s.embedded == nil {
		// The client's own would dial a named member anew. This asks any that is connected.
		member = clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(s.client, s.client.ActiveConnection()), s.client)
	}
	status, err := member.Status(ctx, "")
	if err != nil {
		return Size{}, err
	}
	return Size{status.DbSize, status.DbSizeQuota}, nil
}

// A compaction walks all keys, so more is written between two of them in a larger store. Old values
// take at most twice that amount, and etcd uses their room again, so its file needs no defragmenting.
const (
	leastBetween, mostBetween = 1 << 20, 16 << 20
	betweenPerKey             = 64
	// changeOverhead is about what etcd keeps for a change beside its key and value.
	changeOverhead = 64
)

// compaction paces those of a term. The first is due at once, or terms that are each too short would have none.
type compaction struct {
	sync.Mutex
	written, due int
	// to is the revision for the next. It stays a round behind, so that a scan which is under way can finish.
	to int64
}

// account compacts once enough has been written.
func (t *Term) account(changes []Change, revision int64) {
	c := &t.compaction
	c.Lock()
	defer c.Unlock()
	if c.written += sizeOf(changes) + len(changes)*changeOverhead; c.written >= c.due {
		go t.compact(c.to)
		c.written, c.due, c.to = 0, mostBetween, revision
	}
}

func (t *Term) compact(to int64) {
	s := t.store
	if err := s.compact(t.ctx, to); err != nil && t.ctx.Err() == nil {
		s.log.Warn("etcd keeps old values, and will fill up unless this passes or it compacts itself", "cause", err)
	}
	if all, err := s.get(t.ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()); err == nil {
		t.compaction.Lock()
		defer t.compaction.Unlock()
		t.compaction.due = int(min(max(all.Count*betweenPerKey, leastBetween), mostBetween))
	}
}

func (s *Store) compact(ctx context.Context, to int64, opts ...clientv3.CompactOption) error {
	_, err := insist(ctx, s, func(ctx context.Context) (*clientv3.CompactResponse, error) {
		return s.client.Compact(ctx, to, opts...)
	})
	if err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return fmt.Errorf("compacting: %w", err)
}

var errFull = errors.New("etcd has passed its quota, and refuses writes")

// reclaim makes room in an etcd that has passed its quota. No server can lead then, so none would
// ever compact. The rest is for the operator of an outside etcd, as it stalls each member in turn.
func (s *Store) reclaim(ctx context.Context) error {
	const every = time.Minute // it rewrites the whole file
	full := errFull
	if s.embedded == nil {
		full = fmt.Errorf("%w; run etcdctl defrag --cluster, and then etcdctl alarm disarm", errFull)
	}
	if time.Since(s.reclaimed) < every {
		return full
	}
	s.reclaimed = time.Now()
	now, err := s.get(ctx, s.prefix+formatKey)
	if err == nil {
		err = s.compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
	}
	if err == nil && s.embedded != nil {
		if err = s.embedded.Server.Defragment(); err == nil {
			_, err = s.client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: uint64(s.embedded.Server.MemberID()), Alarm: etcdserverpb.AlarmType_NOSPACE})
		}
		if err == nil {
			s.log.Warn("the store had passed its quota, and has been cleared of old values")
			return nil
		}
	}
	return errors.Join(full, err)
}
