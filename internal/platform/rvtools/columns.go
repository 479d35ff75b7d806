package rvtools

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// column is a field that Ballast reads, in whichever sheets have it.
type column uint8

const (
	colName column = iota
	colID
	colUUID
	colVCenter
	colDatacenter
	colCluster
	colHost
	colPower
	colTemplate
	colPlaceholder
	colConnection
	colCPUs
	colMemory
	colRestartPriority
	colRuleKinds
	colRuleNames
	colFaultTolerance
	colPassthrough
	colCores
	colSockets
	colCoresPerSocket
	colSpeed
	colStatus
	colMemoryUsage
	colRunningVMs
	colMaintenance
	colQuarantine
	colFaultDomain
	colOverall
	colConsumed
	colReservation
	colConnected
	colHAEnabled
)

// layout describes one sheet.
type layout struct {
	name string
	// headings holds the spellings of each column, the usual one first. Any of them may also follow
	// the sheet's name, as in vHostMemorySize.
	headings map[column][]string
	required []column
}

// aboutVMs adds the columns that tell which VM a row is about.
func aboutVMs(own map[column][]string) map[column][]string {
	own[colName] = []string{"VM", "VM Name"}
	own[colID] = []string{"VM ID", "Object ID"}
	own[colUUID] = []string{"VM UUID", "UUID"}
	own[colHost] = []string{"Host"}
	return placed(own)
}

// placed adds the columns that tell where in vSphere's inventory a row belongs.
func placed(own map[column][]string) map[column][]string {
	own[colVCenter] = []string{"VI SDK Server"}
	own[colDatacenter] = []string{"Datacenter"}
	own[colCluster] = []string{"Cluster"}
	return own
}

var (
	vInfo = &layout{"vInfo", aboutVMs(map[column][]string{
		colPower:           {"Powerstate"},
		colTemplate:        {"Template"},
		colPlaceholder:     {"SRM Placeholder"},
		colConnection:      {"Connection state"},
		colCPUs:            {"CPUs", "Num CPU"},
		colMemory:          {"Memory", "Memory MiB", "Memory MB"},
		colRestartPriority: {"HA Restart Priority"},
		colRuleKinds:       {"Cluster rule(s)", "Cluster rule"},
		colRuleNames:       {"Cluster rule name(s)", "Cluster rule name"},
		colFaultTolerance:  {"FT State", "Fault Tolerance State"},
		colPassthrough:     {"Fixed Passthru HotPlug", "Fixed Passthru HotPlug Enabled"},
	}), []column{colName, colCPUs, colMemory, colHost}}

	vHost = &layout{"vHost", placed(map[column][]string{
		colName:           {"Host", "Name", "Host Name"},
		colMemory:         {"# Memory", "Memory Size", "Memory MiB", "Memory MB"},
		colCores:          {"# Cores", "Num CPU Cores"},
		colSockets:        {"# CPU", "Num CPU"},
		colCoresPerSocket: {"Cores per CPU"},
		colSpeed:          {"Speed", "CPU MHz"},
		colStatus:         {"Config status"},
		colConnection:     {"Connection state"},
		colMemoryUsage:    {"Memory usage %", "Overall Memory Usage"},
		colRunningVMs:     {"# VMs"},
		colMaintenance:    {"in Maintenance Mode", "Maintenance Mode"},
		colQuarantine:     {"in Quarantine Mode"},
		colFaultDomain:    {"vSAN Fault Domain Name"},
	}), []column{colName}}

	vCPU = &layout{"vCPU", aboutVMs(map[column][]string{
		colOverall: {"Overall", "Overall CPU Usage"},
	}), []column{colName}}

	vMemory = &layout{"vMemory", aboutVMs(map[column][]string{
		colConsumed:    {"Consumed", "Consumed MiB", "Consumed MB", "Host Memory Usage"},
		colReservation: {"Reservation"},
	}), []column{colName, colConsumed}}

	vUSB = &layout{"vUSB", aboutVMs(map[column][]string{colConnected: {"Connected"}}), []column{colName}}

	vCluster = &layout{"vCluster", map[column][]string{
		colName:      {"Name", "Cluster"},
		colHAEnabled: {"HA enabled", "Enabled"},
	}, []column{colName}}

	// layouts is in the order of reading.
	layouts = []*layout{vHost, vInfo, vCPU, vMemory, vUSB, vCluster}
)

// fold keeps what tells two headings or keywords apart: their letters and digits, in lower case.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// locate returns the position of each column that a row has the heading of.
func (l *layout) locate(cells []string) map[column]int {
	positions := map[string][]int{}
	for i, cell := range cells {
		heading := strings.TrimPrefix(fold(cell), fold(l.name))
		positions[heading] = append(positions[heading], i)
	}
	found := map[column]int{}
	for col, spellings := range l.headings {
		for _, spelling := range spellings {
			if at := positions[fold(spelling)]; len(at) > 0 {
				found[col] = at[0]
				if l.followsAttributes(col) {
					found[col] = at[len(at)-1]
				}
				break
			}
		}
	}
	return found
}

// followsAttributes reports whether RVTools writes a column after the site's custom attributes, one
// of which may have the same heading. The other columns come before them.
func (l *layout) followsAttributes(col column) bool {
	return l != vHost && slices.Contains([]column{colDatacenter, colCluster, colHost}, col)
}

// isNamed reports whether a tab or file holds the sheet: vInfo, tabvInfo or RVTools_tabvInfo (2).
func (l *layout) isNamed(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.EqualFold(strings.TrimPrefix(word, "tab"), l.name)
	})
}

// totals matches the label of a row of sums that someone added below a sheet.
var totals = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum|summe|gesamt|totaal|totale)\W*$`)
