package proxmox

import (
	"maps"
	"slices"
	"strings"

	"github.com/ballast/ballast/cluster"
)

// The starts of ProxLB's tags.
const (
	togetherTag = "plb_affinity"
	apartTag    = "plb_anti_affinity"
	pinTag      = "plb_pin_"
	ignoreTag   = "plb_ignore"
)

func (inv *inventory) readTags() {
	members := map[string][]string{}
	for _, g := range inv.guests {
		pins := map[string]bool{}
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(splitList(strings.ToLower(g.text("tags")))))) {
			switch {
			case strings.HasPrefix(tag, togetherTag), strings.HasPrefix(tag, apartTag):
				members[tag] = append(members[tag], g.name)
			case strings.HasPrefix(tag, ignoreTag):
				g.held = "tagged " + tag
			case strings.HasPrefix(tag, pinTag):
				inv.pin(g, tag, pins)
			}
		}
		if len(pins) > 0 {
			g.fences = append(g.fences, pins)
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(members)) {
		inv.addAffinity(tag, members[tag], strings.HasPrefix(tag, apartTag))
	}
}

// pin ignores letter case, as Proxmox does in tags.
func (inv *inventory) pin(g *guest, tag string, pins map[string]bool) {
	i := slices.IndexFunc(inv.nodes, func(n *node) bool { return strings.EqualFold(pinTag+n.name, tag) })
	if i < 0 {
		g.unmodelled = append(g.unmodelled, "its tag "+tag+" names no node")
		return
	}
	pins[inv.nodes[i].name] = true
}

func (inv *inventory) addAffinity(name string, members []string, apart bool) {
	if len(members) > 1 {
		inv.affinities = append(inv.affinities, cluster.Affinity{Name: name, Services: members, Apart: apart})
	}
}
