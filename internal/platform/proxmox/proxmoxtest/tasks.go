package proxmoxtest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The number of requests that each stage of a migration lasts.
const (
	queueTicks = 3
	copyTicks  = 6
)

type task struct {
	kind, node, target string
	guest              *Guest
	number, began, age int
	exit               string
	// queued is set while the HA manager has yet to pick up the request.
	queued bool
}

func (t *task) upid() string {
	return fmt.Sprintf("UPID:%s:%08X:00000000:%08X:%s:%d:ballast@pve!main:", t.node, t.number, t.began, t.kind, t.guest.ID)
}

func (c *Cluster) startTask(kind string, g *Guest, target string) *task {
	t := &task{kind: kind, node: g.Node, target: target, guest: g, number: len(c.tasks), began: c.now}
	c.tasks = append(c.tasks, t)
	return t
}

func (c *Cluster) startMigration(g *Guest, target string) *task {
	if g.Lock = "migrate"; g.HA != nil {
		g.haState = "migrate"
	}
	moving := 0
	for _, other := range c.Guests {
		moving += bit(other.Lock == "migrate")
	}
	c.MostAtOnce = max(c.MostAtOnce, moving)
	if g.Container {
		return c.startTask("vzmigrate", g, target)
	}
	return c.startTask("qmigrate", g, target)
}

func (c *Cluster) tick() {
	c.now++
	for _, t := range c.tasks {
		switch t.age++; {
		case t.queued:
			t.exit = "OK"
			if t.queued = t.age < queueTicks; !t.queued && t.guest.Fate != Ignored {
				c.pickUp(t)
			}
		case t.exit == "" && t.age >= copyTicks && t.guest.Fate != Hangs:
			t.finish()
		}
	}
}

// pickUp moves an HA guest, and those that a rule keeps with it.
func (c *Cluster) pickUp(request *task) {
	sids := []string{request.guest.sid()}
	for _, rule := range c.Rules {
		if members := strings.Split(fmt.Sprint(rule["resources"]), ","); rule["affinity"] == "positive" && slices.Contains(members, sids[0]) {
			sids = append(sids, members...)
		}
	}
	for _, g := range c.Guests {
		if slices.Contains(sids, g.sid()) && g.Node != request.target && g.haState == "" {
			c.startMigration(g, request.target)
		}
	}
}

func (t *task) finish() {
	g := t.guest
	g.Lock, g.haState, t.exit = "", "", "OK"
	switch g.Fate {
	case Aborts:
		t.exit = "migration aborted"
		return
	case Warns:
		t.exit = "WARNINGS: 1"
	case NeverStarts:
		g.Stopped = true
	}
	g.Node = t.target
}

func (t *task) row() Object {
	return Object{"upid": t.upid(), "node": t.node, "type": t.kind, "id": strconv.Itoa(t.guest.ID), "starttime": t.began}
}

func (c *Cluster) taskList(*http.Request) any {
	rows := []Object{}
	for _, t := range c.tasks {
		row := t.row()
		if t.exit != "" {
			row["endtime"], row["status"] = t.began+1, t.exit
		}
		rows = append(rows, row)
	}
	return rows
}

func (c *Cluster) taskStatus(r *http.Request) any {
	i := slices.IndexFunc(c.tasks, func(t *task) bool { return t.upid() == r.PathValue("upid") && t.node == r.PathValue("node") })
	if i < 0 {
		return dies("no such task")
	}
	row := c.tasks[i].row()
	if row["status"] = "running"; c.tasks[i].exit != "" {
		row["status"], row["exitstatus"] = "stopped", c.tasks[i].exit
	}
	return row
}

func (c *Cluster) taskLog(*http.Request) any {
	return []Object{
		{"n": 1, "t": "2026-01-01 10:00:00 starting migration"},
		{"n": 2, "t": "2026-01-01 10:00:02 ERROR: online migrate failure - bridge 'vmbr1' does not exist"},
		{"n": 3, "t": "TASK ERROR: migration aborted"},
	}
}

// localDisks and localDevices are what a live migration must copy, and what it cannot.
func (g *Guest) localDisks() []Object {
	disks := []Object{}
	for _, value := range g.config() {
		if volume, _, _ := strings.Cut(fmt.Sprint(value), ","); strings.HasPrefix(volume, "local-lvm:") {
			disks = append(disks, Object{"volid": volume})
		}
	}
	return disks
}

func (g *Guest) localDevices() []string {
	devices := []string{}
	for key := range g.Config {
		if strings.HasPrefix(key, "hostpci") {
			devices = append(devices, key)
		}
	}
	return devices
}

func (c *Cluster) objection(g *Guest) any {
	switch {
	case c.NoQuorum:
		return dies("cluster not ready - no quorum?")
	case g.Lock != "":
		return dies("VM is locked (%s)", g.Lock)
	}
	return nil
}

func (c *Cluster) preconditions(r *http.Request) any {
	g := c.Guest(r.PathValue("id"))
	if no := c.objection(g); no != nil {
		return no
	}
	allowed, others := []string{}, map[string]Object{}
	for _, n := range c.Nodes {
		switch {
		case n.Name == g.Node:
		case n.Lacks != "" && strings.Contains(fmt.Sprint(g.config()), n.Lacks+":"):
			others[n.Name] = Object{"unavailable_storages": []string{n.Lacks}}
		default:
			allowed, others[n.Name] = append(allowed, n.Name), Object{}
		}
	}
	return Object{
		"running": bit(!g.Stopped), "allowed_nodes": allowed, "not_allowed_nodes": others,
		"local_disks": g.localDisks(), "local_resources": g.localDevices(),
	}
}

func (c *Cluster) migrate(r *http.Request) any {
	g, target := c.Guest(r.PathValue("id")), r.FormValue("target")
	switch no := c.objection(g); {
	case no != nil:
		return no
	case target == g.Node || c.Node(target) == nil:
		return refusal{http.StatusBadRequest, "Parameter verification failed."}
	case !g.Stopped && !g.Container && r.FormValue("online") != "1":
		return dies("can't migrate running VM without --online")
	case !g.Stopped && g.Container && r.FormValue("restart") != "1":
		return dies("can't migrate running container without --online or --restart")
	case !g.Stopped && !g.Container && len(g.localDisks()) > 0 && r.FormValue("with-local-disks") != "1":
		return dies("can't live migrate attached local disks without with-local-disks option")
	case g.HA != nil:
		t := c.startTask("hamigrate", g, target)
		t.queued = true
		return t.upid()
	}
	return c.startMigration(g, target).upid()
}
