package rvtools

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast/ballast/cluster"
)

// The labels that hosts are given.
const (
	// ClusterLabel holds the vSphere cluster, or for a host outside any, its own name.
	ClusterLabel = "cluster"
	coresLabel   = "cores"
	unknownCores = "unknown"
)

// The metrics for CPU. They differ in name so that a setting for one is never read in the other's unit.
const (
	vCPUMetric = "cpu"
	mhzMetric  = "cpuMHz"
)

const (
	mib = 1 << 20
	// vmOverhead is what the classic failover checks add to each VM on a hypervisor.
	vmOverhead = 64 * mib
	// vCPUsPerCore is the most that vSphere supports. As a capacity it only sets hosts in proportion.
	vCPUsPerCore = 32

	// memoryThreshold leaves hosts at 60% and 70% alone, and acts on 60% and 75%.
	memoryThreshold = 1.2
	// cpuThreshold is looser, since counts say little about use and one sample of use is noisy.
	cpuThreshold = 2.0
	// quietShare is the part of the smallest host below which an imbalance harms nobody.
	quietShare = 0.25
)

func (inv *inventory) model() *cluster.Cluster {
	inv.nameVMs()
	c := &cluster.Cluster{
		Settings:    inv.settings(),
		Affinities:  inv.affinities(),
		ByteMetrics: map[string]bool{cluster.Memory: true},
	}
	hosts := slices.Clone(inv.hosts)
	slices.SortStableFunc(hosts, func(a, b *host) int {
		return cmp.Or(strings.Compare(a.pool.name, b.pool.name), strings.Compare(a.name, b.name))
	})
	for _, h := range hosts {
		c.Nodes = append(c.Nodes, inv.node(h))
	}
	cores := map[*pool][]float64{}
	for _, p := range inv.pools {
		cores[p] = p.coreCounts()
	}
	for _, v := range inv.vms {
		c.Services = append(c.Services, inv.service(v, cores[v.host.pool]))
	}
	return c
}

func (inv *inventory) settings() cluster.Settings {
	cpu := cluster.MetricSettings{
		Thresholds: cluster.Thresholds{
			Balancing: new(cpuThreshold),
			// With a core for each vCPU, no VM waits.
			Activity: inv.smallest(func(h *host) float64 { return h.cores }),
		},
		Weight: cluster.WeightLow,
		// CPU is shared out, not used up, so it must stop no restart.
		Overbooking: cluster.MaxOverbooking,
	}
	cpuMetric := vCPUMetric
	if inv.measuredCPU {
		cpuMetric, cpu.Weight = mhzMetric, cluster.WeightMedium
		cpu.Activity = inv.smallest(func(h *host) float64 { return math.Round(h.cores * h.coreMHz * quietShare) })
	}
	memory := cluster.MetricSettings{
		Thresholds: cluster.Thresholds{
			Balancing: new(memoryThreshold),
			Activity:  inv.smallest(func(h *host) float64 { return math.Round(h.memoryMiB*quietShare) * mib }),
		},
		Weight: cluster.WeightHigh,
	}
	return cluster.Settings{
		VMOverhead: vmOverhead,
		Metrics:    map[string]cluster.MetricSettings{cluster.Memory: memory, cpuMetric: cpu},
	}
}

// smallest returns the least of a size among the hosts in clusters, or nil if none is known.
func (inv *inventory) smallest(size func(*host) float64) *float64 {
	var least *float64
	for _, h := range inv.hosts {
		if value := size(h); value > 0 && h.cluster != "" && (least == nil || value < *least) {
			least = &value
		}
	}
	return least
}

func (inv *inventory) node(h *host) cluster.Node {
	n := cluster.Node{
		Name: h.name, State: h.state, Incomplete: strings.Join(h.gaps, "; "),
		Labels: map[string]string{ClusterLabel: h.pool.name, coresLabel: unknownCores},
	}
	if h.faultDomain != "" {
		n.FaultDomain = "/" + strings.ReplaceAll(h.faultDomain, "/", "-")
	}
	if h.cores > 0 {
		n.Labels[coresLabel] = strconv.FormatFloat(h.cores, 'f', -1, 64)
	}
	if h.memoryMiB == 0 {
		return n
	}
	n.Capacity = cluster.Amounts{cluster.Memory: math.Floor(h.memoryMiB * mib)}
	switch {
	case h.cores == 0:
	case inv.measuredCPU:
		n.Capacity[mhzMetric] = h.cores * h.coreMHz
	default:
		n.Capacity[vCPUMetric] = h.cores * vCPUsPerCore
	}
	return n
}

func (inv *inventory) service(v *vm, poolCores []float64) cluster.Service {
	s := cluster.Service{
		Name: v.name, Stopped: !v.running, Unmodelled: v.unmodelled,
		Unprotected: v.unprotected || v.host.pool.standalone(),
		Constraint:  ClusterLabel + " == " + cluster.QuoteValue(v.host.pool.name),
		Placement:   []cluster.Replica{{Node: v.host.name}},
		Load:        cluster.Amounts{cluster.Memory: math.Ceil(v.memoryMiB * mib)},
	}
	if inv.measuredCPU {
		s.Load[mhzMetric] = v.usedMHz
	} else {
		s.Load[vCPUMetric] = v.cpus
	}
	if v.memoryMiB == 0 || v.cpus == 0 {
		s.Unmodelled = append(s.Unmodelled, "its size is not known")
	}
	needed := v.cpus
	if v.host.cores > 0 && needed > poolCores[len(poolCores)-1] {
		// It runs on hyper-threads, so it could restart on a host like its own. No plan sends it there.
		needed, s.MoveCost = v.host.cores, cluster.CostPinned
	}
	if term := coresTerm(needed, v.host, poolCores); term != "" {
		s.Constraint += " && " + term
	}
	return s
}

// coreCounts lists the sizes of the pool's hosts once each, in order. Zero stands for unknown.
func (p *pool) coreCounts() []float64 {
	counts := make([]float64, len(p.hosts))
	for i, h := range p.hosts {
		counts[i] = h.cores
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// coresTerm keeps a VM off hosts that are known to have too few cores, other than its own. It is
// empty when there are none.
func coresTerm(needed float64, own *host, poolCores []float64) string {
	tooFew := func(cores float64) bool { return 0 < cores && cores < needed }
	if !slices.ContainsFunc(poolCores, tooFew) {
		return ""
	}
	terms := []string{coresLabel + " >= " + strconv.FormatFloat(needed, 'f', -1, 64)}
	if poolCores[0] == 0 {
		terms = append(terms, coresLabel+" == "+unknownCores)
	}
	if tooFew(own.cores) {
		terms = append(terms, cluster.LabelNodeName+" == "+cluster.QuoteValue(own.name))
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return fmt.Sprintf("(%s)", strings.Join(terms, " || "))
}
