package store

import (
	"context"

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
