package proxmox

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/ballast/ballast/internal/platform"
)

// ownMemoryStep keeps small swings in a node's own use from changing each reading.
const ownMemoryStep = 256 << 20

// measureOwnMemory finds what each node uses beyond what its guests can account for. Where the
// host's view of a VM is not given, as before version 9, the VM is taken to use all that it counts.
func (inv *inventory) measureOwnMemory(opts platform.Options) {
	guests := map[*node]float64{}
	for _, g := range inv.guests {
		switch {
		case !g.running():
		case g.amount("memhost") > 0 || g.countsAsUsed(opts):
			guests[g.node] += g.usedMemory()
		default:
			guests[g.node] += g.amount("maxmem")
		}
	}
	for _, n := range inv.nodes {
		n.own = math.Floor(max(min(n.used, n.memory)-guests[n], 0)/ownMemoryStep) * ownMemoryStep
	}
}

// statisticsLag is three of the rounds in which nodes report their use.
const statisticsLag = 30 * time.Second

// ownMemoryCache keeps a migration from passing for its nodes' own use. The guest fills its target
// before it is listed there, and its source reports it for a while after it has left.
type ownMemoryCache struct {
	mu     sync.Mutex
	byNode map[string]float64
	// places holds the node of each guest, and stirred is when one was last seen to move.
	places  map[string]string
	stirred time.Time
}

// steady gives the nodes their earlier figures, unless the guests have been still for a while.
func (c *ownMemoryCache) steady(inv *inventory, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	places, moving := map[string]string{}, false
	for _, g := range inv.guests {
		places[g.id], moving = g.node.name, moving || g.moving
	}
	if moving || !maps.Equal(places, c.places) {
		c.places, c.stirred = places, now
	}
	figures := map[string]float64{}
	for _, n := range inv.nodes {
		if earlier, known := c.byNode[n.name]; known && now.Sub(c.stirred) < statisticsLag {
			n.own = min(earlier, n.memory)
		}
		if n.used > 0 {
			figures[n.name] = n.own
		}
	}
	c.byNode = figures
}
