package proxmox

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/platform"
	"github.com/ballast/ballast/internal/words"
)

// notableOverhead is the share of a node's memory from which its own use is worth a word. Ceph and
// the ZFS cache take more than this.
const notableOverhead = 0.15

// caveatsOf says what the verdict takes for granted. The services are in the order of the guests.
func (inv *inventory) caveatsOf(c *cluster.Cluster, opts platform.Options) []string {
	var caveats []string
	if inv.noQuorum {
		caveats = append(caveats, "the cluster has lost its quorum, so no guest can start or move, and this node's view of the others may be out of date")
	}
	byHand, asUsed, tied := 0, 0, map[string][]string{}
	for i, g := range inv.guests {
		if why := inv.whyTied(g); why != "" {
			tied[why] = append(tied[why], g.name)
		}
		if !g.ha && !c.Services[i].Unprotected {
			byHand++
		}
		if g.kind == container && g.countsAsUsed(opts) {
			asUsed++
		}
	}
	if byHand > 0 {
		caveats = append(caveats, fmt.Sprintf("after a failure, someone must start by hand the guests outside HA: %d of %d", byHand, len(inv.guests)))
	}
	for _, why := range slices.Sorted(maps.Keys(tied)) {
		caveats = append(caveats, fmt.Sprintf("tied to one node by %s: %s", why, words.List(tied[why])))
	}
	if asUsed > 0 {
		caveats = append(caveats, fmt.Sprintf("running containers (%d) count the memory that they use now, and may grow to their limits", asUsed))
	}
	if hungry := inv.hungryNodes(); len(hungry) > 0 {
		caveats = append(caveats, "much memory is set aside for the own use of "+words.List(hungry)+"; if that is a cache that would shrink, give a smaller `reserved` in a file")
	}
	return caveats
}

// hungryNodes names the nodes that use much of their memory for themselves.
func (inv *inventory) hungryNodes() []string {
	var hungry []string
	for _, n := range inv.nodes {
		if n.gap == "" && !n.down && n.own > notableOverhead*n.memory {
			hungry = append(hungry, n.name)
		}
	}
	return hungry
}
