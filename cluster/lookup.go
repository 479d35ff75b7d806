package cluster

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ballast/ballast/internal/document"
)

// NodeIndex finds a node by a name that a person typed. Its error suggests a near one.
func (c *Cluster) NodeIndex(name string) (int, error) {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return i, nil
	}
	names := make(map[string]struct{}, len(c.Nodes))
	for i := range c.Nodes {
		names[c.Nodes[i].Name] = struct{}{}
	}
	return 0, errors.New(unknownNode(name, names).describe())
}

func unknownNode(name string, known map[string]struct{}) *fault {
	return faultf("unknown node %.80q%s", name, document.DidYouMean(name, maps.Keys(known)))
}

// ParseLoad reads quantities by metric, and checks them as it would the load of one more service in
// the cluster's file.
func (c *Cluster) ParseLoad(quantities map[string]string) (Amounts, error) {
	d := decoder{units: map[string]unitUse{}}
	v := validator{Cluster: c, metrics: map[string]bool{}}
	for metric := range c.Settings.Metrics {
		v.metrics[metric] = true
	}
	for i := range c.Nodes {
		for metric, capacity := range c.Nodes[i].Capacity {
			v.metrics[metric], v.anyCapacity = true, true
			if _, seen := d.units[metric]; !seen && capacity != 0 {
				d.units[metric] = unitUse{c.ByteMetrics[metric], c.FormatAmount(metric, capacity), "node " + c.Nodes[i].Name}
			}
		}
	}
	load := Amounts{}
	f := eachEntry(quantities, func(metric, text string) *fault {
		var amount float64
		d.metric = metric
		f := quantity.read(&d, new(stringValue(text)), &amount)
		load[metric] = amount
		return f
	})
	if f = cmp.Or(f, v.load(load)); f != nil {
		return nil, errors.New(f.describe())
	}
	return load, nil
}
