package store

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// RestoredKey is set by a restore, and is for the next leader to delete. What agents run may then be
// newer than what is stored.
const RestoredKey = "restored"

// restoring stands in place of the format's version until a restore is complete.
const restoring = 0

var errHalfRestored = &FormatError{"a restore into this store was cut short; run ballast restore again"}

// A backup is a header and then records, as JSON values in a gzip stream, whose checksum shows
// whether it is whole.
type (
	backupHeader struct {
		Kind    string `json:"kind"`
		Version int    `json:"version"`
	}
	backupRecord struct {
		Key   string `json:"key"`
		Value []byte `json:"value"`
	}
)

const backupKind = "ballast backup"

// Backup writes all that is stored, as it stood at one moment.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	packed := gzip.NewWriter(w)
	out := json.NewEncoder(packed)
	if err := out.Encode(backupHeader{backupKind, Version}); err != nil {
		return err
	}
	err := s.Scan(ctx, "", func(key string, value []byte) error {
		if key == leaderKey || key == formatKey {
			return nil
		}
		return out.Encode(backupRecord{key, value})
	})
	if err != nil {
		return err
	}
	return packed.Close()
}

// Backup is the contents of a backup that has been found whole.
type Backup struct{ batch Batch }

// Records is the number of records in the backup.
func (b *Backup) Records() int { return len(b.batch.changes) }

// maxBackup is the most that etcd can be set up to hold.
const maxBackup = 8 << 30

// ReadBackup reads and checks a backup.
func ReadBackup(r io.Reader) (*Backup, error) {
	errOther := errors.New("this is not a Ballast backup")
	packed, err := gzip.NewReader(r)
	if err != nil {
		return nil, errOther
	}
	in := json.NewDecoder(io.LimitReader(packed, maxBackup))
	var header backupHeader
	if in.Decode(&header) != nil || header.Kind != backupKind {
		return nil, errOther
	}
	if header.Version > Version {
		return nil, fmt.Errorf("the backup has format version %d, and this Ballast reads only version %d; upgrade Ballast", header.Version, Version)
	}
	backup := &Backup{}
	for {
		record := backupRecord{Value: []byte{}}
		if err := in.Decode(&record); errors.Is(err, io.EOF) {
			return backup, nil
		} else if err != nil {
			return nil, fmt.Errorf("the backup is damaged or cut short: %w", err)
		}
		backup.batch.PutBytes(record.Key, record.Value)
		backup.batch.Mark()
	}
}

// Restore fills a store that no server has used.
func (s *Store) Restore(ctx context.Context, backup *Backup) error {
	errUsed := errors.New("this store is already in use; restore into a new --data-dir, or under a new --etcd-prefix")
	switch found, err := s.checkFormat(ctx); {
	case errors.Is(err, errHalfRestored):
	case err != nil:
		return err
	case found:
		return errUsed
	}
	t, _, err := s.stand(ctx, Leader{})
	if err != nil {
		return err
	} else if t == nil {
		return errUsed
	}
	defer t.Resign()
	var first, last Batch
	first.Put(formatKey, restoring)
	const afterAllKeys = "\xff"
	first.DeleteRange("", formatKey)
	first.DeleteRange(formatKey+"\x00", leaderKey)
	first.DeleteRange(leaderKey+"\x00", afterAllKeys)
	last.Put(RestoredKey, true)
	last.Put(formatKey, Version)
	for _, b := range []*Batch{&first, new(backup.batch), &last} {
		if err := t.Commit(b); err != nil {
			return err
		}
	}
	return nil
}
