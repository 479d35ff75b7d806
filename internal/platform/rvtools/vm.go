package rvtools

import (
	"slices"
)

type vm struct {
	row      row
	name     string
	id, uuid string
	hostName string
	place
	host *host
	// The sizes are zero when they are not known.
	memoryMiB, cpus float64
	usedMHz         float64
	running         bool
	// ignored is set for what never runs: templates, placeholders and lost VMs on no host.
	ignored      bool
	disconnected bool
	unprotected  bool
	unmodelled   []string
}

func (inv *inventory) readVMs(s *sheet) {
	for _, r := range s.rows {
		v := &vm{row: r, name: r.name(), id: r.label(colID), uuid: r.label(colUUID), hostName: r.label(colHost), place: r.place()}
		if v.ignored = r.flag(colTemplate) || r.flag(colPlaceholder); !v.ignored {
			v.memoryMiB, v.cpus = r.size(colMemory), r.size(colCPUs)
			v.readState(r)
		}
		inv.vms = append(inv.vms, v)
	}
}

func (v *vm) readState(r row) {
	switch r.keyword(colPower) {
	case "poweredon", "on", "running", "": // a VM that may be running counts in full
		v.running = true
	case "poweredoff", "off", "suspended":
	default:
		r.failf(colPower, "%.80q is not poweredOn, poweredOff or suspended", r.cell(colPower))
	}
	v.unprotected = r.keyword(colRestartPriority) == "disabled"
	switch state := r.keyword(colConnection); state {
	case "disconnected", "notresponding":
		v.disconnected = true
	case "orphaned", "inaccessible", "invalid":
		v.unmodelled = append(v.unmodelled, "vCenter reports it as "+state)
		if !v.running { // and nothing can start it
			v.unprotected, v.ignored = true, v.hostName == ""
		}
	}
	if state := r.keyword(colFaultTolerance); state != "" && state != "notconfigured" {
		v.unmodelled = append(v.unmodelled, "vSphere Fault Tolerance")
	}
	if r.flag(colPassthrough) {
		v.unmodelled = append(v.unmodelled, "PCI passthrough")
	}
}

// identity is what a row of any sheet says about which VM it describes.
type identity struct{ name, vCenter, id, uuid, host string }

// rowsByVM finds the rows that another sheet has for each VM. It compares the ids that both sheets
// have, and lacking any, the hosts of VMs that share a name.
func (inv *inventory) rowsByVM(s *sheet) map[*vm][]row {
	namesakes := map[string]int{}
	for _, v := range inv.vms {
		namesakes[v.name]++
	}
	identify := func(r row) identity {
		shared := func(col column) string {
			if s.has(col) && inv.vms[0].row.sheet.has(col) {
				return r.cell(col)
			}
			return ""
		}
		key := identity{name: r.cell(colName)}
		if namesakes[key.name] > 1 {
			key.vCenter, key.id, key.uuid = shared(colVCenter), shared(colID), shared(colUUID)
			if key.id+key.uuid == "" {
				key.host = shortName(canonical(shared(colHost)))
			}
		}
		return key
	}
	rows := map[identity][]row{}
	for _, r := range s.rows {
		key := identify(r)
		rows[key] = append(rows[key], r)
	}
	found := make(map[*vm][]row, len(inv.vms))
	for _, v := range inv.vms {
		found[v] = rows[identify(v.row)]
	}
	return found
}

// highest reads a column of a VM's rows. There are several only when namesakes cannot be told
// apart, and then the highest is the safe one.
func highest(rows []row, col column) (value float64, known bool) {
	// More namesakes than this on one host would take quadratic time, and tell nothing.
	const mostNamesakes = 64
	if len(rows) > mostNamesakes {
		return 0, false
	}
	for _, r := range rows {
		amount, ok := r.amount(col)
		if !ok {
			return 0, false
		}
		value = max(value, amount)
	}
	return value, len(rows) > 0
}

func (inv *inventory) readCPU(s *sheet) {
	if !s.has(colOverall) {
		return
	}
	var unmeasured []string
	rows := inv.rowsByVM(s)
	for _, v := range inv.vms {
		if v.running {
			var known bool
			if v.usedMHz, known = highest(rows[v], colOverall); !known {
				unmeasured = append(unmeasured, v.name)
			}
		}
	}
	if len(unmeasured) > 0 {
		inv.warnf("CPU is balanced by vCPU counts, as vCPU does not give the use of every running VM (%s, for one)", unmeasured[0])
		return
	}
	inv.measuredCPU = slices.ContainsFunc(inv.vms, func(v *vm) bool { return v.usedMHz > 0 }) &&
		!slices.ContainsFunc(inv.hosts, func(h *host) bool { return h.cores > 0 && h.coreMHz == 0 })
}

// readUsedMemory sizes running VMs by their use. The others keep their assigned size, since what
// they would use is not known.
func (inv *inventory) readUsedMemory(s *sheet) {
	var unmeasured []string
	rows := inv.rowsByVM(s)
	for _, v := range inv.vms {
		if !v.running {
			continue
		}
		consumed, _ := highest(rows[v], colConsumed)
		if consumed == 0 {
			unmeasured = append(unmeasured, v.name)
			continue
		}
		reserved, _ := highest(rows[v], colReservation)
		v.memoryMiB = max(consumed, reserved)
	}
	if len(unmeasured) > 0 {
		inv.warnf("running VMs whose use vMemory does not give count at their assigned size (%d, such as %s)", len(unmeasured), unmeasured[0])
	}
}

func (inv *inventory) readUSB(s *sheet) {
	s.rows = slices.DeleteFunc(s.rows, func(r row) bool { return !r.flag(colConnected) })
	for v, rows := range inv.rowsByVM(s) {
		if len(rows) > 0 {
			v.unmodelled = append(v.unmodelled, "USB passthrough")
		}
	}
}

// nameVMs adds an id to names that repeat.
func (inv *inventory) nameVMs() {
	names := distinctNames(inv.vms, func(v *vm) []string {
		return []string{v.name, v.id, v.host.pool.name, v.uuid}
	})
	for i, v := range inv.vms {
		v.name = names[i]
	}
}
