// Package rvtools reads the inventory that RVTools exports from VMware vSphere, as a workbook or as
// a folder of CSV files.
package rvtools

import (
	"fmt"
	"strings"

	"github.com/ballast/ballast/cluster"
)

// Options say how an export is counted.
type Options struct {
	// UsedMemory counts what running VMs consume, in place of what they are assigned.
	UsedMemory bool
}

// export is where sheets come from.
type export interface {
	// load returns a sheet, or nil if the export has none of that name.
	load(*layout) (*sheet, error)
}

// inventory is what an export says, with its sheets joined.
type inventory struct {
	hosts []*host
	vms   []*vm
	pools []*pool
	// measuredCPU is set when every running VM's use of CPU is known.
	measuredCPU bool
	warnings    []string
}

func (inv *inventory) warnf(format string, args ...any) {
	inv.warnings = append(inv.warnings, fmt.Sprintf(format, args...))
}

func read(name string, from export, opts Options) (*cluster.Cluster, []string, error) {
	inv := &inventory{}
	sheets := map[*layout]*sheet{}
	wanted := []*layout{vInfo, vHost, vCPU, vUSB, vCluster}
	if opts.UsedMemory {
		wanted = append(wanted, vMemory)
	}
	for _, l := range wanted {
		s, err := from.load(l)
		switch {
		case err != nil:
			return nil, nil, err
		case s == nil && l == vInfo:
			return nil, nil, fmt.Errorf("%s: there is no vInfo sheet, which lists the VMs of an RVTools export", name)
		case s == nil && l == vMemory:
			return nil, nil, fmt.Errorf("%s: used memory comes from the column Consumed of the vMemory sheet, which this export lacks", name)
		case s == nil && l == vHost:
			inv.warnf("%s has no vHost sheet, so no host has a known size", name)
		}
		if s == nil {
			s = &sheet{layout: l}
		}
		sheets[l] = s
	}
	if err := inv.fill(sheets); err != nil {
		return nil, nil, err
	}
	if len(inv.hosts) == 0 {
		return nil, nil, fmt.Errorf("%s: the export lists no hosts and no VMs", name)
	}
	if len(inv.vms) == 0 {
		inv.warnf("%s lists no VMs", sheets[vInfo].origin)
	}
	return inv.model(), inv.warnings, nil
}

// dropNotes drops the lines of text that someone wrote below a sheet.
func (inv *inventory) dropNotes(s *sheet) {
	for len(s.rows) > 0 && len(s.slot) > 1 {
		last := s.rows[len(s.rows)-1]
		if strings.Join(last.cells, "") != last.cell(colName) {
			return
		}
		inv.warnf("%s: %.80q stands alone in its row, and is taken for a note", s.origin.at(last.number), last.cell(colName))
		s.rows = s.rows[:len(s.rows)-1]
	}
}

// fill reads the sheets. A cell that cannot be read is noted on its sheet, and reported here.
func (inv *inventory) fill(sheets map[*layout]*sheet) error {
	if !sheets[vInfo].has(colCluster) && !sheets[vHost].has(colCluster) {
		return fmt.Errorf("%s: no column is named Cluster, here or in vHost, so it is not known where a VM may move", sheets[vInfo].origin)
	}
	inv.dropNotes(sheets[vHost])
	inv.dropNotes(sheets[vInfo])
	inv.readHosts(sheets[vHost])
	inv.readVMs(sheets[vInfo])
	if inv.mentionedHosts() > maxHosts {
		return fmt.Errorf("%s: the export names more than the limit of %d hosts", sheets[vInfo].origin, maxHosts)
	}
	inv.readCPU(sheets[vCPU])
	inv.readUSB(sheets[vUSB])
	if s := sheets[vMemory]; s != nil {
		inv.readUsedMemory(s)
	}
	inv.join()
	inv.groupHosts(sheets[vHost].has(colCluster))
	inv.readClusters(sheets[vCluster])
	for _, l := range layouts {
		if s := sheets[l]; s != nil && s.err != nil {
			return s.err
		}
	}
	return nil
}
