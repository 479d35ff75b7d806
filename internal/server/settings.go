package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/control"
	"github.com/ballast/ballast/internal/document"
)

const (
	settingsKey = "settings"
	// settingsSource is what errors call the file that changed settings are read as.
	settingsSource = "the server's settings"
	// emptyMap is the value of a metric or node type that is only listed.
	emptyMap = "{}"
	// maxSettings is a dozen for each metric that a cluster can have.
	maxSettings = 256 << 10
)

// settings are those that were changed on the server. They are kept as typed, by path, and read as
// one more cluster file, so that they mean just what they would in one.
type settings struct {
	changed map[string]string
	// merged is changed laid over base, if fresh is set.
	base, merged cluster.Settings
	fresh        bool
	// conflict says why changed could not be laid over base.
	conflict error
}

func (s *settings) current(c *cluster.Cluster, mode cluster.Mode) cluster.Settings {
	if !s.fresh || !reflect.DeepEqual(s.base, c.Settings) {
		s.base, s.fresh = c.Settings, true
		if s.merged, s.conflict = s.over(c.Settings, c.ByteMetrics); s.conflict != nil {
			s.merged, s.merged.Loop.Mode = c.Settings, cluster.Recommend
		}
		s.merged.Loop.Mode = cmp.Or(s.merged.Loop.Mode, mode)
	}
	return s.merged
}

func (s *settings) over(base cluster.Settings, byteMetrics map[string]bool) (cluster.Settings, error) {
	b, err := amend(&cluster.Cluster{Settings: base, ByteMetrics: byteMetrics}, s.changed)
	return b.Draft().Settings, err
}

// amend starts a builder with a cluster and some changed settings.
func amend(c *cluster.Cluster, changed map[string]string) (*cluster.Builder, error) {
	b := &cluster.Builder{}
	root := document.Value{Key: settingsKey, Kind: document.Map}
	for _, path := range slices.Sorted(maps.Keys(changed)) {
		insert(&root, splitPath(path, changed[path] == emptyMap), changed[path])
	}
	var file bytes.Buffer
	_ = document.WriteJSON(&file, func(yield func(document.Entry, error) bool) { yield(document.Entry{Value: root}, nil) })
	_ = b.Add("the cluster", c) // a builder returns its first error again
	return b, withoutPlace(b.ReadFile(settingsSource, &file))
}

// withoutPlace takes the line of a file that nobody wrote off an error.
func withoutPlace(err error) error {
	if err == nil || !strings.HasPrefix(err.Error(), settingsSource) {
		return err
	}
	_, cause, _ := strings.Cut(err.Error(), ": ")
	return errors.New(cause)
}

// splitPath splits at dots, but for those in the name of a metric or a node type.
func splitPath(path string, endsInName bool) []string {
	first, rest, nested := strings.Cut(path, ".")
	if !nested {
		return []string{path}
	}
	if nodeType, metric, found := strings.Cut(rest, ".metrics."); first == "nodeTypes" && found {
		return append([]string{first, nodeType}, splitPath("metrics."+metric, endsInName)...)
	}
	if dot := strings.LastIndexByte(rest, '.'); dot >= 0 && !endsInName {
		return []string{first, rest[:dot], rest[dot+1:]}
	}
	return []string{first, rest}
}

func insert(into *document.Value, path []string, text string) {
	item := into.Get(path[0])
	if item == nil {
		into.Items = append(into.Items, document.Value{Key: path[0], Kind: document.Map})
		item = &into.Items[len(into.Items)-1]
	}
	if len(path) > 1 {
		insert(item, path[1:], text)
	} else if text != emptyMap {
		item.Kind, item.Text = document.String, text
	}
}

// settingsIn returns the settings of a sound cluster file by path.
func settingsIn(file []byte) map[string]string {
	paths := map[string]string{}
	var walk func(v *document.Value, path []string)
	walk = func(v *document.Value, path []string) {
		switch listed := len(path) == 2 && path[0] == "metrics"; {
		case v.Kind == document.String || v.Kind == document.Literal:
			paths[strings.Join(path, ".")] = v.Text
		case listed && len(v.Items) == 0:
			paths[strings.Join(path, ".")] = emptyMap
		}
		for i := range v.Items {
			walk(&v.Items[i], append(path, v.Items[i].Key))
		}
	}
	if doc, err := document.Read(bytes.NewReader(file)); err == nil {
		for entry := range doc {
			if entry.Key == settingsKey {
				walk(&entry.Value, nil)
			}
		}
	}
	return paths
}

// sample is a cluster without its placement, and with a node if it has none. It is enough to check
// a change against.
func sample(c *cluster.Cluster) *cluster.Cluster {
	bare := *c
	bare.Services = slices.Clone(c.Services)
	for i := range bare.Services {
		bare.Services[i].Placement = nil
	}
	if len(c.Nodes) == 0 {
		bare.Nodes = []cluster.Node{{Name: "any", Capacity: cluster.Amounts{api.CPU: 1, cluster.Memory: 1 << 30}}}
		bare.ByteMetrics = map[string]bool{cluster.Memory: true}
		maps.Copy(bare.ByteMetrics, c.ByteMetrics)
	}
	return &bare
}

func (l *leader) getSettings() (*api.Settings, error) {
	return ask(l, func(time.Time) (*api.Settings, error) {
		c := l.snapshot()
		shown := &cluster.Cluster{Settings: c.Settings, ByteMetrics: c.ByteMetrics}
		shown.Settings.Reserve, shown.Settings.Loop = new(c.Settings.FailuresToSurvive()), spelledOut(&c.Settings.Loop)
		var file bytes.Buffer
		if err := shown.WriteJSON(&file); err != nil {
			return nil, err
		}
		reply := &api.Settings{Changed: map[string]string{}, Effective: settingsIn(file.Bytes())}
		maps.Copy(reply.Changed, l.settings.changed)
		maps.Copy(reply.Effective, l.settings.changed)
		return reply, nil
	})
}

func spelledOut(s *cluster.LoopSettings) cluster.LoopSettings {
	p := s.Pace()
	return cluster.LoopSettings{
		Mode: s.Mode, RefreshGap: &p.RefreshGap, PlacementInterval: &p.PlacementInterval, RepairInterval: &p.RepairInterval,
		BalancingInterval: &p.BalancingInterval, NodeChangeWait: &p.NodeChangeWait, NodeTimeout: &p.NodeTimeout,
		SearchTime: &p.SearchTime, StepTimeout: &p.StepTimeout, Backoff: &p.Backoff, Smoothing: &p.Smoothing, Rest: &p.Rest,
		ThrottleWindow: &p.ThrottleWindow, MaxMoves: &p.MaxMoves, MaxMoveShare: p.MaxMoveShare,
		MaxPartitionMoves: &p.MaxPartitionMoves, MaxMovesInFlight: &p.MaxMovesInFlight,
	}
}

func (l *leader) changeSettings(ctx context.Context, change *api.SettingsChange) (*api.Applied, error) {
	l.admin.Lock()
	defer l.admin.Unlock()
	bare, changed, err := l.basis()
	if err != nil {
		return nil, err
	}
	applied := &api.Applied{Changes: []string{}, Warnings: []string{}}
	for _, path := range change.Unset {
		if _, set := changed[path]; !set {
			applied.Warnings = append(applied.Warnings, fmt.Sprintf("%.80s was not set on this server", path))
		}
		delete(changed, path)
	}
	maps.Copy(changed, change.Set)
	checked, err := checkSettings(bare, changed)
	if err != nil {
		return nil, invalid(err)
	}
	if l.remote != nil && checked.Settings.Loop.Mode == cluster.Act {
		if err := l.remote.mayAct(ctx); err != nil {
			return nil, err
		}
	}
	return applied, l.do(func(now time.Time) error {
		applied.Changes = append(applied.Changes, l.storeSettings(now, changed)...)
		return nil
	})
}

// basis returns what a change starts from: the backend's cluster, and a copy of the changed settings.
func (l *leader) basis() (bare *cluster.Cluster, changed map[string]string, err error) {
	changed = map[string]string{}
	bare, err = ask(l, func(time.Time) (*cluster.Cluster, error) {
		maps.Copy(changed, l.settings.changed)
		return l.backend.Snapshot(), nil
	})
	return bare, changed, err
}

func checkSettings(bare *cluster.Cluster, changed map[string]string) (*cluster.Cluster, error) {
	size := 0
	for path, text := range changed {
		size += len(path) + len(text)
	}
	if size > maxSettings {
		return nil, fmt.Errorf("the settings take more than the limit of %d KiB", maxSettings>>10)
	}
	b, _ := amend(sample(bare), changed)
	checked, err := b.Build()
	return checked, withoutPlace(err)
}

// differences says how some settings differ from those before.
func differences(before, after map[string]string) (changes []string) {
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[path]; !kept {
			changes = append(changes, "unset "+path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[path]; !had || old != after[path] {
			changes = append(changes, fmt.Sprintf("set %s to %s", path, after[path]))
		}
	}
	return changes
}

// storeSettings takes on settings that have been checked, and says what they change.
func (l *leader) storeSettings(now time.Time, changed map[string]string) []string {
	changes := differences(l.settings.changed, changed)
	if len(changes) == 0 {
		return nil
	}
	l.settings = settings{changed: changed}
	l.batch.Put(settingsKey, changed)
	l.history.note(now, control.KindSettings, "%s", strings.Join(changes, ", "))
	l.changed(control.Reshaped)
	if c := l.snapshot(); l.fleet != nil {
		l.fleet.SetPace(now, c.Settings.Loop.Pace())
	}
	return changes
}
