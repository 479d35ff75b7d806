package proxmox

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ballast/ballast/internal/document"
)

// replicasOf returns, by guest, the nodes that hold a copy of its disks. A guest whose jobs are all
// disabled, or have yet to make their first copy, has an empty entry.
func (inv *inventory) replicasOf(jobs row) map[string]map[string]bool {
	targets := map[string]map[string]bool{}
	for _, job := range jobs.items() {
		id := job.text("guest")
		if targets[id] == nil {
			targets[id] = map[string]bool{}
		}
		g := inv.byID[id]
		if g != nil && !job.flag("disable") && !job.has("remove_job") && !slices.Contains(g.node.unsynced, job.text("id")) {
			targets[id][job.text("target")] = true
		}
	}
	return targets
}

// readConfig finds what binds a guest to its node. Replicas is nil unless it has replication jobs.
func (inv *inventory) readConfig(g *guest, config row, replicas map[string]bool) {
	h := hardware{inv, g, replicas != nil}
	entries := config.items()
	slices.SortFunc(entries, func(a, b row) int { return strings.Compare(a.Key, b.Key) }) // Perl's order varies
	for _, entry := range entries {
		h.read(entry)
	}
	if replicas != nil {
		// Proxmox lets a replicated guest migrate live only to a node that has a copy.
		replicas[g.node.name] = true
		g.fences = append(g.fences, replicas)
	}
}

type hardware struct {
	*inventory
	guest      *guest
	replicated bool
}

func (h hardware) read(entry row) {
	g, key := h.guest, entry.Key
	switch strings.TrimRight(key, "0123456789") {
	case "ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "unused", "rootfs", "mp":
		h.volume(key, properties(entry.Text, "file"))
	case "hostpci", "usb":
		if device := properties(entry.Text, "host"); device["mapping"] != "" {
			h.perhapsElsewhere("the mapped device " + key)
		} else if !strings.EqualFold(device["host"], "spice") {
			h.fix("the device " + key)
		}
	case "serial", "parallel", "dev", "ivshmem":
		if entry.Text != "socket" {
			h.fix("the device " + key)
		}
	case "net":
		h.bridge(properties(entry.Text, "")["bridge"])
	case "hookscript":
		h.snippet(entry.Text)
	case "cicustom":
		for _, volume := range slices.Sorted(maps.Values(properties(entry.Text, ""))) {
			h.snippet(volume)
		}
	case "virtiofs":
		h.perhapsElsewhere("the shared folder " + key)
	case "lxc":
		if slices.ContainsFunc(entry.items(), mountsFromHost) {
			h.perhapsElsewhere("an lxc.mount.entry from its host")
		}
	case "amd-sev", "intel-tdx":
		h.holdWhileRunning("encrypted in memory")
	case "cpu":
		if model := properties(entry.Text, "cputype")["cputype"]; (model == "host" || model == "max") && h.cpusDiffer(g.node) {
			h.holdWhileRunning("of CPU type " + model + " among nodes whose CPUs differ")
		}
	}
}

// mountsFromHost passes over the devices that every node has.
func mountsFromHost(setting row) bool {
	source := setting.text("1")
	return setting.text("0") == "lxc.mount.entry" && !strings.HasPrefix(source, "/dev/net") && !strings.HasPrefix(source, "/dev/fuse")
}

func (inv *inventory) cpusDiffer(own *node) bool {
	return slices.ContainsFunc(inv.nodes, func(n *node) bool { return n.cpuModel != "" && n.cpuModel != own.cpuModel })
}

func (h hardware) holdWhileRunning(why string) {
	if h.guest.running() {
		h.guest.held = cmp.Or(h.guest.held, why)
	}
}

// fix keeps a guest on its node, in a migration as in a failure.
func (h hardware) fix(what string) {
	h.guest.tied = cmp.Or(h.guest.tied, what)
	h.guest.fences = append(h.guest.fences, map[string]bool{h.guest.node.name: true})
}

// perhapsElsewhere is for what other nodes may have too. Only HA would promise a restart.
func (h hardware) perhapsElsewhere(what string) {
	if h.guest.ha {
		h.guest.unmodelled = append(h.guest.unmodelled, "it needs "+what)
	} else {
		h.fix(what)
	}
}

// bridge keeps a guest off the nodes that lack one, where it would not start. A container finds
// that out only once it has been stopped and moved. One that the token cannot see is not compared.
func (h hardware) bridge(name string) {
	if !slices.Contains(h.guest.node.bridges, name) {
		return
	}
	allowed := map[string]bool{}
	for _, n := range h.nodes {
		allowed[n.name] = n.down || n.gap != "" || slices.Contains(n.bridges, name)
	}
	h.guest.fences = append(h.guest.fences, allowed)
}

// snippet is for a file without which the guest does not start.
func (h hardware) snippet(volume string) {
	switch storage, _, managed := strings.Cut(volume, ":"); {
	case !managed:
	case h.shared[storage]:
		h.need(storage)
	default:
		h.perhapsElsewhere("the local snippet " + volume)
	}
}

func (h hardware) need(storage string) {
	if !slices.Contains(h.guest.storages, storage) {
		h.guest.storages = append(h.guest.storages, storage)
	}
}

func (h hardware) volume(key string, disk map[string]string) {
	g, volume := h.guest, cmp.Or(disk["volume"], disk["file"])
	storage, _, managed := strings.Cut(volume, ":")
	switch {
	case volume == "none":
		return
	case !managed || strings.HasPrefix(volume, "/"):
		if !isTrue(disk["shared"]) {
			h.fix("the host's " + volume + " as " + key)
		}
		return
	}
	h.need(storage)
	switch {
	case h.shared[storage] || isTrue(disk["shared"]):
	case strings.Contains(volume, "vm-"+g.id+"-cloudinit"), strings.HasPrefix(key, "unused"):
		// It goes along in a migration, and a start elsewhere can do without it.
		h.copy(storage, disk["size"])
	case disk["media"] == "cdrom":
		h.fix("the local CD image " + volume)
	case h.replicated && (disk["replicate"] == "" || isTrue(disk["replicate"])):
	case g.ha:
		h.fix("a local disk on " + storage)
	default:
		g.tied, g.reluctant = cmp.Or(g.tied, "a local disk on "+storage), true
		h.copy(storage, disk["size"])
	}
}

func (h hardware) copy(storage, size string) {
	if h.guest.copied == nil {
		h.guest.copied = map[string]float64{}
	}
	h.guest.copied[storage] += bytesIn(size)
}

// bytesIn reads a size such as 32G, whose units are powers of 1024. It is zero if that is no size.
func bytesIn(size string) float64 {
	const units = "KMGT"
	digits := strings.TrimRight(size, units)
	n, ok := document.ParseNumber(digits)
	if !ok || n < 0 {
		return 0
	}
	if digits != size {
		n *= math.Pow(1024, float64(1+strings.IndexByte(units, size[len(digits)])))
	}
	const largest = 1 << 50 // more than any storage has free, and a thousand of them can be summed
	return math.Ceil(min(n, largest))
}
