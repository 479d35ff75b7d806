package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// survey reads all that bears on where guests may run. Of the guests named, nothing is taken from
// an earlier reading.
func (l *live) survey(ctx context.Context, afresh ...string) (*inventory, error) {
	list, err := l.api.get(ctx, "/cluster/resources")
	if err != nil {
		return nil, err
	}
	inv, err := readResources(list, &l.names)
	if err != nil {
		return nil, fmt.Errorf("/cluster/resources: %w", err)
	}
	for _, g := range inv.guests {
		if slices.Contains(afresh, g.name) {
			l.configs.forget(g.path(g.node.name) + "/")
		}
	}
	for _, read := range []func(context.Context, *inventory) error{l.readQuorum, l.readHA, l.readTasks, l.readHardware} {
		if err := read(ctx, inv); err != nil {
			return nil, err
		}
	}
	return inv, nil
}

func (l *live) readQuorum(ctx context.Context, inv *inventory) error {
	status, err := l.api.get(ctx, "/cluster/status")
	if err != nil {
		return err
	}
	clustered := false
	for _, r := range status.items() {
		if r.text("type") == "cluster" {
			clustered, inv.noQuorum = true, !r.flag("quorate")
		} else if n := inv.nodeNamed(r.text("name")); !r.flag("online") {
			n.down = true
		}
	}
	if !clustered {
		return nil
	}
	members, err := l.api.get(ctx, "/cluster/config/nodes")
	if err != nil {
		return err
	}
	for _, r := range members.items() {
		if votes, given := r.number("quorum_votes"); given {
			inv.nodeNamed(r.text("node")).votes = int(votes)
		}
	}
	device, err := l.api.get(ctx, "/cluster/config/qdevice")
	if err != nil {
		return err
	}
	inv.readDevice(device)
	return nil
}

// readDevice works out a QDevice's votes from its algorithm, as the API does not give them.
func (inv *inventory) readDevice(status row) {
	if len(status.Items) == 0 {
		return
	}
	inv.device.Votes = 1
	if strings.EqualFold(status.text("Algorithm"), "LMS") {
		inv.device.Votes = len(inv.nodes) - 1
	}
	// Without quorum, it evidently votes for the other side or for none.
	if inv.device.Down = status.text("State") != "Connected" || inv.noQuorum; inv.device.Down {
		inv.warnf("the quorum device casts no vote for these nodes; its state is %q", status.text("State"))
	}
}

// readTasks finds the migrations that hold no lock yet, such as that of a container that is
// shutting down.
func (l *live) readTasks(ctx context.Context, inv *inventory) error {
	tasks, err := l.api.get(ctx, "/cluster/tasks")
	for _, task := range tasks.items() {
		g, on := inv.byID[task.text("id")], inv.byNode[task.text("node")]
		if g != nil && on != nil && !on.down && isMigration(task) && !task.has("endtime") {
			g.moving, g.held = true, "being migrated"
		}
	}
	return err
}

func isMigration(task row) bool {
	return slices.Contains([]string{"qmigrate", "vzmigrate", "hamigrate"}, task.text("type"))
}

// readHardware reads each guest's configuration. The list of what can migrate that Proxmox offers
// would need VM.Migrate, and fails for a locked guest.
func (l *live) readHardware(ctx context.Context, inv *inventory) error {
	jobs, err := l.api.get(ctx, "/cluster/replication")
	if err != nil {
		return err
	}
	configs, failures := make([]row, len(inv.guests)), make([]error, len(inv.guests))
	var requests errgroup.Group
	requests.SetLimit(mostRequests)
	for _, n := range inv.nodes {
		requests.Go(func() error { return l.readNode(ctx, n, len(jobs.Items) > 0) })
	}
	for i, g := range inv.guests {
		requests.Go(func() error {
			configs[i], failures[i] = l.config(ctx, g)
			return fatal(failures[i])
		})
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	replicas := inv.replicasOf(jobs)
	for i, g := range inv.guests {
		if failures[i] != nil {
			inv.torn = inv.torn || hasStatus(failures[i], http.StatusInternalServerError)
			g.unmodelled = append(g.unmodelled, "its disks and devices could not be read: "+failures[i].Error())
		} else {
			inv.readConfig(g, configs[i], replicas[g.id])
		}
	}
	return nil
}

// fatal drops an error that concerns only one node or guest, which may have just gone or moved.
func fatal(err error) error {
	if reply, ok := errors.AsType[*apiError](err); ok && reply.status >= http.StatusInternalServerError {
		return nil
	}
	return err
}

// readNode reads the model of a node's CPUs, its bridges and, if asked, how its replication goes.
func (l *live) readNode(ctx context.Context, n *node, replication bool) error {
	if n.down {
		return nil
	}
	var failure error
	get := func(path string) (reply row) {
		if failure == nil {
			reply, failure = l.configs.get(ctx, l.api, "/nodes/"+url.PathEscape(n.name)+path, "")
		}
		return reply
	}
	n.cpuModel = get("/status").get("cpuinfo").text("model")
	for _, bridge := range get("/network?type=any_bridge").items() {
		n.bridges = append(n.bridges, bridge.text("iface"))
	}
	if replication {
		for _, job := range get("/replication").items() {
			if job.amount("last_sync") == 0 {
				n.unsynced = append(n.unsynced, job.text("id"))
			}
		}
	}
	if failure != nil {
		n.gap = "it does not answer: " + failure.Error()
	}
	return fatal(failure)
}

func (l *live) config(ctx context.Context, g *guest) (row, error) {
	if g.node.down {
		return row{}, &apiError{http.StatusServiceUnavailable, "its node is down"}
	}
	stamp := fmt.Sprint(g.text("status"), g.amount("maxdisk"), g.amount("maxmem"), g.amount("maxcpu"))
	return l.configs.get(ctx, l.api, g.path(g.node.name)+"/config?current=1", stamp)
}

// configLife bounds how long a new disk or device goes unnoticed. A guest about to move is always
// read afresh.
const configLife = 2 * time.Minute

// configCache spares the cluster a request for each guest at every reading.
type configCache struct {
	mu      sync.Mutex
	since   time.Time
	replies map[[2]string]row // by path and stamp
}

// get asks again once the stamp, which stands for what the resource list shows, has changed.
func (c *configCache) get(ctx context.Context, api *client, path, stamp string) (row, error) {
	key := [2]string{path, stamp}
	c.mu.Lock()
	if time.Since(c.since) > configLife {
		c.since, c.replies = time.Now(), map[[2]string]row{}
	}
	reply, known := c.replies[key]
	c.mu.Unlock()
	if known {
		return reply, nil
	}
	reply, err := api.get(ctx, path)
	if err == nil {
		c.mu.Lock()
		c.replies[key] = reply
		c.mu.Unlock()
	}
	return reply, err
}

// forget drops the replies for the paths with a prefix.
func (c *configCache) forget(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.replies, func(key [2]string, _ row) bool { return strings.HasPrefix(key[0], prefix) })
}
