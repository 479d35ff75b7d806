package grid

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/document"
)

const (
	// DefaultLease outlasts a server's restart, and still has a dead node's tasks running again within a minute.
	DefaultLease = 30 * time.Second
	// maxSettings keeps them in one record of the store, and has room for thousands of nodes.
	maxSettings = 512 << 10
)

// settings are what an operator has set, as paths such as levels.urgent.priority.
type settings struct {
	changed map[string]string
	dispatch.Settings
	lease time.Duration
	// everyNode lies under what an agent offers, and byNode over it.
	everyNode []tweak
	byNode    map[string][]tweak
}

// tweak is one setting of a node.
type tweak func(*dispatch.Node)

var (
	thresholdKeys = []string{"processes", "runQueue", "memoryPercent"}
	topKeys       = slices.Concat([]string{"mode", "lease", "ignoreResources"}, thresholdKeys, []string{"levels", "nodes"})
	nodeKeys      = slices.Concat(thresholdKeys, []string{"resources", "cpuProfile"})
)

func parseSettings(changed map[string]string) (settings, error) {
	s := settings{changed: changed, Settings: dispatch.Settings{}.WithDefaults(), lease: DefaultLease, byNode: map[string][]tweak{}}
	size := 0
	for _, path := range slices.Sorted(maps.Keys(changed)) {
		if size += len(path) + len(changed[path]); size > maxSettings {
			return s, fmt.Errorf("the settings take more than the limit of %d KiB", maxSettings>>10)
		}
		if err := s.set(path, strings.TrimSpace(changed[path])); err != nil {
			return s, fmt.Errorf("%.200s: %w", path, err)
		}
	}
	return s, nil
}

// splitPath takes a path apart from both ends, as a name may have dots in it.
func splitPath(path string) (top, name, key string) {
	top, rest, _ := strings.Cut(path, ".")
	if dot := strings.LastIndexByte(rest, '.'); dot >= 0 {
		return top, rest[:dot], rest[dot+1:]
	}
	return top, rest, ""
}

func (s *settings) set(path, text string) (err error) {
	top, name, key := splitPath(path)
	switch ok := true; {
	case top == "levels" && key != "":
		return s.setLevel(name, key, text)
	case top == "nodes" && key != "":
		t, err := parseTweak(key, text)
		s.byNode[name] = append(s.byNode[name], t)
		return err
	case top == "levels" || top == "nodes":
		return errors.New("give a path such as levels.urgent.priority or nodes.web1.processes")
	case path == "mode":
		s.Mode, err = dispatch.ParseMode(text)
		return err
	case path == "lease":
		s.lease, ok = document.ParseInterval(text)
		return expect(ok && s.lease >= time.Second && s.lease <= 24*time.Hour, "a time from 1s to 24h", text)
	case path == "ignoreResources":
		s.IgnoreResources, ok = document.ParseBoolean(text)
		return expect(ok, "true or false", text)
	case slices.Contains(thresholdKeys, path):
		t, err := parseTweak(path, text)
		s.everyNode = append(s.everyNode, t)
		return err
	}
	return document.UnknownKey(path, topKeys)
}

func expect(ok bool, what, text string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("expected %s, found %.80q", what, text)
}

func (s *settings) setLevel(name, key, text string) error {
	level, ok := cmp.Or(s.Levels[name], dispatch.Level{Priority: dispatch.DefaultPriority, MaxWait: dispatch.DefaultMaxWait}), false
	defer func() { s.Levels[name] = level }()
	switch key {
	case "priority":
		level.Priority, ok = document.ParseWhole(text)
		return expect(ok, "a whole number", text)
	case "maxWait":
		level.MaxWait, ok = document.ParseInterval(text)
		return expect(ok, "a time with its unit, such as 90s or 30m", text)
	}
	return document.UnknownKey(key, []string{"priority", "maxWait"})
}

func parseTweak(key, text string) (tweak, error) {
	number, ok := document.ParseNumber(strings.TrimSpace(strings.TrimSuffix(text, "%")))
	positive := expect(ok && number > 0 && number <= 1e6 && (key == "memoryPercent" || !strings.HasSuffix(text, "%")), "a number above zero", text)
	switch key {
	case "processes":
		limit, ok := document.ParseWhole(text)
		return func(n *dispatch.Node) { n.Thresholds.Processes = limit }, expect(ok && limit >= 0, "a whole number from 0 up", text)
	case "runQueue":
		return func(n *dispatch.Node) { n.Thresholds.RunQueue = number }, positive
	case "memoryPercent":
		return func(n *dispatch.Node) { n.Thresholds.MemoryPercent = number }, positive
	case "cpuProfile":
		return func(n *dispatch.Node) { n.CPUProfile = number }, positive
	case "resources":
		resources, err := dispatch.ParseResources(text)
		return func(n *dispatch.Node) { n.Resources = resources }, err
	}
	return nil, document.UnknownKey(key, nodeKeys)
}

// node is what the settings and an offer make of a node.
func (s *settings) node(name string, offer *api.Offer) dispatch.Node {
	n := dispatch.Node{Name: name, OS: offer.OS, Resources: offer.Resources, CPUProfile: offer.CPUProfile, Thresholds: dispatch.DefaultThresholds()}
	for _, apply := range s.everyNode {
		apply(&n)
	}
	if offer.Processes != nil {
		n.Thresholds.Processes = *offer.Processes
	}
	for _, apply := range s.byNode[name] {
		apply(&n)
	}
	return n
}

func (g *Grid) configure(changed map[string]string) error {
	next, err := parseSettings(changed)
	if err == nil {
		err = g.d.Configure(next.Settings)
	}
	if err == nil {
		g.settings = next
		g.describeAll()
	}
	return err
}

// Change sets and unsets settings, all or none. Unsetting a path unsets all below it.
func (g *Grid) Change(change *api.SettingsChange) (*api.Grid, error) {
	return ask(g, func(now time.Time) error {
		g.followCluster(now)
		changed := map[string]string{}
		maps.Copy(changed, g.settings.changed)
		for _, path := range change.Unset {
			if top, _, _ := splitPath(path); !slices.Contains(topKeys, top) {
				return document.UnknownKey(path, topKeys)
			}
			maps.DeleteFunc(changed, func(set, _ string) bool {
				top, name, _ := splitPath(set)
				return path == set || path == top || path == top+"."+name
			})
		}
		for path, text := range change.Set {
			if top, name, key := splitPath(path); top == "nodes" && key != "" && g.snapshot != nil {
				if _, err := g.snapshot.NodeIndex(name); err != nil {
					return err
				}
			}
			changed[path] = text
		}
		if err := g.configure(changed); err != nil {
			return err
		}
		g.batch.Put(settingsKey, changed)
		g.batch.Mark()
		return nil
	}, g.view)
}

// View describes the settings and the nodes.
func (g *Grid) View() (*api.Grid, error) {
	return ask(g, func(now time.Time) error {
		g.followCluster(now)
		return nil
	}, g.view)
}

func (g *Grid) view(time.Time) (*api.Grid, error) {
	v := &api.Grid{Settings: g.settings.Settings, Lease: g.settings.lease, Nodes: g.d.Nodes(), Changed: map[string]string{}}
	maps.Copy(v.Changed, g.settings.changed)
	slices.SortFunc(v.Nodes, func(a, b dispatch.NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	return v, nil
}
